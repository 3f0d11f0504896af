//! The driver's work on a live fleet: changes and jobs, each reported back as events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use super::dialog::{Agreed, Command};
use super::event::Event;
use crate::change::{ChangeId, Confirmed, Guard, Orphan, Phase, Progress};
use crate::checks::Leftover;
use crate::connection::{Connection, NotStarted, Poller, Wants};
use crate::fleet::{ClusterView, Problem, ResourceId};
use crate::job::{Job, JobId, Listing, Orders, Proposal, Request, Status, Which};
use crate::{report, text};

#[derive(Clone)]
pub struct Live {
    pub connection: Arc<Connection>,
    pub poller: Arc<Poller>,
    pub events: UnboundedSender<Event>,
    pub leftovers: watch::Sender<Vec<Leftover>>,
}

impl Live {
    pub fn tell(&self, event: Event) {
        self.events.send(event).ok();
    }

    /// Fresh ones, for a dialog to plan on.
    pub async fn views(&self, ids: &[ResourceId], wants: Option<Wants>) -> Result<Vec<ClusterView>, Problem> {
        let views = self.connection.views(ids).await?;
        Ok(match wants {
            Some(wants) => self.connection.cloud().for_plans(&views, wants).await,
            None => views,
        })
    }

    pub async fn send(self, agreed: Agreed) -> Event {
        let said = match agreed {
            Agreed::Change(confirmed) => Ok(self.execute(*confirmed).await),
            Agreed::Job(proposal, accepted) => self.start(*proposal, &accepted).await,
            Agreed::Steering(command) => self.steer(command).await,
        };
        self.read_leftovers().await;
        said.unwrap_or_else(|why| Event::Failure(why.to_string()))
    }

    /// Where the records can't be read, what was last read stands. The Rollouts and History views say why.
    async fn read_leftovers(&self) {
        if let Ok(read) = self.connection.leftovers().await {
            self.leftovers.send_if_modified(|known| std::mem::replace(known, read) != *known);
        }
    }

    /// Another process may stop a job, or restore what one has left.
    pub async fn keep_reading_leftovers(self, refresh: Duration) {
        loop {
            self.read_leftovers().await;
            tokio::time::sleep(refresh).await;
        }
    }

    async fn execute(&self, confirmed: Confirmed) -> Event {
        let (id, project) = (ChangeId::random(), confirmed.plan().target().cluster.project.clone());
        let title = text::join(confirmed.plan().steps().first().map(|step| &step.title), "");
        let outcome = self.connection.execute(&id, confirmed, true, &|progress| self.relay(progress)).await;
        self.poller.refresh(Some(project));
        Event::Finished(id, title, outcome)
    }

    /// Passes progress on. Once GKE has a new operation, the table should show it too.
    fn relay(&self, progress: Progress) {
        let id = &progress.resource.cluster.project;
        let project = self.poller.subscribe().borrow().projects.get(id).cloned();
        if let (Phase::Following(operation), Some(project)) = (&progress.phase, project)
            && let Some(known) = project.operations.as_ref().latest()
            && known.iter().all(|other| other.id != operation.id)
        {
            self.poller.refresh(Some(id.clone()));
        }
        self.tell(Event::Progress(progress));
    }

    async fn start(&self, proposal: Proposal, accepted: &BTreeSet<Guard>) -> Result<Event, NotStarted> {
        let job = self.connection.start(proposal, accepted).await?;
        self.drive(&job.id, &Orders::default()).await
    }

    async fn steer(&self, Command { job: id, request, orders }: Command) -> Result<Event, NotStarted> {
        let records = self.connection.records();
        let mut said = String::new();
        if let Some(request) = request {
            let is_driven = records.request(&id, request.clone()).await?;
            let job = records.job(Which::Named(id.clone())).await?;
            said = report::job::granted(&job, &request, is_driven);
            if matches!(request, Request::Abort | Request::Skip(_)) {
                self.tell(self.read_jobs().await);
                if let Some(restoration) = self.connection.restore(&id, &|job| self.show(job)).await? {
                    self.poller.refresh(None);
                    said = format!("{said} {}", report::job::standing(&restoration));
                }
            }
            let left = records.left_by(&id).await;
            if orders.is_none() && !left.is_empty() {
                self.tell(self.read_jobs().await);
                return Ok(Event::Failure(format!("{said} {}", text::join(left, " "))));
            }
        }
        match orders {
            Some(orders) => self.drive(&id, &orders).await,
            None => {
                self.tell(self.read_jobs().await);
                Ok(Event::Notice(said))
            }
        }
    }

    fn show(&self, job: &Job) {
        self.tell(Event::Driven(Arc::new(job.clone())));
    }

    async fn drive(&self, id: &JobId, orders: &Orders) -> Result<Event, NotStarted> {
        let ended = self.connection.drive(id, orders, &|job| self.show(job)).await?;
        self.poller.refresh(None);
        let left = self.connection.records().left_by(id).await;
        let has_left_any = !left.is_empty();
        let said = text::join([report::job::standing(&ended)].into_iter().chain(left), " ");
        Ok(if has_left_any || matches!(ended.status, Status::Failed(_) | Status::Interrupted) {
            Event::Failure(said)
        } else {
            Event::Notice(said)
        })
    }

    pub async fn read_jobs(&self) -> Event {
        match self.connection.records().jobs().await {
            Ok(Listing { jobs, unreadable }) => {
                for (why, _) in unreadable {
                    self.tell(Event::Notice(why.to_string()));
                }
                Event::Jobs(jobs)
            }
            Err(why) => Event::Notice(why.to_string()),
        }
    }

    /// Follows what a crash or `--no-wait` left open.
    pub async fn take_up_orphans(self) {
        let mut orphans = self.connection.adopt().await.unwrap_or_default();
        // Another context's identity may not be allowed to see them.
        orphans.retain(|orphan| orphan.entry.intent.account == self.connection.account());
        let relay = |progress| self.relay(progress);
        let follow = async |orphan: Orphan| {
            let (id, title) = (orphan.entry.id.clone(), orphan.entry.intent.what.clone());
            self.tell(Event::Finished(id, title, self.connection.follow(orphan, true, &relay).await));
        };
        futures::future::join_all(orphans.into_iter().map(follow)).await;
    }
}

//! The driver's work on a live fleet: changes and jobs, each reported back as events.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;

use super::dialog::{Agreed, Command};
use super::event::Event;
use crate::change::{ChangeId, Confirmed, Guard, Orphan, Phase, Progress};
use crate::connection::{Connection, NotStarted, Poller, Sight, Wants};
use crate::fleet::{ClusterView, Problem, ResourceId};
use crate::job::{Job, JobId, Listing, Orders, Proposal, Request, Status, Which};
use crate::report;

#[derive(Clone)]
pub struct Live {
    pub connection: Arc<Connection>,
    pub poller: Arc<Poller>,
    pub events: UnboundedSender<Event>,
}

impl Live {
    pub fn tell(&self, event: Event) {
        self.events.send(event).ok();
    }

    /// Fresh ones, for a dialog to plan on.
    pub async fn views(
        &self,
        ids: &[ResourceId],
        sight: &Sight,
        wants: Option<Wants>,
    ) -> Result<Vec<ClusterView>, Problem> {
        let views = self.connection.views(ids, sight).await?;
        Ok(match wants {
            Some(wants) => self.connection.cloud().for_plans(&views, wants).await,
            None => views,
        })
    }

    pub async fn send(self, agreed: Agreed) -> Event {
        let said = match agreed {
            Agreed::Change(confirmed) => return self.execute(*confirmed).await,
            Agreed::Job(proposal, accepted) => self.start(*proposal, &accepted).await,
            Agreed::Steering(command) => self.steer(command).await,
        };
        said.unwrap_or_else(|why| Event::Failure(why.to_string()))
    }

    async fn execute(&self, confirmed: Confirmed) -> Event {
        let (id, project) = (ChangeId::random(), confirmed.plan().target().cluster.project.clone());
        let title = crate::text::join(confirmed.plan().steps().first().map(|step| &step.title), "");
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
            if request == Request::Abort
                && job.is_migration()
                && let Some(restoration) = self.connection.restoration(&id).await?
            {
                self.tell(self.read_jobs().await);
                return self.drive(&restoration.id, &Orders::default()).await;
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

    async fn drive(&self, id: &JobId, orders: &Orders) -> Result<Event, NotStarted> {
        let show = |job: &Job| self.tell(Event::Driven(Arc::new(job.clone())));
        let ended = self.connection.drive(id, orders, &show).await?;
        self.poller.refresh(None);
        let said = report::job::standing(&ended);
        Ok(if matches!(ended.status, Status::Failed(_) | Status::Interrupted) {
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

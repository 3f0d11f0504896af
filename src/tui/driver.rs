//! Carries out the dashboard's effects in the background, and reports back with events.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Effect, Event, Settings};
use crate::change::{ChangeId, Executor, Facts, History, Phase, Progress};
use crate::checks::{Checker, Findings};
use crate::clock::Clock;
use crate::fleet::{ProjectId, Snapshot};
use crate::poll::{self, Store};

/// Projects that arrive within this of each other are shown together.
const GATHER: Duration = Duration::from_millis(50);

pub enum Source {
    Saved(Snapshot),
    Live { polling: poll::Plan, executor: Arc<Executor> },
}

#[derive(Clone)]
struct Live {
    store: Arc<Store>,
    executor: Arc<Executor>,
    events: UnboundedSender<Event>,
}

pub struct Driver {
    /// Absent for a saved fleet.
    live: Option<Live>,
    snapshots: watch::Receiver<Snapshot>,
    clock: Clock,
    events: UnboundedSender<Event>,
    tasks: JoinSet<()>,
}

impl Driver {
    pub fn start(source: Source, settings: &Settings) -> (Self, UnboundedReceiver<Event>) {
        let (events, inbox) = unbounded_channel();
        let (live, snapshots) = match source {
            Source::Saved(snapshot) => (None, watch::channel(snapshot).1),
            Source::Live { polling, executor } => {
                let store = Arc::new(Store::start(polling));
                (Some(Live { store: store.clone(), executor, events: events.clone() }), store.subscribe())
            }
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(analyse(
            snapshots.clone(),
            settings.checker.clone(),
            settings.clock.clone(),
            events.clone(),
        ));
        if let Some(live) = live.clone() {
            tasks.spawn(live.take_up_orphans());
        }
        (Self { live, snapshots, clock: settings.clock.clone(), events, tasks }, inbox)
    }

    pub fn sender(&self) -> UnboundedSender<Event> {
        self.events.clone()
    }

    fn answer(&mut self, event: impl Future<Output = Event> + Send + 'static) {
        let events = self.events.clone();
        self.tasks.spawn(async move { drop(events.send(event.await)) });
    }

    pub fn perform(&mut self, effect: Effect) {
        while self.tasks.try_join_next().is_some() {}
        match (effect, self.live.clone()) {
            (Effect::Alarm(ticket, after), _) => self.answer(async move {
                tokio::time::sleep(after).await;
                Event::Alarm(ticket)
            }),
            (Effect::ReadFacts(ticket, id), None) => {
                let facts = self
                    .snapshots
                    .borrow()
                    .get(&id)
                    .map(|resource| Facts::saved(&resource, self.clock.now()));
                facts.into_iter().for_each(|facts| drop(self.events.send(Event::Facts(ticket, Ok(facts)))));
            }
            (Effect::ReadHistory, None) => drop(self.events.send(Event::History(Ok(History::default())))),
            (Effect::Quit, _) | (_, None) => {}
            (Effect::Refresh, Some(live)) => live.store.refresh(None),
            (Effect::ReadFacts(ticket, id), Some(live)) => {
                self.answer(async move { Event::Facts(ticket, live.executor.facts(&id.cluster).await) });
            }
            (Effect::ReadNodes(resource), Some(live)) => {
                let Some(pool) = resource.pool.clone() else { return };
                self.answer(
                    async move { Event::Nodes(resource.id(), live.executor.reader().nodes(&pool).await) },
                );
            }
            (Effect::ReadHistory, Some(live)) => {
                self.answer(async move { Event::History(live.executor.journal().read()) })
            }
            (Effect::Invert(id), Some(live)) => {
                self.answer(async move { Event::Inverse(live.executor.inverse(Some(id.as_str()))) })
            }
            (Effect::Execute(confirmed), Some(live)) => self.answer(async move {
                let (id, project) = (ChangeId::random(), confirmed.plan().target().cluster.project.clone());
                let outcome = live.executor.run(&id, confirmed, true, &|progress| live.relay(progress)).await;
                live.store.refresh(Some(project));
                Event::Finished(id, outcome)
            }),
        }
    }
}

impl Live {
    /// Passes progress on. Once GKE has a new operation, the table should show it too.
    fn relay(&self, progress: Progress) {
        let project: &ProjectId = &progress.resource.cluster.project;
        if let Phase::Following(operation) = &progress.phase {
            let known = self
                .store
                .subscribe()
                .borrow()
                .projects
                .get(project)
                .map(|project| project.operations.clone());
            if known.flatten().is_some_and(|known| known.iter().all(|other| other.id != operation.id)) {
                self.store.refresh(Some(project.clone()));
            }
        }
        self.events.send(Event::Progress(progress)).ok();
    }

    /// Follows what a crash or `--no-wait` left open.
    async fn take_up_orphans(self) {
        let orphans = self.executor.adopt().unwrap_or_default();
        let relay = |progress| self.relay(progress);
        let follow = async |orphan: crate::change::Orphan| {
            let id = orphan.entry.id.clone();
            self.events.send(Event::Finished(id, self.executor.resume(orphan, true, &relay).await)).ok();
        };
        futures::future::join_all(orphans.into_iter().map(follow)).await;
    }
}

/// Works out each snapshot's findings away from the draw path.
async fn analyse(
    mut snapshots: watch::Receiver<Snapshot>,
    checker: Checker,
    clock: Clock,
    events: UnboundedSender<Event>,
) {
    let mut findings = Findings::default();
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        findings = findings.updated(&snapshot, &checker, clock.now());
        events.send(Event::Fleet(snapshot, findings.clone())).ok();
        tokio::time::sleep(GATHER).await;
        if snapshots.changed().await.is_err() {
            return;
        }
    }
}

//! Carries out the dashboard's effects in the background, and reports back with events.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::analyst::{self, Analyst};
use super::event::{Edit, Effect, Event};
use super::outside;
use super::settings::Settings;
use crate::change::rollout::{self, Health, Proposal, Request, Rollout, Runner};
use crate::change::{ChangeId, Executor, Facts, Guard, History, Phase, Progress};
use crate::checks::Checker;
use crate::clock::Clock;
use crate::fleet::{ProjectId, Snapshot};
use crate::poll::{self, Store};
use crate::saved::Cache;

#[expect(clippy::large_enum_variant, reason = "there is one, and it is moved once")]
pub enum Source {
    Saved(Snapshot),
    Live { polling: poll::Plan, executor: Arc<Executor>, rollouts: rollout::Store, cache: Option<Cache> },
}

#[derive(Clone)]
struct Live {
    store: Arc<Store>,
    rollouts: rollout::Store,
    checker: Checker,
    executor: Arc<Executor>,
    events: UnboundedSender<Event>,
}

pub struct Driver {
    /// Absent for a saved fleet.
    live: Option<Live>,
    reload: Arc<Notify>,
    snapshots: watch::Receiver<Snapshot>,
    clock: Clock,
    events: UnboundedSender<Event>,
    tasks: JoinSet<()>,
    export_folder: PathBuf,
    remembering: Option<(mpsc::Sender<Edit>, JoinHandle<()>)>,
}

impl Driver {
    pub fn start(source: Source, settings: &Settings) -> (Self, UnboundedReceiver<Event>) {
        let (events, inbox) = unbounded_channel();
        let (live, snapshots, cache) = match source {
            Source::Saved(snapshot) => (None, watch::channel(snapshot).1, None),
            Source::Live { polling, executor, rollouts, cache } => {
                let (store, checker) = (Arc::new(Store::start(polling)), settings.checker.clone());
                let snapshots = store.subscribe();
                (Some(Live { store, rollouts, checker, executor, events: events.clone() }), snapshots, cache)
            }
        };
        let (mut tasks, reload, reloaded) =
            (JoinSet::new(), Arc::new(Notify::new()), Arc::new(Notify::new()));
        let (loader, sources) = (settings.loader.clone(), settings.policy.sources.clone());
        tasks.spawn(analyst::watch_sources(
            loader,
            sources,
            reload.clone(),
            reloaded.clone(),
            events.clone(),
        ));
        tasks.spawn(Analyst::new(settings).run(snapshots.clone(), cache.clone(), reloaded, events.clone()));
        if let Some(cache) = cache {
            tasks.spawn(analyst::keep_cache(cache, snapshots.clone()));
        }
        if let Some(live) = live.clone() {
            tasks.spawn(live.take_up_orphans());
        }
        let remembering = Some(outside::remember(settings.memory.clone(), events.clone()));
        let (clock, export_folder) = (settings.clock.clone(), settings.export_folder.clone());
        (Self { live, reload, snapshots, clock, events, tasks, export_folder, remembering }, inbox)
    }

    /// Lets go of the changes that it follows, and finishes writing what is to be remembered.
    pub async fn stop(&mut self) {
        self.tasks.shutdown().await;
        if let Some((edits, thread)) = self.remembering.take() {
            drop(edits);
            crate::files::off_thread(|| thread.join()).await.ok();
        }
    }

    /// On a thread of its own, since the runtime's have a lower priority and the user waits for this.
    fn at_once(&self, work: impl FnOnce() -> Option<Event> + Send + 'static) {
        let events = self.events.clone();
        std::thread::spawn(move || work().map(|event| drop(events.send(event))));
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
            (Effect::ReadFacts(ticket, ids), None) => {
                let snapshot = self.snapshots.borrow();
                let facts = ids
                    .iter()
                    .filter_map(|id| snapshot.get(id))
                    .map(|resource| Facts::saved(&resource, self.clock.now()));
                self.events.send(Event::Facts(ticket, Ok(facts.collect()))).ok();
            }
            (Effect::ReadHistory, None) => drop(self.events.send(Event::History(Ok(History::default())))),
            (Effect::Refresh, live) => {
                self.reload.notify_one();
                live.iter().for_each(|live| live.store.refresh(None));
            }
            (Effect::Arrange(view, work), _) => self.at_once(move || Some(Event::Arranged(view, work()))),
            (Effect::Browse(url), _) => {
                self.at_once(|| (!outside::browse(&url)).then_some(Event::NoBrowser(url)))
            }
            (Effect::Export { name, contents, copies }, _) => {
                let folder = self.export_folder.clone();
                self.at_once(move || Some(outside::export(&folder, &name, contents(), copies)));
            }
            (Effect::Remember(edit), _) => drop(self.remembering.as_ref().map(|(edits, _)| edits.send(edit))),
            (Effect::Discard(garbage), _) => drop(tokio::task::spawn_blocking(move || drop(garbage))),
            (Effect::Quit | Effect::Copy(_) | Effect::Notify(_) | Effect::Run(_) | Effect::Switch(_), _)
            | (_, None) => {}
            (Effect::Watch(project), Some(live)) => live.store.watch(project),
            (Effect::ReadFacts(ticket, ids), Some(live)) => self
                .answer(async move { Event::Facts(ticket, rollout::read_facts(&live.executor, &ids).await) }),
            (Effect::ReadRollouts, Some(live)) => self.answer(async move {
                let (mut all, failures) = live.rollouts.all();
                failures.into_iter().for_each(|why| drop(live.events.send(Event::Notice(why))));
                all.iter_mut().for_each(|rollout| live.rollouts.notice_if_abandoned(rollout));
                Event::Rollouts(all)
            }),
            (Effect::Pause(id), Some(live)) => self.answer(async move {
                let paused = |_| format!("It starts no more steps until {}.", id.resume_command());
                Event::Notice(live.rollouts.request(&id, Request::Pause).map_or_else(|why| why, paused))
            }),
            (Effect::Roll(proposal, accepted), Some(live)) => self.answer(async move {
                let ended = live.roll(proposal, &accepted).await;
                Event::Notice(ended.map_or_else(|why| why, |rollout| rollout.standing()))
            }),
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

    async fn roll(&self, proposal: Proposal, accepted: &BTreeSet<Guard>) -> Result<Rollout, String> {
        let rollout = proposal
            .confirm(accepted, &self.executor)
            .map_err(|guards| format!("Refused by {}.", crate::text::join(guards, ", ")))?;
        let show = |rollout: &Rollout| drop(self.events.send(Event::Driven(Arc::new(rollout.clone()))));
        let health = Health { executor: &self.executor, checker: &self.checker };
        let runner = Runner::take(health, &self.rollouts, rollout.clone(), &BTreeSet::new(), &show)?;
        show(&rollout);
        let ended = runner.run().await;
        self.store.refresh(None);
        Ok(ended)
    }

    /// Follows what a crash or `--no-wait` left open.
    async fn take_up_orphans(self) {
        let mut orphans = self.executor.adopt().unwrap_or_default();
        // Another context's identity may not be allowed to see them.
        orphans.retain(|orphan| orphan.entry.intent.account == self.executor.reader().account());
        let relay = |progress| self.relay(progress);
        let follow = async |orphan: crate::change::Orphan| {
            let id = orphan.entry.id.clone();
            self.events.send(Event::Finished(id, self.executor.resume(orphan, true, &relay).await)).ok();
        };
        futures::future::join_all(orphans.into_iter().map(follow)).await;
    }
}

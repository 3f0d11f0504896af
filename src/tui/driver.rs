//! Carries out the dashboard's effects in the background, and reports back with events.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::analyst::{self, Analyst, Feeds};
use super::connectors::Connectors;
use super::event::{Edit, Effect, Event};
use super::live::Live;
use super::outside;
use super::settings::Settings;
use crate::change::History;
use crate::clock::Clock;
use crate::connection::{Clouds, InsideStore, Insides, Records, Source};
use crate::files::off_thread;
use crate::fleet::Snapshot;
use crate::job::Job;
use crate::saved::Cache;

pub struct Driver {
    /// Absent for a saved fleet.
    live: Option<Live>,
    /// Absent if no cluster is looked into.
    inside: Option<InsideStore>,
    connectors: Connectors,
    reload: Arc<Notify>,
    snapshots: watch::Receiver<Snapshot>,
    records: Records,
    clock: Clock,
    events: UnboundedSender<Event>,
    tasks: JoinSet<()>,
    export_folder: PathBuf,
    remembering: Option<(mpsc::Sender<Edit>, JoinHandle<()>)>,
}

impl Driver {
    pub fn start(source: Source, settings: &Settings) -> (Self, UnboundedReceiver<Event>) {
        let (events, inbox) = unbounded_channel();
        let (first_rows, stand_ins) = unbounded_channel();
        let (mut tasks, (left_behind, leftovers)) = (JoinSet::new(), watch::channel(Vec::new()));
        let (live, snapshots, inside, cache) = match source {
            Source::Saved(snapshot) => (None, watch::channel(snapshot).1, None, None),
            Source::Live { connection, scope, refresh, cache } => {
                let poller = Arc::new(connection.watch_fleet(scope, refresh, first_rows.clone()));
                let snapshots = poller.subscribe();
                let inside = settings
                    .workloads
                    .map(|reach| connection.watch_inside(snapshots.clone(), reach, refresh));
                let live = Live { connection, poller, events: events.clone(), leftovers: left_behind };
                tasks.spawn(live.clone().keep_reading_leftovers(refresh));
                (Some(live), snapshots, inside, cache)
            }
        };
        let (reload, reloaded) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let (loader, sources) = (settings.loader.clone(), settings.policy.sources.clone());
        tasks.spawn(analyst::watch_sources(
            loader,
            sources,
            reload.clone(),
            reloaded.clone(),
            events.clone(),
        ));
        let insides =
            inside.as_ref().map_or_else(|| watch::channel(Insides::new()).1, InsideStore::subscribe);
        let connectors = Connectors::new(settings.loader.live.clone(), reload.clone());
        let clouds = live
            .as_ref()
            .map_or_else(|| watch::channel(Clouds::default()).1, |live| live.connection.cloud().subscribe());
        let archive = cache.as_ref().map(Cache::archive);
        let analyst = Analyst::new(settings, archive.clone());
        if let Some(archive) = archive {
            tasks.spawn(analyst::keep_past(archive, analyst.past(), settings.clock.clone()));
        }
        tasks.spawn(analyst.run(
            Feeds { snapshots: snapshots.clone(), stand_ins, insides, clouds, leftovers },
            reloaded,
            events.clone(),
        ));
        if let Some(cache) = cache {
            analyst::read_cache(cache.clone(), first_rows);
            tasks.spawn(analyst::keep_cache(cache, snapshots.clone()));
        }
        if let Some(live) = live.clone() {
            tasks.spawn(live.take_up_orphans());
        }
        let remembering = Some(outside::remember(settings.memory.clone(), events.clone()));
        let (clock, export_folder) = (settings.clock.clone(), settings.export_folder.clone());
        (
            Self {
                live,
                inside,
                connectors,
                reload,
                snapshots,
                records: settings.records.clone(),
                clock,
                events,
                tasks,
                export_folder,
                remembering,
            },
            inbox,
        )
    }

    /// Lets go of the changes that it follows, and finishes writing what is to be remembered.
    pub async fn stop(&mut self) {
        self.tasks.shutdown().await;
        if let Some((edits, thread)) = self.remembering.take() {
            drop(edits);
            off_thread(|| thread.join()).await.ok();
        }
    }

    /// Pauses the jobs that the user has quit on, so that no scheduler goes on with them. Returns what to say about them.
    pub async fn pause(&self, jobs: Vec<Job>) -> Vec<String> {
        let mut said = Vec::new();
        for job in jobs {
            if let Some(live) = &self.live {
                said.extend(live.connection.pause_interrupted(&job).await);
            }
        }
        said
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
            (Effect::ReadViews { ticket, ids, .. }, None) => {
                let snapshot = self.snapshots.borrow();
                let saved = ids.iter().filter_map(|id| snapshot.get(id));
                let views = saved.map(|resource| resource.as_of(self.clock.now())).collect();
                self.events.send(Event::Views(ticket, Ok(views))).ok();
            }
            (Effect::ReadRequired(ticket, wanted), None) => {
                self.events
                    .send(Event::Required(ticket, wanted.into_iter().map(|(view, _)| view).collect()))
                    .ok();
            }
            (Effect::ReadHistory, None) => drop(self.events.send(Event::History(Ok(History::default())))),
            (Effect::Refresh, live) => {
                self.reload.notify_one();
                if let Some(live) = live {
                    live.poller.refresh(None);
                    live.connection.cloud().forget();
                }
                self.inside.iter().for_each(InsideStore::refresh);
                self.connectors.refresh();
            }
            (Effect::Arrange(view, work), _) => self.at_once(move || Some(Event::Arranged(view, work()))),
            (Effect::Search(search), _) => self.at_once(|| Some(Event::Matched(search.run()))),
            (Effect::Browse(url), _) => {
                self.at_once(|| (!outside::browse(&url)).then_some(Event::NoBrowser(url)))
            }
            (Effect::Export { name, contents, copies }, _) => {
                let folder = self.export_folder.clone();
                self.at_once(move || Some(outside::export(&folder, &name, contents(), copies)));
            }
            (Effect::Remember(edit), _) => drop(self.remembering.as_ref().map(|(edits, _)| edits.send(edit))),
            (Effect::ReadSnoozes, _) => {
                let records = self.records.clone();
                self.answer(async move { Event::Snoozes(records.snoozes().await) })
            }
            (Effect::Snooze(new), _) => {
                let (records, now) = (self.records.clone(), self.clock.now());
                self.answer(async move {
                    let stored = records.snooze(new, now).await;
                    stored.map_or_else(|why| Event::Failure(why.to_string()), |all| Event::Snoozes(Ok(all)))
                })
            }
            (Effect::Discard(garbage), _) => drop(tokio::task::spawn_blocking(move || drop(garbage))),
            (Effect::Quit | Effect::Copy(_) | Effect::Notify(_) | Effect::Run(_) | Effect::Switch(_), _)
            | (_, None) => {}
            (Effect::Watch(project), Some(live)) => live.poller.watch(project),
            (Effect::WatchInside(cluster), _) => {
                if let Some(inside) = &self.inside {
                    inside.watch(cluster);
                }
            }
            (Effect::ReadKubelets(cluster, nodes), _) => {
                if let Some(inside) = &self.inside {
                    inside.read_kubelets(cluster, nodes);
                }
            }
            (Effect::Study(interest, fleet), Some(live)) => {
                self.tasks.spawn(async move {
                    live.connection.cloud().ask(off_thread(move || interest.topics(&fleet)).await)
                });
            }
            (Effect::FollowConnector(cluster), Some(live)) => self.connectors.follow(cluster, live),
            (Effect::ReadViews { ticket, ids, wants }, Some(live)) => {
                self.answer(async move { Event::Views(ticket, live.views(&ids, wants).await) })
            }
            (Effect::ReadRequired(ticket, wanted), Some(live)) => self
                .answer(async move { Event::Required(ticket, live.connection.read_required(wanted).await) }),
            (Effect::ReadJobs, Some(live)) => self.answer(async move { live.read_jobs().await }),
            (Effect::ReadVms(resource), Some(live)) => {
                let Some(pool) = resource.pool.clone() else { return };
                self.answer(async move { Event::Vms(resource.id(), live.connection.vms(&pool).await) });
            }
            (Effect::ReadHistory, Some(live)) => {
                self.answer(async move { Event::History(live.connection.records().history().await) })
            }
            (Effect::Invert(id), Some(live)) => {
                self.answer(async move { Event::Inverse(live.connection.inverse(Some(id.as_str())).await) })
            }
            (Effect::Send(agreed), Some(live)) => self.answer(live.send(agreed)),
        }
    }
}

//! Works out each snapshot's findings, drift and totals, away from the draw path.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::analysis::{Analysis, Totals};
use super::event::Event;
use super::settings::Settings;
use crate::checks::{Checker, Findings, Leftover, Severity};
use crate::clock::Clock;
use crate::config::DriftConfig;
use crate::connection::{Clouds, FirstRows, Insides, Overlay};
use crate::drift::{Comparer, Loader, Shared, SourceError, Sources};
use crate::files::off_thread;
use crate::fleet::past::Past;
use crate::fleet::{Project, Snapshot};
use crate::saved::{Archive, Cache, StandIns};

/// Projects that arrive within this of each other are shown together.
const GATHER: Duration = Duration::from_millis(50);
/// How often reads that found nothing new are taken in, for their ages and for rules that go by the clock.
const CATCH_UP: Duration = Duration::from_secs(15);
const LOOK_AT_SOURCES: Duration = Duration::from_secs(2);
const WRITE_CACHE: Duration = Duration::from_secs(5);

/// What a fleet is put together from.
pub struct Feeds {
    pub snapshots: watch::Receiver<Snapshot>,
    pub stand_ins: UnboundedReceiver<Project>,
    pub insides: watch::Receiver<Insides>,
    pub clouds: watch::Receiver<Clouds>,
    pub leftovers: watch::Receiver<Vec<Leftover>>,
}

pub struct Analyst {
    checker: Checker,
    config: DriftConfig,
    sources: Shared,
    clock: Clock,
    findings: Findings,
    comparer: Option<Comparer>,
    stand_ins: StandIns,
    overlay: Overlay,
    past: watch::Sender<Past>,
    archive: Option<Archive>,
    reads_workloads: bool,
}

impl Analyst {
    pub fn new(settings: &Settings, archive: Option<Archive>) -> Self {
        Self {
            checker: settings.checker.clone(),
            config: settings.drift.clone(),
            sources: settings.policy.sources.clone(),
            clock: settings.clock.clone(),
            findings: Findings::default(),
            comparer: None,
            stand_ins: StandIns::default(),
            overlay: Overlay::default(),
            past: watch::Sender::new(settings.past.clone()),
            archive,
            reads_workloads: settings.workloads.is_some(),
        }
    }

    pub fn past(&self) -> watch::Receiver<Past> {
        self.past.subscribe()
    }

    fn record(&self, snapshot: &Snapshot) -> Past {
        let mut past = self.past.borrow().clone();
        let recall = |id: &_| self.archive.as_ref().map(|archive| archive.recall(id)).unwrap_or_default();
        past.record(snapshot, self.clock.now(), recall);
        self.past.send_replace(past.clone());
        past
    }

    fn analyse(&mut self, mut snapshot: Snapshot, insides: &Insides, clouds: &Clouds) -> Analysis {
        self.stand_ins.fill(&mut snapshot);
        self.overlay.lay(&mut snapshot, insides, clouds);
        let sources = self.sources.get();
        self.findings = self.findings.updated(&snapshot, &self.checker, self.clock.now());

        self.comparer.take_if(|comparer| !comparer.is_for(&sources));
        let comparer = self.comparer.get_or_insert_with(|| Comparer::new(sources, self.config.clone()));
        let (drift, _) = comparer.update(&snapshot);
        let critical =
            self.findings.ranked(|finding| finding.severity == Severity::Critical && !finding.is_hidden());
        Analysis {
            totals: Totals::of(&snapshot),
            reads_workloads: self.reads_workloads,
            past: self.record(&snapshot),
            critical: critical.into_iter().cloned().collect(),
            findings: self.findings.clone(),
            snapshot,
            drift,
        }
    }

    pub async fn run(
        mut self,
        Feeds { mut snapshots, mut stand_ins, mut insides, mut clouds, mut leftovers }: Feeds,
        reloaded: Arc<Notify>,
        events: UnboundedSender<Event>,
    ) {
        loop {
            while let Ok(project) = stand_ins.try_recv() {
                self.stand_ins.add(project);
            }
            let (snapshot, inside) =
                (snapshots.borrow_and_update().clone(), insides.borrow_and_update().clone());
            let cloud = clouds.borrow_and_update().clone();
            let (analysis, analyst) =
                off_thread(move || (self.analyse(snapshot, &inside, &cloud), self)).await;
            self = analyst;
            // The first rows are worth showing at once.
            let gather = if analysis.snapshot.clusters().next().is_some() { GATHER } else { GATHER / 10 };
            events.send(Event::Fleet(Box::new(analysis))).ok();
            sleep(gather).await;
            // A saved fleet never changes, but its sources may.
            tokio::select! {
                Ok(()) = snapshots.changed() => {}
                Ok(()) = insides.changed() => {}
                Ok(()) = clouds.changed() => {}
                Ok(()) = leftovers.changed() => {
                    self.checker = self.checker.with_leftovers(leftovers.borrow_and_update().clone());
                    self.findings = Findings::default();
                }
                Some(project) = stand_ins.recv() => self.stand_ins.add(project),
                () = reloaded.notified() => {}
                () = sleep(CATCH_UP) => {}
            }
        }
    }
}

/// Gives each project as soon as it is read.
pub fn read_cache(cache: Cache, found: FirstRows) {
    spawn_blocking(move || cache.projects().try_for_each(|project| found.send(project).ok()));
}

/// Loads declared state again when a file changes or `asked` fires.
pub async fn watch_sources(
    loader: Loader,
    sources: Shared,
    asked: Arc<Notify>,
    reloaded: Arc<Notify>,
    events: UnboundedSender<Event>,
) {
    let mut last_good = sources.get();
    let fingerprint = || {
        let loader = loader.clone();
        off_thread(move || loader.fingerprint())
    };
    // What the command line named is loaded before the dashboard opens.
    let mut must_load = last_good.is_empty();
    let mut seen = fingerprint().await;
    loop {
        if must_load {
            let loader = loader.clone();
            let loaded = off_thread(move || loader.load()).await;
            events.send(Event::Sources(take_in(loaded, &sources, &mut last_good))).ok();
            reloaded.notify_one();
        }
        let was_asked = timeout(LOOK_AT_SOURCES, asked.notified()).await.is_ok();
        let now = fingerprint().await;
        must_load = was_asked || now != seen;
        seen = now;
    }
}

/// After a failure the last good state stays, marked as partial.
fn take_in(
    loaded: Result<Sources, SourceError>,
    sources: &Shared,
    last_good: &mut Arc<Sources>,
) -> Option<SourceError> {
    match loaded {
        Ok(new) => {
            sources.set(new);
            *last_good = sources.get();
            None
        }
        Err(error) => {
            let mut partial = Sources::clone(last_good);
            partial.unread.push(error.clone());
            sources.set(partial);
            Some(error)
        }
    }
}

/// Writes the cache as soon as the fleet is in, and then as it changes.
pub async fn keep_cache(mut cache: Cache, mut snapshots: watch::Receiver<Snapshot>) {
    let pruned = cache.clone();
    spawn_blocking(move || pruned.prune());
    timeout(WRITE_CACHE, snapshots.wait_for(|snapshot| !snapshot.is_loading())).await.ok();
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        let write = move || {
            cache.keep(&snapshot);
            cache
        };
        cache = off_thread(write).await;
        sleep(WRITE_CACHE).await;
        if timeout(CATCH_UP * 4, snapshots.changed()).await.is_ok_and(|changed| changed.is_err()) {
            return;
        }
    }
}

/// Writes the sizes over time as they change. Trouble is logged once.
pub async fn keep_past(mut archive: Archive, mut past: watch::Receiver<Past>, clock: Clock) {
    let mut has_failed = false;
    while past.changed().await.is_ok() {
        let (latest, now) = (past.borrow_and_update().clone(), clock.now());
        let kept;
        (kept, archive) = off_thread(move || (archive.keep(&latest, now), archive)).await;
        if let Err(error) = kept
            && !std::mem::replace(&mut has_failed, true)
        {
            tracing::warn!("can't keep the pools' sizes: {error}");
        }
        sleep(WRITE_CACHE).await;
    }
}

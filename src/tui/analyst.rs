//! Works out each snapshot's findings, drift and totals, away from the draw path.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::chrome::Totals;
use super::{Event, Settings};
use crate::checks::{Checker, Findings};
use crate::clock::Clock;
use crate::config::DriftConfig;
use crate::drift::{Comparer, Drift, Loader, Shared, SourceError, Sources};
use crate::fleet::Snapshot;
use crate::saved::{Cache, StandIns};

/// Projects that arrive within this of each other are shown together.
const GATHER: Duration = Duration::from_millis(50);
/// How often reads that found nothing new are taken in, for their ages and for rules that go by the clock.
const CATCH_UP: Duration = Duration::from_secs(15);
const LOOK_AT_SOURCES: Duration = Duration::from_secs(2);
const WRITE_CACHE: Duration = Duration::from_secs(5);

/// A snapshot, and all that is derived from it.
#[derive(Clone, Default)]
pub struct Analysis {
    pub snapshot: Snapshot,
    pub findings: Findings,
    pub drift: Arc<Drift>,
    pub totals: Totals,
}

pub struct Analyst {
    checker: Checker,
    config: DriftConfig,
    sources: Shared,
    clock: Clock,
    findings: Findings,
    comparer: Option<Comparer>,
    stand_ins: StandIns,
}

impl Analyst {
    pub fn new(settings: &Settings) -> Self {
        let (findings, comparer, stand_ins) = Default::default();
        let (checker, config) = (settings.checker.clone(), settings.drift.clone());
        let (sources, clock) = (settings.policy.sources.clone(), settings.clock.clone());
        Self { checker, config, sources, clock, findings, comparer, stand_ins }
    }

    fn analyse(&mut self, mut snapshot: Snapshot) -> Analysis {
        self.stand_ins.fill(&mut snapshot);
        let sources = self.sources.get();
        self.findings = self.findings.updated(&snapshot, &self.checker, self.clock.now());

        self.comparer.take_if(|comparer| !comparer.is_for(&sources));
        let comparer = self.comparer.get_or_insert_with(|| Comparer::new(sources, self.config.clone()));
        let (drift, _) = comparer.update(&snapshot);
        Analysis { totals: Totals::of(&snapshot), snapshot, findings: self.findings.clone(), drift }
    }

    pub async fn run(
        mut self,
        mut snapshots: watch::Receiver<Snapshot>,
        cache: Option<Cache>,
        reloaded: Arc<Notify>,
        events: UnboundedSender<Event>,
    ) {
        let (found, mut cached) = unbounded_channel();
        spawn_blocking(move || {
            cache.iter().flat_map(Cache::projects).try_for_each(|project| found.send(project).ok())
        });
        loop {
            std::iter::from_fn(|| cached.try_recv().ok()).for_each(|project| self.stand_ins.add(project));
            let snapshot = snapshots.borrow_and_update().clone();
            let Ok((analysis, analyst)) = spawn_blocking(move || (self.analyse(snapshot), self)).await else {
                return;
            };
            self = analyst;
            // The first rows are worth showing at once.
            let gather = if analysis.snapshot.clusters().next().is_some() { GATHER } else { GATHER / 10 };
            events.send(Event::Fleet(Box::new(analysis))).ok();
            sleep(gather).await;
            // A saved fleet never changes, but its sources may.
            tokio::select! {
                Ok(()) = snapshots.changed() => {}
                Some(project) = cached.recv() => self.stand_ins.add(project),
                () = reloaded.notified() => {}
                () = sleep(CATCH_UP) => {}
            }
        }
    }
}

/// Loads declared state again when a file changes or `asked` fires.
pub async fn watch_sources(
    loader: Loader,
    sources: Shared,
    asked: Arc<Notify>,
    reloaded: Arc<Notify>,
    events: UnboundedSender<Event>,
) {
    // What the command line named is loaded before the dashboard opens.
    let mut seen = (!sources.get().is_empty()).then(|| loader.fingerprint());
    let mut last_good = sources.get();
    loop {
        let (loader, before) = (loader.clone(), seen.take());
        let look = move || {
            let now = loader.fingerprint();
            ((before.as_ref() != Some(&now)).then(|| loader.load()), now)
        };
        let Ok((loaded, now)) = spawn_blocking(look).await else { return };
        if let Some(loaded) = loaded {
            let failure = take_in(loaded, &sources, &mut last_good);
            events.send(Event::Sources(failure.map(|error| error.to_string()))).ok();
            reloaded.notify_one();
        }
        seen = timeout(LOOK_AT_SOURCES, asked.notified()).await.is_err().then_some(now);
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
        let Ok(written) = spawn_blocking(write).await else { return };
        cache = written;
        sleep(WRITE_CACHE).await;
        if timeout(CATCH_UP * 4, snapshots.changed()).await.is_ok_and(|changed| changed.is_err()) {
            return;
        }
    }
}

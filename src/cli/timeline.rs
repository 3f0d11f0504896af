//! `timeline`: what has happened to a pool, a cluster or the fleet.

use jiff::{SignedDuration, Timestamp};

use super::change::seconds;
use super::cloud::selected;
use super::exit::{Done, Exit, Failure};
use super::output;
use super::reading::require_something;
use super::setup::Setup;
use crate::change::{Entry, History, JournalError};
use crate::connection::{Depth, Reach, Topic};
use crate::fleet::{ClusterView, IdQuery, ResourceId, Snapshot};
use crate::report::timeline::{self, Moment, Span};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fleetglass timeline batch-eu/spark-spot --since 7d")]
pub struct Arguments {
    /// The cluster or pool [default: the whole fleet]
    id: Option<IdQuery>,
    /// How far back to go
    #[arg(long, value_name = "DURATION", value_parser = seconds, default_value = "24h")]
    since: u64,
}

/// A fleet with its logs, and the journal.
pub struct Past {
    pub snapshot: Snapshot,
    pub journal: Result<History, JournalError>,
    pub since: Timestamp,
    pub until: Timestamp,
    pub is_whole: bool,
}

impl Past {
    /// The logs are read for `views`, so many `seconds` back.
    pub async fn read(
        setup: &Setup,
        mut snapshot: Snapshot,
        views: &[ClusterView],
        seconds: u64,
    ) -> Result<Self, Failure> {
        let reach = SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX));
        // Earlier calls show what a later one changed.
        let audit = views
            .iter()
            .map(|view| Topic::Audit(view.cluster.id.project.clone(), reach.max(Topic::AUDIT_REACH)));
        let scaling = views.iter().map(|view| Topic::scaling(view, reach));
        let is_whole = setup.study(&mut snapshot, audit.chain(scaling)).await? && !snapshot.is_partial();
        let journal = setup.records().history().await.inspect_err(|why| output::warn(why));
        let until = setup.clock.now();
        Ok(Self {
            is_whole: is_whole && journal.is_ok(),
            journal,
            since: until.checked_sub(reach).unwrap_or(Timestamp::MIN),
            until,
            snapshot,
        })
    }

    pub fn entries(&self) -> &[Entry] {
        self.journal.as_ref().map_or(&[], |history| &history.entries)
    }

    /// Those that the filter selects. A log that was cut short is warned of.
    pub fn moments(&mut self, setup: &Setup, of: Option<&ResourceId>) -> Vec<Moment> {
        let span = Span { of, since: self.since };
        let cuts = timeline::cuts(&self.snapshot, span);
        cuts.iter().for_each(output::warn);
        self.is_whole &= cuts.is_empty();
        let mut moments = timeline::moments(&self.snapshot, self.entries(), span);
        moments.retain(|moment| {
            setup.filter.matches_target(&self.snapshot, Some(&moment.resource), &moment.words())
        });
        moments
    }
}

pub async fn run(setup: &Setup, arguments: &Arguments) -> Done {
    let (snapshot, views, of) = match &arguments.id {
        Some(query) => {
            let (resource, _) = setup.lookup(query, Depth::Operations).await?;
            (Snapshot::of(resource.project.clone()), vec![resource.view.clone()], Some(resource.id()))
        }
        None => {
            let (snapshot, filter) = setup.fleet(Depth::Operations).await?;
            require_something(&snapshot)?;
            let views = selected(&snapshot, &filter.without_words());
            (snapshot, views, None)
        }
    };
    let mut snapshot = snapshot;
    if setup.wants_workloads() {
        setup
            .look_into(&mut snapshot, views.clone(), setup.survey(Reach::Checks))
            .await?
            .iter()
            .for_each(output::warn);
    }
    let mut past = Past::read(setup, snapshot, &views, arguments.since).await?;
    let moments = past.moments(setup, of.as_ref());
    output::rows(setup.options.format(), &timeline::columns(), &moments, setup.clock.now())?;
    Ok(if past.is_whole { Exit::Done } else { Exit::Partial })
}

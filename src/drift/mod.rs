//! Declared state against a snapshot. Every source becomes claims on API paths, and one engine compares them.

mod added;
mod attributes;
mod baseline;
mod claim;
mod compare;
mod comparer;
mod connector;
mod convert;
mod cost;
mod declared;
mod enforced;
mod error;
pub mod export;
mod fields;
mod locate;
mod owners;
mod paths;
mod planned;
mod running;
mod selection;
mod siblings;
mod sources;
mod spelling;
mod terraform;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

pub use attributes::Reason;
pub use comparer::Comparer;
pub use declared::{Declared, Standing};
pub use error::SourceError;
pub use export::amendment::{Amendment, Owner};
pub use owners::{ClusterLoss, Owners};
pub use planned::Harm;
pub use siblings::{Contrast, UnlikeKinds, contrast};
pub use sources::{LiveObjects, Loader, Remote, Shared, Sources};

use crate::config::DriftConfig;
use crate::fleet::catalogue::Cost;
use crate::fleet::{REDACTED, ResourceId, Snapshot, may_hold_secrets, redact_metadata_at};

const ANY_RESOURCE: &str = "?";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Changed,
    Missing,
    Unmanaged,
    /// What it would be compared with could not be read, or a rule selects nothing.
    Unknown,
    /// An attribute that is declared, and that fleetglass can't compare.
    Uncompared,
    /// It differs, as it is meant to.
    Expected,
}

/// How to go back to what is declared.
#[derive(Clone, Debug, PartialEq)]
pub enum Restore {
    /// Paths with their values as typed. `None` is the default.
    Set(Vec<(String, Option<String>)>),
    PerZone(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// With `?` for a project that a declaration doesn't name.
    pub resource: String,
    /// If it is live.
    pub id: Option<ResourceId>,
    pub kind: Kind,
    pub field: Option<String>,
    /// Node metadata is redacted here and in `live`. [`Self::with_secrets`] gives the values.
    pub declared: Value,
    pub live: Value,
    /// The file, and the address or name in it.
    pub source: String,
    pub cost: Option<Cost>,
    pub critical: bool,
    /// What a Terraform plan or Config Connector will do, if it is harm.
    pub harm: Option<Harm>,
    pub note: String,
    pub restore: Option<Restore>,
    /// What a new pool would be made with, where going back takes one.
    pub by_new_pool: Option<Restore>,
    /// Where Terraform or Config Connector declares it.
    owner: Option<Arc<Owner>>,
    /// A row for a cluster that can't be seen also stands for these declared pools.
    pools: Vec<String>,
    unredacted: Option<Unredacted>,
}

/// These are a row's values from before they were redacted.
#[derive(Clone, PartialEq)]
struct Unredacted {
    declared: Value,
    live: Value,
}

impl std::fmt::Debug for Unredacted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(REDACTED)
    }
}

impl Difference {
    fn new(resource: impl ToString, kind: Kind, source: impl ToString, note: impl ToString) -> Self {
        let (resource, source, note) = (resource.to_string(), source.to_string(), note.to_string());
        let id = resource.parse().ok().filter(|_| kind != Kind::Missing);
        Self {
            resource,
            id,
            kind,
            field: None,
            declared: Value::Null,
            live: Value::Null,
            source,
            cost: None,
            critical: false,
            harm: None,
            note,
            restore: None,
            by_new_pool: None,
            owner: None,
            pools: Vec::new(),
            unredacted: None,
        }
    }

    fn of_unread(error: &SourceError) -> Self {
        Self::new(ANY_RESOURCE, Kind::Unknown, &error.name, error)
    }

    /// Makes the row for a baseline rule or a group of siblings that had nothing to check.
    fn of_empty_selection(source: &str, note: String) -> Self {
        Self::new(ANY_RESOURCE, Kind::Unknown, source, note)
    }

    fn redact(&mut self) {
        let Some(field) = self.field.as_deref().filter(|field| may_hold_secrets(field)) else { return };
        if self.live == REDACTED && !self.declared.is_null() && self.harm.is_none() {
            (self.kind, self.note) = (Kind::Unknown, "The saved fleet has this value redacted.".into());
        }
        let [declared, live] = [&mut self.declared, &mut self.live].map(|value| {
            let redacted = redact_metadata_at(field, value);
            std::mem::replace(value, redacted)
        });
        self.unredacted = Some(Unredacted { declared, live });
    }

    /// Returns a copy that has node metadata values as they are, if `show_secrets` is set.
    pub fn with_secrets(&self, show_secrets: bool) -> Self {
        match self.unredacted.clone().filter(|_| show_secrets) {
            Some(Unredacted { declared, live }) => Self { declared, live, ..self.clone() },
            None => self.clone(),
        }
    }

    /// The file that declares it.
    pub fn file(&self) -> Option<&str> {
        self.owner.as_deref().map(Owner::file)
    }

    /// What would make its owner declare what is live.
    pub fn amendment(&self, snapshot: &Snapshot) -> Option<Amendment> {
        let (owner, field) =
            (self.owner.as_ref().filter(|_| self.kind == Kind::Changed)?, self.field.as_ref()?);
        owner.adopting(&snapshot.get(self.id.as_ref()?)?, field, &self.declared)
    }

    pub fn is_drift(&self) -> bool {
        self.kind < Kind::Unknown
    }

    /// Whether something that is declared could not be compared, so that there may be drift unseen.
    pub fn is_undecided(&self) -> bool {
        matches!(self.kind, Kind::Unknown | Kind::Uncompared)
    }

    /// Whether it stands for a source that could not be read or that selects nothing. That may concern any resource.
    pub fn is_about_source(&self) -> bool {
        self.resource == ANY_RESOURCE
    }

    /// Sorts the worst first.
    pub fn gravity(&self) -> impl Ord + use<> {
        (self.harm.is_none(), self.harm, !self.critical, !self.is_about_source(), self.kind)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Drift {
    /// Worst first.
    pub differences: Vec<Arc<Difference>>,
    /// Whether there is anything to compare with.
    pub has_sources: bool,
    /// How many sources could not be read. Each has a row.
    pub unread: usize,
    by_resource: BTreeMap<ResourceId, Vec<usize>>,
}

impl Drift {
    pub fn new(snapshot: &Snapshot, sources: &Arc<Sources>, config: &DriftConfig) -> Arc<Self> {
        Comparer::new(sources.clone(), config.clone()).update(snapshot).0
    }

    fn gather(mut differences: Vec<Arc<Difference>>, unread: &[SourceError], has_sources: bool) -> Self {
        differences.extend(unread.iter().map(|error| Arc::new(Difference::of_unread(error))));
        differences
            .sort_by(|a, b| (a.gravity(), &a.resource, &a.field).cmp(&(b.gravity(), &b.resource, &b.field)));
        // A state and its plan, given together, would say everything twice.
        differences.dedup_by(|a, b| {
            (&a.resource, a.kind, &a.field, &a.declared, a.harm)
                == (&b.resource, b.kind, &b.field, &b.declared, b.harm)
                && a.unredacted == b.unredacted
                && !a.is_about_source()
        });

        let mut by_resource: BTreeMap<ResourceId, Vec<usize>> = BTreeMap::new();
        for (i, id) in
            differences.iter().enumerate().filter_map(|(i, difference)| Some((i, difference.id.clone()?)))
        {
            by_resource.entry(id).or_default().push(i);
        }
        Self { differences, has_sources, unread: unread.len(), by_resource }
    }

    /// Those on a pool, or on a cluster and its pools, less what is expected.
    pub fn on<'a>(&'a self, id: &'a ResourceId) -> impl Iterator<Item = &'a Difference> {
        let within = self
            .by_resource
            .range(id..)
            .take_while(move |(key, _)| *key == id || (id.pool.is_none() && key.cluster == id.cluster));
        within
            .flat_map(|(_, places)| places)
            .map(|i| &*self.differences[*i])
            .filter(|difference| difference.kind != Kind::Expected)
    }
}

#[cfg(test)]
mod tests;

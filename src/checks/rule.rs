//! This module defines a rule, its input and its result.

use jiff::Timestamp;

use crate::fleet::workloads::Name;
use crate::fleet::{Cluster, Document, Operation, Pool, PoolId, Resource, Version};

/// Ranks a finding. The most severe variant sorts first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, serde::Serialize, serde::Deserialize,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    /// The data that the rule needs could not be read.
    Unknown,
    Info,
}

/// Names the kind of change that fixes a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    Resize,
    Autoscaling,
    Upgrade,
    Resume,
    ClosePort,
    CopyPool,
    /// Changes the pool's machine type in place.
    ChangeMachines,
    /// Offers the stockout workarounds: another zone, another machine family, or on-demand VMs.
    WaysOut,
    /// Copies the pool, with gVisor enabled.
    CopySandboxed,
    DeletePool,
    RemoveExclusion(String),
    LoosenBudget,
    Uncordon,
    /// Drains a node, and deletes its VM.
    RemoveNode(Name),
    /// Changes settings. Each pair is a setting's alias and the suggested value.
    Set(&'static [(&'static str, &'static str)]),
}

/// A `Rule` is one check, with its id and documentation.
#[derive(Debug)]
pub struct Rule {
    pub id: &'static str,
    /// The default severity. Some rules raise or lower it for an individual finding.
    pub severity: Severity,
    pub about: &'static str,
    pub fix: &'static str,
    pub(super) on: On,
}

/// Holds a rule's function, and says which resources it runs on. No rule runs on Autopilot's pools, which Google manages.
#[derive(Debug)]
pub(super) enum On {
    Clusters(fn(&Subject) -> Answer),
    StandardClusters(fn(&Subject) -> Answer),
    Pools(fn(&Subject, &Pool) -> Answer),
    Both(fn(&Subject) -> Answer),
}

/// A rule returns a `Hit` when it finds a problem. The `Checker` turns it into a `Finding`.
pub(super) struct Hit {
    pub message: String,
    pub severity: Option<Severity>,
    pub fix: Option<Fix>,
    pub fix_on: Option<PoolId>,
    pub extent: usize,
}

/// Explains which missing data kept a rule from reaching a result.
pub(super) struct Unknown(pub &'static str);

/// A rule returns a problem, no problem, or the reason why it can't tell.
pub(super) type Answer = Result<Option<Hit>, Unknown>;

pub(super) const QUIET: Answer = Ok(None);

pub(super) fn hit(message: impl Into<String>) -> Hit {
    Hit { message: message.into(), severity: None, fix: None, fix_on: None, extent: 0 }
}

pub(super) fn when(fires: bool, hit: impl FnOnce() -> Hit) -> Answer {
    Ok(fires.then(hit))
}

impl Hit {
    pub fn ranked(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    /// Records the number of nodes, Pods or PDBs affected.
    pub fn of(self, extent: impl TryInto<usize>) -> Self {
        Self { extent: extent.try_into().unwrap_or(usize::MAX), ..self }
    }

    pub fn fixed_by(self, fix: impl Into<Option<Fix>>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub fn fixed_on(self, pool: &PoolId, fix: Fix) -> Self {
        Self { fix: Some(fix), fix_on: Some(pool.clone()), ..self }
    }
}

/// Holds the cluster or pool being checked, and the context that rules need.
pub(super) struct Subject<'a> {
    pub resource: &'a Resource,
    pub now: Timestamp,
    pub protected: bool,
    pub leftovers: &'a [super::Leftover],
}

impl Subject<'_> {
    pub fn cluster(&self) -> &Cluster {
        &self.resource.cluster
    }

    pub fn document(&self) -> &Document {
        self.resource.document()
    }

    pub fn version(&self) -> Result<Version, Unknown> {
        self.resource.version().ok_or(Unknown("the version is unknown"))
    }

    /// Returns the operations on the resource, newest first. Operations on Autopilot's pools count as the cluster's.
    pub fn operations(&self) -> Result<Vec<&Operation>, Unknown> {
        let Some(all) = self.resource.project.operations.as_ref().latest() else {
            // Report missing operations once for the cluster, and not again for each of its pools.
            return if self.resource.pool.is_some() {
                Ok(Vec::new())
            } else {
                Err(Unknown("the operations are unknown"))
            };
        };
        let (id, cluster) = (self.resource.id(), self.cluster());
        // Operations on a pool that doesn't exist, such as one whose creation failed, also count as the cluster's.
        let counts_as_cluster =
            |pool: &str| id.pool.is_none() && (cluster.is_autopilot() || cluster.pool(pool).is_none());
        let is_on_resource = |op: &&Operation| {
            op.target.as_ref().is_some_and(|on| {
                *on == id || (on.cluster == id.cluster && on.pool.as_deref().is_some_and(counts_as_cluster))
            })
        };
        Ok(all.iter().filter(is_on_resource).collect())
    }
}

pub(super) fn size(pool: &Pool) -> Result<u32, Unknown> {
    pool.size.total().ok_or(Unknown("the pool's size is unknown"))
}

impl Rule {
    pub fn applies_to(&self) -> &'static str {
        match self.on {
            On::Clusters(_) => "clusters",
            On::StandardClusters(_) => "Standard clusters",
            On::Pools(_) => "pools",
            On::Both(_) => "clusters and pools",
        }
    }

    pub(super) fn run(&self, subject: &Subject) -> Answer {
        match (&self.on, subject.resource.pool.as_deref()) {
            (_, Some(pool)) if pool.size == crate::fleet::Size::Managed => QUIET,
            (On::Pools(check), Some(pool)) => check(subject, pool),
            (On::Both(check), _) | (On::Clusters(check), None) => check(subject),
            (On::StandardClusters(check), None) if !subject.cluster().is_autopilot() => check(subject),
            _ => QUIET,
        }
    }
}

//! A cluster or a pool in its place in a snapshot, and the named facts that tables and filters share.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::catalogue::{self, Setting};
use super::{
    ClusterView, Condition, Document, Operation, Pool, ResourceId, Status, Support, UpgradeInfo, Version,
};

#[derive(Clone, Debug)]
pub struct Resource {
    pub view: ClusterView,
    pub pool: Option<Arc<Pool>>,
}

impl std::ops::Deref for Resource {
    type Target = ClusterView;

    fn deref(&self) -> &ClusterView {
        &self.view
    }
}

type Fact = fn(&Resource) -> Value;

fn of_pool(resource: &Resource, fact: fn(&Pool) -> Value) -> Value {
    resource.pool.as_deref().map(fact).unwrap_or_default()
}

/// By name: how to read it, and whether only pools have it. Null is unknown or absent.
static FACTS: &[(&str, Fact, bool)] = &[
    ("id", |r| json!(r.id()), false),
    ("project", |r| json!(r.cluster.id.project), false),
    ("location", |r| json!(r.cluster.id.location), false),
    ("cluster", |r| json!(r.cluster.id.name), false),
    ("name", |r| json!(r.id().name()), false),
    ("mode", |r| json!(r.cluster.mode()), false),
    ("status", |r| json!(r.status().map(|status| status.to_string())), false),
    ("version", |r| json!(r.version().map(|version| version.to_string())), false),
    ("channel", |r| json!(r.cluster.channel().map(|channel| channel.to_string())), false),
    ("nodes", |r| json!(r.nodes()), false),
    ("pools", |r| json!(r.cluster.pools.len()), false),
    ("skew", |r| json!(r.skew()), false),
    ("config_connector", |r| json!(r.cluster.has_config_connector()), false),
    ("stale", |r| json!(r.is_stale()), false),
    ("pool", |r| of_pool(r, |pool| json!(pool.id.name)), true),
    ("machine_type", |r| of_pool(r, |pool| pool.document.copy("config.machineType")), true),
    ("sandbox", |r| of_pool(r, |pool| json!(pool.sandbox().map(|sandbox| sandbox.to_string()))), true),
    ("readonly_port", |r| json!(r.pool.as_ref().map(|pool| r.cluster.port(pool).to_string())), true),
    ("zones", |r| of_pool(r, |pool| json!(pool.zones())), true),
    ("min_nodes", |r| of_pool(r, |pool| json!(pool.limits().map(|l| l.total(pool.zone_count()).0))), true),
    ("max_nodes", |r| of_pool(r, |pool| json!(pool.limits().map(|l| l.total(pool.zone_count()).1))), true),
];

impl Resource {
    /// A cluster, followed by its pools.
    pub fn all_of(view: &ClusterView) -> impl Iterator<Item = Self> + use<> {
        let view = view.clone();
        (0..=view.cluster.pools.len()).map(move |place| Self {
            pool: place.checked_sub(1).map(|pool| view.cluster.pools[pool].clone()),
            view: view.clone(),
        })
    }

    pub fn fact_names() -> impl Iterator<Item = &'static str> {
        FACTS.iter().map(|(name, ..)| *name)
    }

    pub fn is_pool_fact(name: &str) -> bool {
        FACTS.iter().any(|(known, _, pool_only)| *known == name && *pool_only)
    }

    pub fn fact(&self, name: &str) -> Value {
        FACTS.iter().find(|(known, ..)| *known == name).map(|(_, read, _)| read(self)).unwrap_or_default()
    }

    pub fn id(&self) -> ResourceId {
        ResourceId {
            cluster: self.cluster.id.clone(),
            pool: self.pool.as_ref().map(|pool| pool.id.name.clone()),
        }
    }

    /// The cluster's pools, each as a resource.
    pub fn pools(&self) -> impl Iterator<Item = Self> {
        self.cluster.pools.iter().map(|pool| Self { view: self.view.clone(), pool: Some(pool.clone()) })
    }

    pub fn document(&self) -> &Document {
        self.pool.as_ref().map_or(&self.cluster.document, |pool| &pool.document)
    }

    pub fn whole_document(&self) -> Value {
        self.pool.as_ref().map_or_else(|| self.cluster.whole_document(), |pool| pool.document.value())
    }

    pub fn settings(&self) -> &'static [Setting] {
        if self.pool.is_some() { catalogue::POOL } else { catalogue::CLUSTER }
    }

    pub fn status(&self) -> Option<Status> {
        self.document().parse("status")
    }

    pub fn conditions(&self) -> Vec<Condition> {
        Condition::all(self.document())
    }

    pub fn version(&self) -> Option<Version> {
        self.pool.as_ref().map_or(self.cluster.version, |pool| pool.version)
    }

    pub fn nodes(&self) -> Option<u32> {
        self.pool.as_ref().map_or_else(|| self.cluster.nodes(), |pool| pool.size.total())
    }

    /// Minors behind the control plane. For a cluster, that of the pool furthest behind.
    pub fn skew(&self) -> Option<i64> {
        match &self.pool {
            Some(pool) => self.cluster.skew(pool),
            None => self.cluster.pools.iter().filter_map(|pool| self.cluster.skew(pool)).max(),
        }
    }

    /// A pool's own node or resource label, else the cluster's.
    pub fn label(&self, key: &str) -> Option<&str> {
        let own = |path| self.pool.as_ref()?.document.entry(path, key);
        own("config.labels").or_else(|| own("config.resourceLabels")).or_else(|| self.cluster.label(key))
    }

    /// Operations on exactly this resource, newest first.
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        let id = self.id();
        self.project.operations().iter().filter(move |operation| operation.is_on(&id))
    }

    pub fn active_operation(&self) -> Option<&Operation> {
        self.operations().find(|operation| operation.is_active())
    }

    pub fn upgrade_info(&self) -> Option<&UpgradeInfo> {
        self.upgrade_info_of(self.pool.as_deref()).latest()
    }

    pub fn support(&self) -> Option<Support> {
        Support::of(&self.cluster, self.version()?.minor(), self.upgrade_info())
    }

    /// Since when a pool is known to have been below its target: by watching it, or from its groups' errors.
    pub fn short_since(&self) -> Option<Timestamp> {
        let pool = self.pool.as_ref().filter(|pool| pool.size.is_short())?;
        let errors = pool.size.groups()?.iter().flat_map(|group| &group.errors).filter_map(|error| error.at);
        errors.chain(self.project.trail.short_since.get(&pool.id).copied()).min()
    }
}

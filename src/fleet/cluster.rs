//! This module defines `Cluster`, and the status, channel and condition types that clusters and node pools use.

use std::sync::Arc;

use serde_json::Value;

use super::catalogue::{AUTO_PORT, CHANNEL, CONFIG_CONNECTOR};
use super::document::{Decoded, Manner};
use super::size::add_up;
use super::{ClusterId, Document, Location, Minor, NotAnId, Pool, ProjectId, Shortage, Size, Version};

/// Holds the status that GKE reports for a cluster or node pool.
#[derive(Clone, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Provisioning,
    Running,
    RunningWithError,
    Reconciling,
    Stopping,
    Error,
    Degraded,
    #[strum(default)]
    Other(String),
}

impl Status {
    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Error | Self::Degraded | Self::RunningWithError)
    }
}

/// Names a GKE release channel. Channels are ordered from the one with the newest versions to the one with the oldest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Channel {
    Rapid,
    Regular,
    Stable,
    Extended,
    #[strum(default)]
    Other(String),
}

/// Describes the kubelet read-only port. Only an explicit `false` proves that the port is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Port {
    Open,
    Closed,
    Unset,
}

impl Port {
    pub fn at(document: &Document, path: &str) -> Self {
        match document.switch(path) {
            Some(true) => Self::Open,
            Some(false) => Self::Closed,
            None => Self::Unset,
        }
    }
}

/// A `Condition` is a problem that GKE reports for a cluster or pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub code: String,
    pub message: String,
}

impl Condition {
    /// Returns the document's conditions or, if it has none, its status message.
    pub fn all(document: &Document) -> Vec<Self> {
        let field = |entry: &Value, key: &str| entry[key].as_str().unwrap_or_default().trim().to_owned();
        let listed = document.list("conditions");
        let mut all: Vec<_> =
            listed.iter().map(|c| Self { code: field(c, "code"), message: field(c, "message") }).collect();
        if all.is_empty()
            && let Some(message) = document.text("statusMessage")
        {
            all.push(Self { code: String::new(), message: message.to_owned() });
        }
        all
    }
}

/// Holds a GKE cluster's API document and its node pools.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub id: ClusterId,
    /// The API document without its credentials and node pools.
    pub document: Document,
    pub pools: Vec<Arc<Pool>>,
    pub version: Option<Version>,
    /// Whether the API document contained a username or password. The credentials are not stored.
    pub basic_auth: bool,
    /// Whether the API document contained a client certificate or key. The credentials are not stored.
    pub client_certificate: bool,
}

/// Explains why a document can't be read as a cluster.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadCluster {
    #[error("a cluster is not JSON")]
    NotJson,
    #[error("a cluster has no name")]
    NoName,
    #[error("cluster {name} has no location")]
    NoLocation { name: String },
    #[error("nodePools of cluster {name} is not a list")]
    PoolsNotAList { name: String },
    #[error("a field of {0} has a form that Google's API definition doesn't allow")]
    OddField(ClusterId),
    #[error("a pool of {0} has no name")]
    NamelessPool(ClusterId),
    #[error(transparent)]
    Id(#[from] NotAnId),
}

impl Cluster {
    /// Returns `name` with its numeric suffix, if any, replaced by the first number from 2 up that gives an unused pool name.
    pub fn free_pool_name(&self, name: &str) -> String {
        let base =
            name.rsplit_once('-').filter(|(_, end)| end.parse::<u8>().is_ok()).map_or(name, |(base, _)| base);
        (2..).map(|n| format!("{base}-{n}")).find(|name| self.pool(name).is_none()).unwrap_or_default()
    }

    /// Builds a cluster from JSON that came from a file or from the SDK.
    pub fn new(project: ProjectId, value: &Value, size: impl Fn(&Pool) -> Size) -> Result<Self, BadCluster> {
        Self::from_decoded(
            project,
            Decoded::new(value, Manner::AsItIs).map_err(|_| BadCluster::NotJson)?,
            size,
        )
    }

    /// Builds a cluster from a decoded document. `size` is called for each pool whose nodes Google does not manage.
    pub fn from_decoded(
        project: ProjectId,
        Decoded { document, noticed }: Decoded,
        size: impl Fn(&Pool) -> Size,
    ) -> Result<Self, BadCluster> {
        let name = document.text("name").ok_or(BadCluster::NoName)?;
        let location = document.text("location").or(document.text("zone"));
        let location = location.ok_or_else(|| BadCluster::NoLocation { name: name.into() })?;
        let id = ClusterId::new(project, location, name)?;
        if noticed.odd_field {
            return Err(BadCluster::OddField(id));
        }
        let (document, pools) =
            document.split_off("nodePools").ok_or_else(|| BadCluster::PoolsNotAList { name: name.into() })?;
        let autopilot = document.flag("autopilot.enabled");
        let pools = pools.into_iter().map(|document| {
            let name = document.text("name").ok_or_else(|| BadCluster::NamelessPool(id.clone()))?;
            let mut pool = Pool::new(id.pool(name)?, document);
            let hidden = autopilot
                || pool
                    .document
                    .texts("instanceGroupUrls")
                    .any(|link| link.contains("/instanceGroupManagers/gk3-"));
            pool.size = if hidden { Size::Managed } else { size(&pool) };
            Ok(Arc::new(pool))
        });
        let mut pools = pools.collect::<Result<Vec<_>, BadCluster>>()?;
        super::keep_first_of_each(&mut pools, |pool| pool.id.name.clone());
        Ok(Self {
            version: document.parse("currentMasterVersion"),
            id,
            document,
            pools,
            basic_auth: noticed.basic_auth,
            client_certificate: noticed.client_certificate,
        })
    }

    /// Returns the API document including its node pools.
    pub fn whole_document(&self) -> Value {
        let mut value = self.document.value();
        if !self.pools.is_empty() {
            super::put(
                &mut value,
                "nodePools",
                self.pools.iter().map(|pool| pool.document.value()).collect(),
            );
        }
        value
    }

    pub fn unique_id(&self) -> Option<super::UniqueId> {
        self.document.parse("id")
    }

    pub fn pool(&self, name: &str) -> Option<&Arc<Pool>> {
        self.pools.iter().find(|pool| &*pool.id.name == name)
    }

    /// Standard clusters carry an empty `autopilot` object, so its presence proves nothing.
    pub fn is_autopilot(&self) -> bool {
        self.document.flag("autopilot.enabled")
    }

    /// Returns whether any pool with the same machine series, Spot setting and GPUs as `pool` has hit a stockout in `zone`.
    /// A stockout that only the cluster's conditions report counts for every pool.
    pub fn is_out_of_stock(&self, pool: &Pool, zone: &Location) -> bool {
        let is_stockout_in_zone = |shortage: &Shortage| match shortage {
            Shortage::Stockout { zone: named } => named.as_deref().is_none_or(|named| named == zone.as_str()),
            _ => false,
        };
        let hardware =
            |pool: &Pool| (pool.machine().map(|it| it.series().to_owned()), pool.is_spot(), pool.gpus());
        let affected: Vec<_> =
            self.pools.iter().filter(|other| other.shortages().iter().any(is_stockout_in_zone)).collect();
        if affected.is_empty() {
            Shortage::in_conditions(&self.document).iter().any(is_stockout_in_zone)
        } else {
            affected.iter().any(|other| hardware(other) == hardware(pool))
        }
    }

    pub fn has_autoscaler(&self) -> bool {
        self.is_autopilot()
            || self.document.flag("autoscaling.enableNodeAutoprovisioning")
            || self.pools.iter().any(|pool| pool.limits().is_some())
    }

    pub fn mode(&self) -> &'static str {
        if self.is_autopilot() { "autopilot" } else { "standard" }
    }

    pub fn channel(&self) -> Option<Channel> {
        self.document.text(CHANNEL).filter(|name| *name != "UNSPECIFIED")?.parse().ok()
    }

    /// Returns the minor version that the control plane emulates during a two-step upgrade. Pools can't be newer than it.
    pub fn emulated(&self) -> Option<Minor> {
        self.document.parse("currentEmulatedVersion")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.document.entry("resourceLabels", key)
    }

    pub fn has_config_connector(&self) -> bool {
        self.document.flag(CONFIG_CONNECTOR)
    }

    /// Returns the sum of the pools' target sizes, or GKE's `currentNodeCount` if pools have no sizes (Autopilot, a saved fleet).
    pub fn nodes(&self) -> Option<u32> {
        let reported = self.document.count("currentNodeCount");
        if self.is_autopilot() {
            Some(reported.unwrap_or(0))
        } else if self.pools.iter().any(|pool| pool.size == Size::Unknown) {
            None
        } else if self.pools.is_empty() {
            reported.or(self.version.map(|_| 0))
        } else {
            let sizes = self.pools.iter().map(|pool| pool.size.total()).collect::<Option<Vec<u32>>>();
            sizes.map_or(reported, add_up)
        }
    }

    /// Returns how many minor versions `pool` is behind the control plane.
    pub fn skew(&self, pool: &Pool) -> Option<i64> {
        Some(pool.version?.minor().behind(self.version?.minor()))
    }

    /// Returns the state of a pool's kubelet read-only port. The cluster-level setting overrides the pool's only on Autopilot.
    pub fn port(&self, pool: &Pool) -> Port {
        match Port::at(&self.document, AUTO_PORT) {
            port @ (Port::Open | Port::Closed) if self.is_autopilot() => port,
            _ => pool.port(),
        }
    }

    /// Returns the most nodes that `pool` can have before its Pod IP range runs out, allowing for other pools in that range.
    pub fn pod_range_room<'a>(&'a self, pool: &'a Pool) -> Option<u32> {
        let shared = self.document.text("clusterIpv4Cidr");
        let range_of = |pool: &'a Pool| pool.document.text("networkConfig.podIpv4CidrBlock").or(shared);
        let addresses = |prefix: u32| Some(1u64 << 32u32.checked_sub(prefix)?);
        let per_node = |pool: &Pool| addresses(pool.pod_prefix());
        let range = range_of(pool)?;
        let sharing =
            self.pools.iter().filter(|other| other.id.name != pool.id.name && range_of(other) == Some(range));
        let taken = sharing.filter_map(|other| Some(u64::from(other.size.total()?) * per_node(other)?));
        let taken = taken.fold(0, u64::saturating_add);
        let free = addresses(range.split_once('/')?.1.parse().ok()?)?.saturating_sub(taken);
        (free / per_node(pool)?).try_into().ok()
    }
}

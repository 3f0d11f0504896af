//! The versions that a location offers, and the rules on which of them a cluster or pool may take.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Channel, Cluster, Document, Pool, Version};
use crate::schema::Type;
use crate::text;

/// How many minors a pool may be behind its control plane.
pub const MAX_SKEW: i64 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    control_plane: Vec<Version>,
    nodes: Vec<Version>,
    channels: BTreeMap<Channel, Vec<Version>>,
    /// What GKE would itself pick, by channel.
    defaults: BTreeMap<Option<Channel>, Version>,
}

impl Offer {
    /// Reads a `ServerConfig`.
    pub fn new(mut value: Value) -> Self {
        Type("ServerConfig").name_enums(&mut value);
        let config = Document::new(value);
        let versions =
            |document: &Document, path| document.texts(path).filter_map(|v| v.parse().ok()).collect();
        let mut offer = Self {
            control_plane: versions(&config, "validMasterVersions"),
            nodes: versions(&config, "validNodeVersions"),
            ..Self::default()
        };
        offer.defaults.extend(config.parse("defaultClusterVersion").map(|version| (None, version)));
        for entry in config.list("channels").into_iter().map(Document::new) {
            let Some(channel) = entry.parse::<Channel>("channel") else { continue };
            let default = entry.parse("upgradeTargetVersion").or(entry.parse("defaultVersion"));
            offer.defaults.extend(default.map(|version| (Some(channel.clone()), version)));
            offer.channels.insert(channel, versions(&entry, "validVersions"));
        }
        offer
    }

    pub fn in_channel(&self, channel: &Channel) -> &[Version] {
        self.channels.get(channel).map_or(&[], Vec::as_slice)
    }

    /// Offered to this control plane, newest first: its channel's versions, and patches of its
    /// current minor from newer channels.
    pub fn for_control_plane(&self, cluster: &Cluster) -> Vec<Version> {
        let Some(own) = cluster.channel() else { return newest_first(self.control_plane.clone()) };
        let minor = cluster.version.map(Version::minor);
        let newer = self.channels.range(..own.clone()).flat_map(|(_, versions)| versions);
        newest_first(
            newer.filter(|v| Some(v.minor()) == minor).chain(self.in_channel(&own)).copied().collect(),
        )
    }

    /// Offered to this cluster's pools, newest first. The control plane's own version always is.
    pub fn for_pools(&self, cluster: &Cluster) -> Vec<Version> {
        newest_first(self.nodes.iter().copied().chain(cluster.version).collect())
    }

    /// Whether any list still names the version.
    pub fn mentions(&self, version: Version, for_nodes: bool) -> bool {
        let general = if for_nodes { &self.nodes } else { &self.control_plane };
        general.iter().chain(self.channels.values().flatten()).any(|offered| *offered == version)
    }

    /// Why a pool of this cluster can't run `to`.
    pub fn pool_objection(&self, cluster: &Cluster, to: Version) -> Option<String> {
        let Some(control_plane) = cluster.version else {
            return Some("The control plane's version is unknown.".into());
        };
        if to > control_plane {
            Some(format!("{to} is newer than the control plane's {control_plane}."))
        } else if let Some(emulated) = cluster.emulated().filter(|emulated| to.minor() > *emulated) {
            Some(format!("The control plane still emulates {emulated}, so pools can't run {}.", to.minor()))
        } else if to.minor().behind(control_plane.minor()) > MAX_SKEW {
            Some(format!("{to} is more than {MAX_SKEW} minors behind the control plane's {control_plane}."))
        } else if !self.for_pools(cluster).contains(&to) {
            Some(format!("{to} is not offered for nodes in {}.", cluster.id.location))
        } else {
            None
        }
    }

    /// Why the control plane can't move to `to`.
    pub fn control_plane_objection(&self, cluster: &Cluster, to: Version) -> Option<String> {
        let Some(from) = cluster.version else {
            return Some("The control plane's version is unknown.".into());
        };
        let names = |wrong: &dyn Fn(Version) -> bool| {
            let pools = cluster.pools.iter().filter(|pool| pool.version.is_some_and(wrong));
            Some(text::join(pools.map(|pool| &pool.id.name), ", ")).filter(|names| !names.is_empty())
        };
        let step = from.minor().behind(to.minor());
        if cluster.document.flag("enableKubernetesAlpha") {
            Some("An alpha cluster can't be upgraded.".into())
        } else if step > 1 {
            Some(format!(
                "A control plane moves one minor at a time: from {} the next is {}.",
                from.minor(),
                from.minor().next()
            ))
        } else if step < 0 {
            Some(format!("A control plane can't go back from {} to {}.", from.minor(), to.minor()))
        } else if let Some(emulated) =
            cluster.emulated().filter(|emulated| step > 0 && *emulated < from.minor())
        {
            Some(format!("The control plane still emulates {emulated}: its last upgrade is not complete."))
        } else if !self.for_control_plane(cluster).contains(&to) {
            let channel =
                cluster.channel().map(|channel| format!(" on the {channel} channel")).unwrap_or_default();
            Some(format!("{to} is not offered{channel} in {}.", cluster.id.location))
        } else if let Some(pools) = names(&|version| version.minor().behind(to.minor()) > MAX_SKEW) {
            Some(format!("{} would leave {pools} more than {MAX_SKEW} minors behind.", to.minor()))
        } else {
            names(&|version| version > to)
                .map(|pools| format!("{pools} would be newer than a control plane on {to}."))
        }
    }

    /// Every version that the pool, or with `None` the control plane, may take, newest first.
    pub fn targets(&self, cluster: &Cluster, pool: Option<&Pool>) -> Vec<Version> {
        match pool {
            Some(_) => self
                .for_pools(cluster)
                .into_iter()
                .filter(|to| self.pool_objection(cluster, *to).is_none())
                .collect(),
            None => {
                let offered = self.for_control_plane(cluster).into_iter();
                offered.filter(|to| self.control_plane_objection(cluster, *to).is_none()).collect()
            }
        }
    }

    /// The best upgrade or, if the rules hold a control plane back, its next minor, so that a plan can say why.
    pub fn default_upgrade(&self, cluster: &Cluster, pool: Option<&Pool>) -> Option<Version> {
        self.best_upgrade(cluster, pool).or_else(|| {
            let next = cluster.version.filter(|_| pool.is_none())?.minor().next();
            self.for_control_plane(cluster).into_iter().find(|version| version.minor() == next)
        })
    }

    /// Where GKE would itself take the cluster.
    pub fn channel_target(&self, cluster: &Cluster) -> Option<Version> {
        self.defaults.get(&cluster.channel()).copied()
    }

    /// The upgrade to suggest. A pool catches up with its control plane. A control plane takes its
    /// channel's own target if that is a valid step up, else its channel's newest valid version.
    pub fn best_upgrade(&self, cluster: &Cluster, pool: Option<&Pool>) -> Option<Version> {
        let current = pool.map_or(cluster.version, |pool| pool.version);
        let newer: Vec<Version> =
            self.targets(cluster, pool).into_iter().filter(|to| Some(*to) > current).collect();
        if pool.is_some() {
            return newer.first().copied();
        }
        let channel = cluster.channel();
        let default = self.defaults.get(&channel).filter(|default| newer.contains(default));
        let in_own_channel =
            |to: &&Version| channel.as_ref().is_none_or(|channel| self.in_channel(channel).contains(to));
        default.or(newer.iter().find(in_own_channel)).copied()
    }
}

fn newest_first(mut versions: Vec<Version>) -> Vec<Version> {
    versions.sort_by(|a, b| b.cmp(a));
    versions.dedup();
    versions
}

//! This module counts each workload's Ready Pods, so that a migration can wait until it has as many again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Name, Owner, Pod};

/// Records how many Ready Pods one workload has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadyReplicas {
    pub namespace: Name,
    pub owner: Owner,
    pub ready: usize,
}

/// Counts the Ready, long-running Pods of each workload in a set of Pods.
pub struct ReadyCounts<'a>(BTreeMap<(&'a Name, &'a Owner), usize>);

impl<'a> ReadyCounts<'a> {
    pub fn from_pods(pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let mut ready = BTreeMap::new();
        for pod in pods.into_iter().filter(|pod| pod.is_ready && pod.is_evictable() && pod.is_long_running())
        {
            if let Some(owner) = &pod.owner {
                *ready.entry((&pod.namespace, owner)).or_default() += 1;
            }
        }
        Self(ready)
    }

    pub fn workloads(&self) -> impl Iterator<Item = ReadyReplicas> {
        self.0.iter().map(|((namespace, owner), ready)| ReadyReplicas {
            namespace: Name::clone(namespace),
            owner: Owner::clone(owner),
            ready: *ready,
        })
    }

    /// Returns the count for the workload that `like` names.
    pub fn ready(&self, like: &ReadyReplicas) -> usize {
        self.0.get(&(&like.namespace, &like.owner)).copied().unwrap_or(0)
    }
}

impl ReadyReplicas {
    /// Returns the workload's id, in the format of [`Pod::workload_id`].
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.owner)
    }
}

//! This module supports users who have permissions in only some of a cluster's namespaces.
//!
//! Such a user can't list nodes. A plan needs the nodes, so no plan is ever based on a partial list of Pods.

use std::sync::Arc;

use futures::StreamExt;
use kube::api::ListParams;

use super::api::Api;
use super::extras::segment;
use super::summary::Summary;
use super::trouble::Trouble;
use super::webhooks::Labelled;
use crate::fleet::workloads::{Name, Pod};

/// At most this many of the cluster's namespaces are probed.
const MOST_NAMESPACES: usize = 500;
const AT_ONCE: usize = 8;

/// Returns the path of a namespaced kind's list in one namespace.
pub(super) fn path_in(namespace: &str, path: &str) -> String {
    let (group, resource) = path.rsplit_once('/').unwrap_or_default();
    format!("{group}/namespaces/{}/{resource}", segment(namespace))
}

impl Api {
    /// Returns the namespaces in which Pods may be listed, out of the `configured` ones or, if there are none, the cluster's.
    pub(super) async fn readable_namespaces(&self, configured: &[String]) -> Arc<[Name]> {
        let mut candidates: Vec<Name> = configured.iter().map(|name| name.trim().into()).collect();
        if candidates.is_empty() {
            let listed = self.list_all_at::<Labelled>(Labelled::PATH, ListParams::default()).await;
            candidates
                .extend(listed.unwrap_or_default().iter().take(MOST_NAMESPACES).map(|one| one.0.clone()));
        }
        let probes = futures::stream::iter(candidates)
            .map(|name| async move { self.probe(&name).await.is_ok().then_some(name) });
        probes.buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().collect()
    }

    pub(super) async fn probe(&self, namespace: &str) -> Result<(), Trouble> {
        self.get(&format!("{}?limit=1", path_in(namespace, Pod::PATH))).await.map(drop)
    }

    /// Returns whether the user can read only some namespaces.
    pub fn is_confined(&self) -> bool {
        !self.namespaces.is_empty()
    }
}

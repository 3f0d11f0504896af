//! Reading a cluster in which the user has rights only in some namespaces.
//!
//! Such a user can't list nodes. A plan needs those, so none is ever judged on a part of the Pods.

use std::sync::Arc;

use futures::StreamExt;
use kube::api::ListParams;

use super::api::Api;
use super::extras::segment;
use super::summary::Summary;
use super::trouble::Trouble;
use super::webhooks::Labelled;
use crate::fleet::workloads::{Name, Pod};

/// Of a cluster's own list, so many are tried.
const MOST_NAMESPACES: usize = 500;
const AT_ONCE: usize = 8;

/// Returns the path of a namespaced kind's list in one namespace.
pub(super) fn path_in(namespace: &str, path: &str) -> String {
    let (group, resource) = path.rsplit_once('/').unwrap_or_default();
    format!("{group}/namespaces/{}/{resource}", segment(namespace))
}

impl Api {
    /// Returns those of the `configured` namespaces, or else of the cluster's, in which Pods may be listed.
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

    /// Whether it sees only some namespaces.
    pub fn is_confined(&self) -> bool {
        !self.namespaces.is_empty()
    }
}

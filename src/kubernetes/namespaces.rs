//! This module reads a cluster's namespaces, and supports users who have permissions in only some of them.
//!
//! Such a user can't list nodes. A plan needs the nodes, so no plan is ever based on a partial list of Pods.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;

use super::api::KubeClient;
use super::error::KubeApiError;
use super::extras::path_segment;
use super::interner::Interner;
use super::summary::Summary;
use crate::fleet::workloads::{Labels, Name, Pod};

/// At most this many of the cluster's namespaces are probed.
const MAX_NAMESPACES: usize = 500;
const PROBE_CONCURRENCY: usize = 8;

/// Holds a namespace's name and labels.
pub(super) struct NamespaceLabels(pub Name, pub Labels);

impl Summary for NamespaceLabels {
    type Object = Namespace;
    const PATH: &'static str = "/api/v1/namespaces";
    const PLURAL_NAME: &'static str = "namespaces";

    fn from_object(namespace: Namespace, interner: &mut Interner) -> Option<Self> {
        let name = interner.intern(namespace.metadata.name.as_deref()?);
        Some(Self(name.clone(), labels_of(&name, Some(namespace))))
    }
}

/// Returns a namespace's labels, including the name label that every namespace has.
fn labels_of(name: &str, namespace: Option<Namespace>) -> Labels {
    let own = namespace.and_then(|namespace| namespace.metadata.labels).into_iter().flatten();
    let own = own.map(|(key, value)| (key.into(), value.into()));
    own.chain([("kubernetes.io/metadata.name".into(), name.into())]).collect()
}

/// Returns the path of a namespaced kind's list in one namespace.
pub(super) fn path_in(namespace: &str, path: &str) -> String {
    let (group, resource) = path.rsplit_once('/').unwrap_or_default();
    format!("{group}/namespaces/{}/{resource}", path_segment(namespace))
}

impl KubeClient {
    /// Returns the namespaces in which Pods may be listed, out of the `configured` ones or, if there are none, the cluster's.
    pub(super) async fn readable_namespaces(&self, configured: &[String]) -> Arc<[Name]> {
        let mut candidates: Vec<Name> = configured.iter().map(|name| name.trim().into()).collect();
        if candidates.is_empty() {
            let listed =
                self.list_all_at::<NamespaceLabels>(NamespaceLabels::PATH, ListParams::default()).await;
            candidates
                .extend(listed.unwrap_or_default().iter().take(MAX_NAMESPACES).map(|one| one.0.clone()));
        }
        let probes = futures::stream::iter(candidates)
            .map(|name| async move { self.probe_namespace(&name).await.is_ok().then_some(name) });
        probes.buffered(PROBE_CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten().collect()
    }

    pub(super) async fn probe_namespace(&self, namespace: &str) -> Result<(), KubeApiError> {
        self.get(&format!("{}?limit=1", path_in(namespace, Pod::PATH))).await.map(drop)
    }

    /// Returns only the name label if the namespace can't be read.
    pub(super) async fn labels_of_namespace(&self, name: &str) -> Labels {
        labels_of(name, self.get_json(&format!("{}/{name}", NamespaceLabels::PATH)).await.ok())
    }

    /// Returns whether the user can read only some namespaces.
    pub fn is_namespace_scoped(&self) -> bool {
        !self.namespaces.is_empty()
    }
}

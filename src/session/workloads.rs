//! This module reads nodes, Pods and other objects from the clusters' Kubernetes APIs.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::Value;

use super::connection::Connection;
use crate::change::{self, RequiredData};
use crate::fleet::workloads::Workloads;
use crate::fleet::{ClusterView, Problem};
use crate::poll::workloads::{ClusterReader, FetchLevel, WorkloadsByCluster};

/// A `WorkloadQuery` says which of a cluster's workload data a command needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadQuery {
    /// Reads the workloads up to `level` and, if `kubelets` is set, the running kubelet settings of each Ready node.
    Overview {
        level: FetchLevel,
        kubelets: bool,
    },
    /// Reads every Pod, and the reasons why any are pending.
    Pods,
    Budgets,
}

impl Connection {
    /// Returns the address of a cluster's API, if that answers and lets us list nodes, Pods and PodDisruptionBudgets.
    pub async fn check_cluster_access(&self, view: &ClusterView) -> Result<String, Problem> {
        let api = self.connector.connect(view).await?;
        api.check_access().await.map(|()| api.host().into())
    }

    /// Adds to each view what its plan requires, as far as the user lets workloads be read.
    pub async fn read_required(&self, wanted: Vec<(ClusterView, RequiredData)>) -> Vec<ClusterView> {
        change::read_required(&self.connector, &self.cloud, self.config.policy.workloads, wanted).await
    }

    /// Reads each cluster's workloads once. If a cluster can't be read, its `Workloads` holds the error.
    pub async fn read_workloads(&self, views: Vec<ClusterView>, query: WorkloadQuery) -> WorkloadsByCluster {
        // A large cluster's Pods take much memory while they are read, so deeper reads run fewer at a time.
        let at_once = if matches!(query, WorkloadQuery::Overview { level: FetchLevel::Summary, .. }) {
            usize::MAX
        } else {
            32
        };
        let reads = futures::stream::iter(views).map(|view| async move {
            (view.cluster.id.clone(), self.read_cluster_workloads(view, query).await)
        });
        reads.buffer_unordered(self.reader.concurrency().quarter().min(at_once)).collect().await
    }

    async fn read_cluster_workloads(&self, view: ClusterView, query: WorkloadQuery) -> Arc<Workloads> {
        let (connector, mut workloads) = (&self.connector, Workloads::default());
        match (ClusterReader::connect(connector, view, self.config.clock.now()).await, query) {
            (Err(problem), _) => workloads.fail(problem),
            // With namespace-scoped access, the failure to read the nodes is what marks the list of PDBs as partial.
            (Ok(reader), WorkloadQuery::Budgets) if reader.api.is_namespace_scoped() => {
                Box::pin(reader.read(FetchLevel::Summary, &mut workloads)).await
            }
            (Ok(reader), WorkloadQuery::Budgets) => reader.read_budgets(&mut workloads).await,
            (Ok(reader), WorkloadQuery::Pods) => {
                reader.read_pods(&mut workloads).await;
                if workloads.pending.as_ref().latest().is_some_and(|pending| !pending.is_empty()) {
                    reader.read_pod_diagnostics(&mut workloads).await;
                }
            }
            (Ok(reader), WorkloadQuery::Overview { level, kubelets }) => {
                Box::pin(reader.read(level, &mut workloads)).await;
                // Autopilot doesn't allow access to the kubelets.
                if kubelets && !reader.view.cluster.is_autopilot() {
                    reader.read_kubelets(workloads.ready_node_names(None), &mut workloads).await;
                }
            }
        }
        workloads.with_totals()
    }

    /// Returns the ContainerCluster and ContainerNodePool objects of the Config Connector in a cluster.
    pub async fn connector_objects(&self, view: &ClusterView) -> Result<Vec<Value>, Problem> {
        self.connector.connect(view).await?.connector_objects().await
    }
}

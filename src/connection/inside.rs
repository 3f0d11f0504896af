//! Looking inside clusters.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;
use tokio::sync::watch;

use super::Connection;
use crate::change::RequiredData;
use crate::fleet::workloads::Workloads;
use crate::fleet::{ClusterView, Problem, Snapshot};
use crate::poll;
use crate::poll::inside::{self, InsideStore, Insides, Reach, Visit};

/// What a command needs of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inquiry {
    Survey {
        reach: Reach,
        kubelets: bool,
    },
    /// Every Pod, and why any is pending.
    Pods,
    Budgets,
}

impl Connection {
    /// Adds to each view what its plan requires, as far as the user lets workloads be read.
    pub async fn read_required(&self, wanted: Vec<(ClusterView, RequiredData)>) -> Vec<ClusterView> {
        poll::read_required(&self.dialler, &self.cloud, self.terms.policy.workloads, wanted).await
    }

    /// Does the same for one cluster.
    pub async fn with_required(&self, view: ClusterView, required: RequiredData) -> ClusterView {
        self.read_required(vec![(view.clone(), required)]).await.pop().unwrap_or(view)
    }

    pub fn watch_inside(
        &self,
        fleet: watch::Receiver<Snapshot>,
        reach: Reach,
        refresh: Duration,
    ) -> InsideStore {
        InsideStore::start(
            inside::Plan { dialler: self.dialler.clone(), clock: self.terms.clock.clone(), reach, refresh },
            fleet,
        )
    }

    /// Reads each cluster once. One that can't be read has its failure.
    pub async fn read_inside(&self, views: Vec<ClusterView>, inquiry: Inquiry) -> Insides {
        // All of a large cluster's Pods take memory while they are read.
        let at_once =
            if matches!(inquiry, Inquiry::Survey { reach: Reach::Rows, .. }) { usize::MAX } else { 32 };
        let reads = futures::stream::iter(views)
            .map(|view| async move { (view.cluster.id.clone(), self.inquire(view, inquiry).await) });
        reads.buffer_unordered(self.reader.width().quarter().min(at_once)).collect().await
    }

    async fn inquire(&self, view: ClusterView, inquiry: Inquiry) -> Arc<Workloads> {
        let (dialler, mut workloads) = (&self.dialler, Workloads::default());
        match (Visit::begin(dialler, view, self.terms.clock.now()).await, inquiry) {
            (Err(problem), _) => workloads.fail(problem),
            // Reading the nodes too is what shows that the list is only a part.
            (Ok(visit), Inquiry::Budgets) if visit.api.is_confined() => {
                Box::pin(visit.read(Reach::Rows, &mut workloads)).await
            }
            (Ok(visit), Inquiry::Budgets) => visit.read_budgets(&mut workloads).await,
            (Ok(visit), Inquiry::Pods) => {
                visit.read_pods(&mut workloads).await;
                if workloads.pending.as_ref().latest().is_some_and(|pending| !pending.is_empty()) {
                    visit.read_reasons(&mut workloads).await;
                }
            }
            (Ok(visit), Inquiry::Survey { reach, kubelets }) => {
                Box::pin(visit.read(reach, &mut workloads)).await;
                // Autopilot lets nobody ask.
                if kubelets && !visit.view.cluster.is_autopilot() {
                    visit.read_kubelets(workloads.askable(None), &mut workloads).await;
                }
            }
        }
        workloads.counted()
    }

    /// Where a cluster answers, if it does and lets us list its nodes, Pods and budgets.
    pub async fn probe_inside(&self, view: &ClusterView) -> Result<String, Problem> {
        let api = self.dialler.connect(view).await?;
        api.check_access().await.map(|()| api.host().into())
    }

    /// The ContainerCluster and ContainerNodePool objects of the Config Connector in a cluster.
    pub async fn connector_objects(&self, view: &ClusterView) -> Result<Vec<Value>, Problem> {
        self.dialler.connect(view).await?.connector_objects().await
    }
}

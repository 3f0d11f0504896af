//! This module reads one cluster's Kubernetes API into `Workloads`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::iter;
use jiff::Timestamp;

use crate::fleet::workloads::{
    Budget, Claim, ComputeClass, Load, Muster, Name, Node, Pod, Strength, Workloads,
};
use crate::fleet::{ClusterView, Observed, Pool, Problem, Vms};
use crate::gcp::Reader;
use crate::kubernetes::{Api, Dialler};

/// The limit on concurrent small requests to one cluster.
const SIDE_READS: usize = 8;
const MOST_VOLUMES: usize = 100;
const UNSCHEDULED: &str = "spec.nodeName=,status.phase=Pending";
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Selects how much to read from a cluster. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Reads nodes, unscheduled Pods and PDBs, and checks once whether Config Connector is installed.
    Rows,
    /// Adds the resource requests of all Pods, summed by node. The Pods themselves are not kept.
    Usage,
    /// Adds events, pending Pods' volumes, webhooks and deprecated APIs.
    Checks,
}

/// A `ClusterReader` holds a connection to one cluster's API server, and reads its workloads.
pub struct Visit<'a> {
    pub api: Api,
    reader: &'a Reader,
    pub view: ClusterView,
    pub now: Timestamp,
}

impl<'a> Visit<'a> {
    pub async fn begin(dialler: &'a Dialler, view: ClusterView, now: Timestamp) -> Result<Self, Problem> {
        Ok(Self { api: Box::pin(dialler.connect(&view)).await?, reader: &dialler.reader, view, now })
    }

    pub async fn read(&self, reach: Reach, workloads: &mut Workloads) {
        workloads.failure = None;
        workloads.entrance = Some(self.api.entrance.clone());
        let (nodes, pods, ()) = tokio::join!(
            self.api.list::<Node>(""),
            self.api.list::<Pod>(if reach == Reach::Rows { UNSCHEDULED } else { UNFINISHED }),
            self.read_budgets(workloads)
        );
        workloads.nodes = Observed::of(nodes.map(|list| list.items.into()), self.now);
        workloads.pods = Observed::NotAsked;
        let pods = pods.map(|list| list.items);
        workloads.pending = Observed::of(pods.as_deref().map(unplaced).map_err(Problem::clone), self.now);
        match reach {
            Reach::Rows => workloads.usage.outdate(),
            _ => {
                if let Ok(pods) = &pods {
                    workloads.note_idle_budgets(pods);
                }
                workloads.usage = Observed::of(pods.map(|pods| Load::by_node(&pods).into()), self.now);
            }
        }
        workloads.note_lifted_taints(&self.view.cluster);
        self.drop_partial_sums(workloads);
        self.find_unjoined(workloads).await;
        if reach == Reach::Checks {
            self.read_reasons(workloads).await;
            self.read_hazards(workloads).await;
        } else if workloads.has_connector == Observed::NotAsked {
            workloads.has_connector = Observed::of(self.api.has_connector().await, self.now);
        }
    }

    /// Reads everything that a plan or a gate needs.
    pub async fn read_whole(&self, workloads: &mut Workloads) {
        let (webhooks, nodes, pods, ()) = tokio::join!(
            Box::pin(self.api.pod_webhooks()),
            self.api.list::<Node>(""),
            self.api.list::<Pod>(UNFINISHED),
            self.read_budgets(workloads)
        );
        workloads.nodes = Observed::of(nodes.map(|list| list.items.into()), self.now);
        workloads.pod_webhooks = Observed::of(webhooks.map(Arc::from), self.now);
        let shapes = || pods.iter().flat_map(|list| &list.items).map(|pod| &pod.shape);
        let has_claims = shapes().any(|shape| !shape.claims.is_empty());
        let is_in_class =
            |pool: &Arc<Pool>| pool.document.entry("config.labels", ComputeClass::LABEL).is_some();
        let has_classes = shapes().any(|shape| shape.needs.compute_class().is_some())
            || self.view.cluster.pools.iter().any(is_in_class);
        self.take_pods(pods.map(|list| list.items.into()), workloads);
        if has_claims {
            workloads.bound_volumes =
                Observed::of(Box::pin(self.api.bound_volumes()).await.map(Arc::new), self.now);
        }
        if has_classes {
            self.read_classes(workloads).await;
        }
    }

    async fn read_classes(&self, workloads: &mut Workloads) {
        workloads.classes.renew(self.api.compute_classes().await.map(Arc::from), self.now);
    }

    async fn replicas_of_weaker(
        &self,
        before: &[Strength],
        workloads: &Workloads,
    ) -> BTreeMap<String, usize> {
        let Ok(whole) = workloads.whole() else { return BTreeMap::new() };
        let now = Muster::of(whole.pods());
        let weaker: Vec<Strength> =
            before.iter().filter(|then| now.ready(then) < then.ready).cloned().collect();
        let asked = iter(weaker).map(|one| async move {
            Some((one.id(), self.api.replicas_wanted(&one.namespace, &one.owner).await?))
        });
        asked.buffer_unordered(SIDE_READS).collect::<Vec<_>>().await.into_iter().flatten().collect()
    }

    /// Reads the nodes, the PDBs, and the Pods on the first few of a pool's cordoned nodes.
    pub async fn read_cordoned(&self, pool: &str, workloads: &mut Workloads) {
        let (nodes, ()) = tokio::join!(self.api.list::<Node>(""), self.read_budgets(workloads));
        workloads.nodes = Observed::of(nodes.map(|list| list.items.into()), self.now);
        let mut pods = Vec::new();
        for node in workloads.nodes_of(pool).filter(|node| node.cordoned).take(SIDE_READS).collect::<Vec<_>>()
        {
            let listed = self.api.list::<Pod>(&format!("spec.nodeName={}", node.name)).await;
            pods.extend(listed.into_iter().flat_map(|list| list.items));
        }
        workloads.pods = Observed::known(pods.into(), self.now);
    }

    /// Reads the nodes and every Pod, including finished ones.
    pub async fn read_pods(&self, workloads: &mut Workloads) {
        let (nodes, pods) = tokio::join!(self.api.list::<Node>(""), self.api.list::<Pod>(""));
        workloads.nodes = Observed::of(nodes.map(|list| list.items.into()), self.now);
        self.take_pods(pods.map(|list| list.items.into()), workloads);
    }

    pub fn take_pods(&self, pods: Result<Arc<[Arc<Pod>]>, Problem>, workloads: &mut Workloads) {
        if let Ok(pods) = &pods {
            workloads.note_idle_budgets(pods);
        }
        workloads.note_lifted_taints(&self.view.cluster);
        workloads.pods = Observed::of(pods, self.now);
        let pods = workloads.pods.as_ref();
        workloads.pending = pods.clone().map(|pods| unplaced(pods));
        workloads.usage = pods.map(|pods| Load::by_node(pods.iter()).into());
        self.drop_partial_sums(workloads);
    }

    /// Discards the totals if only some namespaces are readable, because they would be mistaken for the whole cluster's.
    fn drop_partial_sums(&self, workloads: &mut Workloads) {
        if self.api.is_confined() {
            (workloads.pending, workloads.usage) = (Observed::NotAsked, Observed::NotAsked);
        }
    }

    pub async fn read_budgets(&self, workloads: &mut Workloads) {
        let budgets = self.api.list::<Budget>("").await;
        workloads.budgets = Observed::of(
            budgets.map(|list| list.items.into_iter().map(Arc::unwrap_or_clone).collect()),
            self.now,
        );
    }

    /// Finds VMs that have not joined the cluster. Sizes and nodes are read at different times, so it lists a short pool's VMs again.
    pub async fn find_unjoined(&self, workloads: &mut Workloads) {
        let mut unjoined = BTreeMap::new();
        let lacks_nodes = |pool: &&Arc<Pool>| {
            workloads.nodes.as_ref().current().is_some()
                && pool.size.running() > Some(workloads.nodes_of(&pool.id.name).count() as u32)
        };
        for pool in self.view.cluster.pools.iter().filter(lacks_nodes) {
            let joined: BTreeSet<&str> = workloads.current_nodes().iter().map(|node| &*node.vm).collect();
            let Vms { vms, gaps, .. } = self.reader.vms(pool).await;
            let missing = vms.into_iter().filter(|vm| vm.is_settled() && !joined.contains(vm.name.as_str()));
            unjoined
                .insert(pool.id.name.clone(), gaps.is_empty().then(|| missing.map(|vm| vm.name).collect()));
        }
        workloads.unjoined = unjoined;
    }

    /// Reads the events, volumes and ComputeClasses that explain why a Pod is pending or unhealthy.
    pub async fn read_reasons(&self, workloads: &mut Workloads) {
        let pending = workloads.pending.as_ref().latest().into_iter().flat_map(|pods| pods.iter());
        let claims: BTreeSet<Claim> =
            pending.filter_map(|pod| pod.unplaced.as_ref()).flat_map(|one| one.claims.clone()).collect();
        // A bound volume never moves, so only new claims are looked up.
        workloads.volumes.retain(|claim, _| claims.contains(claim));
        let unknown: Vec<Claim> = claims
            .into_iter()
            .filter(|claim| !workloads.volumes.contains_key(claim))
            .take(MOST_VOLUMES)
            .collect();
        let places = iter(unknown)
            .map(|claim| async move { self.api.volume_place(&claim).await.map(|place| (claim, place)) });
        let (events, places) =
            tokio::join!(self.api.events(), places.buffer_unordered(SIDE_READS).collect::<Vec<_>>());
        workloads.events.renew(events.map(Arc::from), self.now);
        workloads.volumes.extend(places.into_iter().flatten());
        self.read_classes(workloads).await;
    }

    /// Reads the webhooks and deprecated APIs that could block an upgrade, and whether Config Connector is installed.
    pub async fn read_hazards(&self, workloads: &mut Workloads) {
        let (webhooks, deprecated, connector) =
            tokio::join!(self.api.hazardous_webhooks(), self.api.deprecated_apis(), self.api.has_connector());
        workloads.webhooks = Observed::of(webhooks.map(Arc::from), self.now);
        workloads.deprecated = Observed::of(deprecated.map(Arc::from), self.now);
        workloads.has_connector.renew(connector, self.now);
    }

    pub async fn read_kubelets(&self, nodes: Vec<Name>, workloads: &mut Workloads) {
        let read = iter(nodes).map(|node| async move {
            let kubelet = self.api.kubelet(&node).await;
            (node, Observed::of(kubelet.map(Arc::new), self.now))
        });
        workloads.kubelets.extend(read.buffer_unordered(SIDE_READS).collect::<Vec<_>>().await);
    }
}

/// Returns the view with its workloads, or with the reason why they can't be read.
pub async fn with_workloads(dialler: &Dialler, view: ClusterView) -> ClusterView {
    with_workloads_since(dialler, view, &[]).await
}

/// Works like `with_workloads`, and also reads the desired replicas of each workload that has fewer Ready Pods than `before`.
pub async fn with_workloads_since(dialler: &Dialler, view: ClusterView, before: &[Strength]) -> ClusterView {
    let mut workloads = Workloads::default();
    match Visit::begin(dialler, view.clone(), view.read_at()).await {
        Ok(visit) => {
            Box::pin(visit.read_whole(&mut workloads)).await;
            workloads.replicas = Box::pin(visit.replicas_of_weaker(before, &workloads)).await;
        }
        Err(problem) => workloads.fail(problem),
    }
    view.with_workloads(workloads)
}

/// Returns the view with the deprecated APIs that clients have called on its API server, or with why they can't be read.
pub async fn with_deprecated_apis(dialler: &Dialler, view: ClusterView) -> ClusterView {
    let mut workloads = view.workloads().cloned().unwrap_or_default();
    let read = async {
        if let Some(failure) = workloads.failure.clone() {
            return Err(failure);
        }
        Box::pin(dialler.connect(&view)).await?.deprecated_apis().await
    };
    workloads.deprecated = Observed::of(read.await.map(Arc::from), view.read_at());
    view.with_workloads(workloads)
}

fn unplaced(pods: &[Arc<Pod>]) -> Arc<[Arc<Pod>]> {
    pods.iter().filter(|pod| pod.unplaced.is_some()).cloned().collect()
}

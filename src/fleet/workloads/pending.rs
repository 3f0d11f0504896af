//! This module groups pending Pods by workload, and explains why each pool can't schedule them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::prospect::Seeker;
use super::{
    ComputeClass, Event, Name, Obstacle, Pod, Prospect, Refusal, Shape, Unplaced, Workloads, is_system,
};
use crate::fleet::{ClusterView, PoolId, Shortage, Size};
use crate::text;

/// Groups one workload's pending Pods that have the same requests and constraints.
#[derive(Clone, Debug)]
pub struct PendingGroup {
    pub view: ClusterView,
    /// Oldest first, and never empty.
    pub pods: Vec<Arc<Pod>>,
    /// One entry for each pool that the user manages. The pool closest to scheduling the Pods comes first.
    pub prospects: Vec<Prospect>,
    pub autoscaler_says: Option<Event>,
    /// An explanation based on the Pods' ComputeClass, shown if no existing pool suits them.
    class_says: Option<String>,
}

/// Names the change that would let pending Pods be scheduled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    RaiseMaximum,
    Resize,
    OtherMachines,
    /// The Pods select their pool by name, so that pool's machine type must change.
    ChangeMachines,
    LeaveStockout,
    SandboxPool,
}

impl Workloads {
    /// Groups the pending Pods. Groups that are a problem come first, then the user's before the system's, then the largest.
    pub fn pending_groups(&self, view: &ClusterView) -> Vec<PendingGroup> {
        let mut alike = BTreeMap::<_, Vec<Arc<Pod>>>::new();
        for pod in self.pending.as_ref().current().into_iter().flat_map(|pods| pods.iter()) {
            let Some(unplaced) = &pod.unplaced else { continue };
            let volumes: Vec<_> =
                unplaced.claims.iter().filter_map(|claim| self.volumes.get(claim)).collect();
            // Ignore a DaemonSet Pod's constraints, because each one selects its own node.
            let needs = (!pod.is_daemon()).then_some(&unplaced.needs);
            let key = (&pod.namespace, workload(pod), unplaced.refusal, pod.requests(), needs, volumes);
            alike.entry(key).or_default().push(pod.clone());
        }
        let mut groups: Vec<PendingGroup> =
            alike.into_values().map(|pods| self.explain(view, pods)).collect();
        groups.sort_by_key(|group| {
            (!group.is_trouble(), is_system(group.namespace()), std::cmp::Reverse(group.pods.len()))
        });
        groups
    }

    fn explain(&self, view: &ClusterView, mut pods: Vec<Arc<Pod>>) -> PendingGroup {
        pods.sort_by_key(|pod| pod.created);
        let mut prospects = Vec::new();
        if let Some(seeker) = Seeker::new(view, self, &pods[0]) {
            let own = view.cluster.pools.iter().filter(|pool| pool.size != Size::Managed);
            prospects.extend(own.map(|pool| seeker.prospect(pool)));
        }
        // On a tie, prefer a pool without taints, since it is the better one to copy.
        let is_plain =
            |one: &Prospect| view.cluster.pool(&one.pool.name).is_some_and(|pool| pool.takes_system_pods());
        prospects.sort_by_key(|prospect| (prospect.obstacle.distance(), !is_plain(prospect)));
        let events = self.events.as_ref().latest().into_iter().flat_map(|events| events.iter());
        let mut decisions = events.filter(|event| event.is_autoscalers());
        let autoscaler_says = decisions.find(|event| pods.iter().any(|pod| event.is_about(pod))).cloned();
        let class_says = self.about_class_of(&pods[0]);
        PendingGroup { view: view.clone(), pods, prospects, autoscaler_says, class_says }
    }

    fn about_class_of(&self, pod: &Pod) -> Option<String> {
        let (needs, classes) = (&pod.shape.needs, self.classes.as_ref().latest()?);
        let name = needs.compute_class().filter(|name| !ComputeClass::BUILT_IN.contains(name))?;
        Some(match classes.iter().find(|class| &*class.name == name) {
            None => format!("It asks for the ComputeClass {}, which doesn't exist.", text::excerpt(name)),
            Some(class) if !class.faults.is_empty() => {
                format!("Its ComputeClass {name} is misconfigured: {}.", text::some_of(class.faults.iter()))
            }
            Some(_) if ComputeClass::creating_for(classes, needs).is_some() => {
                format!("No pool suits it yet, and its ComputeClass {name} may create one.")
            }
            Some(_) => {
                format!("No pool of its ComputeClass {name} suits it, and the class creates none for it.")
            }
        })
    }
}

fn workload(pod: &Pod) -> String {
    pod.owner.as_ref().map_or_else(|| format!("Pod/{}", pod.name), ToString::to_string)
}

impl PendingGroup {
    pub fn first(&self) -> &Pod {
        &self.pods[0]
    }

    fn unplaced(&self) -> Option<&Unplaced> {
        self.first().unplaced.as_deref()
    }

    pub fn namespace(&self) -> &Name {
        &self.first().namespace
    }

    pub fn workload(&self) -> String {
        workload(self.first())
    }

    pub fn since(&self) -> Option<Timestamp> {
        self.first().created
    }

    pub fn is_refused(&self) -> bool {
        self.unplaced().is_some_and(|unplaced| unplaced.refusal.is_some())
    }

    /// Returns whether the Pods should not be pending. Placeholders, and the system Pods of an empty Autopilot cluster, should be.
    pub fn is_trouble(&self) -> bool {
        self.is_refused() && !self.first().shape.is_placeholder() && !self.is_of_empty_autopilot()
    }

    fn is_of_empty_autopilot(&self) -> bool {
        let has_no_nodes =
            self.view.workloads().and_then(|all| all.census(None)).is_some_and(|all| all.nodes == 0);
        self.view.cluster.is_autopilot() && has_no_nodes && is_system(self.namespace())
    }

    /// Returns whether the Pods select pools by name, so that they couldn't run on a copy of one.
    pub fn names_pools(&self) -> bool {
        self.first().shape.needs.names_pools()
    }

    fn waits_for_claim(&self) -> bool {
        self.unplaced().is_some_and(|unplaced| unplaced.refusal == Some(Refusal::Claim))
    }

    pub fn scheduler_says(&self) -> Option<&str> {
        self.unplaced()?.scheduler_says.as_deref()
    }

    /// Returns the Pods' scheduling constraints that fleetglass doesn't evaluate.
    pub fn other_rules(&self) -> &[&'static str] {
        self.unplaced().map_or(&[], |unplaced| &unplaced.needs.other_rules)
    }

    fn lacks_sandbox_pool(&self) -> bool {
        !self.prospects.is_empty()
            && self.prospects.iter().all(|prospect| prospect.obstacle == Obstacle::NoSandbox)
    }

    /// Explains briefly why the Pods are pending.
    pub fn why(&self) -> String {
        if !self.is_refused() {
            if self.first().reason.is_some() {
                return "A scheduling gate holds it back.".into();
            }
            return "The scheduler has not looked at it yet.".into();
        }
        if self.waits_for_claim() {
            return "Its volume claim is missing or not bound, so no node would help.".into();
        }
        if self.first().shape.unmodelled.contains(&Shape::ODD_REQUEST) {
            return format!("It has {}.", Shape::ODD_REQUEST);
        }
        if self.is_of_empty_autopilot() {
            return "Autopilot adds no node until there is a workload, which is as it should be.".into();
        }
        let (cluster, nearest) = (&self.view.cluster, self.prospects.first());
        if let Some(explanation) = &self.class_says
            && nearest.is_none_or(|it| !it.obstacle.suits())
        {
            return explanation.clone();
        }
        if cluster.is_autopilot() {
            return "Autopilot has yet to add a node for it.".into();
        }
        let Some(nearest) = nearest else { return "The cluster has no pool.".into() };
        if self.lacks_sandbox_pool() {
            return "It asks for gVisor, and no pool has that.".into();
        }
        if nearest.obstacle.suits() {
            let needed = self
                .nodes_needed()
                .map(|nodes| format!(" About {} would make room.", text::count(nodes, "more node")));
            return format!("{} {}.{}", nearest.pool.name, nearest.obstacle, needed.unwrap_or_default());
        }
        let reasons = self.prospects.iter().take(3).map(|one| format!("{} {}", one.pool.name, one.obstacle));
        let auto_provisions = cluster.document.flag("autoscaling.enableNodeAutoprovisioning");
        let more = if auto_provisions { " Auto-provisioning may add one." } else { "" };
        format!("No pool suits it: {}.{more}", text::join(reasons, "; "))
    }

    /// Estimates how many more nodes the closest pool needs. Returns `None` unless the pool's size is the only obstacle
    /// and the Pods have no unevaluated constraint that could need more.
    fn nodes_needed(&self) -> Option<u64> {
        let lacks_size = matches!(self.remedy()?, (_, Remedy::RaiseMaximum | Remedy::Resize));
        let each = self.prospects.first()?.pods_a_node.filter(|each| *each > 0)?;
        (lacks_size && self.other_rules().is_empty()).then(|| (self.pods.len() as u64).div_ceil(each))
    }

    /// Returns the suggested change, and the pool to apply it to.
    pub fn remedy(&self) -> Option<(&PoolId, Remedy)> {
        let nearest = self.prospects.first().filter(|_| self.is_trouble() && !self.first().is_daemon())?;
        let remedy = match nearest.obstacle {
            Obstacle::AtMaximum { .. } => Remedy::RaiseMaximum,
            Obstacle::Fixed { .. } => Remedy::Resize,
            Obstacle::Shortage(Shortage::Stockout { .. }) => Remedy::LeaveStockout,
            Obstacle::Shortage(Shortage::Reservation | Shortage::Addresses { .. }) => return None,
            Obstacle::Shortage(_) | Obstacle::TooLarge { .. } if self.names_pools() => Remedy::ChangeMachines,
            Obstacle::Shortage(_) | Obstacle::TooLarge { .. } => Remedy::OtherMachines,
            Obstacle::NoSandbox if self.lacks_sandbox_pool() => Remedy::SandboxPool,
            _ => return None,
        };
        Some((&nearest.pool, remedy))
    }
}

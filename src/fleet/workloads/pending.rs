//! Pending Pods, by workload, with what stops each pool from taking them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::prospect::Seeker;
use super::{
    ComputeClass, Event, Name, Obstacle, Pod, Prospect, Refusal, Shape, Unplaced, Workloads, is_system,
};
use crate::fleet::{ClusterView, PoolId, Shortage, Size};
use crate::text;

/// One workload's pending Pods that ask for the same.
#[derive(Clone, Debug)]
pub struct PendingGroup {
    pub view: ClusterView,
    /// Oldest first, and never empty.
    pub pods: Vec<Arc<Pod>>,
    /// For each of the user's own pools, the nearest to taking them first.
    pub prospects: Vec<Prospect>,
    pub autoscaler_says: Option<Event>,
    /// What its ComputeClass means for it, where no present pool suits it.
    class_says: Option<String>,
}

/// The change that would make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    RaiseMaximum,
    Resize,
    OtherMachines,
    /// The Pods ask for their pool by name, so it must get other machines itself.
    ChangeMachines,
    LeaveStockout,
    SandboxPool,
}

impl Workloads {
    /// The user's own come first, and of those the largest.
    pub fn pending_groups(&self, view: &ClusterView) -> Vec<PendingGroup> {
        let mut alike = BTreeMap::<_, Vec<Arc<Pod>>>::new();
        for pod in self.pending.as_ref().current().into_iter().flat_map(|pods| pods.iter()) {
            let Some(unplaced) = &pod.unplaced else { continue };
            let volumes: Vec<_> =
                unplaced.claims.iter().filter_map(|claim| self.volumes.get(claim)).collect();
            // Each of a DaemonSet's Pods names its own node.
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
        // Of equals, one without taints is the better to copy.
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

    /// Placeholder Pods are meant to wait, and so are the system Pods of an Autopilot cluster that has no nodes.
    pub fn is_trouble(&self) -> bool {
        self.is_refused() && !self.first().shape.is_placeholder() && !self.is_of_empty_autopilot()
    }

    fn is_of_empty_autopilot(&self) -> bool {
        let has_no_nodes =
            self.view.workloads().and_then(|all| all.census(None)).is_some_and(|all| all.nodes == 0);
        self.view.cluster.is_autopilot() && has_no_nodes && is_system(self.namespace())
    }

    /// Whether the Pods ask for pools by name, so that they can't use a copy of one.
    pub fn names_pools(&self) -> bool {
        self.first().shape.needs.names_pools()
    }

    fn waits_for_claim(&self) -> bool {
        self.unplaced().is_some_and(|unplaced| unplaced.refusal == Some(Refusal::Claim))
    }

    pub fn scheduler_says(&self) -> Option<&str> {
        self.unplaced()?.scheduler_says.as_deref()
    }

    /// Its rules that fleetglass doesn't judge.
    pub fn other_rules(&self) -> &[&'static str] {
        self.unplaced().map_or(&[], |unplaced| &unplaced.needs.other_rules)
    }

    fn lacks_sandbox_pool(&self) -> bool {
        !self.prospects.is_empty()
            && self.prospects.iter().all(|prospect| prospect.obstacle == Obstacle::NoSandbox)
    }

    /// In one sentence.
    pub fn why(&self) -> String {
        let cluster = &self.view.cluster;
        let makes_pools = cluster.document.flag("autoscaling.enableNodeAutoprovisioning");
        match self.prospects.first() {
            _ if !self.is_refused() && self.first().reason.is_some() => {
                "A scheduling gate holds it back.".into()
            }
            _ if !self.is_refused() => "The scheduler has not looked at it yet.".into(),
            _ if self.waits_for_claim() => {
                "Its volume claim is missing or not bound, so no node would help.".into()
            }
            _ if self.first().shape.unmodelled.contains(&Shape::ODD_REQUEST) => {
                format!("It has {}.", Shape::ODD_REQUEST)
            }
            _ if self.is_of_empty_autopilot() => {
                "Autopilot adds no node until there is a workload, which is as it should be.".into()
            }
            nearest
                if let Some(said) = &self.class_says
                    && nearest.is_none_or(|it| !it.obstacle.suits()) =>
            {
                said.clone()
            }
            _ if cluster.is_autopilot() => "Autopilot has yet to add a node for it.".into(),
            None => "The cluster has no pool.".into(),
            Some(_) if self.lacks_sandbox_pool() => "It asks for gVisor, and no pool has that.".into(),
            Some(nearest) if nearest.obstacle.suits() => {
                let needed = self
                    .nodes_needed()
                    .map(|nodes| format!(" About {} would make room.", text::count(nodes, "more node")));
                format!("{} {}.{}", nearest.pool.name, nearest.obstacle, needed.unwrap_or_default())
            }
            Some(_) => {
                let reasons =
                    self.prospects.iter().take(3).map(|one| format!("{} {}", one.pool.name, one.obstacle));
                let more = if makes_pools { " Auto-provisioning may add one." } else { "" };
                format!("No pool suits it: {}.{more}", text::join(reasons, "; "))
            }
        }
    }

    /// In the nearest pool, if size is all that it lacks and no rule that isn't judged could need more.
    fn nodes_needed(&self) -> Option<u64> {
        let lacks_size = matches!(self.remedy()?, (_, Remedy::RaiseMaximum | Remedy::Resize));
        let each = self.prospects.first()?.pods_a_node.filter(|each| *each > 0)?;
        (lacks_size && self.other_rules().is_empty()).then(|| (self.pods.len() as u64).div_ceil(each))
    }

    /// With the pool to make it on.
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

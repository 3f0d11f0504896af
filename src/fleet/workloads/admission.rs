//! Admission webhooks that fail closed on new Pods. While one is down, no Pod that it covers can be created.

use std::collections::{BTreeMap, BTreeSet};

use super::{Name, Pod, Selector, Whole};

/// The API server reaches every Service in the cluster through these Pods.
const KONNECTIVITY: &str = "kube-system/Deployment/konnectivity-agent";

#[derive(Clone, Debug, PartialEq)]
pub struct PodWebhook {
    pub name: String,
    /// The namespace and the name of its Service.
    pub service: (Name, Name),
    /// The Pods behind its ready endpoints. An endpoint that is no Pod has an empty name.
    pub backends: Vec<Name>,
    /// `None` for all.
    pub namespaces: Option<BTreeSet<Name>>,
    pub objects: Selector,
}

/// A webhook that would keep some displaced Pods from coming back.
#[derive(Clone, Debug, PartialEq)]
pub struct Blockade {
    pub webhook: String,
    pub outage: Outage,
    pub workloads: Vec<String>,
}

/// It reads on from the webhook's name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Outage {
    #[error("its Service {0} has no ready endpoint")]
    Down(String),
    #[error("it depends on {0}, which may go down and can't come back without it")]
    Deadlock(String),
    #[error("it depends on {0}, which may not come back")]
    Lost(String),
    /// Its own Pods come back without it, and then so do the others.
    #[error("it is down while {0} moves")]
    Passing(String),
}

impl PodWebhook {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.contains(&pod.namespace))
            && self.objects.selects(&pod.shape.labels)
    }

    /// `go_together` tells whether all of some Pods may be down at once, and `is_lost` whether one may not come back.
    pub(super) fn blockade<'a>(
        &self,
        whole: Whole<'a>,
        moving: &[&Pod],
        go_together: &dyn Fn(&[&'a Pod]) -> bool,
        is_lost: &dyn Fn(&Pod) -> bool,
    ) -> Option<Blockade> {
        let covered =
            moving.iter().copied().filter(|pod| pod.shape.role == super::Role::Replica && self.covers(pod));
        let workloads: BTreeMap<String, usize> = super::fit::by_workload(covered);
        if workloads.is_empty() {
            return None;
        }
        let is_backend = |pod: &&Pod| pod.namespace == self.service.0 && self.backends.contains(&pod.name);
        let backends: Vec<&Pod> = whole.pods().filter(is_backend).collect();
        let is_tunnel = |pod: &&Pod| {
            pod.is_ready && &*pod.namespace == "kube-system" && pod.workload_id() == KONNECTIVITY
        };
        let tunnels: Vec<&Pod> = whole.pods().filter(is_tunnel).collect();
        let outage_without = |pods: &[&'a Pod]| {
            let first = pods.first().filter(|_| go_together(pods))?;
            Some(match first.workload_id() {
                id if pods.iter().all(|pod| self.covers(pod)) => Outage::Deadlock(id),
                id if pods.iter().all(|pod| is_lost(pod)) => Outage::Lost(id),
                id => Outage::Passing(id),
            })
        };
        let outages = [
            self.backends.is_empty().then(|| Outage::Down(format!("{}/{}", self.service.0, self.service.1))),
            outage_without(&backends).filter(|_| backends.len() == self.backends.len()),
            outage_without(&tunnels),
        ];
        let outage =
            outages.into_iter().flatten().min_by_key(|outage| matches!(outage, Outage::Passing(_)))?;
        Some(Blockade {
            webhook: self.name.clone(),
            outage,
            workloads: super::users_first(workloads.into_keys()),
        })
    }
}

//! This module models admission webhooks that fail closed on new Pods. While one is down, no Pod that it covers can be created.

use std::collections::{BTreeMap, BTreeSet};

use super::pod::count_by_workload;
use super::{Name, Pod, Selector};

/// The API server reaches every Service in the cluster through these Pods.
const KONNECTIVITY: &str = "kube-system/Deployment/konnectivity-agent";

/// Describes a fail-closed webhook that intercepts Pod creation and is served from inside the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct PodWebhook {
    pub name: String,
    /// The namespace and name of the webhook's Service.
    pub service: (Name, Name),
    /// The Pods behind the Service's ready endpoints. An endpoint that is not a Pod has an empty name.
    pub backends: Vec<Name>,
    /// The namespaces that the webhook covers. `None` means all.
    pub namespaces: Option<BTreeSet<Name>>,
    pub object_selector: Selector,
}

/// Describes a webhook that would prevent some evicted Pods from being recreated.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockingWebhook {
    pub webhook: String,
    pub outage: WebhookOutage,
    pub workloads: Vec<String>,
}

/// Says why a webhook would be unavailable. Its text is shown after the webhook's name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WebhookOutage {
    #[error("its Service {0} has no ready endpoint")]
    Down(String),
    #[error("it depends on {0}, which may go down and can't come back without it")]
    Deadlock(String),
    #[error("it depends on {0}, which may not come back")]
    Lost(String),
    /// The Pods that the webhook depends on can be recreated without it, so the outage ends by itself.
    #[error("it is down while {0} moves")]
    Temporary(String),
}

impl PodWebhook {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.contains(&pod.namespace))
            && self.object_selector.selects(&pod.shape.labels)
    }

    /// Returns how this webhook would block the recreation of the `moving` Pods, if it would.
    /// `may_be_down_together` tells whether some Pods may all be down at once, and `is_lost` whether a Pod may not be recreated.
    pub(super) fn check_blocking<'a>(
        &self,
        all_pods: impl Iterator<Item = &'a Pod> + Clone,
        moving: &[&Pod],
        may_be_down_together: &dyn Fn(&[&'a Pod]) -> bool,
        is_lost: &dyn Fn(&Pod) -> bool,
    ) -> Option<BlockingWebhook> {
        let covered = moving
            .iter()
            .copied()
            .filter(|pod| pod.shape.role == super::PodRole::Replica && self.covers(pod));
        let workloads: BTreeMap<String, usize> = count_by_workload(covered);
        if workloads.is_empty() {
            return None;
        }
        let is_backend = |pod: &&Pod| pod.namespace == self.service.0 && self.backends.contains(&pod.name);
        let backends: Vec<&Pod> = all_pods.clone().filter(is_backend).collect();
        let is_tunnel = |pod: &&Pod| {
            pod.is_ready && &*pod.namespace == "kube-system" && pod.workload_id() == KONNECTIVITY
        };
        let tunnels: Vec<&Pod> = all_pods.filter(is_tunnel).collect();
        let outage_without = |pods: &[&'a Pod]| {
            let first = pods.first().filter(|_| may_be_down_together(pods))?;
            let id = first.workload_id();
            Some(if pods.iter().all(|pod| self.covers(pod)) {
                WebhookOutage::Deadlock(id)
            } else if pods.iter().all(|pod| is_lost(pod)) {
                WebhookOutage::Lost(id)
            } else {
                WebhookOutage::Temporary(id)
            })
        };
        let mut outages = Vec::new();
        if self.backends.is_empty() {
            outages.push(WebhookOutage::Down(format!("{}/{}", self.service.0, self.service.1)));
        }
        if backends.len() == self.backends.len() {
            outages.extend(outage_without(&backends));
        }
        outages.extend(outage_without(&tunnels));
        // Report a lasting outage in preference to a temporary one.
        let outage =
            outages.into_iter().min_by_key(|outage| matches!(outage, WebhookOutage::Temporary(_)))?;
        Some(BlockingWebhook {
            webhook: self.name.clone(),
            outage,
            workloads: super::users_first(workloads.into_keys()),
        })
    }
}

//! This module translates the cluster autoscaler's message ids into plain words and remedies.

use serde_json::Value;

use crate::fleet::plain_text;
use crate::text;

/// Holds a reason from the autoscaler's log for not scaling, or for failing to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AutoscalerReason {
    /// The message id, such as `no.scale.up.mig.skipped`. GKE may add new ones.
    pub id: String,
    parameters: Vec<String>,
}

const AT_MAXIMUM: &str = "max node group size reached";

/// Each entry has an id, its text with `{}` for the parameters, and a remedy. An empty remedy marks normal autoscaler behaviour.
#[rustfmt::skip]
const KNOWN: &[(&str, &str, &str)] = &[
    ("scale.up.error.out.of.resources", "the zone is out of the machine type", "Add another zone, or a pool of another machine family."),
    ("scale.up.error.quota.exceeded", "a Compute quota is used up", "Ask for more quota. The autoscaler then tries again within 30 minutes."),
    ("scale.up.error.waiting.for.instances.timeout", "new VMs didn't become nodes in time", "Look at the pool's VMs and their errors."),
    ("scale.up.error.ip.space.exhausted", "the subnet or the Pod range is full", "Expand the subnet, or add a Pod range."),
    ("scale.up.error.service.account.deleted", "the nodes' service account is deleted", "Undelete it, or replace the pool."),
    ("scale.up.error.invalid.reservation", "the pool's reservation is not valid", "Check the reservation's name and project."),
    ("scale.up.error.reservation.not.ready", "the pool's reservation is not ready", "Wait until it is."),
    ("scale.up.error.reservation.capacity.exceeded", "the pool's reservation is full", "Enlarge the reservation, or add a pool without one."),
    ("scale.up.error.reservation.not.found", "the pool's reservation doesn't exist, or isn't shared with the project", "Check its name, its zone and its sharing."),
    ("scale.up.error.reservation.incompatible", "the pool's reservation is for other machines", "Give the pool the reservation's machine type, GPUs and disks."),
    ("scale.up.error.any.affinity.reservations.not.available", "no reservation matches the pool, which may use nothing else", "Make one, or add a pool that needs none."),
    ("scale.up.error.any.affinity.reservations.no.capacity", "the reservations that match the pool are full", "Enlarge one, or add a pool that needs none."),
    ("no.scale.up.not.tried", "it made no attempt in this round", ""),
    ("no.scale.up.nap.node.groups.limit.reached", "auto-provisioning has made as many pools as it may", "Let the workloads share pools, or delete idle ones."),
    ("no.scale.up.nap.ccc.not.found", "there is no ComputeClass called {}", "Create it, or correct the Pod's selector."),
    ("no.scale.up.nap.ccc.fetch.error", "the ComputeClass {} can't be read", "Look at it with kubectl describe computeclass."),
    ("no.scale.up.nap.ccc.autoprovisioning.disabled", "no pool suits the Pods, and the ComputeClass {} creates none", "Turn on its nodePoolAutoCreation, or add a pool to it."),
    ("no.scale.up.nap.ccc.pod.incompatible", "the Pods ask for something that the ComputeClass {} doesn't offer", "Compare their selectors and requests with its priorities."),
    ("no.scale.up.nap.pod.compute.class.unknown", "there is no compute class called {}", "Correct the Pod's selector."),
    ("no.scale.up.nap.pod.unusable.reservation", "the reservation that the Pods ask for can't be used ({})", "Check its name, its zone and its machine type."),
    ("no.scale.up.nap.pod.workload.separation.invalid", "the Pods select a label without tolerating its taint ({})", "Add the toleration."),
    ("no.scale.down.not.tried", "it made no attempt in this round", ""),
    ("no.scale.down.node.pod.has.local.storage", "the Pod {} has local storage", "Annotate it as safe-to-evict, if its data may be lost."),
    ("no.scale.down.node.pod.min.replicas.reached", "the controller of {} has too few replicas", "Add a replica."),
    ("no.scale.up.in.backoff", "it is backing off after a failure", "Mend what failed. The timeline shows it."),
    ("no.scale.up.mig.skipped", "the pool is passed over ({})", "Raise the limit that is named, or mend the failure."),
    ("no.scale.up.mig.failing.predicate", "the pending Pods wouldn't fit a new node of it ({})", ""),
    ("no.scale.up.nap.disabled", "no pool can take the pending Pods, and auto-provisioning is off", "Make room in a pool that suits them, or add one."),
    ("no.scale.up.nap.pod.gpu.no.limit.defined", "auto-provisioning has no limit for the GPU ({})", "Give the cluster a resource limit for it."),
    ("no.scale.up.nap.pod.gpu.type.not.supported", "auto-provisioning doesn't know the GPU ({})", "Check the Pod's GPU selector."),
    ("no.scale.up.nap.pod.zonal.resources.exceeded", "a new pool would pass the cluster's resource limits, or no machine fits", "Raise the limits, or lower the Pod's requests."),
    ("no.scale.up.nap.pod.zonal.failing.predicates", "no new pool would suit the Pods ({})", "Check their selectors and affinity."),
    ("no.scale.down.in.backoff", "it has just scaled up", ""),
    ("no.scale.down.in.progress", "it is still removing another node", ""),
    ("no.scale.down.node.scale.down.disabled.annotation", "a node has the scale-down-disabled annotation", "Remove the annotation."),
    ("no.scale.down.node.node.group.min.size.reached", "the pool is at its minimum", "Lower the minimum."),
    ("no.scale.down.node.minimal.resource.limits.exceeded", "the cluster is at its least CPU or memory", "Lower auto-provisioning's minimum."),
    ("no.scale.down.node.no.place.to.move.pods", "a node's Pods have nowhere else to go", "Check their requests, selectors and affinity."),
    ("no.scale.down.node.pod.controller.not.found", "a Pod's controller is gone", "Delete the Pod."),
    ("no.scale.down.node.pod.unexpected.error", "it met an error over a Pod", "Ask Google's support, if it lasts."),
    ("no.scale.down.node.pod.not.backed.by.controller", "the Pod {} has no controller", "Give it one, or annotate it as safe-to-evict."),
    ("no.scale.down.node.pod.not.safe.to.evict.annotation", "the Pod {} is marked not safe to evict", "Remove the annotation, or let the Pod finish."),
    ("no.scale.down.node.pod.kube.system.unmovable", "the system Pod {} has no disruption budget", "Give it one, or keep system Pods on a pool of their own."),
    ("no.scale.down.node.pod.not.enough.pdb", "the disruption budget over {} is spent", "Add a replica, or loosen the budget."),
    ("scale.down.error.failed.to.mark.to.be.deleted", "a node couldn't be marked for deletion", "Look for a webhook that refuses changes to nodes."),
    ("scale.down.error.failed.to.evict.pods", "a node's Pods couldn't be evicted", "Look at their disruption budgets."),
    ("scale.down.error.failed.to.delete.node.min.size.reached", "the pool is at its minimum", "Lower the minimum."),
];

/// Fallbacks for other ids: a prefix, the text shown before the rest of the id, and a remedy. The first matching prefix wins.
#[rustfmt::skip]
const PREFIX_FALLBACKS: [(&str, &str, &str); 8] = [
    ("no.scale.up.nap.pod.", "auto-provisioning can make no pool for the Pods", "Change what the Pods ask for, or give the cluster a resource limit for it."),
    ("no.scale.up.nap.", "auto-provisioning made no pool", LOOK_IT_UP),
    ("no.scale.up.", "it adds no node", LOOK_IT_UP),
    ("scale.up.error.", "adding nodes failed", "Look at the pool's VMs and their errors."),
    ("no.scale.down.node.pod.", "a Pod holds its node", LOOK_IT_UP),
    ("no.scale.down.node.", "a node can't be removed", LOOK_IT_UP),
    ("no.scale.down.", "it removes no node", LOOK_IT_UP),
    ("scale.down.error.", "removing a node failed", LOOK_IT_UP),
];
const LOOK_IT_UP: &str = "Look its reason up among GKE's cluster autoscaler events.";

impl AutoscalerReason {
    fn fallback(&self) -> Option<&'static (&'static str, &'static str, &'static str)> {
        PREFIX_FALLBACKS.iter().find(|(start, ..)| self.id.starts_with(start))
    }
    pub(super) fn parse(value: &Value) -> Option<Self> {
        let parameters = value["parameters"].as_array().into_iter().flatten().take(3);
        Some(Self {
            id: text::excerpt(value["messageId"].as_str()?),
            parameters: parameters.map(|one| text::excerpt(&plain_text(one))).collect(),
        })
    }

    fn known(&self) -> Option<&'static (&'static str, &'static str, &'static str)> {
        KNOWN.iter().find(|(id, ..)| *id == self.id)
    }

    pub fn is_at_maximum(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter == AT_MAXIMUM)
    }

    /// Returns text that follows "can't scale up:" or "can't scale down:".
    pub fn in_words(&self) -> String {
        if self.is_at_maximum() {
            return "the pool is at its maximum".into();
        }
        let parameters = self.parameters.join(", ");
        if let Some((_, words, _)) = self.known() {
            words.replace("{}", &parameters).replace(" ()", "")
        } else if let Some((start, words, _)) = self.fallback() {
            format!("{words}: {} ({parameters})", self.id[start.len()..].replace('.', " ")).replace(" ()", "")
        } else {
            format!("{} {parameters}", self.id).trim_end().into()
        }
    }

    pub fn with_remedy(&self) -> String {
        format!("{}. {}", self.in_words(), self.remedy().unwrap_or_default()).trim_end().into()
    }

    /// Returns `None` if the reason is normal autoscaler behaviour.
    pub fn remedy(&self) -> Option<&'static str> {
        if self.is_at_maximum() {
            return Some("Raise the maximum.");
        }
        match self.known() {
            Some((.., remedy)) => Some(*remedy).filter(|remedy| !remedy.is_empty()),
            None => Some(self.fallback().map_or(LOOK_IT_UP, |(.., remedy)| remedy)),
        }
    }
}

//! This module predicts how changing the labels and taints of a pool's running nodes affects their Pods.

use std::collections::{BTreeMap, BTreeSet};

use super::{CompleteWorkloads, Labels, Node, Pod, PodRole, node_template};
use crate::fleet::{Cluster, Pool, Taint};

/// Returns the pool's workloads that could be scheduled on no node once the pool is changed to `after`, each with the reason.
pub fn excluded_by_relabelling(
    workloads: CompleteWorkloads,
    before: &Pool,
    after: &Pool,
    cluster: &Cluster,
) -> BTreeMap<String, String> {
    let own: Vec<&Node> = workloads.nodes_of(&before.id.name).collect();
    let mut places: Vec<(Labels, Vec<Taint>)> =
        own.iter().map(|node| updated_labels_and_taints(node, before, after)).collect();
    for node in workloads.nodes().filter(|node| node.pool.as_ref() != Some(&before.id.name)) {
        places.push((node.labels.clone(), node.permanent_taints().cloned().collect()));
    }
    for pool in
        cluster.pools.iter().filter(|pool| pool.id != before.id && pool.autoscaling_limits().is_some())
    {
        for zone in pool.zones() {
            places.push((
                node_template::labels(pool, None, &zone, ""),
                node_template::taints(pool, cluster, workloads.removed_taints),
            ));
        }
    }

    let suits = |pod: &Pod, labels: &Labels, taints: &[Taint]| {
        pod.shape.constraints.are_met_by(labels) && pod.shape.constraints.untolerated(taints).is_none()
    };
    let (mut judged, mut excluded) = (BTreeSet::new(), BTreeMap::new());
    for pod in workloads.evictable(&own).into_iter().filter(|pod| pod.shape.role == PodRole::Replica) {
        let Some(index) = own.iter().position(|node| pod.node.as_ref() == Some(&node.name)) else { continue };
        let had_a_place =
            suits(pod, &own[index].labels, &Vec::from_iter(own[index].permanent_taints().cloned()));
        if !had_a_place || !judged.insert(pod.workload_id()) {
            continue;
        }
        if places.iter().all(|(labels, taints)| !suits(pod, labels, taints)) {
            let (labels, taints) = &places[index];
            let why = match pod.shape.constraints.unmet(labels) {
                Some(requirement) => format!("needs {requirement}"),
                None => {
                    format!(
                        "doesn't tolerate {}",
                        crate::text::join(pod.shape.constraints.untolerated(taints), "")
                    )
                }
            };
            excluded.insert(pod.workload_id(), why);
        }
    }
    excluded
}

/// Returns a node's labels and taints once GKE has applied its pool's new ones.
fn updated_labels_and_taints(node: &Node, before: &Pool, after: &Pool) -> (Labels, Vec<Taint>) {
    let kept = node.labels.iter().filter(|(key, _)| before.document.entry("config.labels", key).is_none());
    let old_taints = before.taints();
    // GKE adds only the new taints, so an old taint that an agent removed from the node stays removed.
    let lasting =
        after.taints().into_iter().filter(|taint| !old_taints.contains(taint) || node.taints.contains(taint));
    let taints = node.permanent_taints().filter(|taint| !old_taints.contains(taint)).cloned();
    (kept.chain(node_template::user_labels(after)).collect(), taints.chain(lasting).collect())
}

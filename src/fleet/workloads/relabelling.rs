//! This module predicts how changing the labels and taints of a pool's running nodes affects their Pods.

use std::collections::{BTreeMap, BTreeSet};

use super::{Labels, Node, Pod, Role, Whole, blueprint};
use crate::fleet::{Cluster, Pool, Taint};

/// Returns the pool's workloads that could be scheduled on no node once the pool is changed to `after`, each with the reason.
pub fn shut_out_in_place(
    whole: Whole,
    before: &Pool,
    after: &Pool,
    cluster: &Cluster,
) -> BTreeMap<String, String> {
    let own: Vec<&Node> = whole.nodes_of(&before.id.name).collect();
    let mut places: Vec<(Labels, Vec<Taint>)> = own.iter().map(|node| edited(node, before, after)).collect();
    for node in whole.nodes().filter(|node| node.pool.as_ref() != Some(&before.id.name)) {
        places.push((node.labels.clone(), node.lasting_taints().cloned().collect()));
    }
    for pool in cluster.pools.iter().filter(|pool| pool.id != before.id && pool.limits().is_some()) {
        for zone in pool.zones() {
            places.push((
                blueprint::labels(pool, None, &zone, ""),
                blueprint::taints(pool, cluster, whole.lifted_taints),
            ));
        }
    }

    let suits = |pod: &Pod, labels: &Labels, taints: &[Taint]| {
        pod.shape.needs.are_met_by(labels) && pod.shape.needs.untolerated(taints).is_none()
    };
    let (mut judged, mut shut_out) = (BTreeSet::new(), BTreeMap::new());
    for pod in whole.evictable(&own).into_iter().filter(|pod| pod.shape.role == Role::Replica) {
        let Some(place) = own.iter().position(|node| pod.node.as_ref() == Some(&node.name)) else { continue };
        let had_a_place =
            suits(pod, &own[place].labels, &Vec::from_iter(own[place].lasting_taints().cloned()));
        if !had_a_place || !judged.insert(pod.workload_id()) {
            continue;
        }
        if places.iter().all(|(labels, taints)| !suits(pod, labels, taints)) {
            let (labels, taints) = &places[place];
            let why = match pod.shape.needs.unmet(labels) {
                Some(requirement) => format!("needs {requirement}"),
                None => {
                    format!("doesn't tolerate {}", crate::text::join(pod.shape.needs.untolerated(taints), ""))
                }
            };
            shut_out.insert(pod.workload_id(), why);
        }
    }
    shut_out
}

/// Returns a node's labels and taints once GKE has applied its pool's new ones.
fn edited(node: &Node, before: &Pool, after: &Pool) -> (Labels, Vec<Taint>) {
    let kept = node.labels.iter().filter(|(key, _)| before.document.entry("config.labels", key).is_none());
    let old_taints = before.taints();
    // GKE adds only the new taints, so an old taint that an agent removed from the node stays removed.
    let lasting =
        after.taints().into_iter().filter(|taint| !old_taints.contains(taint) || node.taints.contains(taint));
    let taints = node.lasting_taints().filter(|taint| !old_taints.contains(taint)).cloned();
    (kept.chain(blueprint::own_labels(after)).collect(), taints.chain(lasting).collect())
}

//! What new labels and taints on a pool's running nodes mean for the Pods on them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Labels, Node, Pod, Role, Whole, blueprint};
use crate::fleet::{Cluster, Pool, Taint};

/// Returns the workloads that run on the pool and, once it is `after`, could start on no node. Each has the reason.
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
    // A node gets only the taints that are new, and an agent may have removed one of the old.
    let lasting =
        after.taints().into_iter().filter(|taint| !old_taints.contains(taint) || node.taints.contains(taint));
    let taints = node.lasting_taints().filter(|taint| !old_taints.contains(taint)).cloned();
    (kept.chain(blueprint::own_labels(after)).collect(), taints.chain(lasting).collect())
}

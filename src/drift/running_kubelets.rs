//! This module finds nodes whose running kubelet configuration differs from their pool's settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Difference, Kind};
use crate::fleet::{Pool, Project, Resource, catalogue};
use crate::text::{self, count};

const SOURCE: &str = "the pool's own settings";
const MAX_NODES_NAMED: usize = 3;

pub fn has_kubelet_data(project: &Project) -> bool {
    project.workloads.values().any(|workloads| !workloads.kubelets.is_empty())
}

pub fn differences(project: &Arc<Project>) -> Vec<Difference> {
    if !has_kubelet_data(project) {
        return Vec::new();
    }
    project
        .resources()
        .filter_map(|resource| Some(pool_differences(&resource, resource.pool.as_ref()?)))
        .flatten()
        .collect()
}

/// Returns one row for each differing setting and value, however many nodes have it.
fn pool_differences(resource: &Resource, pool: &Pool) -> Vec<Difference> {
    let mut found = BTreeMap::new();
    for (node, kubelet) in resource.workloads().into_iter().flat_map(|all| all.kubelets_of(&pool.id.name)) {
        for mismatch in kubelet.mismatches(pool) {
            let key = (mismatch.setting.path, mismatch.node_value.to_string());
            found.entry(key).or_insert((mismatch, Vec::new())).1.push(node);
        }
    }
    let rows = found.into_values().map(|(mismatch, nodes)| {
        let more = if nodes.len() > MAX_NODES_NAMED { ", …" } else { "" };
        let names = text::join(nodes.iter().take(MAX_NODES_NAMED), ", ");
        let note = format!("The running kubelet differs on {}: {names}{more}.", count(nodes.len(), "node"));
        Difference {
            field: Some(mismatch.setting.path.into()),
            critical: mismatch.setting.path == catalogue::POOL_PORT && mismatch.node_value == true,
            declared: mismatch.pool_value,
            live: mismatch.node_value,
            cost: Some(mismatch.setting.disruption),
            ..Difference::new(&pool.id, Kind::Changed, SOURCE, note)
        }
    });
    rows.collect()
}

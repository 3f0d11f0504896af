//! This module finds nodes whose running kubelet configuration differs from their pool's settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Difference, Kind};
use crate::fleet::{Pool, Project, Resource, catalogue};
use crate::text::{self, count};

const SOURCE: &str = "the pool's own settings";
const NODES_NAMED: usize = 3;

pub fn is_read_in(project: &Project) -> bool {
    project.workloads.values().any(|workloads| !workloads.kubelets.is_empty())
}

pub fn differences(project: &Arc<Project>) -> Vec<Difference> {
    if !is_read_in(project) {
        return Vec::new();
    }
    project
        .resources()
        .filter_map(|resource| Some(of_pool(&resource, resource.pool.as_ref()?)))
        .flatten()
        .collect()
}

/// Returns one row for each differing setting and value, however many nodes have it.
fn of_pool(resource: &Resource, pool: &Pool) -> Vec<Difference> {
    let mut found = BTreeMap::new();
    for (node, kubelet) in resource.workloads().into_iter().flat_map(|all| all.kubelets_of(&pool.id.name)) {
        for departure in kubelet.departures(pool) {
            let key = (departure.setting.path, departure.of_node.to_string());
            found.entry(key).or_insert((departure, Vec::new())).1.push(node);
        }
    }
    let rows = found.into_values().map(|(departure, nodes)| {
        let more = if nodes.len() > NODES_NAMED { ", …" } else { "" };
        let names = text::join(nodes.iter().take(NODES_NAMED), ", ");
        let note = format!("The running kubelet differs on {}: {names}{more}.", count(nodes.len(), "node"));
        Difference {
            field: Some(departure.setting.path.into()),
            critical: departure.setting.path == catalogue::POOL_PORT && departure.of_node == true,
            declared: departure.of_pool,
            live: departure.of_node,
            cost: Some(departure.setting.cost),
            ..Difference::new(&pool.id, Kind::Changed, SOURCE, note)
        }
    });
    rows.collect()
}

//! This module presents Pods, events and PodDisruptionBudgets, and explains why Pods are pending.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::workloads::age;
use super::{Block, Cell, Column, Tone};
use crate::fleet::workloads::{Budget, Event, PendingGroup, Phase, Pod, Prospect};
use crate::fleet::{Resource, ResourceId};
use crate::text::{self, count};

/// Holds a Pod with the pool that runs it (or else its cluster), as one table row.
#[derive(Clone, Debug)]
pub struct PodRow {
    pub resource: ResourceId,
    pub pod: Arc<Pod>,
    /// Why the Pod is pending, if it is.
    pub why: Option<Arc<str>>,
}

impl PodRow {
    /// Returns a cluster's Pods, or the Pods on a pool's nodes, unhealthy ones first.
    pub fn all(resource: &Resource) -> Vec<Self> {
        let Some(workloads) = resource.workloads() else { return Vec::new() };
        let homes: std::collections::HashMap<&str, ResourceId> =
            workloads.current_nodes().iter().map(|node| (&*node.name, resource.home_of(node))).collect();
        let mut reasons = std::collections::HashMap::new();
        for group in workloads.pending_groups(resource) {
            let why: Arc<str> = group.why().into();
            reasons.extend(group.pods.iter().map(|pod| (Arc::as_ptr(pod), why.clone())));
        }
        let (id, cluster) = (resource.id(), ResourceId::from(resource.cluster.id.clone()));
        let row = |pod: &Arc<Pod>| {
            let home = pod.node.as_deref().and_then(|node| homes.get(node)).unwrap_or(&cluster);
            (id == cluster || id == *home).then(|| Self {
                resource: home.clone(),
                pod: pod.clone(),
                why: reasons.get(&Arc::as_ptr(pod)).cloned(),
            })
        };
        let mut rows: Vec<Self> = workloads
            .pods
            .as_ref()
            .latest()
            .into_iter()
            .flat_map(|pods| pods.iter())
            .filter_map(row)
            .collect();
        rows.sort_by_key(|row| !row.pod.is_in_trouble());
        rows
    }
}

pub fn columns() -> Vec<Column<PodRow>> {
    let said = |row: &PodRow| row.pod.unplaced.as_ref().and_then(|unplaced| unplaced.scheduler_says.clone());
    let toned =
        |row: &PodRow, text: String| if row.pod.is_in_trouble() { Tone::Warn } else { Tone::Plain }.of(text);
    vec![
        Column::new("namespace", "NAMESPACE", 0, |row: &PodRow| json!(row.pod.namespace)),
        Column::new("name", "POD", 0, |row: &PodRow| json!(row.pod.name)),
        Column::new("node", "NODE", 4, |row: &PodRow| json!(row.pod.node)),
        Column::new("phase", "PHASE", 0, |row: &PodRow| json!(row.pod.phase.to_string()))
            .shown(move |row, _| toned(row, row.pod.phase.to_string())),
        Column::new("reason", "REASON", 0, |row: &PodRow| json!(row.pod.reason)).shown(move |row, _| {
            let is_unready = row.pod.phase == Phase::Running && !row.pod.is_ready;
            let reason = row.pod.reason.as_deref().or(is_unready.then_some("not ready"));
            reason.map_or_else(Cell::none, |reason| toned(row, reason.into()))
        }),
        Column::new("owner", "OWNER", 3, |row: &PodRow| {
            json!(row.pod.owner.as_ref().map(ToString::to_string))
        }),
        Column::data("ready", |row: &PodRow| json!(row.pod.is_ready)),
        Column::new("restarts", "RESTARTS", 2, |row: &PodRow| json!(row.pod.restarts)),
        Column::new("cpu", "CPU", 1, |row: &PodRow| json!(row.pod.requests().cpu as f64 / 1000.0))
            .shown(|row, _| Cell::plain(format!("{}m", row.pod.requests().cpu))),
        Column::new("memory", "MEMORY", 1, |row: &PodRow| json!(row.pod.requests().memory))
            .shown(|row, _| Cell::plain(format!("{}Mi", row.pod.requests().memory >> 20))),
        age(|row: &PodRow| row.pod.created, 2),
        Column::data("message", move |row: &PodRow| json!(said(row))),
        Column::data("why", |row: &PodRow| json!(row.why)),
    ]
}

pub fn budgets() -> Vec<Column<Budget>> {
    let allowed = |budget: &Budget| match budget.allowed() {
        None => Cell::unknown(),
        Some(_) if budget.always_blocks() => Tone::Bad.of("0, ever"),
        Some(allowed) => if budget.blocks() { Tone::Warn } else { Tone::Plain }.of(allowed),
    };
    vec![
        Column::new("namespace", "NAMESPACE", 0, |budget: &Budget| json!(budget.namespace)),
        Column::new("name", "BUDGET", 0, |budget: &Budget| json!(budget.name)),
        Column::new("allowed", "ALLOWED", 0, |budget: &Budget| json!(budget.allowed()))
            .shown(move |budget, _| allowed(budget)),
        Column::new("healthy", "HEALTHY", 0, |budget: &Budget| {
            json!(budget.tally.map(|tally| tally.healthy))
        }),
        Column::new("wanted", "WANTED", 0, |budget: &Budget| json!(budget.tally.map(|tally| tally.wanted))),
        Column::new("expected", "PODS", 0, |budget: &Budget| json!(budget.tally.map(|tally| tally.expected))),
    ]
}

pub fn events() -> Vec<Column<Event>> {
    vec![
        Column::new("at", "LAST SEEN", 0, |event: &Event| json!(event.at))
            .shown(|event, now| event.at.map_or_else(Cell::unknown, |at| Cell::plain(text::ago(at, now)))),
        Column::new("reason", "REASON", 0, |event: &Event| json!(event.reason)),
        Column::new("count", "TIMES", 1, |event: &Event| json!(event.count)),
        Column::new("message", "MESSAGE", 0, |event: &Event| json!(event.message)),
    ]
}

pub fn event(event: &Event, now: Timestamp) -> Block {
    let when = event.at.map(|at| format!(", {}", text::ago(at, now))).unwrap_or_default();
    let mark = if event.is_warning { Tone::Warn.of("▲") } else { Tone::Dim.of("·") };
    Block::Item(mark, Cell::plain(format!("{}{when}: {}", event.reason, event.message)))
}

pub fn pending_groups() -> Vec<Column<PendingGroup>> {
    type Group = PendingGroup;
    vec![
        Column::new("cluster", "CLUSTER", 0, |group: &Group| json!(group.view.cluster.id))
            .shown(|group, _| Cell::plain(&group.view.cluster.id.name)),
        Column::new("namespace", "NAMESPACE", 3, |group: &Group| json!(group.namespace())),
        Column::new("workload", "WORKLOAD", 0, |group: &Group| json!(group.workload()))
            .shown(|group, _| Cell::plain(group.workload()).or_briefly(group.first().workload_name())),
        Column::new("pods", "PODS", 0, |group: &Group| json!(group.pods.len())),
        age(Group::since, 2),
        Column::new("why", "WHY", 0, |group: &Group| json!(group.why())),
        Column::data("message", |group: &Group| json!(group.scheduler_says())),
    ]
}

/// Explains why the Pods don't fit each pool that the main explanation omits, then quotes the scheduler and the autoscaler.
pub fn grounds(group: &PendingGroup) -> Vec<Block> {
    let is_the_answer = group.prospects.first().is_some_and(|nearest| nearest.obstacle.suits());
    let others = if group.is_refused() { &group.prospects[usize::from(is_the_answer)..] } else { &[] };
    let alike = |pools: &[Prospect]| {
        let names = text::join(pools.iter().map(|one| &one.pool.name), ", ");
        let each = if pools.len() > 1 { ": each" } else { "" };
        Block::Item(Tone::Dim.of("–"), Cell::plain(format!("{names}{each} {}.", pools[0].obstacle)))
    };
    let mut blocks: Vec<Block> = others.chunk_by(|a, b| a.obstacle == b.obstacle).map(alike).collect();
    blocks.push(Block::field("Each asks for", group.first().requests()));
    if !group.other_rules().is_empty() {
        blocks.push(Block::field("Not judged here", text::join(group.other_rules(), ", ")));
    }
    blocks.extend(group.scheduler_says().map(|said| Block::field("The scheduler", said)));
    blocks.extend(group.autoscaler_says.as_ref().map(|event| Block::field("The autoscaler", &event.message)));
    blocks
}

pub fn pending_title(group: &PendingGroup) -> String {
    format!("{} pending: {} in {}", count(group.pods.len(), "Pod"), group.workload(), group.namespace())
}

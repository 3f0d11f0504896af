//! This module adds node and Pod data to the rows and summaries of clusters and pools.

use jiff::Timestamp;
use serde_json::json;

use super::resources::fact;
use super::{Block, Cell, Column, DATA_ONLY, Tone};
use crate::fleet::Resource;
use crate::text;

/// Pairs the name of each node-problem fact with its label.
const TROUBLES: [(&str, &str); 3] =
    [("cordoned", "cordoned"), ("pressured", "pressured"), ("unjoined", "not joined")];

/// Formats a fraction as `███▊    63%`, with the short form `▅ 63%`.
pub fn gauge(share: f64) -> Cell {
    const WIDTH: usize = 6;
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share.clamp(0.0, 1.0) * (WIDTH * 8) as f64).round() as usize;
    let bar = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
    let percent = format!("{:.0}%", share * 100.0);
    let tone = if share >= 0.9 { Tone::Warn } else { Tone::Plain };
    tone.of(format!("{bar:<WIDTH$} {percent:>4}"))
        .or_briefly(format!("{} {percent}", super::chart::bar(share)))
}

/// Returns the cell for a missing value: `?` if reading the workloads failed, and otherwise a dash.
fn missing(resource: &Resource) -> Cell {
    if resource.workloads().is_some_and(|workloads| !workloads.problems().is_empty()) {
        Cell::unknown()
    } else {
        Cell::none()
    }
}

/// Returns the number of Ready nodes over the target number, such as `3/5`.
pub fn ready(resource: &Resource) -> Cell {
    let Some(census) = resource.census() else {
        let (unseen, wanted) = (missing(resource), super::resources::nodes(resource).text);
        return unseen.tone.of(format!(
            "{}/{}",
            unseen.text,
            resource.nodes().map_or(wanted, |nodes| nodes.to_string())
        ));
    };
    let Some(wanted) = resource.nodes() else { return Tone::Warn.of(format!("{}/?", census.ready)) };
    let tone = if census.ready < wanted.max(census.nodes) { Tone::Warn } else { Tone::Plain };
    tone.of(format!("{}/{wanted}", census.ready))
}

fn trouble(resource: &Resource) -> Cell {
    let counted = TROUBLES
        .map(|(name, word)| resource.fact(name).as_u64().filter(|n| *n > 0).map(|n| format!("{n} {word}")));
    match text::join(counted.into_iter().flatten(), ", ") {
        nothing if nothing.is_empty() && resource.census().is_none() => missing(resource),
        nothing if nothing.is_empty() => Cell::none(),
        listed => Tone::Warn.of(listed),
    }
}

fn kubelets(resource: &Resource) -> Cell {
    let Some(census) = resource.census().filter(|census| !census.versions.is_empty()) else {
        return missing(resource);
    };
    let release = |version: &crate::fleet::Version| {
        version.to_string().split('-').next().unwrap_or_default().to_owned()
    };
    let is_on_target = census.versions.keys().all(|version| Some(*version) == resource.version());
    let each = census.versions.iter().map(|(version, nodes)| match census.versions.len() {
        1 => release(version),
        _ => format!("{}×{nodes}", release(version)),
    });
    if is_on_target { Tone::Dim } else { Tone::Warn }.of(text::join(each, " "))
}

/// Returns the gauge of a CPU or memory fact. It is dim once the cluster leaves the screen, because its Pods are no longer read.
fn share(resource: &Resource, name: &str) -> Cell {
    let Some(share) = resource.fact(name).as_f64() else { return missing(resource) };
    let is_current =
        resource.workloads().is_some_and(|workloads| workloads.usage.as_ref().current().is_some());
    Cell { tone: if is_current { gauge(share).tone } else { Tone::Dim }, ..gauge(share) }
}

fn pending(resource: &Resource) -> Cell {
    match resource.fact("pending_pods").as_u64() {
        None => missing(resource),
        Some(0) => Tone::Dim.of(0),
        Some(pods) => Tone::Warn.of(pods),
    }
}

pub fn clusters() -> Vec<Column<Resource>> {
    after_nodes(
        super::resources::clusters(),
        vec![fact("pending_pods", "PENDING", 0).shown(|r, _| pending(r))],
    )
}

pub fn pools() -> Vec<Column<Resource>> {
    let troubled =
        |r: &Resource| json!(TROUBLES.iter().map(|(name, _)| r.fact(name).as_u64()).sum::<Option<u64>>());
    let added = vec![
        fact("cpu_requested", "CPU", 2).shown(|r, _| share(r, "cpu_requested")),
        fact("memory_requested", "MEMORY", 3).shown(|r, _| share(r, "memory_requested")),
        fact("kubelet_versions", "KUBELETS", 4).shown(|r, _| kubelets(r)),
        Column::new("troubled", "TROUBLE", 3, troubled).shown(|r, _| trouble(r)),
    ];
    after_nodes(super::resources::pools(), added)
}

/// Inserts the workload columns after NODES. READY includes the target count, so NODES is hidden first on a narrow screen.
fn after_nodes(mut columns: Vec<Column<Resource>>, added: Vec<Column<Resource>>) -> Vec<Column<Resource>> {
    let place = columns.iter().position(|column| column.key == "nodes").unwrap_or(columns.len() - 1);
    columns[place].rank = 8;
    let counts = ["not_ready", "cordoned", "pressured", "unjoined"].map(|name| fact(name, "", DATA_ONLY));
    let all = [fact("ready", "READY", 0).shown(|r, _| ready(r))].into_iter().chain(added).chain(counts);
    columns.splice(place + 1..place + 1, all);
    columns
}

/// Returns the node and Pod summary fields whose values are known.
pub fn gauges(resource: &Resource) -> impl Iterator<Item = Block> {
    let cells = [
        ("Ready", resource.census().map_or_else(Cell::none, |_| ready(resource))),
        ("Kubelets", kubelets(resource)),
        ("Trouble", trouble(resource)),
        ("CPU requested", share(resource, "cpu_requested")),
        ("Memory requested", share(resource, "memory_requested")),
        ("Pending Pods", if resource.pool.is_none() { pending(resource) } else { Cell::none() }),
    ];
    let known = cells.into_iter().filter(|(_, cell)| ![Cell::none(), Cell::unknown()].contains(cell));
    known.map(|(label, cell)| Block::Field(label.into(), cell))
}

/// Returns the workloads section of a cluster's or pool's summary.
pub fn fields(resource: &Resource) -> Vec<Block> {
    let Some(workloads) = resource.workloads() else { return Vec::new() };
    let problems = workloads.problems().into_iter().map(|why| Block::Text(Tone::Warn.of(why)));
    let mut blocks: Vec<Block> = problems.chain(gauges(resource)).collect();
    let offer = format!(
        "`fleetglass drift --connector {}` compares the fleet with its objects.",
        resource.cluster.id
    );
    let has_connector = resource.pool.is_none() && workloads.has_connector.as_ref().latest() == Some(&true);
    if has_connector {
        blocks.push(Block::field("Config Connector", offer));
    }
    blocks
}

pub(super) fn age<R>(at: fn(&R) -> Option<Timestamp>, rank: u8) -> Column<R>
where
    R: 'static,
{
    Column::new("created", "AGE", rank, move |row| json!(at(row))).shown(move |row, now| {
        at(row).map_or_else(Cell::none, |at| Cell::plain(text::span(now.duration_since(at))))
    })
}

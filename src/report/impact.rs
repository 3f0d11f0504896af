//! This module presents a change's impact on workloads, as text and as JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Block, Cell, Tone};
use crate::fleet::workloads::{Fit, Impact, Sizing, users_first};
use crate::text::{self, count};

/// The limit on names in one line of text. The JSON includes all of them.
const MOST_NAMED: usize = 6;

fn listed(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more = items.len().saturating_sub(MOST_NAMED);
    let named = items.take(MOST_NAMED).map(|item| item.to_string());
    text::join(named.chain((more > 0).then(|| format!("and {more} more"))), ", ")
}

fn fit(fit: &Fit, impact: &Impact) -> Cell {
    match fit {
        Fit::Fits { .. } if impact.keeps_pods_down() => {
            Tone::Bad.of("no: there is room, but some won't start")
        }
        Fit::Fits { nodes_added: 0 } => Tone::Good.of("yes"),
        Fit::Fits { nodes_added } => {
            Tone::Warn.of(format!("if the autoscaler adds up to {}", count(*nodes_added, "node")))
        }
        Fit::Strands(stranded) => {
            Tone::Bad.of(format!("no: {} may stay pending", count(stranded.values().sum::<usize>(), "Pod")))
        }
        Fit::Unsure(doubts) => Tone::Warn.of(format!("not known: {}", listed(doubts.iter()))),
    }
}

pub fn section(impact: &Impact) -> Vec<Block> {
    let pick = if impact.is_gkes_pick { ", if GKE picks badly" } else { "" };
    let named = listed(
        users_first(impact.moves.keys())
            .into_iter()
            .map(|workload| format!("{} of {workload}", impact.moves[workload])),
    );
    let moves =
        format!("{} from {}{pick}", count(impact.pods_moved(), "Pod"), count(impact.nodes.len(), "node"));
    let mut page = vec![
        Block::heading("Impact"),
        Block::field("Moves", if named.is_empty() { moves } else { format!("{moves}: {named}") }),
    ];
    if let Some(found) = &impact.fit
        && !impact.moves.is_empty()
    {
        page.push(Block::Field("They fit".into(), fit(found, impact)));
    }
    let with_reasons = |all: &BTreeMap<String, String>| {
        users_first(all.iter().map(|(workload, why)| format!("{workload} ({why})")))
    };
    let (shut_out, unattachable) = (with_reasons(&impact.shut_out), with_reasons(&impact.unattachable));
    let jobs = users_first(impact.jobs.keys().cloned());
    let holds: Vec<String> = impact.holds.iter().map(|hold| hold.budget.clone()).collect();
    let warnings = [
        ("Shut out", &shut_out),
        ("Only replica", &impact.only_replicas),
        ("All at once", &impact.all_at_once),
        ("Local data lost", &impact.local_data),
        ("Local volume", &impact.local_volumes),
        ("Can't attach", &unattachable),
        ("No controller", &impact.bare),
        ("Running Jobs", &jobs),
        ("Not safe to evict", &impact.unsafe_to_evict),
        ("Low priority", &impact.placeholders),
        ("Held by", &holds),
    ];
    let warnings = warnings.into_iter().filter(|(_, names)| !names.is_empty());
    page.extend(
        warnings.map(|(label, names)| Block::Field(label.into(), Tone::Warn.of(listed(names.iter())))),
    );
    page.push(Block::field("Takes", impact.takes.to_string()));
    page
}

pub fn sizing(sizing: &Sizing) -> Vec<Block> {
    let requested = sizing.shares[0].zip(sizing.shares[1]).map(|(cpu, memory)| {
        let tone = if cpu.max(memory) >= 0.9 { Tone::Warn } else { Tone::Plain };
        Block::Field(
            "Requested then".into(),
            tone.of(format!("{:.0}% of its CPU, {:.0}% of its memory", cpu * 100.0, memory * 100.0)),
        )
    });
    let smallest = sizing.smallest.map(|nodes| Block::field("Smallest to fit", format!("{nodes} per zone")));
    requested.into_iter().chain(smallest).collect()
}

pub fn sizing_data(Sizing { shares: [cpu, memory], smallest }: Sizing) -> Value {
    json!({"cpu_requested": cpu, "memory_requested": memory, "smallest_per_zone": smallest})
}

pub fn data(impact: &Impact) -> Value {
    let (fits, nodes_added, stranded, unmodelled) = match &impact.fit {
        Some(Fit::Fits { nodes_added }) => {
            (Some(!impact.keeps_pods_down()), Some(nodes_added), json!({}), json!([]))
        }
        Some(Fit::Strands(stranded)) => (Some(false), None, json!(stranded), json!([])),
        Some(Fit::Unsure(doubts)) => (None, None, json!({}), json!(doubts)),
        None => (None, None, json!({}), json!([])),
    };
    let budgets: Vec<Value> =
        impact.holds.iter().map(|hold| json!({"name": hold.budget, "holds": hold.kind})).collect();
    json!({
        "nodes": impact.nodes, "pods": impact.pods_moved(), "moves": impact.moves,
        "only_replicas": impact.only_replicas, "all_at_once": impact.all_at_once, "local_data": impact.local_data, "bare_pods": impact.bare,
        "budgets": budgets, "shut_out": impact.shut_out, "local_volumes": impact.local_volumes, "unattachable": impact.unattachable,
        "running_jobs": Vec::from_iter(impact.jobs.keys()), "not_safe_to_evict": impact.unsafe_to_evict, "low_priority": impact.placeholders,
        "webhooks": impact.blockades.as_ref().map(|all| Vec::from_iter(all.iter().map(|one| &one.webhook))),
        "fits": fits, "nodes_added": nodes_added, "stranded": stranded, "unmodelled": unmodelled,
        "least_minutes": impact.takes.least.as_mins(), "most_minutes": impact.takes.most.map(|most| most.as_mins()),
    })
}

//! This module defines the views of one cluster's workloads: Nodes, Pods, Events and Budgets (PodDisruptionBudgets).

use super::pane::{Data, Selection};
use super::preview::Height;
use super::table::Table;
use crate::fleet::Observed;
use crate::fleet::workloads::{Budget, Event, Workloads};
use crate::report::nodes::NodeRow;
use crate::report::pods::PodRow;
use crate::report::{self, Block, Cell, Column, Tone};
use crate::tui::actions::{Action, External};
use crate::tui::dialog::{Form, NodeWork};
use crate::tui::focus::Part;
use crate::tui::view::View;

pub const NOT_READ: &str =
    "Workloads are not read: this is a saved fleet, or --no-workloads or the config says so.";
const K9S: Action = Action::External(External::K9s);

/// Returns the column keys that a filter can use in a workload view, or `None` for any other view.
pub fn field_names(view: View) -> Option<Vec<String>> {
    fn keys<R>(columns: Vec<Column<R>>) -> Option<Vec<String>> {
        Some(columns.into_iter().map(|column| column.key).collect())
    }
    match view {
        View::Nodes => keys(report::nodes::columns()),
        View::Pods => keys(report::pods::columns()),
        View::Events => keys(report::pods::events()),
        View::Budgets => keys(report::pods::budgets()),
        _ => None,
    }
}

fn filtered<R>(columns: &[Column<R>], all: Vec<R>, data: &Data) -> (Vec<R>, usize) {
    let total = all.len();
    (report::filtered(columns, all, &data.filter), total)
}

/// Applies `read` to the focused cluster's workloads, or returns the default if there are none.
fn of_workloads<T: Default>(data: &Data, read: impl FnOnce(&Workloads) -> T) -> T {
    data.in_focus().and_then(|resource| resource.workloads().map(read)).unwrap_or_default()
}

/// Explains an empty table. It returns the `none` message only if the data was read successfully.
fn why_empty<T>(data: &Data, part: fn(&Workloads) -> &Observed<T>, none: &str) -> Option<String> {
    let Some(resource) = data.in_focus() else { return Some("It is not in the fleet any more.".into()) };
    let problem = resource.workloads().and_then(|all| all.failure.as_ref().or(part(all).problem()));
    Some(match problem {
        Some(problem) => format!("{problem} {} tries again.", data.keys.key(Action::Refresh)),
        None if resource.workloads().is_some_and(|all| part(all).as_ref().current().is_some()) => none.into(),
        None => "Reading…".into(),
    })
}

fn event_blocks(data: &Data, is_about: impl Fn(&Event) -> bool) -> Vec<Block> {
    of_workloads(data, |all| {
        let events = all.events.as_ref().latest().into_iter().flat_map(|events| events.iter());
        events
            .filter(|event| is_about(event))
            .take(10)
            .map(|event| report::pods::event(event, data.now))
            .collect()
    })
}

fn table<R>(
    what: &'static str,
    rows: fn(&Data) -> (Vec<R>, usize),
    columns: fn(&[R], &Data) -> Vec<Column<R>>,
    key: fn(&R) -> String,
) -> Table<R> {
    Table {
        what,
        rows,
        columns,
        key,
        mark: |_, _| Cell::default(),
        selection: |_| Selection::default(),
        preview: |_, _| Default::default(),
        preview_height: Height::Lines(4),
        banner: |_, _, _| Vec::new(),
        empty: |_| None,
        scrolls_sideways: false,
        actions: &[Action::Back, Action::Filter, K9S, Action::Sort],
    }
}

fn mark(tone: Tone) -> Cell {
    if matches!(tone, Tone::Bad | Tone::Warn | Tone::Busy) { tone } else { Tone::Good }.mark()
}

pub fn nodes() -> Table<NodeRow> {
    let rows = |data: &Data| {
        let vms = data.vms.iter().flat_map(|(pool, vms)| vms.iter().map(|vm| (pool.clone(), vm.clone())));
        let all = data.in_focus().map(|resource| NodeRow::all(&resource, vms)).unwrap_or_default();
        filtered(&report::nodes::columns(), all, data)
    };
    Table {
        mark: |row, _| if row.is_checked { mark(row.state().tone) } else { Cell::unknown() },
        selection: |row| Selection {
            resource: Some(row.resource.clone()),
            part: Part::Node(row.name().into()),
            drills_to: Some(View::Pods),
            ..Selection::default()
        },
        preview: node_preview,
        empty: |data| why_empty(data, |all| &all.nodes, "It has no nodes."),
        actions: &[
            Action::Back,
            Action::Drill(View::Pods),
            Action::Nodes(NodeWork::Cordon),
            Action::Nodes(NodeWork::Drain),
            Action::Nodes(NodeWork::Remove),
            K9S,
            Action::Kubelets,
            Action::Filter,
            Action::Sort,
        ],
        ..table("nodes", rows, |_, _| report::nodes::columns(), |row| row.name().into())
    }
}

fn node_preview(row: &NodeRow, data: &Data) -> (String, Vec<Block>) {
    let unread = |all: &Workloads| {
        all.problems().into_iter().map(|why| Block::Item(Cell::unknown(), Cell::plain(why))).collect()
    };
    let port = |all: &Workloads| {
        let kubelet = all.kubelets.get(row.name()).and_then(|kubelet| kubelet.as_ref().latest());
        Vec::from_iter(
            kubelet
                .map(|one| Block::field("Read-only port", if one.is_port_open { "OPEN" } else { "closed" })),
        )
    };
    let events = event_blocks(data, |event| &*event.kind == "Node" && &*event.name == row.name());
    (
        row.name().into(),
        [of_workloads(data, unread), of_workloads(data, port), row.about(data.now), events].concat(),
    )
}

pub fn pods() -> Table<PodRow> {
    let rows = |data: &Data| {
        let mut all = data.in_focus().map(|resource| PodRow::all(&resource)).unwrap_or_default();
        all.retain(|row| data.focus.as_ref().is_some_and(|focus| focus.part.holds(&row.pod)));
        filtered(&report::pods::columns(), all, data)
    };
    Table {
        mark: |row, _| mark(if row.pod.is_in_trouble() { Tone::Warn } else { Tone::Plain }),
        selection: |PodRow { resource, pod, .. }| Selection {
            resource: Some(resource.clone()),
            part: Part::Pod { namespace: pod.namespace.clone(), name: pod.name.clone() },
            drills_to: Some(View::Events),
            ..Selection::default()
        },
        preview: pod_preview,
        empty: |data| why_empty(data, |all| &all.pods, "It has no Pods."),
        actions: &[Action::Back, Action::Open, K9S, Action::Filter, Action::Sort],
        ..table(
            "Pods",
            rows,
            |_, _| report::pods::columns(),
            |row| format!("{}/{}", row.pod.namespace, row.pod.name),
        )
    }
}

fn pod_preview(PodRow { pod, why, .. }: &PodRow, data: &Data) -> (String, Vec<Block>) {
    let mut blocks =
        Vec::from_iter(why.as_ref().map(|why| Block::Item(Tone::Warn.of("▲"), Cell::plain(why))));
    blocks.extend(event_blocks(data, |event| event.is_about(pod)));
    blocks.push(Block::field("Asks for", pod.requests()));
    blocks.extend(pod.node.as_ref().map(|node| Block::field("On", node)));
    (format!("{}/{}", pod.namespace, pod.name), blocks)
}

pub fn events() -> Table<Event> {
    let rows = |data: &Data| {
        let is_wanted = |event: &&Event| {
            let about = Part::Pod { namespace: event.namespace.clone(), name: event.name.clone() };
            &*event.kind == "Pod" && data.focus.as_ref().is_some_and(|focus| focus.part == about)
        };
        let own = |all: &Workloads| {
            all.events.as_ref().latest().map(|all| all.iter().filter(is_wanted).cloned().collect())
        };
        filtered(&report::pods::events(), of_workloads(data, own).unwrap_or_default(), data)
    };
    Table {
        mark: |event, _| if event.is_warning { mark(Tone::Warn) } else { Tone::Dim.of("·") },
        preview: |event, _| (event.reason.to_string(), vec![Block::Text(Cell::plain(&event.message))]),
        preview_height: Height::Spare,
        empty: |data| {
            why_empty(
                data,
                |all| &all.events,
                "The cluster has no warning about it. It keeps events for an hour.",
            )
        },
        ..table(
            "events",
            rows,
            |_, _| report::pods::events(),
            |event| format!("{} {}", event.reason, event.message),
        )
    }
}

pub fn budgets() -> Table<Budget> {
    let rows = |data: &Data| {
        let mut all = of_workloads(data, |all| all.budgets.as_ref().current().map(|all| all.to_vec()))
            .unwrap_or_default();
        all.sort_by_key(|budget| !budget.blocks());
        filtered(&report::pods::budgets(), all, data)
    };
    Table {
        mark: |budget, _| match budget.allowed() {
            None => Cell::unknown(),
            Some(_) => mark(if budget.blocks() { Tone::Warn } else { Tone::Plain }),
        },
        preview: |budget, data| {
            let said = budget_in_words(budget) + &data.keys.offer(Action::Fix, Form::Budget(None).name());
            (budget.name.to_string(), vec![Block::Text(Cell::plain(said))])
        },
        selection: |budget| Selection {
            fix: Some(Some(Form::Budget(Some(budget.id())))),
            ..Selection::default()
        },
        actions: &[Action::Back, Action::Fix, Action::Filter, K9S, Action::Sort],
        preview_height: Height::Lines(2),
        empty: |data| why_empty(data, |all| &all.budgets, "The cluster has no disruption budget."),
        ..table("budgets", rows, |_, _| report::pods::budgets(), Budget::id)
    }
}

fn budget_in_words(budget: &Budget) -> String {
    let advice = if budget.always_blocks() { " Add a replica, or loosen it." } else { "" };
    format!("It {}.{advice}", budget.standing())
}

//! This module defines the table columns for operations, VMs, findings, rules and the journal.

use jiff::Timestamp;
use serde_json::json;

use super::{Cell, Column, Tone, bar};
use crate::change::{Entry, OutcomeKind, Phase, Progress};
use crate::checks::{Finding, Rule};
use crate::fleet::{Operation, ProjectId, Shortage, Snapshot, State, Vm};
use crate::text;

/// Pairs a GKE operation with its project, as one table row.
#[derive(Clone, Debug)]
pub struct OperationRow {
    pub project: ProjectId,
    pub operation: Operation,
}

impl OperationRow {
    /// Returns the operations that match the filter: running ones first, then the newest.
    pub fn all(snapshot: &Snapshot, filter: &crate::fleet::Filter) -> Vec<Self> {
        let rows = snapshot
            .projects
            .values()
            .flat_map(|project| project.operations().iter().map(|op| (&project.id, op)));
        let mut rows: Vec<Self> = rows
            .filter(|(_, op)| {
                filter.matches_target(
                    snapshot,
                    op.target.as_ref(),
                    &format!("{} {} {}", op.id, op.kind.in_words(), op.state),
                )
            })
            .map(|(project, operation)| Self { project: project.clone(), operation: operation.clone() })
            .collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row.operation.is_active(), row.operation.started)));
        rows
    }
}

pub fn state(operation: &Operation) -> Cell {
    let tone = match operation.state {
        State::Done => Tone::Good,
        State::Failed => Tone::Bad,
        State::Cancelled => Tone::Warn,
        _ => Tone::Busy,
    };
    tone.of(operation.state)
}

/// Formats an operation's progress, such as `███░░░░░ 3/9, draining blue pool, 4m, 2m held by budgets`.
pub fn operation_progress(operation: &Operation, now: Timestamp) -> String {
    let held = operation
        .budget_delay
        .is_positive()
        .then(|| format!("{} held by budgets", text::span(operation.budget_delay)));
    let first = operation
        .progress
        .filter(|_| operation.state == State::Running)
        .map(|(done, total)| bar(done, total, 10));
    let parts = [
        first.or(Some(operation.state.to_string())),
        operation.stage.clone(),
        operation.elapsed(now).map(text::span),
        held,
    ];
    text::join(parts.into_iter().flatten(), ", ")
}

/// Describes the current step and phase of a change that fleetglass is applying.
pub fn change_progress(progress: &Progress, now: Timestamp) -> String {
    let phase = match &progress.phase {
        Phase::Checking => "reading it again".into(),
        Phase::Sending => "sending".into(),
        Phase::Searching => "no reply yet; looking for it among the operations".into(),
        Phase::Following(operation) => operation_progress(operation, now),
        Phase::Draining(headway) => headway.to_string(),
        Phase::OutOfTouch(why) => format!("still trying to follow it. {why}"),
        Phase::Verifying => "confirming the result".into(),
    };
    match progress.step {
        (_, 1) => phase,
        (step, steps) => format!("step {step} of {steps}, {phase}"),
    }
}

pub fn operations() -> Vec<Column<OperationRow>> {
    type Row = OperationRow;
    let target =
        |r: &Row| r.operation.target.as_ref().map_or_else(Cell::none, |target| Cell::plain(target.short()));
    vec![
        Column::new("project", "PROJECT", 4, |r: &Row| json!(r.project)),
        Column::new("resource", "TARGET", 0, |r: &Row| json!(r.operation.target))
            .shown(move |r, _| target(r)),
        Column::new("type", "WHAT", 0, |r: &Row| json!(r.operation.kind))
            .shown(|r, _| Cell::plain(r.operation.kind.in_words())),
        Column::new("state", "STATE", 0, |r: &Row| json!(r.operation.state.to_string()))
            .shown(|r, _| state(&r.operation)),
        Column::new("done", "PROGRESS", 1, |r: &Row| json!(r.operation.progress.map(|(done, _)| done)))
            .shown(|r, _| {
                r.operation.progress.map_or_else(Cell::none, |(done, total)| {
                    Cell::plain(bar(done, total, 8)).or_briefly(format!("{done}/{total}"))
                })
            }),
        Column::data("total", |r: &Row| json!(r.operation.progress.map(|(_, total)| total))),
        Column::new("started", "STARTED", 1, |r: &Row| json!(r.operation.started)).shown(|r, now| {
            r.operation.started.map_or_else(Cell::unknown, |at| Cell::plain(text::ago(at, now)))
        }),
        Column::new("ended", "TOOK", 1, |r: &Row| json!(r.operation.ended)).shown(|r, now| {
            r.operation.elapsed(now).map_or_else(Cell::unknown, |time| Cell::plain(text::span(time)))
        }),
        Column::new("budget_delay_seconds", "PDB WAIT", 2, |r: &Row| {
            json!(r.operation.budget_delay.as_secs())
        })
        .shown(|r, _| {
            Some(r.operation.budget_delay)
                .filter(|delay| delay.is_positive())
                .map_or_else(Cell::none, |delay| Tone::Warn.of(text::span(delay)))
        }),
        Column::new("error", "FAILURE", 3, |r: &Row| json!(r.operation.failure())),
        Column::new("id", "OPERATION", 5, |r: &Row| json!(r.operation.id)),
    ]
}

pub fn vms() -> Vec<Column<Vm>> {
    vec![
        Column::new("name", "VM", 0, |n: &Vm| json!(n.name)),
        Column::new("zone", "ZONE", 0, |n: &Vm| json!(n.zone)),
        Column::new("status", "STATUS", 0, |n: &Vm| json!(n.status)).shown(|n, _| {
            n.status
                .as_deref()
                .map_or(Tone::Warn.of("not created"), |status| Cell::plain(text::words(status)))
        }),
        Column::new("action", "ACTION", 0, |n: &Vm| json!(n.action)).shown(|n, _| {
            if n.action == "NONE" { Cell::none() } else { Tone::Busy.of(text::words(&n.action)) }
        }),
        Column::new("error", "LAST FAILURE", 0, |n: &Vm| {
            json!(n.error.as_ref().map(|e| Shortage::explain(&e.code, &e.message)))
        }),
    ]
}

pub fn findings() -> Vec<Column<Finding>> {
    vec![
        Column::new("severity", "SEVERITY", 0, |f: &Finding| json!(f.severity.to_string())),
        Column::new("rule", "RULE", 0, |f: &Finding| json!(f.rule.id)),
        Column::new("resource", "RESOURCE", 0, |f: &Finding| json!(f.resource.id())),
        Column::new("message", "MESSAGE", 0, |f: &Finding| json!(f.message)).shown(|f, _| {
            Cell::plain(format!("{}{}", if f.resource.is_stale() { "(stale) " } else { "" }, f.message))
        }),
        Column::data("fix", |f: &Finding| json!(f.rule.fix)),
        Column::data("muted", |f: &Finding| json!(f.muted)),
        Column::data("stale", |f: &Finding| json!(f.resource.is_stale())),
    ]
}

pub fn rules() -> Vec<Column<&'static Rule>> {
    vec![
        Column::new("rule", "RULE", 0, |r: &&Rule| json!(r.id)),
        Column::new("severity", "SEVERITY", 0, |r: &&Rule| json!(r.severity.to_string())),
        Column::new("applies_to", "ON", 0, |r: &&Rule| json!(r.applies_to())),
        Column::new("about", "FIRES WHEN", 0, |r: &&Rule| json!(r.about)),
        Column::data("fix", |r: &&Rule| json!(r.fix)),
    ]
}

pub fn outcome_tone(kind: OutcomeKind) -> Tone {
    match kind {
        OutcomeKind::Succeeded => Tone::Good,
        OutcomeKind::Started => Tone::Busy,
        OutcomeKind::Failed | OutcomeKind::Blocked | OutcomeKind::NotApplied => Tone::Bad,
        OutcomeKind::Unconfirmed | OutcomeKind::Unknown | OutcomeKind::Interrupted => Tone::Warn,
    }
}

pub fn history() -> Vec<Column<Entry>> {
    vec![
        Column::new("id", "ID", 2, |e: &Entry| json!(e.id)),
        Column::data("step", |e: &Entry| json!(e.step)),
        Column::new("at", "WHEN", 0, |e: &Entry| json!(e.at))
            .shown(|e, now| Cell::plain(text::minute(e.at)).or_briefly(text::ago(e.at, now))),
        Column::new("user", "WHO", 3, |e: &Entry| json!(e.intent.user)),
        Column::data("account", |e: &Entry| json!(e.intent.account)),
        Column::data("resource", |e: &Entry| json!(e.intent.resource)),
        Column::new("project", "PROJECT", 4, |e: &Entry| json!(e.intent.resource.cluster.project)),
        Column::new("what", "WHAT", 0, |e: &Entry| json!(e.intent.what)),
        Column::data("edits", |e: &Entry| json!(e.intent.edits)),
        Column::new("accepted", "RISKS ACCEPTED", 5, |e: &Entry| json!(e.intent.accepted)),
        Column::data("operation", |e: &Entry| json!(e.operation)),
        Column::new("outcome", "OUTCOME", 0, |e: &Entry| json!(e.state())).shown(|e, _| {
            e.outcome.as_ref().map_or(Tone::Busy, |outcome| outcome_tone(outcome.kind)).of(e.state())
        }),
        Column::data("detail", |e: &Entry| json!(e.outcome.as_ref().map(|outcome| &outcome.detail))),
        Column::new("reason", "REASON", 1, |e: &Entry| json!(e.intent.reason)),
        Column::data("workloads_checked", |e: &Entry| json!(e.intent.workloads_checked)),
    ]
}

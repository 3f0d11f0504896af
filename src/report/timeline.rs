//! This module merges events from every source into one timeline. A change that several sources report appears once.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::{Cell, Column, Tone, activity, who};
use crate::change::{Entry, Reason};
use crate::fleet::cloud::{Audit, Call, Caller, Direction, Happening, Tool};
use crate::fleet::workloads::Readiness;
use crate::fleet::{
    ClusterView, Operation, OperationId, Project, ResourceId, Shortage, Snapshot, State, keep_first_of_each,
};
use crate::text;

/// Identifies where a timeline event came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    Journal,
    Audit,
    Operation,
    Autoscaler,
    InstanceGroup,
    Node,
    Poll,
}

/// Records one thing that happened to a cluster or pool.
#[derive(Clone, Debug)]
pub struct Moment {
    pub at: Timestamp,
    pub resource: ResourceId,
    pub what: String,
    pub tone: Tone,
    pub caller: Caller,
    pub source: Source,
    pub operation: Option<OperationId>,
    pub reason: Option<Reason>,
}

/// Selects the resource and the period that a timeline covers.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// `None` selects the whole fleet.
    pub of: Option<&'a ResourceId>,
    pub since: Timestamp,
}

impl Span<'_> {
    fn holds(&self, at: Timestamp, resource: &ResourceId) -> bool {
        at >= self.since && self.of.is_none_or(|own| own.covers(resource))
    }
}

impl Moment {
    fn new(at: Timestamp, resource: ResourceId, source: Source, tone: Tone, what: String) -> Self {
        Self { at, resource, what, tone, caller: Caller::default(), source, operation: None, reason: None }
    }

    /// Returns the text that a filter's free words are matched against.
    pub fn words(&self) -> String {
        format!("{} {} {}", self.in_full(), self.caller.in_words().unwrap_or_default(), self.source)
    }

    /// Returns the description with the user's reason first, because a long row is truncated at the end.
    pub fn in_full(&self) -> String {
        self.reason.as_ref().map_or(self.what.clone(), |reason| format!("[{reason}] {}", self.what))
    }
}

/// Returns the events in scope, newest first.
pub fn moments(snapshot: &Snapshot, journal: &[Entry], span: Span) -> Vec<Moment> {
    let is_meant = |project: &&Arc<Project>| span.of.is_none_or(|id| id.cluster.project == project.id);
    let mut all = Vec::new();
    for project in snapshot.projects.values().filter(is_meant) {
        all.extend(changes(project, journal, span));
        all.extend(of_autoscaler(project));
        all.extend(of_polls(snapshot, project));
        all.extend(project.views().flat_map(|view| [of_groups(&view), of_nodes(&view)].concat()));
    }
    all.retain(|moment| span.holds(moment.at, &moment.resource));
    all.sort_by_key(|moment| std::cmp::Reverse(moment.at));
    all
}

/// Returns one event per change, from the most detailed source that has it: the journal, the audit log, or the GKE operation.
fn changes(project: &Project, journal: &[Entry], span: Span) -> Vec<Moment> {
    let audit = project.cloud.audit().latest();
    let operation =
        |id: Option<&OperationId>| project.operations().iter().find(|operation| Some(&operation.id) == id);
    let ours = journal.iter().filter(|entry| entry.intent.resource.cluster.project == project.id);
    let mut all: Vec<Moment> = ours.map(|entry| of_entry(entry, audit)).collect();
    if let Some(audit) = audit {
        let calls = audit.calls.iter().filter(|call| span.holds(call.at, &call.resource));
        all.extend(calls.map(|call| of_call(audit, call, operation(call.operation.as_ref()))));
    }
    all.extend(project.operations().iter().filter_map(|operation| of_operation(operation, audit)));
    let mut told = HashSet::new();
    all.retain(|moment| {
        span.holds(moment.at, &moment.resource) && moment.operation.clone().is_none_or(|id| told.insert(id))
    });
    all
}

fn of_entry(entry: &Entry, audit: Option<&Audit>) -> Moment {
    let edits = entry
        .intent
        .edits
        .iter()
        .map(|edit| format!("{} {} → {}", edit.label.to_lowercase(), edit.before, edit.after));
    let what = text::join(
        [entry.intent.what.clone(), text::some_of(edits)].iter().filter(|part| !part.is_empty()),
        ": ",
    );
    let tone = entry.outcome.as_ref().map_or(Tone::Busy, |outcome| activity::outcome_tone(outcome.kind));
    let why = entry.outcome.as_ref().filter(|outcome| tone != Tone::Good && !outcome.detail.is_empty());
    let why = text::join(why.map(|outcome| format!(". {}", outcome.detail)), "");
    let logged = audit
        .zip(entry.operation.as_ref())
        .and_then(|(audit, id)| audit.of_operation(id)?.caller.actor.clone());
    let account = Some(entry.intent.account.clone()).filter(|account| account.contains('@'));
    Moment {
        caller: Caller {
            actor: logged.or(account).or(Some(entry.intent.user.clone())),
            tool: Some(Tool::Fleetglass),
        },
        operation: entry.operation.clone(),
        reason: entry.intent.reason.clone(),
        ..Moment::new(
            entry.at,
            entry.intent.resource.clone(),
            Source::Journal,
            tone,
            format!("{what} ({}){why}", entry.state()),
        )
    }
}

/// Returns a suffix with the operation's state and error, or an empty string if it succeeded.
fn ending(operation: &Operation) -> String {
    match (operation.state, operation.failure()) {
        (State::Done, _) => String::new(),
        (state, Some(failure)) => format!(" ({state}: {failure})"),
        (state, None) => format!(" ({state})"),
    }
}

fn of_call(audit: &Audit, call: &Call, operation: Option<&Operation>) -> Moment {
    let edits = who::edits(audit, call);
    let name = call.kind.as_ref().map_or(call.method.clone(), |kind| kind.in_words());
    let asked = if edits.is_empty() { name } else { text::some_of(edits.iter()) };
    let (tone, ending) = match (operation, &call.error) {
        (Some(operation), _) => (activity::state(operation).tone, ending(operation)),
        (None, Some(error)) if call.is_refused() => (Tone::Warn, format!(" (refused: {error})")),
        (None, Some(error)) => (Tone::Bad, format!(" (failed: {})", Shortage::explain("", error))),
        (None, None) => (Tone::Good, String::new()),
    };
    Moment {
        caller: call.caller.clone(),
        operation: call.operation.clone(),
        ..Moment::new(call.at, call.resource.clone(), Source::Audit, tone, format!("{asked}{ending}"))
    }
}

fn of_operation(operation: &Operation, audit: Option<&Audit>) -> Option<Moment> {
    let what = format!("{}{}", operation.kind.in_words(), ending(operation));
    Some(Moment {
        caller: audit.map(|audit| audit.caller_of(operation)).unwrap_or_default(),
        operation: Some(operation.id.clone()),
        ..Moment::new(
            operation.started?,
            operation.target.clone()?,
            Source::Operation,
            activity::state(operation).tone,
            what,
        )
    })
}

fn of_autoscaler(project: &Project) -> Vec<Moment> {
    let events = project.cloud.scaling().latest().into_iter().flat_map(|scaling| scaling.story());
    let each = events.filter_map(|event| {
        let tone = match &event.what {
            Happening::Stuck(_, reason) if reason.remedy().is_none() => return None,
            Happening::Stuck(Direction::Up, _) => Tone::Warn,
            _ => Tone::Plain,
        };
        Some(Moment::new(
            event.at,
            event.resource.clone(),
            Source::Autoscaler,
            tone,
            format!("autoscaler {}", event.what),
        ))
    });
    each.collect()
}

fn of_polls(snapshot: &Snapshot, project: &Project) -> Vec<Moment> {
    let each = project.trail.sightings.iter().map(|seen| Moment {
        caller: who::call_of_sighting(snapshot, seen).map(|call| call.caller.clone()).unwrap_or_default(),
        ..Moment::new(seen.at, seen.resource.clone(), Source::Poll, Tone::Plain, seen.what.clone())
    });
    each.collect()
}

/// Returns instance group errors. A group repeats an error on every retry, so only the first of each is kept.
fn of_groups(view: &ClusterView) -> Vec<Moment> {
    let mut all = Vec::new();
    for pool in &view.cluster.pools {
        for error in pool.size.groups().into_iter().flatten().flat_map(|group| &group.errors) {
            let what = Shortage::explain(&error.code, &error.message);
            all.extend(
                error.at.map(|at| {
                    Moment::new(at, pool.id.clone().into(), Source::InstanceGroup, Tone::Bad, what)
                }),
            );
        }
    }
    all.sort_by_key(|moment| moment.at);
    keep_first_of_each(&mut all, |moment| (moment.resource.clone(), moment.what.clone()));
    all
}

fn of_nodes(view: &ClusterView) -> Vec<Moment> {
    let Some(workloads) = view.workloads() else { return Vec::new() };
    let mut all = Vec::new();
    for node in workloads.current_nodes() {
        let (since, what) = match &node.readiness {
            Readiness::Ready => continue,
            Readiness::NotReady { since, why } => (since, format!("{} is not Ready. {why}", node.name)),
            Readiness::Silent { since } => (since, format!("{} has stopped reporting.", node.name)),
        };
        all.extend(since.map(|at| Moment::new(at, view.home_of(node), Source::Node, Tone::Warn, what)));
    }
    let events = workloads.events.as_ref().latest().into_iter().flat_map(|events| events.iter());
    for event in events.filter(|event| &*event.kind == "Node") {
        let node = workloads.current_nodes().iter().find(|node| node.name == event.name);
        let home = node.map_or_else(|| view.cluster.id.clone().into(), |node| view.home_of(node));
        let what = format!("{}: {}. {}", event.name, event.reason, event.message);
        all.extend(event.at.map(|at| Moment::new(at, home, Source::Node, Tone::Warn, what)));
    }
    all
}

/// Returns a warning for each log that was too long to read back to the start of the period.
pub fn cuts(snapshot: &Snapshot, span: Span) -> Vec<String> {
    let of_project = |project: &Arc<Project>| {
        let cloud = &project.cloud;
        let each = [
            ("audit log", cloud.audit().latest().and_then(|audit| audit.cut_at)),
            ("autoscaler's log", cloud.scaling().latest().and_then(|scaling| scaling.cut_at)),
        ];
        each.map(|(log, cut)| {
            let cut = cut.filter(|cut| *cut > span.since)?;
            Some(format!(
                "The {log} of {} is too long, and was read only back to {}.",
                project.id,
                text::minute(cut)
            ))
        })
    };
    let meant = snapshot
        .projects
        .values()
        .filter(|project| span.of.is_none_or(|id| id.cluster.project == project.id));
    meant.flat_map(of_project).flatten().collect()
}

pub fn columns() -> Vec<Column<Moment>> {
    vec![
        Column::new("at", "WHEN", 0, |m: &Moment| json!(m.at))
            .shown(|m, now| Cell::plain(m.at.strftime("%m-%d %H:%M UTC")).or_briefly(text::ago(m.at, now))),
        Column::new("resource", "RESOURCE", 1, |m: &Moment| json!(m.resource))
            .shown(|m, _| Cell::plain(m.resource.short())),
        Column::new("what", "WHAT", 0, |m: &Moment| json!(m.what)).shown(|m, _| Cell::plain(m.in_full())),
        Column::new("actor", "WHO", 0, |m: &Moment| json!(m.caller.actor))
            .shown(|m, _| if m.caller.actor.is_some() { who::actor(&m.caller) } else { Cell::none() }),
        Column::new("tool", "TOOL", 1, |m: &Moment| json!(m.caller.tool.map(|tool| tool.to_string()))),
        Column::new("source", "SOURCE", 5, |m: &Moment| json!(m.source.to_string())),
        Column::data("operation", |m: &Moment| json!(m.operation)),
        Column::data("reason", |m: &Moment| json!(m.reason)),
    ]
}

//! The Overview's rows: what is wrong, what is running, and what has just changed.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::pane::Data;
use super::{pending, projects};
use crate::checks::{self, Finding, Severity};
use crate::fleet::{Operation, Resource, ResourceId, Sighting, Trail};
use crate::report::activity::{self, OperationRow};
use crate::report::{self, Block, Cell, Tone, who};
use crate::text::{self, count};
use crate::tui::actions::Action;
use crate::tui::dialog::Form;
use crate::tui::keymap::Keymap;

/// Rows that a group shows before it is unfolded.
const FOLD_AFTER: usize = 4;
const ADVICE: &str = "advice";

#[derive(Clone, Default)]
pub struct Row {
    /// Empty for a heading, which can't be selected.
    pub key: String,
    pub mark: Cell,
    pub kind: Cell,
    pub place: String,
    pub text: Cell,
    pub target: Target,
    /// The preview's title and body.
    pub about: (String, Vec<Block>),
}

#[derive(Clone, Default)]
pub enum Target {
    #[default]
    Nothing,
    Resource(ResourceId),
    /// With the key of the row in the Pending view that it is about, if any.
    Finding(Box<Finding>, Option<String>),
    Project(String),
    Fold(String),
}

/// `unfolded` names the groups that show all their rows.
pub fn rows(data: &Data, unfolded: BTreeSet<String>) -> Vec<Row> {
    let mut outline = Outline { rows: Vec::new(), unfolded };
    if data.fleet.snapshot.resources().any(|resource| data.filter.matches(&resource)) {
        outline.add_findings(data);
        outline.add_projects(data);
        outline.add_unseen(data);
        outline.add_activity(data);
        outline.add_unread_sources(data);
    }
    outline.rows
}

fn finding_row(finding: &Finding, keys: &Keymap) -> Row {
    let (id, stale) = (finding.resource.id(), if finding.resource.is_stale() { "(stale) " } else { "" });
    let key = finding.action.clone().map(|fix| keys.offer(Action::Fix, Form::from(fix).name()));
    let about = vec![
        Block::Item(finding.severity.mark(), Cell::plain(format!("{stale}{}", finding.message))),
        Block::Item(
            Cell::plain(" "),
            Tone::Dim.of(format!("{}{}", finding.rule.fix, key.unwrap_or_default())),
        ),
    ];
    Row {
        key: format!("{} {id}", finding.rule.id),
        mark: finding.severity.mark(),
        kind: finding.severity.tone().of(finding.rule.id),
        place: id.short(),
        text: Cell::plain(format!("{stale}{}", finding.message)),
        about: (id.to_string(), about),
        target: Target::Finding(finding.clone().into(), pending_row(finding)),
    }
}

/// The clusters whose workloads can't be read in full. A stale one has that said of its project.
fn unseen(data: &Data) -> Vec<Resource> {
    let has_problems = |cluster: &Resource| cluster.workloads().is_some_and(|all| !all.problems().is_empty());
    data.fleet
        .snapshot
        .clusters()
        .filter(|one| has_problems(one) && !one.is_stale() && data.filter.matches(one))
        .collect()
}

fn pending_row(finding: &Finding) -> Option<String> {
    let workloads = finding.resource.workloads().filter(|_| finding.rule.id == checks::PODS_PENDING)?;
    workloads.pending_groups(&finding.resource).first().map(pending::key)
}

fn event_row(key: String, mark: Cell, kind: String, on: Option<&ResourceId>, text: String) -> Row {
    Row {
        key,
        kind: Cell::plain(&kind),
        place: on.map(ResourceId::short).unwrap_or_default(),
        target: on.cloned().map_or(Target::Nothing, Target::Resource),
        about: (text::join(on, ""), vec![Block::Item(mark.clone(), Cell::plain(format!("{kind}: {text}")))]),
        text: Cell::plain(text),
        mark,
    }
}

struct Outline {
    rows: Vec<Row>,
    unfolded: BTreeSet<String>,
}

impl Outline {
    fn heading(&mut self, title: String) {
        self.rows.extend((!self.rows.is_empty()).then(Row::default));
        self.rows.push(Row { text: Tone::Strong.of(title), ..Row::default() });
    }

    fn fold_row(&self, name: &str, kind: &str, text: String, about: &str) -> Row {
        Row {
            key: format!("fold {name}"),
            mark: Tone::Dim.of(if self.unfolded.contains(name) { "▾" } else { "▸" }),
            kind: Tone::Dim.of(kind),
            text: Tone::Dim.of(text),
            target: Target::Fold(name.into()),
            about: (
                kind.into(),
                vec![
                    Block::Text(Cell::plain(about)),
                    Block::Text(Tone::Dim.of("Open it to fold or unfold it.")),
                ],
            ),
            ..Row::default()
        }
    }

    /// Adds the first few rows, and a fold for the rest. Rows that are folded away are never built.
    fn group<T>(&mut self, name: &str, about: &str, items: &[T], first: usize, row: impl Fn(&T) -> Row) {
        let first = if first > 0 && items.len() == first + 1 { items.len() } else { first.min(items.len()) };
        self.rows.extend(items[..first].iter().map(&row));
        if let rest @ [_, ..] = &items[first..] {
            let text = if first == 0 {
                format!("{} · {about}", rest.len())
            } else {
                format!("{} more", rest.len())
            };
            self.rows.push(self.fold_row(name, name, text, about));
            self.rows.extend(rest.iter().filter(|_| self.unfolded.contains(name)).map(row));
        }
    }

    fn add_findings(&mut self, data: &Data) {
        let all = data
            .fleet
            .findings
            .ranked(|finding| !finding.is_hidden() && data.filter.matches(&finding.resource));
        let (advice, trouble): (Vec<&Finding>, Vec<&Finding>) =
            all.into_iter().partition(|finding| finding.is_advice());
        let of = |severity| trouble.iter().filter(|finding| finding.severity == severity).count();
        let unsure = Some(of(Severity::Unknown))
            .filter(|n| *n > 0)
            .map(|n| format!(", {n} can't tell"))
            .unwrap_or_default();
        self.heading(
            match (trouble.is_empty(), data.fleet.snapshot.is_partial() || !unseen(data).is_empty()) {
                (true, true) => "No findings in what has been read".into(),
                (true, false) => "No findings".into(),
                _ => format!(
                    "Findings: {} critical, {}{unsure}",
                    of(Severity::Critical),
                    count(of(Severity::Warning), "warning")
                ),
            },
        );
        for group in trouble.chunk_by(|a, b| a.is_grouped_with(b)) {
            self.group(group[0].rule.id, group[0].rule.about, group, FOLD_AFTER, |finding| {
                finding_row(finding, &data.keys)
            });
        }
        if !advice.is_empty() {
            self.rows.push(self.fold_row(
                ADVICE,
                ADVICE,
                format!("{} on hygiene", count(advice.len(), "point")),
                "Worth doing, but not urgent.",
            ));
        }
        if self.unfolded.contains(ADVICE) {
            for group in advice.chunk_by(|a, b| a.is_grouped_with(b)) {
                self.group(group[0].rule.id, group[0].rule.about, group, 0, |finding| {
                    finding_row(finding, &data.keys)
                });
            }
        }
    }

    fn add_projects(&mut self, data: &Data) {
        let troubled: Vec<_> = data
            .fleet
            .snapshot
            .projects
            .values()
            .filter(|project| project.problems().next().is_some())
            .collect();
        if !troubled.is_empty() || !data.fleet.snapshot.gaps.is_empty() {
            self.heading("Not read in full".into());
        }
        let gaps = data.fleet.snapshot.gaps.iter().map(|gap| {
            event_row(gap.message.clone(), Tone::Bad.of("✖"), gap.cause.to_string(), None, gap.to_string())
        });
        self.rows.extend(gaps);
        self.group(
            "projects",
            "Projects that could not be read in full.",
            &troubled,
            FOLD_AFTER,
            |project| Row {
                key: project.id.to_string(),
                mark: if project.is_unreadable() { Tone::Bad.of("✖") } else { Tone::Warn.of("▲") },
                kind: Cell::plain(text::join(project.problems().take(1).map(|problem| problem.cause), "")),
                place: project.id.to_string(),
                text: Cell::plain(text::join(project.problems(), " ")),
                target: Target::Project(project.id.to_string()),
                about: (project.id.to_string(), projects::problems(project)),
            },
        );
    }

    /// Many clusters are private, so this is said calmly, and folded after the first few.
    fn add_unseen(&mut self, data: &Data) {
        let unseen = unseen(data);
        if !unseen.is_empty() {
            self.heading("Workloads not seen".into());
        }
        self.group(
            "unseen",
            "Clusters whose nodes, Pods or budgets can't be read.",
            &unseen,
            FOLD_AFTER,
            |cluster| {
                let problems = cluster.workloads().map(|all| all.problems()).unwrap_or_default();
                let cause = text::join(problems.first().map(|problem| problem.cause), "");
                event_row(
                    format!("unseen {}", cluster.id()),
                    Tone::Dim.of("?"),
                    cause,
                    Some(&cluster.id()),
                    text::join(problems, " "),
                )
            },
        );
    }

    fn add_unread_sources(&mut self, data: &Data) {
        let unread = report::cloud::unread(&data.fleet.snapshot);
        if !unread.is_empty() {
            self.heading("Optional sources not read".into());
        }
        let row = |(source, why): (_, String)| {
            event_row(format!("source {source}"), Tone::Dim.of("?"), format!("{source}"), None, why)
        };
        self.rows.extend(unread.into_iter().map(row));
    }

    fn add_activity(&mut self, data: &Data) {
        let by = |op: &Operation| {
            let caller = op
                .target
                .as_ref()
                .and_then(|on| who::of_operation(&data.fleet.snapshot, &on.cluster.project, op).latest());
            who::by(caller.as_ref())
        };
        let (running, ended): (Vec<_>, Vec<_>) = OperationRow::all(&data.fleet.snapshot, &data.filter)
            .into_iter()
            .map(|row| row.operation)
            .partition(|op| op.is_active());
        if !running.is_empty() {
            self.heading("Running".into());
        }
        self.group("running", "Operations under way.", &running, FOLD_AFTER, |op| {
            event_row(
                op.id.to_string(),
                Tone::Busy.of("◐"),
                op.kind.in_words(),
                op.target.as_ref(),
                activity::operation_progress(op, data.now) + &by(op),
            )
        });

        let ended = ended.iter().filter_map(|op| {
            let how = op.failure().map_or(op.state.to_string(), |failure| format!("{}. {failure}", op.state));
            Some((
                op.ended.filter(|at| data.now.duration_since(*at) < Trail::RECENT)?,
                op.target.as_ref()?,
                format!("{}{}: {how}", op.kind.in_words(), by(op)),
            ))
        });
        let sightings = data.fleet.snapshot.projects.values().flat_map(|project| &project.trail.sightings);
        let seen = sightings.filter(|seen| {
            data.now.duration_since(seen.at) < Trail::RECENT
                && data.filter.matches_target(&data.fleet.snapshot, Some(&seen.resource), &seen.what)
        });
        let with_caller = |seen: &Sighting| {
            seen.what.clone()
                + &who::by(
                    who::call_of_sighting(&data.fleet.snapshot, seen).as_ref().map(|call| &call.caller),
                )
        };
        let mut recent: Vec<(Timestamp, &ResourceId, String)> =
            ended.chain(seen.map(|seen| (seen.at, &seen.resource, with_caller(seen)))).collect();
        recent.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
        if !recent.is_empty() {
            self.heading("Changed in the last hour".into());
        }
        self.group(
            "changes",
            "Operations that ended, and what was seen to change.",
            &recent,
            FOLD_AFTER,
            |(at, on, what)| {
                event_row(
                    format!("{at} {on} {what}"),
                    Tone::Dim.of("·"),
                    text::ago(*at, data.now),
                    Some(on),
                    what.clone(),
                )
            },
        );
    }
}

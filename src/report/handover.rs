//! This module builds the handover report: what is wrong now, what has happened, and what is due next.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::formats::markdown_text;
use super::timeline::{self, Moment, Source, Span};
use super::{Block, Cell, Tone, activity, calendar, job, who};
use crate::change::{Entry, Reason};
use crate::checks::{Finding, Findings, Severity, Snoozes, Story};
use crate::fleet::calendar::Occasion;
use crate::fleet::cloud::Caller;
use crate::fleet::{Filter, ResourceId, Snapshot};
use crate::job::Job;
use crate::text;

/// How many weeks the "Due" section covers.
const WEEKS_AHEAD: u8 = 1;
/// The limit per section in text and Markdown. Data formats include every item.
const MOST_ITEMS: usize = 40;
/// These two sections are omitted when they are empty.
const INCIDENTAL: &str = "Autoscaling, and other changes that were noticed";
const UNKNOWN: &str = "Not known";

/// Holds the data that a handover is built from.
pub struct Grounds<'a> {
    pub snapshot: &'a Snapshot,
    pub findings: &'a Findings,
    pub journal: &'a [Entry],
    pub jobs: Vec<&'a Job>,
    pub snoozes: &'a Snoozes,
    pub filter: &'a Filter,
    /// The fleet's display name.
    pub label: Option<&'a str>,
    pub since: Timestamp,
    pub now: Timestamp,
}

/// Holds one line of a handover section.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Item {
    pub at: Option<Timestamp>,
    pub resource: Option<ResourceId>,
    pub what: String,
    pub severity: Option<Severity>,
    pub rule: Option<&'static str>,
    pub actor: Option<String>,
    pub tool: Option<String>,
    pub reason: Option<Reason>,
    /// Set for a change that the autoscaler made, or that polling detected with no known caller.
    #[serde(skip)]
    pub is_incidental: bool,
}

/// A `Handover` summarises a period for the next person on call.
#[derive(Clone, Debug, Serialize)]
pub struct Handover {
    pub fleet: Option<String>,
    pub filter: Option<String>,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The current findings that are not snoozed.
    pub findings: Vec<Item>,
    pub failures: Vec<Item>,
    pub changes: Vec<Item>,
    pub running: Vec<Item>,
    /// The snoozed findings. Each item's `at` is when its snooze ends.
    pub snoozed: Vec<Item>,
    pub due: Vec<Item>,
    /// The data that could not be read. If there is any, the other sections may be incomplete.
    pub unknown: Vec<Item>,
}

impl Item {
    pub fn saying(what: impl ToString) -> Self {
        Self { what: what.to_string(), ..Self::default() }
    }

    fn by(self, caller: Option<Caller>) -> Self {
        let Caller { actor, tool } = caller.unwrap_or_default();
        Self { actor, tool: tool.map(|tool| tool.to_string()), ..self }
    }

    fn of_finding(finding: &Finding, what: String) -> Self {
        let stale = if finding.resource.is_stale() { "(stale) " } else { "" };
        Self {
            resource: Some(finding.resource.id()),
            severity: Some(finding.severity),
            rule: Some(finding.rule.id),
            ..Self::saying(format!("{stale}{what}"))
        }
    }

    fn of_moment(Moment { at, resource, what, caller, reason, source, .. }: Moment) -> Self {
        let is_incidental = matches!(source, Source::Autoscaler | Source::Poll);
        Self {
            at: Some(at),
            resource: Some(resource),
            reason,
            is_incidental,
            ..Self::saying(what).by(Some(caller))
        }
    }

    /// Returns the text that follows the time and the resource name.
    fn sentence(&self) -> String {
        let rule = self.severity.zip(self.rule).map(|(severity, rule)| format!("{severity}, {rule}: "));
        let by = text::join(self.actor.iter().chain(&self.tool), ", ");
        let by = (!by.is_empty()).then(|| format!(" By {by}."));
        let reason = self.reason.as_ref().map(|reason| format!(" Reason: {reason}"));
        let said = self.what.trim_end();
        let what = if said.ends_with(['.', '…']) { said.into() } else { format!("{said}.") };
        [rule, Some(what), by, reason].into_iter().flatten().collect()
    }

    /// Formats the item as one line. `name` styles the resource name, and `plain` escapes the sentence.
    fn line(&self, name: impl Fn(String) -> String, plain: impl Fn(&str) -> String) -> String {
        let at = self.at.map(|at| format!("{} ", at.strftime("%m-%d %H:%M"))).unwrap_or_default();
        let resource = self.resource.as_ref().map(|id| format!("{}: ", name(id.short()))).unwrap_or_default();
        format!("{at}{resource}{}", plain(&self.sentence()))
    }
}

/// Merges consecutive items that make the same change to different resources, as a freeze does, into one line.
fn gathered(items: Vec<Item>) -> Vec<Item> {
    let gather = |alike: &[Item]| match alike {
        [first, _, ..] => {
            let names =
                text::join(alike.iter().filter_map(|item| Some(item.resource.as_ref()?.short())), ", ");
            Item { resource: None, what: format!("{names}: {}", first.what), ..first.clone() }
        }
        _ => alike[0].clone(),
    };
    items.chunk_by(|a, b| a.resource != b.resource && a.sentence() == b.sentence()).map(gather).collect()
}

impl Grounds<'_> {
    fn selects(&self, resource: &ResourceId, words: &str) -> bool {
        self.filter.matches_target(self.snapshot, Some(resource), words)
    }

    /// Returns the active findings and the snoozed findings.
    fn findings(&self) -> (Vec<Item>, Vec<Item>) {
        let all =
            self.findings.ranked(|one| !one.is_hidden() && self.selects(&one.resource.id(), &one.words()));
        let snoozed = all.iter().filter_map(|finding| {
            let snooze = self.snoozes.on(finding, self.now)?;
            let note = if snooze.note.is_empty() { String::new() } else { format!(" Note: {}", snooze.note) };
            let item = Item::of_finding(finding, format!("{}{note}", finding.message));
            Some(Item { at: Some(snooze.until), actor: Some(snooze.by.clone()), ..item })
        });
        let awake =
            all.iter().copied().filter(|one| !one.is_advice() && self.snoozes.on(one, self.now).is_none());
        let told = |story: Story| {
            let what = text::join(story.findings().iter().map(|finding| &finding.message), " ");
            Item { resource: Some(story.place()), ..Item::of_finding(story.lead(), what) }
        };
        (Story::all(awake).into_iter().map(told).collect(), snoozed.collect())
    }

    /// Returns the failures and the other changes. An operation that began before the period is included if it ended within it.
    fn moments(&self) -> (Vec<Item>, Vec<Item>) {
        let operations = self.snapshot.projects.values().flat_map(|project| project.operations());
        let ended_since: Vec<_> = operations.filter(|op| op.ended >= Some(self.since)).collect();
        let since = ended_since.iter().filter_map(|op| op.started).fold(self.since, Timestamp::min);
        let mut all = timeline::moments(self.snapshot, self.journal, Span { of: None, since });
        all.retain(|moment| {
            let ends_in_span = || ended_since.iter().any(|op| moment.operation.as_ref() == Some(&op.id));
            (moment.at >= self.since || ends_in_span()) && self.selects(&moment.resource, &moment.words())
        });
        let has_failed = |moment: &Moment| matches!(moment.tone, Tone::Bad | Tone::Warn);
        let (failures, mut changes): (Vec<_>, Vec<_>) = all.into_iter().partition(has_failed);
        changes.retain(|moment| moment.source != Source::Poll || moment.caller.actor.is_none());
        let items = |moments: Vec<Moment>| moments.into_iter().map(Item::of_moment).collect();
        (items(failures), items(changes))
    }

    fn running(&self) -> Vec<Item> {
        let is_meant = |job: &&&Job| {
            !job.status.is_over() && job.tasks().any(|task| self.selects(&task.resource, &job.title))
        };
        let jobs = self.jobs.iter().filter(is_meant).map(|one| {
            let (done, steps) = one.progress();
            let what = format!("{}: {done} of {steps} steps done. {}", one.title, job::standing(one));
            Item { at: Some(one.created), reason: one.reason.clone(), ..Item::saying(what) }
        });
        let rows = activity::OperationRow::all(self.snapshot, self.filter);
        let operations = rows.into_iter().filter(|row| row.operation.is_active()).map(|row| {
            let op = &row.operation;
            let done = op.progress.map(|(done, total)| format!("{done} of {total} done"));
            let held = op
                .budget_delay
                .is_positive()
                .then(|| format!("{} held by budgets", text::span(op.budget_delay)));
            let what = text::join([Some(op.kind.in_words()), done, held].into_iter().flatten(), ", ");
            let item = Item { at: op.started, resource: op.target.clone(), ..Item::saying(what) };
            item.by(who::of_operation(self.snapshot, &row.project, op).latest())
        });
        jobs.chain(operations).collect()
    }

    /// Returns the upcoming calendar events, except for plain maintenance windows.
    fn due(&self) -> Vec<Item> {
        let mut all = calendar::rows(self.snapshot, self.now, WEEKS_AHEAD);
        all.retain(|one| {
            one.occasion != Occasion::Window && calendar::passes(one, self.filter, self.snapshot)
        });
        let item = |one: crate::fleet::calendar::Upcoming| {
            let kind = match one.occasion {
                Occasion::AutoUpgrade if one.at <= self.now => "Auto-upgrade, any time from now. ",
                Occasion::AutoUpgrade => "Auto-upgrade. ",
                _ => "",
            };
            Item {
                at: Some(one.at),
                resource: Some(one.resource),
                ..Item::saying(format!("{kind}{}", one.what))
            }
        };
        all.into_iter().map(item).collect()
    }

    fn unknown(&self) -> Vec<Item> {
        let loading = self.snapshot.is_loading().then(|| "Part of the fleet is still being read.".to_owned());
        let mut said: Vec<String> =
            self.snapshot.problems().map(ToString::to_string).chain(loading).collect();
        said.dedup();
        said.extend(super::cloud::unread(self.snapshot).into_iter().map(|(_, why)| why));
        said.extend(timeline::cuts(self.snapshot, Span { of: None, since: self.since }));
        let seen = self.snapshot.clusters().filter(|cluster| self.filter.without_words().matches(cluster));
        let unseen = seen.filter_map(|cluster| {
            let problem = *cluster.workloads()?.problems().first()?;
            // In the CLI, the problem is already among the project's gaps, so it is not repeated.
            let why = Some(&problem.message).filter(|_| !cluster.project.gaps.contains(problem))?;
            Some(Item {
                resource: Some(cluster.id()),
                ..Item::saying(format!("Its workloads are not seen. {why}"))
            })
        });
        said.into_iter().map(Item::saying).chain(unseen).collect()
    }
}

impl Handover {
    pub fn of(grounds: &Grounds) -> Self {
        let ((findings, snoozed), (failures, changes)) = (grounds.findings(), grounds.moments());
        Self {
            fleet: grounds.label.map(String::from),
            filter: (!grounds.filter.is_empty()).then(|| grounds.filter.as_str().into()),
            since: grounds.since,
            until: grounds.now,
            running: grounds.running(),
            due: grounds.due(),
            unknown: grounds.unknown(),
            findings,
            failures,
            changes,
            snoozed,
        }
    }

    fn title(&self) -> String {
        format!("Handover{}", text::join(self.fleet.iter().map(|name| format!(": {name}")), ""))
    }

    fn caption(&self) -> String {
        let span = text::span(self.until.duration_since(self.since).max(SignedDuration::ZERO));
        let filter = text::join(self.filter.iter().map(|filter| format!(" Filter: {filter}.")), "");
        let partial =
            if self.unknown.is_empty() { "" } else { " Not everything could be read: see the end." };
        format!("The {span} up to {}. Times are in UTC.{filter}{partial}", text::minute(self.until))
    }

    /// Returns each section's title and its items formatted by `line`. An empty section gets one "Nothing" line.
    fn sections<T>(&self, line: impl Fn(&Item) -> T) -> Vec<(&'static str, Vec<T>)> {
        let (incidental, asked): (Vec<Item>, Vec<Item>) =
            self.changes.iter().cloned().partition(|item| item.is_incidental);
        let sections = [
            ("Wrong now", &self.findings),
            ("What broke", &self.failures),
            ("What changed", &gathered(asked)),
            (INCIDENTAL, &incidental),
            ("Running", &self.running),
            ("Snoozed, until", &self.snoozed),
            ("Due in the next week", &self.due),
            (UNKNOWN, &self.unknown),
        ];
        let nothing = if self.unknown.is_empty() { "Nothing" } else { "Nothing, in what could be read" };
        let lines = |items: &[Item]| {
            let last = match items.len() {
                0 => Some(Item::saying(nothing)),
                all if all > MOST_ITEMS => Some(Item::saying(format!("And {} more", all - MOST_ITEMS))),
                _ => None,
            };
            items.iter().take(MOST_ITEMS).chain(&last).map(&line).collect()
        };
        let is_wanted =
            |(title, items): &(&str, &Vec<Item>)| !items.is_empty() || ![INCIDENTAL, UNKNOWN].contains(title);
        sections.into_iter().filter(is_wanted).map(|(title, items)| (title, lines(items))).collect()
    }

    pub fn markdown(&self) -> String {
        let line = |item: &Item| {
            format!("- {}\n", item.line(|name| format!("**{}**", markdown_text(&name)), markdown_text))
        };
        let sections = self
            .sections(line)
            .into_iter()
            .map(|(title, lines)| format!("\n## {title}\n\n{}", lines.concat()));
        format!(
            "# {}\n\n{}\n{}",
            markdown_text(&self.title()),
            markdown_text(&self.caption()),
            sections.collect::<String>()
        )
    }

    pub fn page(&self) -> Vec<Block> {
        let line = |item: &Item| {
            let mark = item.severity.map_or(Tone::Dim.mark(), Severity::mark);
            Block::Item(mark, Cell::plain(item.line(|name| name, str::to_owned)))
        };
        let sections =
            self.sections(line).into_iter().flat_map(|(title, lines)| Block::section(title, lines));
        [Block::Text(Cell::plain(self.caption()))].into_iter().chain(sections).collect()
    }
}

//! This module builds the Overview's findings sections, with one row for each root cause.

use super::outline::{FOLD_AFTER, Outline, Row, Target};
use crate::checks::{self, Finding, Severity, Story};
use crate::fleet::OperationId;
use crate::report::{Block, Cell, Tone, who};
use crate::text::{self, count};
use crate::tui::actions::Action;
use crate::tui::dialog::Form;
use crate::tui::views::{Data, pending};

/// Holds the findings that match the filter, split into problems, advice and snoozed findings.
pub struct Sorted<'a> {
    pub stories: Vec<Story>,
    advice: Vec<&'a Finding>,
    snoozed: Vec<Story>,
}

impl<'a> Sorted<'a> {
    pub fn of(data: &'a Data) -> Self {
        let passes = |on: &Finding, words: &dyn Fn() -> String| {
            data.filter.is_empty()
                || data.filter.matches_target(&data.fleet.snapshot, Some(&on.resource.id()), &words())
        };
        let all = data.fleet.findings.ranked(|finding| !finding.is_hidden());
        let (snoozed, awake): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|one| data.snoozes.on(one, data.now).is_some());
        let (mut advice, trouble): (Vec<_>, Vec<_>) =
            awake.into_iter().partition(|finding| finding.is_advice());
        let told = |findings, more_words: &str| {
            let mut stories = Story::all(findings);
            stories.retain(|story| {
                story.findings().iter().any(|one| passes(one, &|| story.words() + more_words))
            });
            stories
        };
        advice.retain(|finding| passes(finding, &|| finding.words()));
        Self { stories: told(trouble, ""), advice, snoozed: told(snoozed, " snoozed") }
    }

    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.stories.iter().chain(&self.snoozed).flat_map(Story::findings).chain(self.advice.iter().copied())
    }

    /// Returns the failed operations that a finding's row reports, which need no row of their own.
    pub fn failed_operations(&self) -> Vec<&OperationId> {
        self.stories.iter().filter_map(Story::failed_operation).map(|operation| &operation.id).collect()
    }

    fn title(&self, is_partial: bool) -> String {
        let of = |severity| self.stories.iter().filter(|story| story.lead().severity == severity).count();
        if !self.stories.is_empty() {
            let warnings = count(of(Severity::Warning), "warning");
            let unsure = match of(Severity::Unknown) {
                0 => String::new(),
                n => format!(", {n} can't tell"),
            };
            format!("Findings: {} critical, {warnings}{unsure}", of(Severity::Critical))
        } else if !self.snoozed.is_empty() {
            "No findings but the snoozed".into()
        } else if is_partial {
            "No findings in what has been read".into()
        } else {
            "No findings".into()
        }
    }
}

fn said(finding: &Finding, data: &Data) -> String {
    let stale = if finding.resource.is_stale() { "(stale) " } else { "" };
    let woken = if data.snoozes.is_woken(finding, data.now) { "(worse since it was snoozed) " } else { "" };
    format!("{stale}{woken}{}", finding.message)
}

/// Returns a row's preview. The main finding and its fix come first, because a short screen shows nothing else.
fn about(story: &Story, data: &Data) -> Vec<Block> {
    let item = |finding: &Finding, after: &str| {
        Block::Item(finding.severity.mark(), Cell::plain(said(finding, data) + after))
    };
    let key = story.fix().map(|(_, fix)| data.keys.offer(Action::Fix, Form::from(fix).name()));
    let lead = [
        item(story.lead(), &key.unwrap_or_default()),
        Block::Item(Cell::plain(" "), Tone::Dim.of(story.lead().rule.fix)),
    ];
    let failure = story.failed_operation().map(|op| {
        let caller = who::of_operation(&data.fleet.snapshot, &story.lead().resource.project.id, op).latest();
        let when = text::join(op.ended.map(|at| format!(" {}", text::ago(at, data.now))), "");
        let failed = format!("\"{}\" failed{when}{}.", op.kind.in_words(), who::by(caller.as_ref()));
        Block::Item(Tone::Bad.mark(), Cell::plain(failed))
    });
    lead.into_iter()
        .chain(story.findings()[1..].iter().map(|finding| item(finding, "")))
        .chain(failure)
        .collect()
}

fn pending_row(finding: &Finding) -> Option<String> {
    let workloads = finding.resource.workloads().filter(|_| finding.rule.id == checks::PODS_PENDING)?;
    workloads.pending_groups(&finding.resource).first().map(pending::key)
}

fn row(story: &Story, data: &Data) -> Row {
    let (lead, place) = (story.lead(), story.place());
    let more = story.findings().len() - 1 + usize::from(story.failed_operation().is_some());
    Row {
        key: format!("{} {}", lead.rule.id, lead.resource.id()),
        mark: lead.severity.mark(),
        kind: lead.severity.tone().of(if more > 0 {
            format!("{} +{more}", lead.rule.id)
        } else {
            lead.rule.id.into()
        }),
        place: place.short(),
        text: Cell::plain(said(lead, data)),
        about: (place.to_string(), about(story, data)),
        target: Target::Story(story.clone(), pending_row(lead)),
    }
}

fn snoozed_row(story: &Story, data: &Data) -> Row {
    let mut row = row(story, data);
    if let Some(snooze) = data.snoozes.on(story.lead(), data.now) {
        let note = format!("Until {}, by {}. {}", text::minute(snooze.until), snooze.by, snooze.note);
        let wake = data.keys.offer(Action::Snooze, "wake it");
        row.about
            .1
            .insert(0, Block::Item(Tone::Dim.of("z"), Cell::plain(format!("{}{wake}", note.trim_end()))));
        (row.mark, row.kind, row.text) =
            (Tone::Dim.of("z"), Tone::Dim.of(&row.kind.text), Tone::Dim.of(note));
    }
    Row { key: format!("snoozed {}", row.key), ..row }
}

impl Outline {
    pub fn add_findings(&mut self, sorted: &Sorted, is_partial: bool, data: &Data) {
        self.heading(sorted.title(is_partial));
        for group in sorted.stories.chunk_by(|a, b| a.lead().is_grouped_with(b.lead())) {
            let rule = group[0].lead().rule;
            self.group(rule.id, rule.about, group, FOLD_AFTER, |story| row(story, data));
        }
        let points = format!("{} on hygiene", count(sorted.advice.len(), "point"));
        if !sorted.advice.is_empty() && self.fold("advice", points, "Worth doing, but not urgent.") {
            for group in sorted.advice.chunk_by(|a, b| a.is_grouped_with(b)) {
                self.group(group[0].rule.id, group[0].rule.about, group, 0, |one| {
                    row(&Story::alone(one), data)
                });
            }
        }
    }

    pub fn add_snoozed(&mut self, sorted: &Sorted, data: &Data) {
        if !sorted.snoozed.is_empty() {
            self.heading("Snoozed");
        }
        let about = "Each comes back by itself, or at once if it gets worse.";
        self.group("snoozed", about, &sorted.snoozed, FOLD_AFTER, |story| snoozed_row(story, data));
    }
}

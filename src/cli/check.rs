//! `check`: the rules, run once.

use std::collections::BTreeSet;

use super::exit::{Done, Exit};
use super::output::{self, Format};
use super::reading::{gaps, require_something};
use super::setup::Setup;
use crate::checks::{self, Finding, Findings, Severity};
use crate::connection::{Depth, Reach, Topic};
use crate::fleet::{Filter, ResourceId, Snapshot};
use crate::report::evidence::{Case, Evidence};
use crate::report::{self, Block, Cell, Tone, activity};
use crate::text::{self, count};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fleetglass check --filter label.env=prod --fail-on critical")]
pub struct Arguments {
    /// The least severity that gives exit code 3
    #[arg(long, value_name = "SEVERITY", default_value = "warning")]
    fail_on: Threshold,
    /// Also show advice, muted findings, and what a saved fleet can't tell
    #[arg(long)]
    all: bool,
    /// Also read the autoscaler's log, and Compute's quotas and machine types; exit code 4 if those can't be read
    #[arg(long)]
    cloud: bool,
    /// List the rules, and check nothing
    #[arg(long)]
    pub list: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Threshold {
    Critical,
    Warning,
    Info,
}

pub async fn run(setup: &Setup, arguments: &Arguments) -> Done {
    let format = setup.options.format();
    if arguments.list {
        output::rows(format, &activity::rules(), &checks::rules().collect::<Vec<_>>(), setup.clock.now())?;
        return Ok(Exit::Done);
    }
    let threshold = match arguments.fail_on {
        Threshold::Critical => Severity::Critical,
        Threshold::Warning => Severity::Warning,
        Threshold::Info => Severity::Info,
    };
    let (mut snapshot, filter) = setup.fleet_with_workloads(Depth::Everything, Reach::Checks).await?;
    require_something(&snapshot)?;
    if !filter.is_empty()
        && !snapshot.is_partial()
        && !snapshot.resources().any(|resource| filter.matches(&resource))
    {
        return Err(Exit::Usage.because("No cluster or pool matches the filter, so nothing was checked."));
    }
    if arguments.cloud {
        let topics = Topic::for_checks(&super::cloud::selected(&snapshot, &filter), Topic::OBSTACLES_REACH);
        setup.study(&mut snapshot, topics).await?;
    }
    let (checker, unread_records) = setup.checker_with_leftovers().await?;
    unread_records.iter().for_each(output::warn);
    let unread: Vec<String> =
        report::cloud::unread(&snapshot).into_iter().map(|(_, why)| why).chain(unread_records).collect();
    let is_partial = snapshot.is_partial() || !unread.is_empty();
    let now = setup.clock.now();
    let findings = Findings::default().updated(&snapshot, &checker, now);
    let all = findings.ranked(|finding| filter.matches(&finding.resource));

    let unfolded = arguments.all || !format.is_for_people() || threshold == Severity::Info;
    let shown: Vec<Finding> = all
        .iter()
        .filter(|f| (arguments.all || !f.is_hidden()) && (unfolded || !f.is_advice()))
        .copied()
        .cloned()
        .collect();
    let summary = tally(&all, all.len() > shown.len(), is_partial, setup.is_saved());
    match format {
        Format::Table => output::page(&grouped(&shown))?,
        Format::Markdown | Format::Sarif | Format::Junit => {
            let cases: Vec<Case> = shown.iter().map(|finding| Case::of_finding(finding, threshold)).collect();
            let passed = without_findings(&snapshot, &filter, &shown);
            output::evidence(
                format,
                &Evidence {
                    command: "check",
                    summary: summary.clone(),
                    cases,
                    passed,
                    gaps: [gaps(&snapshot), unread].concat(),
                },
            )?
        }
        _ => output::rows(format, &activity::findings(), &shown, now)?,
    }
    output::say(summary);

    let counted = || all.iter().filter(|finding| !finding.is_hidden());
    let undecided = !setup.is_saved()
        && counted()
            .any(|finding| finding.severity == Severity::Unknown && finding.rule.severity <= threshold);
    Ok(
        match counted().any(|finding| finding.severity != Severity::Unknown && finding.severity <= threshold)
        {
            _ if is_partial || undecided => Exit::Partial,
            true => Exit::Findings,
            false => Exit::Done,
        },
    )
}

fn without_findings(snapshot: &Snapshot, filter: &Filter, findings: &[Finding]) -> Vec<String> {
    let found: BTreeSet<ResourceId> = findings.iter().map(|finding| finding.resource.id()).collect();
    let checked =
        snapshot.resources().filter(|resource| filter.matches(resource)).map(|resource| resource.id());
    checked.filter(|id| !found.contains(id)).map(|id| id.to_string()).collect()
}

fn grouped(findings: &[Finding]) -> Vec<Block> {
    let mut page = Vec::new();
    for group in findings.chunk_by(Finding::is_grouped_with) {
        let Finding { severity, rule, .. } = group[0];
        page.push(Block::heading(format!("{severity}: {}", rule.id)));
        page.extend(group.iter().map(|finding| {
            let muted = finding.muted.as_ref().map(|reason| format!(" Muted: {reason}")).unwrap_or_default();
            Block::Item(
                severity.mark(),
                Cell::plain(format!("{}: {}{muted}", finding.resource.id(), finding.message)),
            )
        }));
        page.extend(
            (severity != Severity::Unknown).then(|| Block::Text(Tone::Dim.of(format!("Fix: {}", rule.fix)))),
        );
    }
    page
}

fn tally(all: &[&Finding], folded: bool, partial: bool, saved: bool) -> String {
    let of =
        |severity| all.iter().filter(|finding| finding.severity == severity && !finding.is_hidden()).count();
    let others = [
        (of(Severity::Unknown), "can't tell"),
        (of(Severity::Info), "info"),
        (all.iter().filter(|f| f.muted.is_some()).count(), "muted"),
    ];
    let others = others.into_iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!(", {n} {what}"));
    let notes = [
        (partial, " Not everything could be read, so there may be more."),
        (saved, " A saved fleet holds no sizes or operations, so the rules on those can't tell."),
        (folded, " --all shows everything."),
    ];
    let notes = text::join(notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)), "");
    format!(
        "{} critical, {}{}.{notes}",
        of(Severity::Critical),
        count(of(Severity::Warning), "warning"),
        text::join(others, "")
    )
}

//! `report`: a handover.

use super::change::seconds;
use super::cloud::selected;
use super::exit::{Done, Exit, Failure};
use super::output::{self, Format};
use super::reading::require_something;
use super::setup::Setup;
use super::timeline::Past;
use crate::checks::Findings;
use crate::connection::{Depth, Reach};
use crate::report::handover::{Grounds, Handover, Item};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fleetglass report --since 12h --filter environment=production")]
pub struct Arguments {
    /// How far back to go
    #[arg(long, value_name = "DURATION", value_parser = seconds, default_value = "12h")]
    since: u64,
}

pub async fn run(setup: &Setup, arguments: &Arguments) -> Done {
    let (snapshot, filter) = setup.fleet_with_workloads(Depth::Everything, Reach::Checks).await?;
    require_something(&snapshot)?;
    let views = selected(&snapshot, &filter.without_words());
    let past = Past::read(setup, snapshot, &views, arguments.since).await?;

    let (records, mut unread) =
        (setup.records(), Vec::from_iter(past.journal.as_ref().err().map(Item::saying)));
    let snoozes =
        records.snoozes().await.inspect_err(|why| unread.push(Item::saying(why))).unwrap_or_default();
    let listing = records.jobs().await.inspect_err(|why| unread.push(Item::saying(why))).unwrap_or_default();
    unread.extend(listing.unreadable.iter().map(|(why, _)| Item::saying(why)));
    let is_whole = past.is_whole && unread.is_empty();
    if !setup.checks_workloads() {
        unread.push(Item::saying("Nodes, Pods and budgets were not read. --workloads reads them."));
    }

    // Records that can't be read are already listed.
    let (checker, _) = setup.checker_with_leftovers().await?;
    let mut handover = Handover::of(&Grounds {
        snapshot: &past.snapshot,
        findings: &Findings::default().updated(&past.snapshot, &checker, past.until),
        journal: past.entries(),
        jobs: listing.jobs.iter().collect(),
        snoozes: &snoozes,
        filter: &filter,
        label: setup.label().as_deref(),
        since: past.since,
        now: past.until,
    });
    let is_whole = is_whole && handover.unknown.is_empty();
    handover.unknown.extend(unread);
    match setup.options.format() {
        Format::Table | Format::Markdown => output::print(&output::for_people_by_line(&handover.markdown()))?,
        format => output::object(format, &serde_json::to_value(&handover).map_err(Failure::failed)?)?,
    }
    Ok(if is_whole { Exit::Done } else { Exit::Partial })
}

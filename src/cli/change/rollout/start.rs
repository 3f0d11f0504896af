//! Planning, confirming and starting a rollout.

use std::time::Duration;

use super::args::How;
use super::steer::drive_and_report;
use crate::change::Objections;
use crate::cli::change::preparing::{can_ask, load_sources, require_consent};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output::{self, Format};
use crate::cli::prompt;
use crate::cli::reading::require_something;
use crate::cli::setup::Setup;
use crate::connection::Depth;
use crate::fleet::ClusterView;
use crate::job::rollout::{self, BlindSpots, Goal, Selection};
use crate::job::{GateCommand, Orders, Pace, Proposal};
use crate::report;

pub async fn start(setup: &Setup, goal: Goal, how: How) -> Done {
    let consent = &how.consent;
    require_consent(consent)?;
    if setup.is_saved() {
        return Err(Exit::Refused.because("Refused by read-only: this is a saved fleet."));
    }
    let pace = pace(&how).await?;
    load_sources(setup)?;
    let (selection, exit) = select(setup, &goal).await?;
    let connection = setup.connection().await?;
    let sight = setup.sight(matches!(goal, Goal::Replace(_)));
    let views = connection.views(&selection.resources, &sight).await?;
    let propose = |views: &[ClusterView]| {
        rollout::propose(&goal, &selection, views, &setup.policy, pace.clone()).map_err(Failure::usage)
    };
    // The optional sources are asked only about the clusters that will change.
    let blind = propose(&views)?;
    let (changing, mut views): (Vec<_>, Vec<_>) =
        views.into_iter().partition(|view| blind.changes(&view.cluster.id));
    views.extend(connection.cloud().for_plans(&changing, goal.wants()).await);
    views.sort_by(|a, b| a.cluster.id.cmp(&b.cluster.id));
    let proposal = propose(&views)?;
    show(setup, &proposal, consent.dry_run)?;
    Objections::check(proposal.blocks())?;
    if consent.dry_run || proposal.is_empty() {
        return Ok(exit);
    }
    let mut accepted = consent.accepted();
    if !consent.yes {
        if how.soak.is_none() && proposal.waves().count() > 1 {
            let soak = report::job::length(proposal.pace.soak_seconds);
            output::say(format!(
                "The soak of {soak} is a proposal. --soak gives another, and --soak 0s none."
            ));
        }
        accepted = prompt::confirm(proposal.risks(), "rollout", &accepted).await?;
    }
    let holds_back = proposal.holds_back();
    let job = connection.start(proposal, &accepted).await?;
    if consent.no_wait {
        output::print(&format!("{}\n", job.id))?;
        output::say(format!(
            "The rollout is stored, and nothing is sent yet. {} drives it.",
            job.id.command("resume")
        ));
    } else {
        drive_and_report(setup, job, &Orders::default()).await?;
    }
    if holds_back {
        output::warn("Later environments were held back. Run this again once the whole fleet can be read.");
    }
    Ok(exit)
}

async fn pace(how: &How) -> Result<Pace, Failure> {
    let gate_command = match &how.gate_command {
        Some(line) => Some(
            GateCommand::find(line, Duration::from_secs(how.gate_timeout)).await.map_err(Failure::usage)?,
        ),
        None => None,
    };
    let is_asked = !how.consent.yes && can_ask();
    Ok(Pace {
        max_parallel: how.max_parallel.unwrap_or(Pace::default().max_parallel),
        soak_seconds: how.soak.unwrap_or(if is_asked { Pace::PROPOSED_SOAK_SECONDS } else { 0 }),
        in_window: how.in_window,
        approve_waves: how.approve_waves,
        max_failures: how.max_failures,
        gate_command,
    })
}

/// With the exit code that says whether the whole fleet could be searched.
async fn select(setup: &Setup, goal: &Goal) -> Result<(Selection, Exit), Failure> {
    let (snapshot, filter) = setup.fleet(Depth::Sizes).await?;
    require_something(&snapshot)?;
    let matching =
        snapshot.resources().filter(|resource| filter.matches(resource)).map(|resource| resource.id());
    let resources: Vec<_> = matching.filter(|id| goal.applies_to(id)).collect();
    if resources.is_empty() && snapshot.lists_every_cluster() {
        return Err(Failure::usage("The filter selects nothing that this can change."));
    }
    let selection = Selection { resources, may_widen: true, blind_spots: BlindSpots::of(&snapshot, &filter) };
    Ok((selection, if snapshot.lists_every_cluster() { Exit::Done } else { Exit::Partial }))
}

fn show(setup: &Setup, proposal: &Proposal, is_dry_run: bool) -> Result<(), Failure> {
    match setup.options.format() {
        _ if !is_dry_run => output::page_aside(&report::job::preview(proposal)),
        Format::Table => output::page(&report::job::preview(proposal))?,
        format => {
            let steps = report::job::steps(proposal.waves());
            output::rows(format, &report::job::step_columns(), &steps, setup.clock.now())?;
            let verdicts = proposal.verdicts.iter().map(|(id, verdict)| format!("{id}: {verdict}"));
            let left_out =
                proposal.left_out.iter().map(|left| format!("{}: left out. {}", left.resource, left.why));
            for line in
                proposal.order.iter().cloned().chain(verdicts).chain(proposal.outlook.clone()).chain(left_out)
            {
                output::say(line);
            }
        }
    }
    Ok(())
}

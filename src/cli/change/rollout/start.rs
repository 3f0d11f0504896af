//! Planning, confirming and starting a rollout.

use std::collections::BTreeSet;
use std::time::Duration;

use super::args::How;
use super::steer::drive_and_report;
use crate::change::Guard;
use crate::cli::change::args::Consent;
use crate::cli::change::preparing::{can_ask, load_sources, require_consent};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output;
use crate::cli::prompt;
use crate::cli::reading::require_something;
use crate::cli::setup::Setup;
use crate::connection::{Depth, Sight};
use crate::drift::{Drift, Kind};
use crate::fleet::{ClusterView, ResourceId, Snapshot};
use crate::job::rollout::{self, BlindSpots, Goal, Selection};
use crate::job::{Asked, Gate, GateCommand, Orders, Pace, Proposal};
use crate::report;

/// With no goal, it is to restore what has drifted, which only the fleet can tell.
pub async fn start(setup: &Setup, goal: Option<Goal>, how: How) -> Done {
    let consent = &how.consent;
    require_consent(consent)?;
    if setup.is_saved() {
        return Err(Exit::Refused.because("Refused by read-only: this is a saved fleet."));
    }
    let gate = how.gate_command.clone().map(|command| Gate { command, timeout_seconds: how.gate_timeout });
    let pace = with_gate(pace(&how, goal.as_ref()), gate.as_ref()).await?;
    load_sources(setup)?;
    let (goal, selection, exit) = select(setup, goal).await?;
    let proposal = propose(setup, &goal, &selection, &pace, consent).await?;
    show(setup, &proposal, consent.dry_run)?;
    require_no_obstacle(setup, &proposal).await?;
    let resources = selection.resources.into_iter().filter(|id| proposal.changes(&id.cluster)).collect();
    consent.save(
        setup,
        Asked::Rollout { goal, resources, pace: Pace { gate_command: None, ..pace }, gate },
        &proposal,
    )?;
    if !consent.yes && !consent.dry_run && how.soak.is_none() && proposal.waves().count() > 1 {
        let soak = report::job::length(proposal.pace.soak_seconds);
        output::say(format!("The soak of {soak} is a proposal. --soak gives another, and --soak 0s none."));
    }
    launch(setup, proposal, consent.accepted(), consent).await.map(|()| exit)
}

/// For a saved plan. It takes no cluster that has come to match the filter since.
pub async fn apply(
    setup: &Setup,
    goal: Goal,
    resources: Vec<ResourceId>,
    (pace, gate): (Pace, Option<Gate>),
    consent: &Consent,
) -> Done {
    let pace = with_gate(pace, gate.as_ref()).await?;
    let reviewed_order = consent.saved.iter().flat_map(|saved| saved.substance.clusters()).collect();
    let selection =
        Selection { resources, may_widen: true, blind_spots: BlindSpots::default(), reviewed_order };
    let mut proposal = propose(setup, &goal, &selection, &pace, consent).await?;
    let accepted = consent.hold_to_saved(&mut proposal)?;
    show(setup, &proposal, consent.dry_run)?;
    require_no_obstacle(setup, &proposal).await?;
    launch(setup, proposal, accepted, consent).await.map(|()| Exit::Done)
}

/// It comes before any question, and holds for a preview and for a rollout with no steps too.
async fn require_no_obstacle(setup: &Setup, proposal: &Proposal) -> Result<(), Failure> {
    proposal.require_no_block()?;
    Ok(setup.connection().await?.rule_out_a_late_freeze(proposal).await?)
}

async fn launch(
    setup: &Setup,
    proposal: Proposal,
    mut accepted: BTreeSet<Guard>,
    consent: &Consent,
) -> Result<(), Failure> {
    if consent.dry_run || proposal.is_empty() {
        return Ok(());
    }
    if !consent.yes {
        accepted = prompt::confirm(proposal.risks(), "rollout", &accepted).await?;
    }
    let holds_back = proposal.holds_back();
    let job = setup.connection().await?.start(proposal, &accepted).await?;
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
    Ok(())
}

async fn propose(
    setup: &Setup,
    goal: &Goal,
    selection: &Selection,
    pace: &Pace,
    consent: &Consent,
) -> Result<Proposal, Failure> {
    let connection = setup.connection().await?;
    let sight = if goal.is_about_exclusions() { Sight::Blind } else { setup.sight(goal.is_inside()) };
    let views = connection
        .views(&selection.resources, &sight)
        .await
        .map_err(|problem| consent.unreadable(problem))?;
    let policy = consent.policy(setup);
    let propose = |views: &[ClusterView]| {
        rollout::propose(goal, selection, views, &policy, pace.clone()).map_err(|why| consent.senseless(why))
    };
    let blind = propose(&views)?;
    let Some(wants) = goal.wants() else { return Ok(blind) };
    // The optional sources are asked only about the clusters that will change.
    let (changing, mut views): (Vec<_>, Vec<_>) =
        views.into_iter().partition(|view| blind.changes(&view.cluster.id));
    views.extend(connection.cloud().for_plans(&changing, wants).await);
    views.sort_by(|a, b| a.cluster.id.cmp(&b.cluster.id));
    propose(&views)
}

async fn with_gate(pace: Pace, gate: Option<&Gate>) -> Result<Pace, Failure> {
    let Some(Gate { command, timeout_seconds }) = gate else {
        return Ok(Pace { gate_command: None, ..pace });
    };
    let found =
        GateCommand::find(command, Duration::from_secs(*timeout_seconds)).await.map_err(Failure::usage)?;
    Ok(Pace { gate_command: Some(found), ..pace })
}

fn pace(how: &How, goal: Option<&Goal>) -> Pace {
    let is_asked = !how.consent.yes && can_ask() && !goal.is_some_and(Goal::is_about_exclusions);
    Pace {
        max_parallel: how.max_parallel.unwrap_or(Pace::default().max_parallel),
        soak_seconds: how.soak.unwrap_or(if is_asked { Pace::PROPOSED_SOAK_SECONDS } else { 0 }),
        in_window: how.in_window,
        approve_waves: how.approve_waves,
        max_failures: how.max_failures,
        gate_command: None,
    }
}

/// With the exit code that says whether the whole fleet could be searched.
async fn select(setup: &Setup, goal: Option<Goal>) -> Result<(Goal, Selection, Exit), Failure> {
    let (snapshot, filter) = setup.fleet(Depth::Sizes).await?;
    require_something(&snapshot)?;
    let matching = snapshot.resources().filter(|resource| filter.matches(resource));
    let mut resources: Vec<_> = matching.map(|resource| resource.id()).collect();
    resources.retain(|id| goal.as_ref().is_none_or(|goal| goal.applies_to(id)));
    if resources.is_empty() && snapshot.lists_every_cluster() {
        return Err(Failure::usage("The filter selects nothing that this can change."));
    }
    let (goal, is_whole) = match goal {
        Some(goal) => (goal, true),
        None => restoration(setup, &snapshot, &resources)?,
    };
    resources.retain(|id| goal.applies_to(id));
    let selection = Selection {
        resources,
        may_widen: true,
        blind_spots: BlindSpots::of(&snapshot, &filter),
        reviewed_order: Vec::new(),
    };
    Ok((goal, selection, if is_whole && snapshot.lists_every_cluster() { Exit::Done } else { Exit::Partial }))
}

/// With whether everything could be compared.
fn restoration(
    setup: &Setup,
    snapshot: &Snapshot,
    resources: &[ResourceId],
) -> Result<(Goal, bool), Failure> {
    let drift = Drift::new(snapshot, &setup.sources()?, &setup.config.drift);
    if !drift.has_sources {
        return Err(Failure::usage(
            "Nothing is declared. Pass --against with a baseline, a Terraform state, manifests or a snapshot.",
        ));
    }
    let is_unknown = |id| drift.on(id).any(|difference| difference.kind == Kind::Unknown);
    Ok((Goal::restoring(&drift, resources), drift.unread == 0 && !resources.iter().any(is_unknown)))
}

fn show(setup: &Setup, proposal: &Proposal, is_dry_run: bool) -> Result<(), Failure> {
    match setup.options.format() {
        _ if !is_dry_run => output::page_aside(&report::job::preview(proposal)),
        format if format.is_for_people() => output::page_as(format, &report::job::preview(proposal))?,
        format => {
            let steps = report::job::steps(proposal.waves());
            output::rows(format, &report::job::step_columns(), &steps, setup.clock.now())?;
            let verdicts = proposal.verdicts.iter().map(|(id, verdict)| format!("{id}: {verdict}"));
            let left_out =
                proposal.left_out.iter().map(|left| format!("{}: left out. {}", left.resource, left.why));
            for line in proposal
                .order
                .iter()
                .cloned()
                .chain(report::job::unread(proposal))
                .chain(verdicts)
                .chain(proposal.outlook.clone())
                .chain(left_out)
            {
                output::say(line);
            }
        }
    }
    Ok(())
}

//! Planning, confirming and starting a rollout.

use std::collections::BTreeSet;
use std::time::Duration;

use super::args::How;
use super::steer::drive_and_report;
use crate::change::Guard;
use crate::cli::change::args::Consent;
use crate::cli::change::preparing::{load_sources, require_consent};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output::{self, Format};
use crate::cli::prompt;
use crate::cli::reading::require_something;
use crate::cli::setup::Setup;
use crate::connection::Depth;
use crate::drift::Drift;
use crate::fleet::{ClusterView, Resource, ResourceId, Snapshot};
use crate::job::rollout::{self, BlindSpots, Goal, Selection};
use crate::job::{Asked, Gate, GateCommand, NotAllowed, Orders, Pace, Proposal};
use crate::{report, text};

/// With no goal, it is to restore what has drifted, which only the fleet can tell.
pub async fn start(setup: &Setup, goal: Option<Goal>, how: How) -> Done {
    let consent = &how.consent;
    require_consent(consent)?;
    if setup.is_saved() {
        return Err(Exit::Refused.because("Refused by read-only: this is a saved fleet."));
    }
    let gate = how.gate_command.clone().map(|command| Gate { command, timeout_seconds: how.gate_timeout });
    let allowed = Vec::from_iter(how.gate_command.clone());
    let pace = with_gate(pace(&how, goal.as_ref()), gate.as_ref(), &allowed).await?;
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
    if !consent.dry_run && how.soak.is_none() && proposal.waves().count() > 1 {
        let soak = report::job::length(proposal.pace.soak_seconds);
        output::say(format!("The soak of {soak} is the default. --soak gives another, and --soak 0s none."));
    }
    launch(setup, proposal, consent.accepted(), consent, allowed).await.map(|()| exit)
}

/// For a saved plan. It takes no cluster that has come to match the filter since.
pub async fn apply(
    setup: &Setup,
    goal: Goal,
    resources: Vec<ResourceId>,
    (pace, gate): (Pace, Option<Gate>),
    consent: &Consent,
    gate_commands: &[String],
) -> Done {
    let allowed = [gate_commands, &setup.policy.rollout.allowed_gate_commands].concat();
    let pace = match with_gate(pace.clone(), gate.as_ref(), &allowed).await {
        // A reviewer must be able to read the plan, and a preview runs nothing.
        Err(NotAllowed::NotListed(line)) if consent.dry_run => {
            output::warn(format!("Applying it needs --gate-command {}.", text::command_line([&line])));
            with_gate(pace, gate.as_ref(), &[line]).await?
        }
        allowed => allowed?,
    };
    let reviewed_order = consent.saved.iter().flat_map(|saved| saved.substance.clusters()).collect();
    let selection =
        Selection { resources, may_widen: true, blind_spots: BlindSpots::default(), reviewed_order };
    let mut proposal = propose(setup, &goal, &selection, &pace, consent).await?;
    let accepted = consent.hold_to_saved(&mut proposal)?;
    show(setup, &proposal, consent.dry_run)?;
    require_no_obstacle(setup, &proposal).await?;
    launch(setup, proposal, accepted, consent, allowed).await.map(|()| Exit::Done)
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
    gate_commands: Vec<String>,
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
        match setup.options.format() {
            Format::Table => output::print(&format!("{}\n", job.id))?,
            format => {
                output::rows(format, &report::job::columns(), std::slice::from_ref(&job), setup.clock.now())?
            }
        }
        output::say(format!(
            "The rollout is stored, and nothing is sent yet. {} drives it.",
            job.id.command("resume")
        ));
    } else {
        drive_and_report(setup, job, &Orders { gate_commands, ..Orders::default() }).await?;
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
    let views =
        connection.views(&selection.resources).await.map_err(|problem| consent.unreadable(problem))?;
    let policy = consent.policy(setup);
    let propose = |views: &[ClusterView]| {
        rollout::propose(goal, selection, views, &policy, pace.clone()).map_err(|why| consent.senseless(why))
    };
    let blind = propose(&views)?;
    let Some(wants) = goal.wants() else { return Ok(blind) };
    // Only the clusters that will change are read any further.
    let (changing, mut views): (Vec<_>, Vec<_>) =
        views.into_iter().partition(|view| blind.changes(&view.cluster.id));
    let with_required = |view: ClusterView| {
        let required = blind.required_data(&view.cluster.id);
        (view, required)
    };
    let changing = connection.cloud().for_plans(&changing, wants).await;
    views.extend(connection.read_required(changing.into_iter().map(with_required).collect()).await);
    views.sort_by(|a, b| a.cluster.id.cmp(&b.cluster.id));
    propose(&views)
}

async fn with_gate(pace: Pace, gate: Option<&Gate>, allowed: &[String]) -> Result<Pace, NotAllowed> {
    let Some(Gate { command, timeout_seconds }) = gate else {
        return Ok(Pace { gate_command: None, ..pace });
    };
    let found = GateCommand::allowed(command, Duration::from_secs(*timeout_seconds), allowed).await?;
    Ok(Pace { gate_command: Some(found), ..pace })
}

fn pace(how: &How, goal: Option<&Goal>) -> Pace {
    Pace {
        max_parallel: how.max_parallel.unwrap_or(Pace::default().max_parallel),
        soak_seconds: how.soak.unwrap_or(goal.map_or(Pace::DEFAULT_SOAK_SECONDS, Goal::default_soak_seconds)),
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
    let is_meant =
        |one: &Resource| filter.matches(one) && goal.as_ref().is_none_or(|goal| goal.applies_to(&one.id()));
    let (loose, exact): (Vec<_>, Vec<_>) =
        snapshot.resources().filter(is_meant).partition(|one| filter.matches_only_loosely(one));
    // Leaving `pay-production` out of a freeze of `prod` is as wrong as taking `devices` into a change of `dev`.
    let (doubtful, abbreviated): (Vec<_>, Vec<_>) = loose.iter().partition(|one| filter.selects(one));
    let named = |all: &[&Resource]| text::some_of(all.iter().map(|one| one.id()));
    if !doubtful.is_empty() {
        return Err(Failure::usage(format!(
            "A word of the filter is only part of a word in {}. To include such ids, write it as *WORD*. \
         To leave them out, compare a field such as project=, or add !NAME.",
            named(&doubtful)
        )));
    } else if !abbreviated.is_empty() {
        output::say(format!(
            "Letters in order select nothing to change, so these are left out: {}.",
            named(&abbreviated)
        ));
    }
    let mut resources: Vec<_> = exact.iter().map(Resource::id).collect();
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
    let is_undecided = |id| drift.on(id).any(|difference| difference.is_undecided());
    let about_sources: Vec<_> = drift.differences.iter().filter(|one| one.is_about_source()).collect();
    about_sources.iter().for_each(|one| output::warn(&one.note));
    let is_whole = drift.unread == 0 && about_sources.is_empty() && !resources.iter().any(is_undecided);
    Ok((Goal::restoring(&drift, resources), is_whole))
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
                .chain(proposal.notes.clone())
                .chain(proposal.outlook.clone())
                .chain(left_out)
            {
                output::say(line);
            }
        }
    }
    Ok(())
}

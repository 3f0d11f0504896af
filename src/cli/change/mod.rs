//! Every command that changes something: plan, show, confirm, run.

mod args;
pub mod replace;
pub mod rollout;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use serde_json::json;

pub use args::Command;
use args::{Consent, Requested};

use super::exit::{Done, Exit, Failure};
use super::output::{self, Format};
use super::progress::Meter;
use super::setup::Setup;
use super::{history, prompt};
use crate::change::{ChangeId, Confirmed, Facts, Guard, Level, OutcomeKind, Plan};
use crate::fleet::{IdQuery, ResourceId};
use crate::poll::Depth;
use crate::report::{self, Block, Cell};
use crate::text;

pub async fn run(setup: &Setup, command: Command) -> Done {
    let requested = command.requested(setup.clock.now()).map_err(Failure::usage)?;
    let (Requested::Change(_, _, consent) | Requested::Undo(_, consent)) = &requested else {
        output::rows(
            setup.options.format(),
            &report::settings::catalogue(),
            &report::settings::all(),
            setup.clock.now(),
        )?;
        return Ok(Exit::Done);
    };
    require_consent(consent)?;
    require_no_filter(setup)?;
    load_sources(setup)?;
    let plan = plan(setup, &requested, consent).await?;
    let accepted = consent.accepted();
    let heading = Block::heading(format!("Plan for {}", plan.target()));
    let mut page = [vec![heading], report::plan::page(&plan)].concat();
    if let Some(commands) = report::plan::gcloud(&plan) {
        page.push(Block::heading("With gcloud"));
        page.extend(commands.into_iter().map(|command| Block::Verbatim(Cell::plain(command))));
    }

    if consent.dry_run {
        match setup.options.format() {
            Format::Table => output::page(&[page, report::plan::requests(&plan)].concat())?,
            format => output::object(format, &report::plan::data(&plan))?,
        }
        return if plan.is_blocked() { Err(refusal(&plan, &accepted)) } else { Ok(Exit::Done) };
    }
    output::page_aside(&page);
    if plan.is_blocked() || (consent.yes && !plan.objections(&accepted).is_empty()) {
        return Err(refusal(&plan, &accepted));
    }
    if plan.steps().is_empty() && setup.options.format() == Format::Table {
        return Ok(Exit::Done);
    }
    let accepted = if consent.yes || plan.steps().is_empty() {
        accepted
    } else {
        prompt::confirm(plan.risks(), plan.target().name(), &accepted).await?
    };
    let refused = refusal(&plan, &accepted);
    execute(setup, plan.confirm(&accepted).map_err(|_| refused)?, !consent.no_wait, true).await
}

fn require_consent(consent: &Consent) -> Result<(), Failure> {
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    if !(consent.dry_run || consent.yes || can_ask) {
        return Err(Failure::usage(
            "There is no terminal to confirm on. Pass --yes, or --dry-run to see the plan.",
        ));
    }
    Ok(())
}

fn require_no_filter(setup: &Setup) -> Result<(), Failure> {
    if !setup.filter.is_empty() {
        return Err(Failure::usage(
            "This command changes only what its id names, so --filter would be ignored.",
        ));
    }
    Ok(())
}

fn load_sources(setup: &Setup) -> Result<(), Failure> {
    // During an incident, a state that can't be pulled must not stand in the way. One that was asked for must be there.
    match setup.sources() {
        Err(failure) if setup.options.against.is_empty() => {
            output::warn(format!("{failure} Ownership goes by labels alone."))
        }
        loaded => {
            for unread in &loaded?.unread {
                if !setup.options.against.is_empty() {
                    return Err(Failure::failed(unread));
                }
                output::warn(format!("{unread} What it owns is not known."));
            }
        }
    }
    Ok(())
}

/// What an id names, with a fresh read of its cluster.
async fn read_target(
    setup: &Setup,
    query: &IdQuery,
    consent: &Consent,
) -> Result<(ResourceId, Facts), Failure> {
    if !setup.is_saved() && !consent.dry_run {
        history::settle(setup).await;
    }
    let (resource, certain) = setup.lookup(query, Depth::Sizes).await?;
    let id = resource.id();
    if setup.is_saved() {
        return Ok((id, Facts::saved(&resource, setup.clock.now())));
    } else if !certain && consent.yes && !consent.dry_run {
        let why = format!(
            "Part of the fleet could not be read, so {query} may also name something there. Nothing was sent."
        );
        return Err(Exit::Partial.because(format!("{why} If you mean {id}, give that whole id.")));
    }
    let facts = setup.executor().await?.facts(&id.cluster).await?;
    Ok((id, facts))
}

async fn plan(setup: &Setup, requested: &Requested, consent: &Consent) -> Result<Plan, Failure> {
    let ((target, facts), change) = match requested {
        Requested::Change(query, change, _) => (read_target(setup, query, consent).await?, change.clone()),
        _ if setup.is_saved() => {
            return Err(Exit::Refused.because("Refused by read-only: this is a saved fleet."));
        }
        Requested::Undo(id, _) => {
            if !consent.dry_run {
                history::settle(setup).await;
            }
            let executor = setup.executor().await?;
            let (target, change) = executor.inverse(id.as_deref()).map_err(Failure::failed)?;
            let facts = executor.facts(&target.cluster).await?;
            ((target, facts), change)
        }
        Requested::ListSettings => return Err(Failure::usage("Name a cluster or pool.")),
    };
    Plan::new(&target, &change, &facts, &setup.policy).map_err(Failure::usage)
}

fn refusal(plan: &Plan, accepted: &BTreeSet<Guard>) -> Failure {
    refused_by(&plan.objections(accepted).iter().map(|verdict| verdict.guard).collect())
}

/// Where there is a block, the risks beside it don't matter.
fn refused_by(guards: &BTreeSet<Guard>) -> Failure {
    let level =
        if guards.iter().any(|guard| guard.level() == Level::Block) { Level::Block } else { Level::Risk };
    let guards: Vec<&Guard> = guards.iter().filter(|guard| guard.level() == level).collect();
    let advice = match level {
        Level::Block => "A block can't be overridden.".into(),
        _ => format!(
            "To go ahead, add {}.",
            text::join(guards.iter().map(|guard| format!("--accept {guard}")), " ")
        ),
    };
    Exit::Refused.because(format!("Refused by {}. Nothing was sent. {advice}", text::join(&guards, ", ")))
}

/// Without `print`, only a failure is reported.
async fn execute(setup: &Setup, confirmed: Confirmed, wait: bool, print: bool) -> Done {
    let (id, resource, meter) =
        (ChangeId::random(), confirmed.plan().target().clone(), Meter::new(setup.clock.clone()));
    let show = |progress| meter.show(&progress);
    let outcome = tokio::select! {
        outcome = setup.executor().await?.run(&id, confirmed, wait, &show) => outcome,
        _ = tokio::signal::ctrl_c() => {
            return Err(Failure::failed("Interrupted. What GKE already has goes on, and `fleetglass wait` follows it; nothing more is sent."));
        }
    };
    let operation = meter.finish();
    let exit = match outcome.kind {
        OutcomeKind::Succeeded | OutcomeKind::Started => Exit::Done,
        OutcomeKind::Blocked => Exit::Refused,
        _ => Exit::Failed,
    };
    match setup.options.format() {
        _ if !print => {}
        Format::Table if exit != Exit::Done => {}
        Format::Table => {
            output::print(&format!("{}: {} (change {})\n", outcome.kind, outcome.detail, id.as_str()))?
        }
        format => {
            let result = json!({"id": id, "resource": resource, "operation": operation, "outcome": outcome.kind, "detail": outcome.detail});
            output::object(format, &result)?;
        }
    }
    if exit == Exit::Done {
        Ok(exit)
    } else {
        Err(exit.because(format!("{}: {}", outcome.kind, outcome.detail)))
    }
}

//! `replace`: changes what can't be changed in place, by way of a new pool.

use std::collections::BTreeSet;

use super::args::Consent;
use super::{execute, refused_by};
use crate::change::rollout::Health;
use crate::change::{Assignment, Change, Facts, Guard, Plan};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output::{self, Format};
use crate::cli::prompt;
use crate::cli::setup::Setup;
use crate::fleet::{IdQuery, ResourceId};
use crate::report::{self, Block};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fleetglass replace checkout-eu/web sandbox=gvisor --name web-sandboxed")]
pub struct Arguments {
    /// The pool
    id: IdQuery,
    /// What the new pool has otherwise
    #[arg(value_name = "PATH=VALUE", required = true)]
    edits: Vec<Assignment>,
    /// The new pool's name [default: the old one's, with a number]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

/// Deleting ignores disruption budgets unless the pool is first set to respect them.
fn retire(setup: &Setup, old: &ResourceId, facts: &Facts) -> Result<Plan, Failure> {
    Plan::new(old, &Change::RetirePool, facts, &setup.policy).map_err(Failure::usage)
}

async fn agree(plan: Plan, consent: &Consent) -> Result<crate::change::Confirmed, Failure> {
    let mut accepted: BTreeSet<Guard> = consent.accepted();
    if !consent.yes && !plan.is_blocked() {
        accepted = prompt::confirm(plan.risks(), plan.target().name(), &accepted).await?;
    }
    plan.confirm(&accepted)
        .map_err(|objections| refused_by(&objections.iter().map(|verdict| verdict.guard).collect()))
}

/// Ctrl-C must stop it between its halves too, or the old pool would be deleted after all.
pub async fn run(setup: &Setup, arguments: Arguments) -> Done {
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err(Failure::failed(
            "Interrupted, and nothing more is sent. What GKE already has goes on; `fleetglass history` shows how far it got.",
        )),
        done = replace(setup, arguments) => done,
    }
}

async fn replace(setup: &Setup, Arguments { id, edits, name, consent }: Arguments) -> Done {
    super::require_consent(&consent)?;
    super::require_no_filter(setup)?;
    super::load_sources(setup)?;
    let (old, facts) = super::read_target(setup, &id, &consent).await?;
    let name = name.unwrap_or_else(|| facts.cluster.free_pool_name(old.name()));
    let create =
        Plan::new(&old, &Change::CopyPool { name: name.clone(), count: None, edits }, &facts, &setup.policy)
            .map_err(Failure::usage)?;
    // If the old pool could never go, it is better to know before the new one exists.
    let foreseen = retire(setup, &old, &create.after(&facts))?;
    let page = [
        vec![Block::heading(format!("Plan for {old}"))],
        report::plan::page(&create),
        vec![Block::heading("Then, once it is healthy")],
        report::plan::page(&foreseen),
    ]
    .concat();
    match setup.options.format() {
        _ if !consent.dry_run => output::page_aside(&page),
        Format::Table => output::page(
            &[page, report::plan::requests(&create), report::plan::requests(&foreseen)].concat(),
        )?,
        format => {
            output::object(format, &[&create, &foreseen].map(report::plan::data).into_iter().collect())?
        }
    }
    let excused = if consent.yes && !consent.dry_run {
        consent.accepted()
    } else {
        &create.risks() | &foreseen.risks()
    };
    let objections: BTreeSet<Guard> = [&create, &foreseen]
        .iter()
        .flat_map(|plan| plan.objections(&excused))
        .map(|verdict| verdict.guard)
        .collect();
    if !objections.is_empty() {
        return Err(refused_by(&objections));
    } else if consent.dry_run {
        return Ok(Exit::Done);
    }

    let new: ResourceId = old.cluster.pool(&name).map_err(Failure::usage)?.into();
    let health = Health { executor: setup.executor().await?, checker: &setup.checker };
    let confirmed = agree(create, &consent).await?;
    let untouched = |why: String| {
        Failure::failed(format!(
            "{why}\n{} is untouched. If {name} is there, `fleetglass delete-pool {new}` removes it.",
            old.name()
        ))
    };
    execute(setup, confirmed, true, false).await.map_err(|failure| untouched(failure.to_string()))?;
    health.await_healthy(&new, &health.known_trouble(&facts)).await.map_err(untouched)?;

    let deletion = async {
        let plan = retire(setup, &old, &health.executor.facts(&old.cluster).await?)?;
        output::say(format!("{name} is healthy."));
        output::page_aside(&if consent.yes { Vec::new() } else { report::plan::page(&plan) });
        execute(setup, agree(plan, &consent).await?, !consent.no_wait, true).await
    };
    deletion.await.map_err(|failure| {
        Failure::failed(format!(
            "{failure}\n{name} is running, and {} may still be there. To finish, run `fleetglass set {old} respect-pdb-on-delete=true` and `fleetglass delete-pool {old}`.",
            old.name()
        ))
    })
}

//! What every change does before it is planned.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use super::args::Consent;
use crate::change::{Guard, Objections, Plan, RequiredData};
use crate::cli::exit::{Exit, Failure};
use crate::cli::setup::Setup;
use crate::cli::{history, output};
use crate::connection::{Depth, Wants};
use crate::fleet::{ClusterView, IdQuery, ResourceId};

fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn require_consent(consent: &Consent) -> Result<(), Failure> {
    if !(consent.dry_run || consent.yes || can_ask()) {
        return Err(Failure::usage(
            "There is no terminal to confirm on. Pass --yes, or --dry-run to see the plan.",
        ));
    }
    Ok(())
}

pub fn require_no_filter(setup: &Setup) -> Result<(), Failure> {
    if !setup.filter.is_empty() {
        return Err(Failure::usage(
            "This command changes only what its id names, so --filter would be ignored.",
        ));
    }
    Ok(())
}

pub fn load_sources(setup: &Setup) -> Result<(), Failure> {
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
pub async fn read_target(
    setup: &Setup,
    query: &IdQuery,
    consent: &Consent,
) -> Result<(ResourceId, ClusterView), Failure> {
    if !setup.is_saved() && !consent.dry_run {
        history::settle(setup).await;
    }
    let (resource, certain) = setup.lookup(query, Depth::Sizes).await?;
    let id = resource.id();
    if setup.is_saved() {
        return Ok((id, resource.as_of(setup.clock.now())));
    } else if !certain && consent.yes && !consent.dry_run {
        let why = format!(
            "Part of the fleet could not be read, so {query} may also name something there. Nothing was sent."
        );
        return Err(Exit::Partial.because(format!("{why} If you mean {id}, give that whole id.")));
    }
    let view = setup.connection().await?.view(&id.cluster).await?;
    Ok((id, view))
}

/// Adds the workloads and the deprecations, where a plan requires them.
pub async fn add_required(
    setup: &Setup,
    view: ClusterView,
    required: RequiredData,
) -> Result<ClusterView, Failure> {
    Ok(if setup.is_saved() { view } else { setup.connection().await?.with_required(view, required).await })
}

pub async fn add_cloud(setup: &Setup, view: ClusterView, wants: Wants) -> Result<ClusterView, Failure> {
    Ok(if setup.is_saved() { view } else { setup.connection().await?.cloud().for_plan(view, wants).await })
}

pub fn refusal(plan: &Plan, accepted: &BTreeSet<Guard>) -> Failure {
    Objections::to(&plan.objections(accepted)).into()
}

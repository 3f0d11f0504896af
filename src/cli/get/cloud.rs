//! This module prints the lists that need Google's optional APIs: autoscaler blockers, costs and machine types.

use crate::cli::exit::{CliError, CommandResult, Exit};
use crate::cli::output::{self, Format};
use crate::fleet::cloud::COST_DISCLAIMER;
use crate::fleet::{IdQuery, Location};
use crate::report::cloud::{self, ScalingBlockerRow};
use crate::report::{self, costs};
use crate::session::{CloudQuery, FetchLevel, PollDepth, Session, selected_clusters};

pub async fn scaling(session: &Session, format: Format) -> CommandResult {
    let (mut snapshot, filter) = (session.fleet(PollDepth::Sizes).await?, &session.filter);
    let views = selected_clusters(&snapshot, filter);
    let queries = views.iter().map(|view| CloudQuery::scaling(view, CloudQuery::SCALING_LOOKBACK));
    let is_complete = session.add_cloud_data(&mut snapshot, queries).await?;
    let now = session.clock.now();
    let rows: Vec<_> = snapshot
        .resources()
        .filter(|one| filter.matches(one))
        .flat_map(|one| ScalingBlockerRow::all(&one, now))
        .collect();
    output::rows(format, &cloud::blocker_columns(), &rows, now)?;
    if rows.is_empty() && is_complete {
        output::info(
            "No autoscaler has named an obstacle in the last 30 minutes. Its log is best effort, and silent where a cluster's logging is off.",
        );
    }
    Ok(Exit::unless_partial(is_complete && !snapshot.is_partial()))
}

pub async fn costs(session: &Session, format: Format) -> CommandResult {
    let mut snapshot = session.fleet_with_workloads(PollDepth::Everything, FetchLevel::Usage).await?;
    let filter = &session.filter;
    let queries = CloudQuery::costs(&selected_clusters(&snapshot, filter));
    let is_complete = session.add_cloud_data(&mut snapshot, queries).await?;
    let rows = costs::rows(snapshot.resources().filter(|one| filter.matches(one)));
    let now = session.clock.now();
    output::rows(format, &costs::columns(now), &rows, now)?;
    if let Some(total) = costs::total(&rows, now) {
        output::info(format!("{total} {COST_DISCLAIMER}"));
    }
    Ok(Exit::unless_partial(is_complete && !snapshot.is_partial()))
}

pub async fn machines(session: &Session, format: Format, query: &IdQuery) -> CommandResult {
    let (resource, is_certain) = session.lookup(query, PollDepth::Sizes).await?;
    if resource.cluster.is_autopilot() {
        return Err(CliError::failed("On Autopilot, Google chooses the machines."));
    }
    let keys = costs::machine_columns(&resource).into_iter().map(|column| column.key);
    session.filter.check_fields(keys.collect()).map_err(CliError::usage)?;
    let zones: Vec<Location> = resource.own_pools().iter().flat_map(|pool| pool.zones()).collect();
    let project = resource.cluster.id.project.clone();
    let lists = zones.iter().map(|zone| CloudQuery::Machines(project.clone(), zone.clone()));
    let (resource, is_complete) =
        session.with_cloud_data(resource, lists.chain([CloudQuery::Prices])).await?;
    // If the machine types could not be read, print nothing: an empty list would claim that there are none.
    if let Ok(offered) = resource.machines_available(&zones) {
        let columns = costs::machine_columns(&resource);
        let rows = report::filter_rows(&columns, offered.into_iter().cloned().collect(), &session.filter);
        output::rows(format, &columns, &rows, session.clock.now())?;
    }
    Ok(Exit::unless_partial(is_certain && is_complete))
}

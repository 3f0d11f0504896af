//! The lists that come from Google's optional sources.

use crate::cli::cloud::selected;
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output;
use crate::cli::reading::require_something;
use crate::cli::setup::Setup;
use crate::connection::{Depth, Reach, Topic};
use crate::fleet::cloud::LEFT_OUT;
use crate::fleet::{IdQuery, Location};
use crate::report::cloud::{self, ObstacleRow};
use crate::report::{self, costs};

fn exit(is_whole: bool) -> Done {
    Ok(if is_whole { Exit::Done } else { Exit::Partial })
}

pub async fn scaling(setup: &Setup) -> Done {
    let (mut snapshot, filter) = setup.fleet(Depth::Sizes).await?;
    require_something(&snapshot)?;
    let views = selected(&snapshot, &filter);
    let is_whole = setup
        .study(&mut snapshot, views.iter().map(|view| Topic::scaling(view, Topic::OBSTACLES_REACH)))
        .await?;
    let now = setup.clock.now();
    let rows: Vec<_> = snapshot
        .resources()
        .filter(|one| filter.matches(one))
        .flat_map(|one| ObstacleRow::all(&one, now))
        .collect();
    output::rows(setup.options.format(), &cloud::obstacles(), &rows, now)?;
    if rows.is_empty() && is_whole {
        output::say(
            "No autoscaler has named an obstacle in the last 30 minutes. Its log is best effort, and silent where a cluster's logging is off.",
        );
    }
    exit(is_whole && !snapshot.is_partial())
}

pub async fn costs(setup: &Setup) -> Done {
    let (mut snapshot, filter) = setup.fleet_with_workloads(Depth::Everything, Reach::Usage).await?;
    require_something(&snapshot)?;
    let topics = Topic::costs(&selected(&snapshot, &filter));
    let is_whole = setup.study(&mut snapshot, topics).await?;
    let (rows, now) =
        (costs::rows(snapshot.resources().filter(|one| filter.matches(one))), setup.clock.now());
    output::rows(setup.options.format(), &costs::columns(now), &rows, now)?;
    costs::total(&rows, now).into_iter().for_each(|total| output::say(format!("{total} {LEFT_OUT}")));
    exit(is_whole && !snapshot.is_partial())
}

pub async fn machines(setup: &Setup, query: &IdQuery) -> Done {
    let (resource, is_certain) = setup.lookup(query, Depth::Sizes).await?;
    if resource.cluster.is_autopilot() {
        return Err(Failure::failed("On Autopilot, Google chooses the machines."));
    }
    let keys = costs::machines(&resource).into_iter().map(|column| column.key);
    setup.filter.check_fields(keys.collect()).map_err(Failure::usage)?;
    let zones: Vec<Location> = resource.own_pools().iter().flat_map(|pool| pool.zones()).collect();
    let project = resource.cluster.id.project.clone();
    let lists = zones.iter().map(|zone| Topic::Machines(project.clone(), zone.clone()));
    let (resource, is_whole) = setup.study_one(resource, lists.chain([Topic::Prices])).await?;
    // An empty list would claim that there are none.
    if let Ok(offered) = resource.machines_offered(&zones) {
        let columns = costs::machines(&resource);
        let rows = report::filtered(&columns, offered.into_iter().cloned().collect(), &setup.filter);
        output::rows(setup.options.format(), &columns, &rows, setup.clock.now())?;
    }
    exit(is_certain && is_whole)
}

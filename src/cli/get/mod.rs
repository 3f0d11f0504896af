//! `get`: lists.

mod cloud;
mod inside;

pub use inside::{check_filter, print};

use clap::Subcommand;

use super::exit::{Done, Exit, Failure};
use super::output;
use super::reading::{exit_for, require_something};
use super::setup::Setup;
use crate::connection::{Depth, Reach, Topic};
use crate::fleet::{IdQuery, Snapshot};
use crate::report::activity::{self, OperationRow};
use crate::report::{Column, resources, who, workloads};

#[derive(Debug, Subcommand)]
pub enum What {
    /// Clusters, with their versions and sizes
    #[command(
        alias = "cluster",
        after_help = "Example:\n  fleetglass get clusters --filter 'channel=stable skewed'"
    )]
    Clusters,
    /// Node pools, with their live sizes, sandbox and read-only port
    #[command(aliases = ["pool", "node-pools"], after_help = "Example:\n  fleetglass get pools --filter readonly_port=open,unset -o csv")]
    Pools,
    /// Projects, and why any of them can't be read
    #[command(alias = "project", after_help = "Example:\n  fleetglass get projects --folder 123456")]
    Projects,
    /// Running and recent operations, whoever started them
    #[command(aliases = ["operation", "ops"], after_help = "Example:\n  fleetglass get operations --filter failed")]
    Operations {
        /// Name each one's caller and tool, from the audit log
        #[arg(long)]
        who: bool,
    },
    /// A pool's VMs and its instance groups' recent errors; with --workloads, each VM's node too
    #[command(after_help = "Example:\n  fleetglass get nodes search-us/indexers --workloads")]
    Nodes {
        /// The pool, or a cluster for all of its pools
        id: IdQuery,
    },
    /// Pods, and why any is pending
    #[command(alias = "pod", after_help = "Example:\n  fleetglass get pods batch-eu --filter phase=pending")]
    Pods {
        /// The cluster, or a pool for the Pods on its nodes
        id: IdQuery,
    },
    /// Disruption budgets, and how many evictions each allows
    #[command(aliases = ["budget", "pdb"], after_help = "Example:\n  fleetglass get budgets checkout-eu")]
    Budgets {
        /// The cluster
        id: IdQuery,
    },
    /// Why autoscalers won't scale, up or down, from their own log
    #[command(after_help = "Example:\n  fleetglass get scaling --filter label.env=prod")]
    Scaling,
    /// What each cluster and pool costs a month at list prices; with --workloads, how much of that is idle
    #[command(alias = "cost", after_help = "Example:\n  fleetglass get costs --workloads")]
    Costs,
    /// The machine types that all of a pool's zones offer, with their prices
    #[command(after_help = "Example:\n  fleetglass get machines search-us/indexers --filter cpus=16")]
    Machines {
        /// The pool, or a cluster for all of its pools' zones
        id: IdQuery,
    },
}

pub async fn run(setup: &Setup, what: What) -> Done {
    match what {
        What::Nodes { .. } | What::Operations { .. } if setup.is_saved() => {
            Err(Failure::usage("A saved fleet holds no VMs and no operations."))
        }
        What::Pods { .. } | What::Budgets { .. } if setup.is_saved() => {
            Err(Failure::usage("A saved fleet holds no workloads."))
        }
        What::Clusters => clusters(setup).await,
        What::Pools => pools(setup).await,
        What::Projects => projects(setup).await,
        What::Operations { who } => operations(setup, who).await,
        What::Scaling => cloud::scaling(setup).await,
        What::Costs => cloud::costs(setup).await,
        What::Machines { id } => cloud::machines(setup, &id).await,
        What::Nodes { id } => inside::nodes(setup, &id).await,
        What::Pods { id } => inside::pods(setup, &id).await,
        What::Budgets { id } => inside::budgets(setup, &id).await,
    }
}

fn list<R>(setup: &Setup, snapshot: &Snapshot, columns: &[Column<R>], rows: &[R]) -> Done {
    output::rows(setup.options.format(), columns, rows, setup.clock.now())?;
    Ok(exit_for(snapshot))
}

async fn clusters(setup: &Setup) -> Done {
    let by_requests = setup.filter.uses("cpu_requested") || setup.filter.uses("memory_requested");
    let (snapshot, filter) = setup
        .fleet_with_workloads(Depth::Sizes, if by_requests { Reach::Usage } else { Reach::Rows })
        .await?;
    require_something(&snapshot)?;
    let columns = if setup.wants_workloads() { workloads::clusters() } else { resources::clusters() };
    list(
        setup,
        &snapshot,
        &columns,
        &snapshot.clusters().filter(|one| filter.matches(one)).collect::<Vec<_>>(),
    )
}

async fn pools(setup: &Setup) -> Done {
    let (snapshot, filter) = setup.fleet_with_workloads(Depth::Sizes, Reach::Usage).await?;
    require_something(&snapshot)?;
    let columns = if setup.wants_workloads() { workloads::pools() } else { resources::pools() };
    list(setup, &snapshot, &columns, &snapshot.pools().filter(|one| filter.matches(one)).collect::<Vec<_>>())
}

async fn projects(setup: &Setup) -> Done {
    let (snapshot, filter) = setup.fleet(Depth::Sizes).await?;
    if snapshot.projects.is_empty() {
        require_something(&snapshot)?;
    }
    let wanted = snapshot.projects.values().filter(|project| filter.matches_project(project));
    list(setup, &snapshot, &resources::projects(), &wanted.cloned().collect::<Vec<_>>())
}

async fn operations(setup: &Setup, with_callers: bool) -> Done {
    let (mut snapshot, filter) = setup.fleet(Depth::Operations).await?;
    require_something(&snapshot)?;
    let rows = OperationRow::all(&snapshot, &filter);
    if !with_callers {
        return list(setup, &snapshot, &activity::operations(), &rows);
    }
    let has_callers = setup.study(&mut snapshot, rows.iter().map(|row| Topic::audit(&row.project))).await?;
    let exit = list(setup, &snapshot, &who::operations(&snapshot), &rows)?;
    Ok(if has_callers { exit } else { Exit::Partial })
}

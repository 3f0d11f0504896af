//! `get`: lists.

use clap::Subcommand;

use super::exit::{Done, Exit, Failure};
use super::output::{self, Format};
use super::reading::{exit_for, require_something};
use super::setup::Setup;
use crate::connection::Depth;
use crate::fleet::{IdQuery, Size};
use crate::report::activity::{self, OperationRow};
use crate::report::resources;
use crate::text;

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
    Operations,
    /// A pool's VMs, and its instance groups' recent errors
    #[command(after_help = "Example:\n  fleetglass get nodes search-us/indexers")]
    Nodes {
        /// The pool, or a cluster for all of its pools
        id: IdQuery,
    },
}

pub async fn run(setup: &Setup, what: What) -> Done {
    let (format, now) = (setup.options.format(), setup.clock.now());
    let depth = match &what {
        What::Nodes { .. } | What::Operations if setup.is_saved() => {
            return Err(Failure::usage("A saved fleet holds no VMs and no operations."));
        }
        What::Nodes { id } => return nodes(setup, id).await,
        What::Operations => Depth::Operations,
        _ => Depth::Sizes,
    };
    let (snapshot, filter) = setup.fleet(depth).await?;
    if !matches!(what, What::Projects) || snapshot.projects.is_empty() {
        require_something(&snapshot)?;
    }
    match what {
        What::Projects => {
            let wanted = |project: &&std::sync::Arc<_>| filter.matches_project(project);
            output::rows(
                format,
                &resources::projects(),
                &snapshot.projects.values().filter(wanted).cloned().collect::<Vec<_>>(),
                setup.clock.now(),
            )
        }
        What::Operations => {
            output::rows(format, &activity::operations(), &OperationRow::all(&snapshot, &filter), now)
        }
        What::Clusters => output::rows(
            format,
            &resources::clusters(),
            &snapshot.clusters().filter(|r| filter.matches(r)).collect::<Vec<_>>(),
            now,
        ),
        _ => output::rows(
            format,
            &resources::pools(),
            &snapshot.pools().filter(|r| filter.matches(r)).collect::<Vec<_>>(),
            now,
        ),
    }?;
    Ok(exit_for(&snapshot))
}

async fn nodes(setup: &Setup, query: &IdQuery) -> Done {
    let (resource, certain) = setup.lookup(query, Depth::Sizes).await?;
    let pools = resource.pool.as_ref().map_or(&resource.cluster.pools[..], std::slice::from_ref);
    if resource.cluster.is_autopilot()
        || resource.pool.as_ref().is_some_and(|pool| pool.size == Size::Managed)
    {
        return Err(Failure::failed(
            "Autopilot's VMs are Google's, and Compute doesn't show them. Use `kubectl get nodes`.",
        ));
    }
    let (connection, now) = (setup.connection().await?, setup.clock.now());
    let (mut vms, mut whole) = (Vec::new(), certain);
    for pool in pools.iter().filter(|pool| pool.size != Size::Managed) {
        let read = connection.nodes(pool).await;
        read.gaps.iter().for_each(output::warn);
        whole &= read.gaps.is_empty();
        if let Some((running, target)) =
            pool.size.running().zip(pool.size.total()).filter(|_| setup.options.format() == Format::Table)
        {
            output::say(format!("{}: {running} of {} up.", pool.id.name, text::count(target, "node")));
        }
        for (at, said) in read.distinct_errors() {
            output::warn(format!(
                "{}, {}: {said}",
                pool.id.name,
                at.map_or("at some time".into(), |at| text::ago(at, now))
            ));
        }
        vms.extend(read.nodes);
    }
    output::rows(setup.options.format(), &activity::nodes(), &vms, now)?;
    Ok(if whole { Exit::Done } else { Exit::Partial })
}

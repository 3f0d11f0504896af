//! The lists of one cluster or pool: its nodes, Pods and budgets.

use std::collections::HashSet;
use std::sync::Arc;

use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output::{self, Format};
use crate::cli::setup::Setup;
use crate::connection::{Depth, Inquiry, Reach};
use crate::fleet::workloads::PendingGroup;
use crate::fleet::{IdQuery, Pool, Resource, ResourceId, Size, Vm, Vms};
use crate::report::nodes::NodeRow;
use crate::report::pods::PodRow;
use crate::report::{self, Block, Cell, Column, Tone, activity};
use crate::text;

fn exit(is_whole: bool) -> Done {
    Ok(if is_whole { Exit::Done } else { Exit::Partial })
}

pub fn check_filter<R>(setup: &Setup, columns: &[Column<R>]) -> Result<(), Failure> {
    setup
        .filter
        .check_fields(columns.iter().map(|column| column.key.clone()).collect())
        .map_err(Failure::usage)
}

pub fn print<R>(setup: &Setup, columns: &[Column<R>], rows: Vec<R>) -> Result<(), Failure> {
    output::rows(
        setup.options.format(),
        columns,
        &report::filtered(columns, rows, &setup.filter),
        setup.clock.now(),
    )
}

/// The resource with its workloads, and whether all could be read.
async fn look_into(setup: &Setup, query: &IdQuery, inquiry: Inquiry) -> Result<(Resource, bool), Failure> {
    let (resource, is_certain) = setup.lookup(query, Depth::Sizes).await?;
    let (resource, problems) = setup.inside_of(&resource, inquiry).await?;
    problems.iter().for_each(output::warn);
    Ok((resource, is_certain && problems.is_empty()))
}

pub async fn nodes(setup: &Setup, query: &IdQuery) -> Done {
    if !setup.wants_workloads() {
        return vms(setup, query).await;
    }
    let columns = report::nodes::columns();
    check_filter(setup, &columns)?;
    let (resource, is_whole) = look_into(setup, query, setup.survey(Reach::Usage)).await?;
    let (vms, has_all_vms) = read_vms(setup, &resource).await?;
    let rows = NodeRow::all(&resource, vms);
    // An empty list would claim that there are none.
    if !rows.is_empty() || resource.census().is_some() {
        print(setup, &columns, rows)?;
    }
    exit(is_whole && has_all_vms)
}

async fn vms(setup: &Setup, query: &IdQuery) -> Done {
    let columns = activity::vms();
    check_filter(setup, &columns)
        .map_err(|failure| failure.and("--workloads adds the fields of each VM's node."))?;
    let (resource, is_certain) = setup.lookup(query, Depth::Sizes).await?;
    if resource.is_sized_by_google() {
        return Err(Failure::failed(
            "Autopilot's VMs are Google's, and Compute doesn't show them. --workloads lists its nodes.",
        ));
    }
    let (vms, has_all) = read_vms(setup, &resource).await?;
    let vms: Vec<Vm> = vms.into_iter().map(|(_, vm)| vm).collect();
    print(setup, &columns, vms)?;
    exit(is_certain && has_all)
}

/// Each with its pool, and whether that is all of them.
async fn read_vms(setup: &Setup, resource: &Resource) -> Result<(Vec<(ResourceId, Vm)>, bool), Failure> {
    let (mut vms, mut has_all) = (Vec::new(), true);
    for pool in resource.own_pools().iter().filter(|pool| pool.size != Size::Managed) {
        let read = setup.connection().await?.vms(pool).await;
        say_how_it_stands(setup, pool, &read);
        has_all &= read.gaps.is_empty();
        vms.extend(read.vms.into_iter().map(|vm| (pool.id.clone().into(), vm)));
    }
    Ok((vms, has_all))
}

fn say_how_it_stands(setup: &Setup, pool: &Pool, read: &Vms) {
    read.gaps.iter().for_each(output::warn);
    let size = pool.size.running().zip(pool.size.total());
    if let Some((running, target)) = size.filter(|_| setup.options.format() == Format::Table) {
        output::say(format!("{}: {running} of {} up.", pool.id.name, text::count(target, "node")));
    }
    for (at, said) in read.distinct_errors() {
        let when = at.map_or("at some time".into(), |at| text::ago(at, setup.clock.now()));
        output::warn(format!("{}, {when}: {said}", pool.id.name));
    }
}

pub async fn pods(setup: &Setup, query: &IdQuery) -> Done {
    let columns = report::pods::columns();
    check_filter(setup, &columns)?;
    let (resource, is_whole) = look_into(setup, query, Inquiry::Pods).await?;
    // Without its nodes, a pool's Pods can't be told from the rest.
    let can_tell = resource.pool.is_none() || resource.census().is_some();
    let Some(workloads) =
        resource.workloads().filter(|all| can_tell && all.pods.as_ref().current().is_some())
    else {
        return Ok(Exit::Partial);
    };
    let rows = report::filtered(&columns, PodRow::all(&resource), &setup.filter);
    output::rows(setup.options.format(), &columns, &rows, setup.clock.now())?;
    if setup.options.format() == Format::Table && resource.pool.is_none() {
        let listed: HashSet<_> = rows.iter().map(|row| Arc::as_ptr(&row.pod)).collect();
        let mut groups = workloads.pending_groups(&resource);
        groups.retain(|group| group.pods.iter().any(|pod| listed.contains(&Arc::as_ptr(pod))));
        let explain = |group: &PendingGroup| {
            let answer = Block::Item(Tone::Warn.of("▲"), Cell::plain(group.why()));
            [vec![Block::heading(report::pods::pending_title(group)), answer], report::pods::grounds(group)]
                .concat()
        };
        output::page_aside(&groups.iter().flat_map(explain).collect::<Vec<_>>());
    }
    exit(is_whole)
}

pub async fn budgets(setup: &Setup, query: &IdQuery) -> Done {
    let columns = report::pods::budgets();
    check_filter(setup, &columns)?;
    let (resource, is_whole) = look_into(setup, query, Inquiry::Budgets).await?;
    if let Some(budgets) = resource.workloads().and_then(|all| all.budgets.as_ref().current()) {
        print(setup, &columns, budgets.to_vec())?;
    }
    exit(is_whole)
}

//! The commands for a job that is already stored.

use super::args::{Latest, Only, Resume};
use crate::cli::change::driving::{drive, restore, say_what_is_left};
use crate::cli::change::preparing::load_sources;
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::get::{check_filter, print};
use crate::cli::history;
use crate::cli::output;
use crate::cli::setup::Setup;
use crate::fleet::{IdQuery, LookupError, ResourceId};
use crate::job::{Extent, Halt, Job, Kind, Listing, Orders, Request, Status, TaskState, Which};
use crate::report;

async fn find(setup: &Setup, id: Option<&str>, default: Which) -> Result<Job, Failure> {
    Ok(setup.records().job(id.map_or(default, |id| Which::Named(id.into()))).await?)
}

fn require_writable(setup: &Setup) -> Result<(), Failure> {
    match setup.policy.read_only {
        Some(_) => Err(Exit::Refused.because("Refused by read-only. Nothing was sent.")),
        None => Ok(()),
    }
}

pub async fn list(setup: &Setup) -> Done {
    let columns = report::job::columns();
    check_filter(setup, &columns)?;
    let Listing { mut jobs, unreadable } = setup.records().jobs().await?;
    for (error, _) in unreadable {
        output::warn(error);
    }
    jobs.reverse();
    print(setup, &columns, jobs)?;
    Ok(Exit::Done)
}

pub async fn status(setup: &Setup, which: Latest) -> Done {
    let mut job = find(setup, which.rollout.as_deref(), Which::Latest).await?;
    if !job.status.is_running()
        && !setup.is_saved()
        && job.tasks().any(|task| task.state == TaskState::Running)
    {
        // Its steps may have ended with nobody following them.
        history::settle(setup).await;
        job = setup.records().job(Which::Named(job.id)).await?;
    }
    match setup.options.format() {
        format if format.is_for_people() => output::page_as(format, &report::job::page(&job))?,
        format => output::rows(
            format,
            &report::job::step_columns(),
            &report::job::steps_of(&job),
            setup.clock.now(),
        )?,
    }
    say_what_is_left(setup, &job.id).await;
    Ok(Exit::Done)
}

pub async fn resume(setup: &Setup, arguments: Resume) -> Done {
    require_writable(setup)?;
    if !setup.filter.is_empty() {
        return Err(ignored("--filter"));
    }
    let default = if arguments.due { Which::Due } else { Which::Only };
    let job = find(setup, arguments.which.rollout.as_deref(), default).await?;
    // Naming all of its projects, as a wrapper script may, narrows nothing.
    let named = setup.options.scope();
    let is_left_out = |id: &ResourceId| !named.projects.contains(&id.cluster.project);
    if !named.projects.is_empty() && !named.needs_discovery() && job.resources().iter().any(is_left_out) {
        return Err(ignored("--project"));
    }
    load_sources(setup)?;
    let extent = match arguments {
        Resume { due: true, .. } => Extent::WhatIsDue,
        Resume { no_wait: true, .. } => Extent::Nothing,
        _ => Extent::ToTheEnd,
    };
    let accept = arguments.accept.into_iter().collect();
    drive_and_report(setup, job, &Orders { extent, accept, gate_commands: arguments.gate_command }).await
}

fn ignored(flag: &str) -> Failure {
    Failure::usage(format!(
        "A rollout goes on with all that was reviewed, so {flag} would be ignored. `fleetglass rollout skip ID` takes something out."
    ))
}

pub async fn drive_and_report(setup: &Setup, job: Job, orders: &Orders) -> Done {
    output::say(report::job::name(&job));
    let job = drive(setup, job, orders).await?;
    output::rows(
        setup.options.format(),
        &report::job::columns(),
        std::slice::from_ref(&job),
        setup.clock.now(),
    )?;
    let standing = report::job::standing(&job);
    match &job.status {
        Status::Done | Status::Parked(_) => Ok(Exit::Done),
        Status::Aborted => Err(Failure::failed(standing)),
        status => {
            let failure = Failure::failed(format!("{standing} {} goes on.", job.id.command("resume")));
            Err(match status.halt().and_then(Halt::resource).filter(|_| job.kind == Kind::Rollout) {
                Some(id) => {
                    failure.and(format!("To go on without it: `fleetglass rollout skip {id} {}`.", job.id))
                }
                None => failure,
            })
        }
    }
}

async fn ask(setup: &Setup, job: &Job, request: Request) -> Result<(), Failure> {
    let is_driven = setup.records().request(&job.id, request.clone()).await?;
    output::say(report::job::granted(job, &request, is_driven));
    Ok(())
}

pub async fn pause(setup: &Setup, which: Only) -> Done {
    let job = find(setup, which.rollout.as_deref(), Which::Pausable).await?;
    ask(setup, &job, Request::Pause).await?;
    say_what_is_left(setup, &job.id).await;
    Ok(Exit::Done)
}

/// Aborting a replacement that is already over takes up a restoration that could not be made.
pub async fn abort(setup: &Setup, which: Only) -> Done {
    let job = find(setup, which.rollout.as_deref(), Which::Only).await?;
    // Aborting it without the right to restore its pool would leave that cordoned.
    if job.replaces_pools() {
        require_writable(setup)?;
    }
    let may_need_restoring = job.replaces_pools()
        && (job.status == Status::Aborted
            || !job.pools_to_restore(&setup.records().jobs().await?.jobs).is_empty());
    if !(job.status.is_over() && may_need_restoring) {
        ask(setup, &job, Request::Abort).await?;
    }
    put_back(setup, job).await
}

async fn put_back(setup: &Setup, job: Job) -> Done {
    let id = job.id.clone();
    if job.replaces_pools() {
        restore(setup, job).await?;
    }
    say_what_is_left(setup, &id).await;
    Ok(Exit::Done)
}

pub async fn approve(setup: &Setup, which: Only) -> Done {
    require_writable(setup)?;
    let job = find(setup, which.rollout.as_deref(), Which::Only).await?;
    ask(setup, &job, job.approval(setup.clock.now()).map_err(Failure::failed)?).await?;
    Ok(Exit::Done)
}

pub async fn skip(setup: &Setup, query: &IdQuery, which: Only) -> Done {
    require_writable(setup)?;
    let job = find(setup, which.rollout.as_deref(), Which::Only).await?;
    let mut named: Vec<ResourceId> = job.skippable().into_iter().filter(|id| query.matches(id)).collect();
    if named.len() > 1 {
        return Err(LookupError::Ambiguous(query.clone(), named).into());
    }
    let id = named.pop().ok_or_else(|| {
        let (name, status) = (report::job::name(&job), job.id.command("status"));
        Failure::failed(format!(
            "{name} changes no cluster or pool called {query}. {status} lists its steps."
        ))
    })?;
    ask(setup, &job, Request::Skip(id)).await?;
    put_back(setup, job).await
}

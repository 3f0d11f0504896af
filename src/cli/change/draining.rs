//! `drain` and `remove-node`, once they are planned.

use std::collections::BTreeSet;

use super::driving::drive;
use super::single::{Ending, Work};
use crate::change::{Guard, Outcome, OutcomeKind};
use crate::cli::exit::{Done, Failure};
use crate::cli::output;
use crate::cli::setup::Setup;
use crate::job::{Extent, Job, Kind, Orders, Proposal, Status, Task};
use crate::report;

/// The same command again goes on with a drain that has stopped, which may itself have spent a budget.
pub async fn accepted_earlier(setup: &Setup, proposal: &Proposal) -> Result<Option<Guard>, Failure> {
    let earlier = setup.connection().await?.unfinished_drains(&proposal.kind).await?;
    Ok(earlier.iter().any(Job::has_begun).then_some(Guard::Budget))
}

pub async fn run(setup: &Setup, proposal: Proposal, accepted: &BTreeSet<Guard>, no_wait: bool) -> Done {
    let job = setup.connection().await?.start(proposal, accepted).await?;
    let Kind::Drain { target, .. } = job.kind.clone() else { return Err(Failure::failed("It is no drain.")) };
    let resume = job.id.command("resume");
    let unjournalled = |job: &Job, kind, detail| Ending {
        of: Work::Job(job.id.clone()),
        resource: target.clone(),
        operation: None,
        outcome: Outcome { kind, detail, cause: None },
    };
    // Nothing drains unless something drives it.
    if no_wait && job.tasks().all(Task::is_drain) {
        let stored = format!("The drain is stored, and nothing is sent yet. {resume} drives it.");
        return unjournalled(&job, OutcomeKind::Started, stored).print(setup.options.format());
    }
    output::say(report::job::name(&job));
    let extent = if no_wait { Extent::UntilAllIsSent } else { Extent::ToTheEnd };
    let job = drive(setup, job, &Orders { extent, ..Orders::default() }).await?;
    let ending = match job.status {
        Status::Done => Ending::of_job(setup, &job, target.clone()).await?,
        Status::Aborted => unjournalled(&job, OutcomeKind::Failed, report::job::standing(&job)),
        _ => unjournalled(
            &job,
            OutcomeKind::Failed,
            format!("{} {resume} goes on.", report::job::standing(&job)),
        ),
    };
    ending.print(setup.options.format())
}

//! Which job a command means when it is given no id.

use super::model::{Job, JobId, Kind};
use super::store::JobError;

/// Which job a command means.
#[derive(Clone, Debug)]
pub enum Which {
    Named(JobId),
    /// The newest, for a command that only looks.
    Latest,
    /// The only one that could be meant: the newest, if no other is unfinished.
    Only,
    /// The only one that is running or waits to, since pausing any other does nothing.
    Pausable,
    /// The only unfinished rollout. A scheduler never takes up a replacement or a drain unasked.
    Due,
}

/// `jobs` are oldest first. Where several could be meant, none is chosen.
pub(super) fn choose(mut jobs: Vec<Job>, which: &Which) -> Result<Option<Job>, JobError> {
    if matches!(which, Which::Due) {
        jobs.retain(|job| job.kind == Kind::Rollout);
    }
    // A restoration is part of the abort that made it, so an abort that is repeated means the same job.
    jobs.retain(|job| !(matches!(job.kind, Kind::Restoration { .. }) && job.status.is_over()));
    let latest = jobs.last().map(|job| job.id.clone());
    let could_be_meant = |job: &&Job| match which {
        Which::Named(_) | Which::Latest => false,
        Which::Only => !job.status.is_over() || Some(&job.id) == latest.as_ref(),
        Which::Pausable => !job.status.is_over() && job.status.halt().is_none(),
        Which::Due => !job.status.is_over(),
    };
    match jobs.iter().filter(could_be_meant).collect::<Vec<_>>()[..] {
        [] => Ok(jobs.pop()),
        [only] => Ok(Some(only.clone())),
        ref several => {
            let describe = |job: &&Job| format!("{} ({}, {})", job.id, job.kind, job.status.word());
            Err(JobError::Several(several.iter().rev().map(describe).collect()))
        }
    }
}

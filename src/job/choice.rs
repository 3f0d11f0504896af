//! This module picks the job that a command refers to when it is given no id.

use super::model::{Job, JobId, Kind};
use super::store::JobError;

/// Selects the job that a command acts on.
#[derive(Clone, Debug)]
pub enum Which {
    Named(JobId),
    /// The newest job, for read-only commands.
    Latest,
    /// The newest job, provided that no other is unfinished.
    Only,
    /// The only running or waiting job, since pausing any other has no effect.
    Pausable,
    /// The only unfinished rollout. A scheduled run never resumes a replacement or a drain unless it is named.
    Due,
}

/// Picks from `jobs`, which are oldest first. Fails if several match.
pub(super) fn choose(mut jobs: Vec<Job>, which: &Which) -> Result<Option<Job>, JobError> {
    if matches!(which, Which::Due) {
        jobs.retain(|job| job.kind == Kind::Rollout);
    }
    // Ignore finished restorations, so that repeating the abort that started one selects the same job.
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

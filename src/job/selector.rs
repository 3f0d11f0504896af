//! This module picks the job that a command refers to when it is given no id.

use super::error::JobError;
use super::model::{Job, JobId, Kind};

/// Selects the job that a command acts on.
#[derive(Clone, Debug)]
pub enum JobSelector {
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
pub(super) fn choose(mut jobs: Vec<Job>, selector: &JobSelector) -> Result<Option<Job>, JobError> {
    if matches!(selector, JobSelector::Due) {
        jobs.retain(|job| job.kind == Kind::Rollout);
    }
    // Ignore finished restorations, so that repeating the abort that started one selects the same job.
    jobs.retain(|job| !(matches!(job.kind, Kind::Restoration { .. }) && job.status.is_finished()));
    let latest = jobs.last().map(|job| job.id.clone());
    let could_be_meant = |job: &&Job| match selector {
        JobSelector::Named(_) | JobSelector::Latest => false,
        JobSelector::Only => !job.status.is_finished() || Some(&job.id) == latest.as_ref(),
        JobSelector::Pausable => !job.status.is_finished() && job.status.stop_reason().is_none(),
        JobSelector::Due => !job.status.is_finished(),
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

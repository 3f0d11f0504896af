//! A saved plan is applied once, by one process.

use std::io;

use super::Records;
use crate::change::JournalError;
use crate::depot::Lock;
use crate::job::{JobError, JobId, SavedPlan, Which};
use crate::text;

#[derive(Debug, thiserror::Error)]
pub enum NotFirst {
    #[error("Another process is applying this plan.")]
    BeingApplied,
    #[error("This plan was already applied, by {by} at {at}. `fleetglass history` shows how that went.")]
    Applied { by: String, at: String },
    #[error("This plan was already applied, as job {0}. {status} shows how far that is.", status = .0.command("status"))]
    Started(JobId),
    #[error("Nothing was sent, since it can't be made sure that this plan is applied only once: {0}.")]
    NoLock(io::Error),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Job(#[from] JobError),
}

impl NotFirst {
    /// Otherwise it could not be told.
    pub fn is_certain(&self) -> bool {
        matches!(self, Self::BeingApplied | Self::Applied { .. } | Self::Started(_))
    }
}

impl Records {
    /// Keeps others from applying the plan for as long as it is held.
    pub async fn reserve(&self, plan: &SavedPlan) -> Result<Lock, NotFirst> {
        let name = format!("applying/{}", plan.id.file_name());
        let lock = self.with(move |records| records.depot().try_passing_lock(&name)).await;
        lock.map_err(NotFirst::NoLock)?.ok_or(NotFirst::BeingApplied)
    }

    /// An attempt that GKE turned down changed nothing, and doesn't count.
    pub async fn require_unapplied(&self, plan: &SavedPlan) -> Result<(), NotFirst> {
        let history = self.history().await?;
        if let Some(entry) =
            history.entries.iter().find(|entry| entry.id == plan.id && entry.may_have_applied())
        {
            return Err(NotFirst::Applied { by: entry.intent.user.clone(), at: text::minute(entry.at) });
        }
        match self.job(Which::Named(plan.job_id())).await {
            Ok(job) => Err(NotFirst::Started(job.id)),
            Err(JobError::Missing(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

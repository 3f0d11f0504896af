//! This module prints how a change ended.

use serde_json::json;

use crate::change::{ChangeId, Outcome, OutcomeKind};
use crate::cli::exit::{CliError, CommandResult, Exit};
use crate::cli::output::{self, Format};
use crate::fleet::{OperationId, ResourceId};
use crate::job::{Job, JobId, TaskState};
use crate::session::Session;

/// A `ChangeResult` is the line or the object that a command prints once its change has ended.
pub struct ChangeResult {
    pub id: ResultId,
    pub resource: ResourceId,
    pub operation: Option<OperationId>,
    pub outcome: Outcome,
}

/// A `ResultId` names the journal's entry for a change or, if there is none, the job.
pub enum ResultId {
    Change(ChangeId),
    Job(JobId),
}

impl ChangeResult {
    pub fn without_entry(job: &Job, resource: ResourceId, kind: OutcomeKind, detail: String) -> Self {
        Self {
            id: ResultId::Job(job.id.clone()),
            resource,
            operation: None,
            outcome: Outcome { kind, detail, cause: None },
        }
    }

    /// Returns the result of a job's last step, as the journal has it.
    pub async fn from_job(session: &Session, job: &Job, resource: ResourceId) -> Result<Self, CliError> {
        let history = session.records().history().await.map_err(CliError::failed)?;
        let last = job.tasks().last();
        let detail = last.map(|task| task.detail.clone()).unwrap_or_default();
        let mut result = Self::without_entry(job, resource, OutcomeKind::Succeeded, detail);
        let done = last.filter(|task| task.state == TaskState::Done);
        if let Some(entry) = done.and_then(|task| history.last_step_of(task.attempt.as_ref()?)) {
            result.id = ResultId::Change(entry.id.clone());
            result.operation = entry.operation.clone();
            match &entry.outcome {
                None => result.outcome.kind = OutcomeKind::Started,
                Some(outcome) if outcome.kind == OutcomeKind::Succeeded => result.outcome = outcome.clone(),
                Some(_) => {}
            }
        }
        Ok(result)
    }

    pub fn print(self, format: Format) -> CommandResult {
        let Self { id, resource, operation, outcome: Outcome { kind, detail, .. } } = self;
        let (noun, id) = match id {
            ResultId::Change(id) => ("change", id.to_string()),
            ResultId::Job(id) => ("job", id.to_string()),
        };
        let exit = match kind {
            OutcomeKind::Succeeded | OutcomeKind::Started => Exit::Success,
            OutcomeKind::Blocked => Exit::Refused,
            _ => Exit::Failed,
        };
        if format != Format::Table {
            let result = json!({"id": id, "resource": resource, "operation": operation, "outcome": kind, "detail": detail});
            output::object(format, &result)?;
        } else if exit == Exit::Success {
            output::print(&format!("{kind}: {detail} ({noun} {id})\n"))?;
        }
        if exit == Exit::Success { Ok(exit) } else { Err(exit.with_message(format!("{kind}: {detail}"))) }
    }
}

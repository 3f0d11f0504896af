//! This module describes a job in the sentences that both front ends show.

use super::JobCommand;
use super::model::{Job, Kind, Task, TaskState};
use super::status::{Status, WaitReason};
use crate::text::count;

impl Job {
    pub fn name(&self) -> String {
        let kind = match self.kind {
            Kind::Rollout => "Rollout",
            Kind::Replacement { .. } => "Replacement",
            Kind::Drain { .. } => "Drain",
            Kind::Restoration { .. } => "Restoration",
        };
        format!("{kind} {}", self.id)
    }

    /// Explains a job's status, and names the command that continues the job, if one is needed.
    pub fn explanation(&self) -> Option<String> {
        let next = match self.status {
            Status::Running(Some(WaitReason::Approval { .. }))
            | Status::Parked(WaitReason::Approval { .. })
                if self.awaits_approval() =>
            {
                format!(" {} gives the approval.", self.id.command("approve"))
            }
            Status::Interrupted | Status::Parked(_) => format!(" {} drives it.", self.id.command("resume")),
            _ => String::new(),
        };
        Some(self.status.reason()? + &next)
    }

    /// Describes a job's status, such as `Rollout 3fa9c21e has failed. The reason.`
    pub fn summary(&self) -> String {
        let summary = format!(
            "{} {}. {}",
            self.name(),
            self.status.verb_phrase(),
            self.explanation().unwrap_or_default()
        );
        summary.trim_end().into()
    }

    /// Tells the user what happens to a running job if they quit now.
    pub fn interruption_note(&self) -> String {
        if self.tasks().any(|task| task.is_drain() && task.state == TaskState::Running) {
            return format!(
                "{}: the drain stops, and its nodes stay cordoned. {} goes on.",
                self.name(),
                self.id.command("resume")
            );
        }
        let of = |state| self.tasks().filter(|task| task.state == state).count();
        format!(
            "{}: {} under way will go on in GKE, and {} will wait for {}.",
            self.name(),
            count(of(TaskState::Running), "step"),
            of(TaskState::Waiting),
            self.id.command("resume"),
        )
    }

    /// Describes the effect of an accepted pause, abort, approval or skip. `is_driven` means that a process is running the self.
    pub fn effect_of(&self, request: &JobCommand, is_driven: bool) -> String {
        let (name, resume) = (self.name(), self.id.command("resume"));
        let followed = match is_driven {
            true if self.tasks().any(Task::is_drain) => " A drain under way stops.",
            true => " Those under way are followed to their end.",
            false => "",
        };
        let next = if is_driven { String::new() } else { format!(" {resume} goes on.") };
        match request {
            JobCommand::Pause => format!("{name} starts no more steps until {resume}.{followed}"),
            JobCommand::Abort => format!("{name} starts no more steps, for good.{followed}"),
            JobCommand::Approve { .. } => {
                format!("{name} may start its next wave, once the gate passes.{next}")
            }
            JobCommand::Skip(id) => {
                format!("{name} starts no more steps on {id}, and its gate ignores it.{next}")
            }
        }
    }
}

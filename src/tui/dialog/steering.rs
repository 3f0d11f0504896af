//! What can be done to a stored job from the dashboard.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::field::{Field, Name};
use super::offer::{Command, Offered};
use crate::change::Guard;
use crate::fleet::ResourceId;
use crate::job::{Halt, Job, Kind, Orders, Refusal, Request, Status};
use crate::report::{self, Block, Cell};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steering {
    Approve,
    Resume,
    Pause,
    Skip,
    Abort,
}

impl Steering {
    pub fn name(self) -> &'static str {
        match self {
            Self::Approve => "Approve the next wave",
            Self::Resume => "Resume",
            Self::Pause => "Pause",
            Self::Skip => "Skip a cluster or pool",
            Self::Abort => "Abort",
        }
    }

    /// Those that a job can take as it stands. Read-only mode allows only stopping it.
    pub fn open_to(job: &Job, is_read_only: bool) -> Vec<(char, Self)> {
        let all = [
            ('a', Self::Approve, !is_read_only && job.awaits_approval()),
            ('r', Self::Resume, !is_read_only && !job.status.is_running()),
            ('p', Self::Pause, job.status.halt().is_none()),
            ('s', Self::Skip, !is_read_only),
            ('X', Self::Abort, !(is_read_only && job.replaces_pools())),
        ];
        let open = all.into_iter().filter(|(.., applies)| *applies && !job.status.is_over());
        open.map(|(letter, steering, _)| (letter, steering)).collect()
    }

    pub(super) fn fields(self, job: &Job) -> Vec<Field> {
        if self != Self::Skip {
            return Vec::new();
        }
        let stopped_at = job.status.halt().and_then(Halt::resource).map(|id| id.to_string());
        vec![Field::choice(Name::Skipped, job.skippable(), &stopped_at.unwrap_or_default())]
    }

    /// `skipped` is the form's answer, where it has that field.
    pub(super) fn offer(
        self,
        job: &Job,
        skipped: Option<ResourceId>,
        now: Timestamp,
    ) -> Result<Offered, Refusal> {
        let request = match self {
            Self::Resume => None,
            Self::Approve => Some(job.approval(now)?),
            Self::Pause => Some(Request::Pause),
            Self::Skip => skipped.map(Request::Skip),
            Self::Abort => Some(Request::Abort),
        };
        let stopped_at =
            job.status.halt().filter(|_| self == Self::Resume).map(Halt::risks).unwrap_or_default();
        let risks: BTreeSet<Guard> = stopped_at.iter().map(|risk| risk.guard).collect();
        // An approval means "go on", unless something else has stopped the job.
        let drives = self == Self::Resume
            || (self == Self::Approve && matches!(job.status, Status::Parked(_) | Status::Interrupted));
        let orders = drives.then(|| Orders { accept: risks.clone(), ..Orders::default() });
        let mut page = vec![Block::Text(Cell::plain(self.consequence(job)))];
        page.extend(report::job::page(job));
        Ok(Offered::Steering { page, risks, command: Command { job: job.id.clone(), request, orders } })
    }

    fn consequence(self, job: &Job) -> &'static str {
        match self {
            Self::Approve if job.kind != Kind::Rollout => "The old pool is deleted, once the gate passes.",
            Self::Approve => "The next wave starts, once any soak is over and the gate passes.",
            Self::Resume => {
                "This dashboard drives it on. The gate comes first, and a failed step is tried anew."
            }
            Self::Pause => {
                "No more steps start until it is resumed. Those under way are followed to their end."
            }
            Self::Skip if job.is_migration() => {
                "It gets no more steps, and the gate no longer looks at it. An old pool is uncordoned, and gets its autoscaler back."
            }
            Self::Skip => "It gets no more steps, and the gate no longer looks at it, even if it is broken.",
            Self::Abort if job.is_migration() => {
                "No more steps start, for good. An old pool that is still there is uncordoned, and gets its autoscaler back."
            }
            Self::Abort => "No more steps start, for good. Nothing is undone.",
        }
    }
}

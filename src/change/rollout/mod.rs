//! A rollout is an ordered list of ordinary plans, in waves. Each passes the guards again, on fresh
//! data, when its turn comes.

mod health;
mod planner;
mod runner;
mod store;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use health::Health;
pub use planner::{Goal, Proposal, read_facts};
pub use runner::Runner;
pub use store::{Request, Store};

use super::{Change, ChangeId, Guard};
use crate::fleet::ResourceId;

/// As it is stored. docs/formats.md describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    version: u32,
    pub id: ChangeId,
    pub title: String,
    pub created: Timestamp,
    endpoint: String,
    /// Another context has another identity, and may not be read-only where this one is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    pub pace: Pace,
    pub state: State,
    /// Why it stopped, or what it is waiting for.
    pub reason: String,
    pub waves: Vec<Wave>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// Clusters at once. A cluster's own steps always go one by one.
    pub max_parallel: usize,
    pub soak_seconds: u64,
    /// Start steps only inside each cluster's maintenance window.
    pub in_window: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Running,
    Paused,
    Failed,
    Aborted,
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wave {
    /// Each cluster's steps are together, and in order.
    pub tasks: Vec<Task>,
    /// The soak runs from here.
    pub ended: Option<Timestamp>,
}

/// One step, which is one request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub resource: ResourceId,
    change: Change,
    pub title: String,
    /// How many nodes it recreates, where that is known.
    pub recreates: Option<u32>,
    pub accepted: BTreeSet<Guard>,
    pub state: TaskState,
    pub detail: String,
    /// Stored before the executor is called, so that the journal can say what became of it.
    attempt: Option<ChangeId>,
    /// The critical rules that already fired on its cluster.
    known_trouble: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TaskState {
    Waiting,
    Running,
    Done,
    /// It was already so when its turn came.
    Skipped,
    Failed,
}

impl Default for Pace {
    fn default() -> Self {
        Self { max_parallel: 4, soak_seconds: 0, in_window: false }
    }
}

impl Task {
    pub fn is_over(&self) -> bool {
        matches!(self.state, TaskState::Done | TaskState::Skipped)
    }
}

impl Rollout {
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.waves.iter().flat_map(|wave| &wave.tasks)
    }

    /// Steps that are over, and steps in all.
    pub fn progress(&self) -> (u32, u32) {
        (self.tasks().filter(|task| task.is_over()).count() as u32, self.tasks().count() as u32)
    }

    /// `Rollout 3fa9c21e has failed. The reason.`
    pub fn standing(&self) -> String {
        let verb = if self.state == State::Failed { "has" } else { "is" };
        format!("Rollout {} {verb} {}. {}", self.id.as_str(), self.state, self.reason).trim_end().into()
    }

    /// What quitting now means.
    pub fn farewell(&self) -> String {
        let of = |state| self.tasks().filter(|task| task.state == state).count();
        format!(
            "Rollout {id}: {} under way will go on in GKE, and {} will wait for {}.",
            crate::text::count(of(TaskState::Running), "step"),
            of(TaskState::Waiting),
            self.id.resume_command(),
            id = self.id.as_str(),
        )
    }
}

#[cfg(test)]
mod tests;

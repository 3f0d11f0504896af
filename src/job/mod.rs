//! This module runs multi-step work that survives the process. A planner makes a [`Proposal`], confirming that yields a
//! stored [`Job`], and the [`Runner`] executes its stages. The process that runs a job is called its driver.

mod choice;
mod command;
mod drain;
mod events;
mod health;
mod leftovers;
mod migration;
mod model;
mod proposal;
mod replacement;
mod restoration;
mod review;
pub mod rollout;
mod runner;
mod saved_plan;
mod status;
mod store;
mod vitals;

pub use choice::Which;
pub use command::{GateCommand, NotAllowed};
pub use events::{Refusal, Request};
pub use leftovers::leftovers;
pub use model::{Approver, Job, JobId, Kind, Pace, Task, TaskState, Wave};
pub use proposal::{Needless, Origin, Proposal};
pub use replacement::{Deletion, Earlier, Replacement, Substitution};
pub use runner::{Extent, Orders, Runner, Services};
pub use saved_plan::{Asked, Gate, SavedPlan, Substance};
pub use status::{Halt, Status, Wait};
pub use store::{JobError, Listing, Store};

#[cfg(test)]
mod tests;

//! Every command that changes something: plan, show, confirm, run.

pub mod apply;
mod args;
mod draining;
mod driving;
mod preparing;
pub mod replace;
pub mod rollout;
mod saving;
mod single;

pub use args::{Command, seconds};
pub use single::run;

//! Every command that changes something: plan, show, confirm, run.

mod args;
mod draining;
mod driving;
mod preparing;
pub mod replace;
pub mod rollout;
mod single;

pub use args::{Command, seconds};
pub use single::run;

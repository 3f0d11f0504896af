//! `rollout`: one reviewed plan over many clusters.

mod args;
mod start;
mod steer;

pub use args::Command;

use crate::change::Change;
use crate::cli::exit::Done;
use crate::cli::setup::Setup;
use crate::job::rollout::Goal;

pub async fn run(setup: &Setup, command: Command) -> Done {
    match command {
        Command::Upgrade { to, how } => start::start(setup, Goal::Upgrade(to), how).await,
        Command::Set { assignments, how } => {
            start::start(setup, Goal::Apply(Change::Set(assignments)), how).await
        }
        Command::Replace { edits, how } => start::start(setup, Goal::Replace(edits), how).await,
        Command::List => steer::list(setup).await,
        Command::Status(which) => steer::status(setup, which).await,
        Command::Resume(arguments) => steer::resume(setup, arguments).await,
        Command::Pause(which) => steer::pause(setup, which).await,
        Command::Abort(which) => steer::abort(setup, which).await,
        Command::Approve(which) => steer::approve(setup, which).await,
        Command::Skip { id, which } => steer::skip(setup, &id, which).await,
    }
}

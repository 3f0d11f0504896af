//! `rollout`: one reviewed plan over many clusters.

mod args;
mod start;
mod steer;

pub use args::Command;
pub use start::apply;

use crate::change::{Change, Draining};
use crate::cli::exit::{Done, Failure};
use crate::cli::setup::Setup;
use crate::job::rollout::Goal;

pub async fn run(setup: &Setup, command: Command) -> Done {
    if let Some(advice) = command.without_filter().filter(|_| setup.filter.is_empty()) {
        return Err(Failure::usage(advice));
    }
    let apply = |change, how| Box::pin(start::start(setup, Some(Goal::Apply(change)), how));
    match command {
        Command::Upgrade { to, how } => start::start(setup, Some(Goal::Upgrade(to)), how).await,
        Command::Replace { edits, how, .. } => start::start(setup, Some(Goal::Replace(edits)), how).await,
        Command::Restore(how) => start::start(setup, None, how).await,
        Command::Set { assignments, how, .. } => apply(Change::Set(assignments), how).await,
        Command::Freeze { hold, how } => {
            let change = hold.change(setup.clock.now()).map_err(Failure::usage)?;
            apply(how.consent.pinned(change, setup.clock.now()), how).await
        }
        Command::Thaw { name, how } => apply(Change::RemoveExclusion(name), how).await,
        Command::Resize { size, how } => apply(size.change().map_err(Failure::usage)?, how).await,
        Command::Autoscale { limits, how } => start::start(setup, Some(limits.goal()), how).await,
        Command::ClosePort(how) => apply(Change::ClosePort, how).await,
        Command::Cordon(how) => apply(Change::Cordon(Vec::new()), how).await,
        Command::Uncordon(how) => apply(Change::Uncordon(Vec::new()), how).await,
        Command::Drain(how) => apply(Change::Drain(Draining::default()), how).await,
        Command::DeletePool(how) => apply(Change::DeletePool, how).await,
        Command::List => steer::list(setup).await,
        Command::Status(which) => steer::status(setup, which).await,
        Command::Resume(arguments) => steer::resume(setup, arguments).await,
        Command::Pause(which) => steer::pause(setup, which).await,
        Command::Abort(which) => steer::abort(setup, which).await,
        Command::Approve(which) => steer::approve(setup, which).await,
        Command::Skip { id, which } => steer::skip(setup, &id, which).await,
    }
}

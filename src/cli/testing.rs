//! This module gives the command line's requests to the test that compares them with the dashboard's.

use clap::Subcommand;

use super::args::{self, Command};
use super::change;
use crate::fleet::Filter;
use crate::session::{Request, Session};

/// Returns the name of every command that makes a request, such as `resize` or `rollout resize`.
pub fn changing_commands() -> Vec<String> {
    let single = change::Command::augment_subcommands(clap::Command::new(""));
    let rollouts = change::rollout::Start::augment_subcommands(clap::Command::new(""));
    let single = single.get_subcommands().map(|command| command.get_name().to_owned());
    let rollouts = rollouts.get_subcommands().map(|command| format!("rollout {}", command.get_name()));
    single.chain(rollouts).chain(["replace".into()]).collect()
}

/// Returns the request that a command line makes.
pub async fn parse_request(session: impl FnOnce(Filter) -> Session, line: &str) -> (Session, Request) {
    let words = shlex::split(&format!("fleetglass {line} --dry-run")).unwrap();
    let (options, command) = args::parse(words.into_iter().map(Into::into)).unwrap();
    let session = session(options.for_session().unwrap().filter);
    let request = match command.unwrap() {
        Command::Change(command) => Box::pin(change::single::request(&session, command)).await.unwrap().0,
        Command::Undo(arguments) => session.undo_request(arguments.change.as_deref()).await.unwrap(),
        Command::Replace(arguments) => {
            Box::pin(change::replace::request(&session, arguments)).await.unwrap().0
        }
        Command::Rollout { command: change::rollout::Command::Start(start) } => {
            Box::pin(change::rollout::request(&session, start)).await.unwrap().0
        }
        other => unreachable!("{other:?} changes nothing"),
    };
    (session, request)
}

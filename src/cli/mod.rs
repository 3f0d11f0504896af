//! The command line: arguments, one file for each kind of command, and output formats.

mod args;
mod calendar;
mod change;
mod check;
mod cloud;
mod configure;
mod dashboard;
mod describe;
mod doctor;
mod drift;
mod exit;
mod files;
mod get;
mod handover;
mod history;
mod inside;
mod logging;
mod manual;
mod options;
mod output;
mod progress;
mod prompt;
mod reading;
mod setup;
mod signals;
mod simulate;
mod timeline;

use std::ffi::OsString;
use std::process::ExitCode;

use args::Command;
use exit::{Done, Exit, Failure};
use options::Options;
#[cfg(test)]
pub use setup::DEMO_SOURCES;
use setup::Setup;

/// Runs the `fleetglass` command with these arguments, the first of which is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let (options, command) = match args::parse(arguments) {
        Ok(parsed) => parsed,
        Err(error) => {
            error.print().ok();
            return if error.use_stderr() { Exit::Usage } else { Exit::Done }.into();
        }
    };
    let result = runtime(command.is_none()).map_err(Failure::failed).and_then(|runtime| {
        let result = runtime.block_on(dispatch(options, command));
        crate::connection::end_leases();
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    logging::flush();
    result.unwrap_or_else(output::report).into()
}

/// The dashboard draws on the main thread, and gives its background work a lower priority where threads have their own.
fn runtime(is_dashboard: bool) -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if is_dashboard {
        builder.on_thread_start(|| {
            #[cfg(target_os = "linux")]
            rustix::process::nice(10).ok();
        });
    }
    builder.enable_all().build()
}

async fn dispatch(options: Options, command: Option<Command>) -> Done {
    if options.format().is_evidence() && !command.as_ref().is_some_and(Command::gives_evidence) {
        return Err(Failure::usage("Only the results of check and drift can be written as SARIF or JUnit."));
    }
    let setup = async || Setup::new(options.clone()).await;
    match command {
        None => dashboard::run(setup().await?.into()).await,
        Some(Command::Get { what }) => get::run(&setup().await?, what).await,
        Some(Command::Describe { id, cloud }) => describe::run(&setup().await?, &id, cloud).await,
        Some(Command::Check(arguments)) => check::run(&setup().await?, &arguments).await,
        Some(Command::Change(command)) => change::run(&setup().await?, command).await,
        Some(Command::Replace(arguments)) => change::replace::run(&setup().await?, arguments).await,
        Some(Command::Apply(arguments)) => change::apply::run(options, arguments).await,
        Some(Command::Rollout { command }) => change::rollout::run(&setup().await?, command).await,
        Some(Command::Drift(command)) => drift::run(&setup().await?, command).await,
        Some(Command::Timeline(arguments)) => timeline::run(&setup().await?, &arguments).await,
        Some(Command::Report(arguments)) => handover::run(&setup().await?, &arguments).await,
        Some(Command::Calendar(arguments)) => calendar::run(&setup().await?, &arguments).await,
        Some(Command::History(arguments)) => history::show(&setup().await?, &arguments).await,
        Some(Command::Wait) => history::wait(&setup().await?).await,
        Some(Command::Doctor) => doctor::run(options).await,
        Some(Command::Config { command }) => configure::run(options, command).await,
        Some(Command::Completions { shell }) => manual::completions(shell),
        Some(Command::Man { into }) => manual::man(into.as_deref()),
        Some(Command::KubeToken) => dashboard::kube_token(&setup().await?).await,
        Some(Command::Sim(arguments)) => simulate::run(&options, arguments).await,
    }
}

//! This module runs `apply`, which sends a saved plan if it is still valid.

use std::path::PathBuf;

use super::args::{ConfirmArgs, guard};
use super::submit;
use crate::change::Guard;
use crate::cli::exit::CommandResult;
use crate::cli::options::Options;
use crate::session::{Purpose, SavedPlan};

// These are the arguments of `apply`.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  fleetglass resize checkout-eu/web --per-zone 3 --save-plan web.json\n  fleetglass apply web.json"
)]
pub struct Arguments {
    /// What --save-plan wrote; - is standard input
    file: PathBuf,
    /// Show it, check that it still holds, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Don't ask for confirmation; each risk still needs --accept
    #[arg(long, short)]
    yes: bool,
    /// Accept a risk that the file shows, by its id, such as big-shrink
    #[arg(long, value_name = "GUARD", value_delimiter = ',', value_parser = guard)]
    accept: Vec<Guard>,
    /// Return once GKE has the last request; a rollout or a drain is only stored
    #[arg(long)]
    no_wait: bool,
    /// Let the plan's gate command run here; it must be the identical command
    #[arg(long, value_name = "CMD")]
    gate_command: Vec<String>,
}

pub async fn run(options: &Options, arguments: Arguments) -> CommandResult {
    let Arguments { file, dry_run, yes, accept, no_wait, gate_command } = arguments;
    let plan = SavedPlan::read(&file)?;
    let session = options.open(plan.adjust(options.for_session()?)).await?;
    let flags = ConfirmArgs { dry_run, save_plan: None, yes, accept, no_wait };
    flags.begin_single(&session).await?;
    let purpose = if dry_run { Purpose::Review } else { Purpose::Send };
    let preview = session.prepare_saved(plan, purpose, &gate_command).await?;
    submit::preview(&session, options.format(), preview, &flags).await
}

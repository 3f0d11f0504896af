//! This module runs `replace`, which changes what can't be changed in place by moving to a new pool.

use super::args::ConfirmArgs;
use super::submit;
use crate::change::Assignment;
use crate::cli::exit::{CliError, CommandResult};
use crate::cli::output::Format;
use crate::fleet::IdQuery;
use crate::job::{DeletionConsent, ReplacementSpec};
use crate::session::{Request, Session};
use crate::text::parse_seconds;

// These are the arguments of `replace`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fleetglass replace checkout-eu/web sandbox=gvisor --name web-sandboxed")]
pub struct Arguments {
    /// The pool
    id: IdQuery,
    /// Settings to change in the new pool
    #[arg(value_name = "PATH=VALUE", required = true)]
    edits: Vec<Assignment>,
    /// The new pool's name [default: the old one's, with a number]
    #[arg(long)]
    name: Option<String>,
    /// How long to watch the new pool before the old one is deleted [default: 10m after a drain]
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds)]
    soak: Option<u64>,
    #[command(flatten)]
    flags: ConfirmArgs,
}

pub async fn request(session: &Session, arguments: Arguments) -> Result<(Request, ConfirmArgs), CliError> {
    let Arguments { id, edits, name, soak, flags } = arguments;
    flags.begin_single(session).await?;
    let old = session.pool_to_replace(&id, flags.is_unattended()).await?;
    // An interactive user is asked about the deletion's risks later, just before the old pool is deleted.
    let deletion =
        if flags.yes || flags.dry_run { DeletionConsent::Agreed } else { DeletionConsent::Undecided };
    Ok((Request::Replace { spec: ReplacementSpec { old, name, edits }, soak_seconds: soak, deletion }, flags))
}

pub async fn run(session: &Session, format: Format, arguments: Arguments) -> CommandResult {
    let (request, flags) = request(session, arguments).await?;
    submit::request(session, format, &request, &flags).await
}

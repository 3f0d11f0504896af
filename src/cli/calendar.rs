//! `calendar`: what GKE will do next.

use super::exit::{Done, Exit};
use super::output;
use super::reading::{exit_for, require_something};
use super::setup::Setup;
use crate::connection::Depth;
use crate::fleet::calendar::Occasion;
use crate::report::calendar;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fleetglass calendar --weeks 2 --filter label.env=prod")]
pub struct Arguments {
    /// How far ahead to look
    #[arg(long, value_name = "N", default_value_t = calendar::USUAL_WEEKS, value_parser = clap::value_parser!(u8).range(1..=52))]
    weeks: u8,
}

pub async fn run(setup: &Setup, arguments: &Arguments) -> Done {
    let (snapshot, filter) = setup.fleet(Depth::Everything).await?;
    require_something(&snapshot)?;
    let now = setup.clock.now();
    let mut rows = calendar::rows(&snapshot, now, arguments.weeks);
    rows.retain(|one| calendar::passes(one, &filter, &snapshot));
    output::rows(setup.options.format(), &calendar::columns(), &rows, now)?;
    let lacks_some = !setup.is_saved() && rows.iter().any(|one| one.occasion == Occasion::Unknown);
    Ok(if lacks_some { Exit::Partial } else { exit_for(&snapshot) })
}

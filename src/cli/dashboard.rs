//! No command: the dashboard.

use std::io::{self, IsTerminal};

use super::exit::{Done, Exit, Failure};
use super::output;
use super::setup::Setup;
use crate::poll::Depth;
use crate::tui::{self, Settings, Source};

pub async fn run(setup: &Setup) -> Done {
    let source = match setup.is_saved() {
        true => Source::Saved(setup.saved()?),
        false => {
            let (polling, executor) =
                (setup.polling(Depth::Everything).await?, setup.executor().await?.clone());
            let cache = setup.cache(&executor, &polling.scope);
            Source::Live { polling, executor, rollouts: setup.rollouts(), cache }
        }
    };
    if !io::stdout().is_terminal() {
        return Err(Failure::usage(
            "The dashboard needs a terminal. For a script, try `fleetglass get pools -o json`.",
        ));
    }
    // What was asked for by flag must load. The config's sources load in the background.
    let loader = setup.loader()?;
    if !setup.options.against.is_empty() {
        setup.policy.sources.set(loader.load().map_err(Failure::failed)?);
    }
    let settings = Settings {
        loader,
        drift: setup.config.drift.clone(),
        label: setup.label(),
        policy: setup.policy.clone(),
        checker: setup.checker.clone(),
        filter: setup.options.filter(),
        extra_columns: setup.config.settings_columns.clone(),
        clock: setup.clock.clone(),
        most_rows_in_place: tui::MOST_ROWS_IN_PLACE,
    };
    let farewell = tui::run(settings, source)
        .await
        .map_err(|error| Failure::failed(format!("The terminal failed: {error}.")))?;
    farewell.iter().filter(|_| !setup.options.is_demo()).for_each(output::say);
    Ok(Exit::Done)
}

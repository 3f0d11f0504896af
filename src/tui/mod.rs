//! The dashboard. [`App`] holds the state and never waits: it takes [`Event`]s and asks for
//! [`Effect`]s, which the [`Driver`] carries out in the background.

mod analyst;
mod app;
mod chrome;
mod dialog;
mod driver;
mod event;
mod grid;
mod help;
pub mod keymap;
mod menu;
mod paint;
mod prompt;
mod rows;
mod terminal;
mod tracker;
mod views;

use std::io;

use app::App;
use driver::Driver;
pub use driver::Source;
use event::{Effect, Event};

use crate::change::Policy;
use crate::checks::Checker;
use crate::clock::Clock;
use crate::fleet::Filter;

pub struct Settings {
    /// What the header calls this fleet.
    pub label: Option<String>,
    pub policy: Policy,
    pub checker: Checker,
    pub loader: crate::drift::Loader,
    pub drift: crate::config::DriftConfig,
    pub filter: Filter,
    pub extra_columns: Vec<String>,
    pub clock: Clock,
    /// With more clusters, pools and operations than this, rows are arranged in the background.
    pub most_rows_in_place: usize,
}

/// About as many as are filtered and sorted within a frame.
pub const MOST_ROWS_IN_PLACE: usize = 500;

/// Runs until the user quits or the terminal goes away. Returns what to say about changes that go on.
pub async fn run(settings: Settings, source: Source) -> io::Result<Vec<String>> {
    let (mut driver, mut events) = Driver::start(source, &settings);
    let mut app = App::new(settings);
    let mut screen = terminal::Screen::open(driver.sender())?;
    let mut batch = vec![Event::Resized];
    loop {
        let is_input =
            batch.iter().any(|event| matches!(event, Event::Key(..) | Event::Paste(_) | Event::Resized));
        for effect in batch.drain(..).flat_map(|event| app.update(event)).collect::<Vec<_>>() {
            match effect {
                Effect::Quit => return Ok(app.farewell()),
                effect => driver.perform(effect),
            }
        }
        screen.draw(is_input, |frame| app.draw(frame))?;
        events.recv_many(&mut batch, 256).await;
    }
}

#[cfg(test)]
mod tests;

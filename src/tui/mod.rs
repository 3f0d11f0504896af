//! The dashboard. [`App`] holds the state and never waits: it takes [`Event`]s and asks for
//! [`Effect`]s, which the [`Driver`] carries out in the background.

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
}

/// Runs until the user quits or the terminal goes away. Returns what to say about changes that go on.
pub async fn run(settings: Settings, source: Source) -> io::Result<Vec<String>> {
    let (mut driver, mut events) = Driver::start(source, &settings);
    let mut app = App::new(settings);
    let mut screen = terminal::Screen::open(driver.sender())?;
    loop {
        screen.draw(|frame| app.draw(frame))?;
        let mut batch = Vec::new();
        events.recv_many(&mut batch, 256).await;
        for effect in batch.into_iter().flat_map(|event| app.update(event)).collect::<Vec<_>>() {
            match effect {
                Effect::Quit => return Ok(app.farewell()),
                effect => driver.perform(effect),
            }
        }
    }
}

#[cfg(test)]
mod tests;

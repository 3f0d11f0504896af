//! The dashboard. [`app::App`] holds the state and never waits: it takes [`event::Event`]s and asks for
//! [`event::Effect`]s, which the [`driver::Driver`] carries out in the background.

pub mod actions;
mod alerts;
mod analysis;
mod analyst;
mod app;
mod appearance;
mod chooser;
mod chrome;
mod completion;
mod connectors;
mod dialog;
mod driver;
mod event;
mod flashes;
mod focus;
mod grid;
mod grouping;
mod health;
mod help;
mod interest;
mod keymap;
mod kubeconfig;
mod live;
mod menu;
mod outside;
mod paint;
mod palette;
mod preferences;
mod program;
mod prompt;
mod rows;
mod session;
mod settings;
mod shell;
mod terminal;
mod ticket;
mod tracker;
mod view;
mod views;

pub use kubeconfig::KubeAccess;
pub use preferences::{Overrides, Preferences};
pub use session::run;
pub use settings::{ContextChoice, MOST_ROWS_IN_PLACE, Settings};

#[cfg(test)]
mod tests;

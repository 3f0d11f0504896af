//! A terminal dashboard for a fleet of Google Kubernetes Engine clusters.
//!
//! The command line is the product's interface; the library offers only [`run`].
//! `docs/architecture.md` is the map of the modules below.

// The futures that hold the SDK's clients are nested deeply.
#![recursion_limit = "256"]

mod change;
mod checks;
mod cli;
mod clock;
mod config;
mod connection;
mod depot;
mod drift;
mod files;
mod fleet;
mod gcp;
mod job;
mod kubernetes;
mod poll;
mod process_group;
#[cfg(test)]
mod reference;
mod report;
mod saved;
mod schema;
mod sim;
#[cfg(test)]
mod testing;
mod text;
mod tui;

pub use cli::run;

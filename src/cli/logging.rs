//! The log: a private file for each day, never the screen.

use std::path::Path;

use tracing::Level;
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const DAYS_KEPT: usize = 7;

/// A log that can't be written is no reason to stop.
pub fn start(folder: &Path) {
    let builder = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(DAYS_KEPT);
    let builder = builder.filename_prefix("fleetglass").filename_suffix("log");
    let Some(file) = crate::private::create_folder(folder).ok().and_then(|()| builder.build(folder).ok())
    else {
        return;
    };
    // Only our own events: the SDK's may hold requests and their headers.
    let level = std::env::var("FLEETGLASS_LOG").ok().and_then(|level| level.parse().ok());
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level.unwrap_or(Level::INFO));
    let lines = tracing_subscriber::fmt::layer().with_writer(file).log_internal_errors(false);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours)).ok();
}

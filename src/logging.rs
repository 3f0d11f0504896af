//! This module writes the log to one private file for each day. Nothing is logged to the terminal.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const DAYS_KEPT: usize = 7;
/// Once this many lines are queued, further lines are dropped, so that a slow disk blocks nothing.
const MAX_QUEUED_LINES: usize = 16_384;

/// This guard keeps the thread that writes the log running.
static WRITER: Mutex<Option<WorkerGuard>> = Mutex::new(None);

/// Opens the log, unless it is already open. If the log can't be written, the program runs without one.
pub fn start(folder: &Path) {
    let mut writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner);
    if writer.is_some() {
        return;
    }
    let builder = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(DAYS_KEPT);
    let builder = builder.filename_prefix("fleetglass").filename_suffix("log");
    if crate::files::private::create_folder(folder).is_err() {
        return;
    }
    let Ok(file) = builder.build(folder) else { return };
    let (queue, guard) = NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES).finish(file);
    *writer = Some(guard);
    // Log only this crate's events, because the SDK's may contain requests and their headers.
    let level = std::env::var("FLEETGLASS_LOG").ok().and_then(|level| level.parse().ok());
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level.unwrap_or(Level::INFO));
    let lines = tracing_subscriber::fmt::layer().with_writer(queue).log_internal_errors(false);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours)).ok();
}

/// Writes the queued lines and closes the log. It waits for about a second at most.
pub fn flush() {
    drop(WRITER.lock().unwrap_or_else(PoisonError::into_inner).take());
}

//! The log: a private file for each day, never the screen.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const DAYS_KEPT: usize = 7;
/// If the disk falls further behind than this, lines are dropped, so that nothing waits for it.
const MOST_LINES_QUEUED: usize = 16_384;

/// The thread that writes the log, while there is one.
static WRITER: Mutex<Option<WorkerGuard>> = Mutex::new(None);

/// Does nothing once the log is open. A log that can't be written is no reason to stop.
pub fn start(folder: &Path) {
    let mut writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner);
    if writer.is_some() {
        return;
    }
    let builder = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(DAYS_KEPT);
    let builder = builder.filename_prefix("fleetglass").filename_suffix("log");
    let Some(file) =
        crate::files::private::create_folder(folder).ok().and_then(|()| builder.build(folder).ok())
    else {
        return;
    };
    let (queue, guard) = NonBlockingBuilder::default().buffered_lines_limit(MOST_LINES_QUEUED).finish(file);
    *writer = Some(guard);
    // Only our own events: the SDK's may hold requests and their headers.
    let level = std::env::var("FLEETGLASS_LOG").ok().and_then(|level| level.parse().ok());
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level.unwrap_or(Level::INFO));
    let lines = tracing_subscriber::fmt::layer().with_writer(queue).log_internal_errors(false);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours)).ok();
}

/// Writes what is queued, and closes the log. It waits for about a second at most.
pub fn flush() {
    drop(WRITER.lock().unwrap_or_else(PoisonError::into_inner).take());
}

//! This module waits for the signals that tell a command to stop.

use super::exit::Exit;

/// Returns on Ctrl-C, or on the SIGTERM with which a scheduler ends a run. Catching them lets the command
/// report where it stopped, kill its gate command and release its lease.
pub async fn interruption() -> Exit {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => Exit::Failed,
        () = termination() => Exit::Terminated,
    }
}

async fn termination() {
    #[cfg(unix)]
    if let Ok(mut signals) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        signals.recv().await;
        return;
    }
    std::future::pending().await
}

//! Being told to stop.

use super::exit::Exit;

/// Returns at Ctrl-C, or at the SIGTERM with which a scheduler ends a run. Either way the command
/// can then say where it stopped, end its gate command and give back its lease.
pub async fn interruption() -> Exit {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => Exit::Failed,
        () = termination() => Exit::Terminated,
    }
}

async fn termination() {
    #[cfg(unix)]
    if let Ok(mut arrivals) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        arrivals.recv().await;
        return;
    }
    std::future::pending().await
}

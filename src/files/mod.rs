//! This module provides size-limited reads, atomic owner-only writes, and versioned file formats.
//! All of it blocks, so async code calls it through [`off_thread`].

pub mod documents;
mod format;
pub mod limited;
mod output;
pub mod private;

pub use format::{Format, FormatError};
pub use output::{OutputFile, WriteError};

/// Runs blocking work on tokio's blocking pool, so that it delays neither the UI nor other tasks.
///
/// A panic in `work` propagates to the caller. If the runtime shuts down before `work` starts, this never returns.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_runs_on_another_thread_and_its_panic_reaches_the_caller() {
        let here = std::thread::current().id();
        assert_ne!(off_thread(|| std::thread::current().id()).await, here);
        let caller = tokio::spawn(off_thread(|| panic!("in the work")));
        let Err(ended): Result<(), _> = caller.await else { panic!("it returned") };
        assert_eq!(ended.into_panic().downcast_ref(), Some(&"in the work"));
    }
}

//! This module provides a replaceable clock, so that tests neither depend on the date nor wait for real time to pass.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

/// A `Clock` supplies the current time, and the interval at which waiting code polls.
#[derive(Clone)]
pub struct Clock {
    now: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// The pause between two checks of something that is being waited for.
    poll_interval: Duration,
}

impl Clock {
    pub fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { now: Arc::new(now), poll_interval: Duration::from_secs(1) }
    }

    pub fn system() -> Self {
        Self::new(Timestamp::now)
    }

    #[cfg(test)]
    pub fn with_poll_interval(self, beat: Duration) -> Self {
        Self { poll_interval: beat, ..self }
    }

    pub fn now(&self) -> Timestamp {
        (self.now)()
    }

    pub fn poll_interval(&self) -> Duration {
        self.poll_interval
    }

    /// Sleeps for one poll interval.
    pub async fn pause(&self) {
        tokio::time::sleep(self.poll_interval).await;
    }
}

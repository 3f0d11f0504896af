//! This module provides a replaceable clock, so that tests neither depend on the date nor wait for real time to pass.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

/// A `Clock` supplies the current time, and the interval at which waiting code polls.
#[derive(Clone)]
pub struct Clock {
    now: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// The pause between two checks of something that is being waited for.
    beat: Duration,
}

impl Clock {
    pub fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { now: Arc::new(now), beat: Duration::from_secs(1) }
    }

    pub fn system() -> Self {
        Self::new(Timestamp::now)
    }

    #[cfg(test)]
    pub fn with_beat(self, beat: Duration) -> Self {
        Self { beat, ..self }
    }

    pub fn now(&self) -> Timestamp {
        (self.now)()
    }

    pub fn beat(&self) -> Duration {
        self.beat
    }

    /// Sleeps for one poll interval.
    pub async fn pause(&self) {
        tokio::time::sleep(self.beat).await;
    }
}

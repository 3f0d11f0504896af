//! This module keeps reads within Google's rate limits: it tracks `Retry-After` periods, and spaces out reads from Cloud Logging.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::errors::Service;
use crate::fleet::{Problem, ProjectId};

/// Google allows 60 reads a minute, shared with the user's other tools. Reads of all projects may be charged to one quota project.
pub const LOG_READS_PER_MINUTE: usize = 40;
const MINUTE: Duration = Duration::from_secs(60);

type BackoffMap = HashMap<(Service, Option<ProjectId>), (Instant, Problem)>;

/// Records, for each API and project, when its `Retry-After` expires and the error that came with it.
#[derive(Default)]
pub struct Backoffs(Mutex<BackoffMap>);

impl Backoffs {
    pub fn current(&self) -> MutexGuard<'_, BackoffMap> {
        let mut backoffs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        backoffs.retain(|_, (until, _)| *until > Instant::now());
        backoffs
    }
}

/// Limits the rate of Logging reads, by keeping the times of the most recent ones.
#[derive(Default)]
pub struct LogRateLimiter(tokio::sync::Mutex<VecDeque<Instant>>);

impl LogRateLimiter {
    pub async fn acquire(&self) {
        let mut reads = self.0.lock().await;
        if reads.len() == LOG_READS_PER_MINUTE
            && let Some(oldest) = reads.pop_front()
        {
            sleep_until(oldest + MINUTE).await;
        }
        reads.push_back(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_read_beyond_the_minutes_share_waits() {
        let limiter = LogRateLimiter::default();
        let at_once =
            (0..60).take_while(|_| tokio::task::unconstrained(limiter.acquire()).now_or_never().is_some());
        assert_eq!(at_once.count(), LOG_READS_PER_MINUTE);
    }
}

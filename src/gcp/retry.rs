//! This module runs every read: it applies the socket limit and the timeout, retries transient failures and obeys `Retry-After`.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use google_cloud_gax::error::Error;
use tokio::time::{Instant, sleep_until, timeout};

use super::Reader;
use super::errors::{self, Attempt, Service};
use super::plain::TooLarge;
use super::replies::Reply;
use crate::fleet::{Cause, Problem, ProjectId};

/// The pauses before a read's second and third try.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
/// Caps `Retry-After`, so that one wrong header can't stop a project from being read indefinitely.
const LONGEST_HOLD: Duration = Duration::from_secs(900);

type Held = HashMap<(Service, Option<ProjectId>), (Instant, Problem)>;

/// Records, for each API and project, when its `Retry-After` expires and the error that came with it.
#[derive(Default)]
pub struct Holds(Mutex<Held>);

impl Holds {
    fn current(&self) -> MutexGuard<'_, Held> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.retain(|_, (until, _)| *until > Instant::now());
        held
    }
}

/// Parses the `Retry-After` header, which holds either seconds or a date.
fn retry_after(error: &Error) -> Option<Duration> {
    let asked = error.http_headers()?.get("retry-after")?.to_str().ok()?;
    let delay: Duration = match asked.parse::<u64>() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let until = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(asked).ok()?;
            until.duration_since(jiff::Timestamp::now()).try_into().ok()?
        }
    };
    Some(delay.min(LONGEST_HOLD))
}

/// Tracks what is left of `--timeout`. All the tries of a read, and all the pages of a list, share one `TimeLeft`.
pub(super) struct TimeLeft(Duration);

impl Reader {
    pub(super) fn time_left(&self) -> TimeLeft {
        TimeLeft(self.0.timeout)
    }

    pub(super) async fn read<T: Reply, F>(
        &self,
        attempt: &Attempt,
        send: impl Fn() -> F,
    ) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.read_within(&mut self.time_left(), attempt, send).await
    }

    /// Calls `send` with retries, and deducts the time spent from `left`. The wait for a free socket is not counted.
    pub(super) async fn read_within<T: Reply, F>(
        &self,
        TimeLeft(left): &mut TimeLeft,
        attempt: &Attempt,
        send: impl Fn() -> F,
    ) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let key = (attempt.service, attempt.project.clone());
        let (mut pauses, mut next) = (PAUSES.iter(), None::<(Instant, Problem)>);
        loop {
            let held = self.0.holds.current().get(&key).cloned();
            if let Some((then, problem)) = held.or(next) {
                *left = left.checked_sub(then.saturating_duration_since(Instant::now())).ok_or(problem)?;
                sleep_until(then).await;
            }
            if left.is_zero() {
                return Err(self.out_of_time(attempt));
            }
            let socket = self.0.sockets.of(attempt.service).acquire().await;
            let began = Instant::now();
            // Boxed, or each of thousands of waiting tasks would carry the SDK's large future.
            let answer = timeout(*left, Box::pin(send())).await.map_err(|_| self.out_of_time(attempt))?;
            drop(socket);
            *left = left.saturating_sub(began.elapsed());
            let error = match answer.and_then(Reply::unless_an_error) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if errors::is_too_large(&error) {
                return Err(attempt.problem(Cause::Undecodable, &TooLarge.to_string(), "Check any proxy."));
            } else if errors::is_undecodable(&error) {
                return Err(attempt.undecodable("a field has a form that Google's SDK doesn't expect"));
            }
            let problem = attempt.explain(&error, &self.0.login);
            if problem.cause == Cause::ApiOff {
                return Err(Box::pin(self.blame_api_off(attempt, &error)).await.unwrap_or(problem));
            }
            if let Some(asked) = retry_after(&error) {
                self.0.holds.current().insert(key.clone(), (Instant::now() + asked, problem.clone()));
            }
            if !problem.is_passing() || attempt.service.is_scarce() {
                return Err(problem);
            }
            let Some(pause) = pauses.next() else { return Err(problem) };
            next = Some((Instant::now() + pause.mul_f64(0.75 + fastrand::f64() / 2.0), problem));
        }
    }

    fn out_of_time(&self, attempt: &Attempt) -> Problem {
        let why = format!("no answer in {} seconds", self.0.timeout.as_secs_f64());
        attempt.problem(Cause::NoAnswer, &why, "Check the network, or raise --timeout.")
    }
}

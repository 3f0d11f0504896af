//! How every read is made: within the socket limit, again after a passing failure, and never sooner than Google asks.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use google_cloud_gax::error::Error;
use tokio::time::{Instant, sleep_until, timeout};

use super::Reader;
use super::errors::{self, Attempt, Service};
use crate::fleet::{Cause, Problem, ProjectId};

/// The pauses before a read's second and third try.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
/// A longer `Retry-After` is taken for this, so that one wrong header can't silence a project for good.
const LONGEST_HOLD: Duration = Duration::from_secs(900);

type Held = HashMap<(Service, Option<ProjectId>), (Instant, Problem)>;

/// Until when each project's API has asked to be left alone, and why.
#[derive(Default)]
pub struct Holds(Mutex<Held>);

impl Holds {
    fn current(&self) -> MutexGuard<'_, Held> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.retain(|_, (until, _)| *until > Instant::now());
        held
    }
}

/// In seconds, or as a date.
fn retry_after(error: &Error) -> Option<Duration> {
    let asked = error.http_headers()?.get("retry-after")?.to_str().ok()?;
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(asked).ok();
    let by_date = || until()?.duration_since(jiff::Timestamp::now()).try_into().ok();
    Some(asked.parse().ok().map(Duration::from_secs).or_else(by_date)?.min(LONGEST_HOLD))
}

impl Reader {
    /// The timeout covers all the tries, but not the wait for a free socket.
    pub(super) async fn read<T, F>(&self, attempt: &Attempt, send: impl Fn() -> F) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (key, mut left) = ((attempt.service, attempt.project.clone()), self.0.timeout);
        let (mut pauses, mut next) = (PAUSES.iter(), None::<(Instant, Problem)>);
        loop {
            let held = self.0.holds.current().get(&key).cloned();
            if let Some((then, problem)) = held.or(next) {
                left = left.checked_sub(then.saturating_duration_since(Instant::now())).ok_or(problem)?;
                sleep_until(then).await;
            }
            let socket = self.0.sockets.of(attempt.service).acquire().await;
            let began = Instant::now();
            // Boxed, or each of thousands of waiting tasks would carry the SDK's large future.
            let error = match timeout(left, Box::pin(send())).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) => error,
                Err(_) => {
                    let why = format!("no answer in {} seconds", self.0.timeout.as_secs_f64());
                    return Err(attempt.problem(
                        Cause::NoAnswer,
                        &why,
                        "Check the network, or raise --timeout.",
                    ));
                }
            };
            drop(socket);
            left = left.saturating_sub(began.elapsed());
            if errors::is_undecodable(&error) {
                return Err(attempt.undecodable("a field has a form that Google's SDK doesn't expect"));
            }
            let problem = attempt.explain(&error, &self.0.login);
            if problem.cause == Cause::ApiOff {
                return Err(Box::pin(self.blame_api_off(attempt, &error)).await.unwrap_or(problem));
            }
            if let Some(asked) = retry_after(&error) {
                self.0.holds.current().insert(key.clone(), (Instant::now() + asked, problem.clone()));
            }
            match pauses.next().filter(|_| problem.is_passing()) {
                Some(pause) => {
                    next = Some((Instant::now() + pause.mul_f64(0.75 + fastrand::f64() / 2.0), problem))
                }
                None => return Err(problem),
            }
        }
    }
}

//! This module runs every read: it applies the socket limit and the timeout, retries transient failures and obeys `Retry-After`.

use std::time::Duration;

use google_cloud_gax::error::Error;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout};

use super::Reader;
use super::errors::{self, CallContext};
use super::http_client::{HttpRequest, TooLarge, is_too_large};
use super::replies::Reply;
use crate::files::off_thread;
use crate::fleet::{Cause, Problem};

/// The pauses before a read's second and third try.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
/// Caps `Retry-After`, so that one wrong header can't stop a project from being read indefinitely.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);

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
    Some(delay.min(MAX_RETRY_AFTER))
}

/// Tracks what is left of `--timeout`. All the tries of a read, and all the pages of a list, share one `TimeLeft`.
pub(super) struct TimeLeft(Duration);

impl Reader {
    pub(super) fn time_left(&self) -> TimeLeft {
        TimeLeft(self.0.timeout)
    }

    pub(super) async fn with_retries<T: Reply, F>(
        &self,
        context: &CallContext,
        send: impl Fn() -> F,
    ) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.with_retries_within(&mut self.time_left(), context, send).await
    }

    /// Calls `send` with retries, and deducts the time spent from `left`. The wait for a free socket is not counted.
    pub(super) async fn with_retries_within<T: Reply, F>(
        &self,
        TimeLeft(left): &mut TimeLeft,
        context: &CallContext,
        send: impl Fn() -> F,
    ) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let key = (context.service, context.project.clone());
        let (mut delays, mut next) = (RETRY_DELAYS.iter(), None::<(Instant, Problem)>);
        loop {
            let backoff = self.0.backoffs.current().get(&key).cloned();
            if let Some((then, problem)) = backoff.or(next) {
                *left = left.checked_sub(then.saturating_duration_since(Instant::now())).ok_or(problem)?;
                sleep_until(then).await;
            }
            if left.is_zero() {
                return Err(self.timeout_problem(context));
            }
            let socket = self.0.sockets.for_service(context.service).acquire().await;
            let began = Instant::now();
            // Boxed, or each of thousands of waiting tasks would carry the SDK's large future.
            let result = timeout(*left, Box::pin(send())).await.map_err(|_| self.timeout_problem(context))?;
            drop(socket);
            *left = left.saturating_sub(began.elapsed());
            let error = match result.and_then(Reply::into_result) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if is_too_large(&error) {
                return Err(context.problem(Cause::Undecodable, &TooLarge.to_string(), "Check any proxy."));
            } else if errors::is_undecodable(&error) {
                return Err(context.undecodable("a field has a form that Google's SDK doesn't expect"));
            }
            let problem = self.0.login.explain(context, &error);
            if problem.cause == Cause::ApiOff {
                return Err(Box::pin(self.explain_api_disabled(context, &error)).await.unwrap_or(problem));
            }
            if let Some(asked) = retry_after(&error) {
                self.0.backoffs.current().insert(key.clone(), (Instant::now() + asked, problem.clone()));
            }
            if !problem.is_transient() || context.service.has_small_quota() {
                return Err(problem);
            }
            let Some(delay) = delays.next() else { return Err(problem) };
            next = Some((Instant::now() + delay.mul_f64(0.75 + fastrand::f64() / 2.0), problem));
        }
    }

    /// Sends a request with retries, and decodes the response on a blocking thread. Use it for large responses that have no SDK type.
    pub(super) async fn fetch<T: DeserializeOwned + Send + 'static>(
        &self,
        time: &mut TimeLeft,
        context: &CallContext,
        request: &HttpRequest,
    ) -> Result<T, Problem> {
        let body = self.with_retries_within(time, context, || self.send_once(context, request)).await?;
        // Drop the decoder's error message, which can quote the response.
        off_thread(move || body.decode().ok())
            .await
            .ok_or_else(|| context.undecodable("the reply is not valid"))
    }

    fn timeout_problem(&self, context: &CallContext) -> Problem {
        let why = format!("no answer in {} seconds", self.0.timeout.as_secs_f64());
        context.problem(Cause::NoAnswer, &why, "Check the network, or raise --timeout.")
    }
}

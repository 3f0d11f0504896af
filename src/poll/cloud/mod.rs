//! This module reads Google's optional data sources: audit and autoscaler logs, quotas, machine types, insights and prices.
//! Each is read on demand in its own background task, and cached for a while.

mod clouds;
mod planning;
mod shelf;
mod topic;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use clouds::Clouds;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use jiff::{SignedDuration, Timestamp};
pub use planning::Wants;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use shelf::Shelf;
use tokio::sync::watch;
use tokio::time::Instant;
pub use topic::Topic;

use crate::clock::Clock;
use crate::fleet::cloud::Insight;
use crate::fleet::{Cause, Location, Observed, Problem, ProjectId};
use crate::gcp::Reader;

const AFTER_A_PASSING_FAILURE: SignedDuration = SignedDuration::from_mins(2);
const AFTER_A_LASTING_FAILURE: SignedDuration = SignedDuration::from_mins(30);

/// A `CloudStore` fetches the optional data sources, shares concurrent reads, and publishes the results.
#[derive(Clone)]
pub struct CloudStore(Arc<Inner>);

struct Inner {
    reader: Reader,
    clock: Clock,
    cache: Shelf,
    /// Recommender's quota is so small that its responses are cached even when the cache is turned off.
    insights: Shelf,
    clouds: watch::Sender<Clouds>,
    asked: Mutex<HashMap<Topic, Reading>>,
}

#[derive(Clone)]
struct Reading {
    began: Instant,
    /// Resolves to the time at which the result expires.
    end: Shared<BoxFuture<'static, Timestamp>>,
}

impl CloudStore {
    pub fn new(reader: Reader, clock: Clock, cache: Shelf, insights: Shelf) -> Self {
        let (clouds, asked) = Default::default();
        Self(Arc::new(Inner { reader, clock, cache, insights, clouds, asked }))
    }

    pub fn subscribe(&self) -> watch::Receiver<Clouds> {
        self.0.clouds.subscribe()
    }

    pub fn clouds(&self) -> Clouds {
        self.0.clouds.borrow().clone()
    }

    fn asked(&self) -> MutexGuard<'_, HashMap<Topic, Reading>> {
        self.0.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts reading the sources that are neither cached nor being read, and returns at once.
    pub fn ask(&self, topics: impl IntoIterator<Item = Topic>) {
        self.readings(topics);
    }

    fn readings(&self, topics: impl IntoIterator<Item = Topic>) -> Vec<(Topic, Reading)> {
        let (mut asked, now) = (self.asked(), self.0.clock.now());
        let reading = |topic: Topic| {
            let is_valid =
                |earlier: &&Reading| earlier.end.clone().now_or_never().is_none_or(|until| now < until);
            let reading = asked.get(&topic).filter(is_valid).cloned().unwrap_or_else(|| {
                let task = tokio::spawn(self.0.clone().read(topic.clone(), now));
                Reading {
                    began: Instant::now(),
                    end: task.map(move |until| until.unwrap_or(now)).boxed().shared(),
                }
            });
            asked.insert(topic.clone(), reading.clone());
            (topic, reading)
        };
        topics.into_iter().map(reading).collect()
    }

    /// Reads the sources, and waits until each has succeeded or failed.
    pub async fn read(&self, topics: impl IntoIterator<Item = Topic>) {
        join_all(self.readings(topics).into_iter().map(|(_, reading)| reading.end)).await;
    }

    /// Expires every finished read, so that the next request fetches it again unless it is in the disk cache.
    pub fn forget(&self) {
        self.asked().retain(|_, reading| reading.end.clone().now_or_never().is_none());
    }
}

impl Inner {
    /// Reads one source, publishes the result, and returns the time at which it expires.
    async fn read(self: Arc<Self>, topic: Topic, now: Timestamp) -> Timestamp {
        let since = |lookback: &SignedDuration| {
            now.checked_sub(*lookback).unwrap_or_default().max(Timestamp::UNIX_EPOCH)
        };
        let failure = match &topic {
            Topic::Audit(project, lookback) => {
                self.publish(self.reader.audit(project, since(lookback)).await, now, |all, new| {
                    all.edit(project).audit = new
                })
            }
            Topic::Scaling(project, lookback) => {
                self.publish(self.reader.scaling(project, since(lookback)).await, now, |all, new| {
                    all.edit(project).scaling = new
                })
            }
            Topic::Quotas(project, region) => {
                self.publish(self.reader.quotas(project, region).await, now, |all, new| {
                    all.edit(project).quotas.insert(region.clone(), new);
                })
            }
            Topic::Machines(project, zone) => {
                let read = self
                    .cached(
                        &format!("machines-{project}-{zone}"),
                        now,
                        self.reader.machine_types(project, zone),
                    )
                    .await;
                self.publish(read, now, |all, new| all.set_machines(project, zone, new))
            }
            Topic::Insights(project, place) | Topic::KeptInsights(project, place) => {
                let read =
                    self.read_insights(project, place, matches!(topic, Topic::Insights(..)), now).await;
                read.and_then(|read| {
                    self.publish(read, now, |all, new| {
                        drop(all.edit(project).insights.insert(place.clone(), new))
                    })
                })
            }
            Topic::Prices => {
                self.publish(self.cached("prices", now, self.reader.prices()).await, now, Clouds::set_prices)
            }
        };
        now + match failure {
            None => topic.keeps_for(),
            Some(cause) if cause.is_passing() => AFTER_A_PASSING_FAILURE,
            Some(_) => AFTER_A_LASTING_FAILURE,
        }
    }

    /// Stores a read's result with `put`, and returns the cause if the read failed.
    fn publish<T>(
        &self,
        read: Result<T, Problem>,
        now: Timestamp,
        put: impl FnOnce(&mut Clouds, Observed<Arc<T>>),
    ) -> Option<Cause> {
        let cause = read.as_ref().err().map(|problem| problem.cause);
        self.clouds.send_modify(|clouds| put(clouds, Observed::of(read.map(Arc::new), now)));
        cause
    }

    async fn cached<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        now: Timestamp,
        read: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        if let Some(kept) = self.cache.take(name, now).await {
            return kept;
        }
        let value = read.await?;
        self.cache.put(name, Ok(&value), now).await;
        Ok(value)
    }

    /// Records the attempt in the disk cache before making it, because a request that hangs or fails may use up quota too.
    async fn read_insights(
        &self,
        project: &ProjectId,
        place: &Location,
        may_ask: bool,
        now: Timestamp,
    ) -> Option<Result<Vec<Insight>, Problem>> {
        let name = format!("insights-{project}-{place}");
        match self.insights.take(&name, now).await {
            None if may_ask => {}
            kept => return kept.filter(|kept| may_ask || kept.is_ok()),
        }
        let unanswered = Problem::new(Cause::NoAnswer, "GKE's deprecation insights did not come.", "");
        self.insights.put::<Vec<Insight>>(&name, Err(&unanswered), now).await;
        let read = self.reader.insights(project, place).await;
        match read.as_ref().map_err(|problem| problem.cause) {
            Ok(_) | Err(Cause::RateLimit | Cause::NoAnswer | Cause::Incomplete | Cause::Undecodable) => {
                self.insights.put(&name, read.as_ref(), now).await
            }
            // The request was rejected outright, for example for a missing permission. The user may fix that at once, so allow a retry.
            Err(_) => self.insights.remove(&name).await,
        }
        Some(read)
    }
}

#[cfg(test)]
mod tests;

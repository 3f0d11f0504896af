//! This module accesses Cloud Storage, for shared state and Terraform state. Its callers are written for files, so every call blocks.

mod calls;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Instant;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use jiff::{SignedDuration, Timestamp};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use super::Reader;
use crate::clock::Clock;
use crate::fleet::{Cause, ObjectUrl, Problem};

const CONCURRENT_READS: usize = 16;

/// Identifies one version of an object's contents. Every write creates a new generation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(u64);

impl Generation {
    pub const ABSENT: Self = Self(0);
}

/// Holds the metadata of a Cloud Storage object.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub url: ObjectUrl,
    pub generation: Generation,
    pub updated: Option<Timestamp>,
    /// The time since the last update, by the server's clock, so that a wrong local clock doesn't matter.
    pub age: Option<SignedDuration>,
    needs_key: bool,
}

type Connect = Box<dyn Fn() -> BoxFuture<'static, Result<Reader, Problem>> + Send + Sync>;

/// Provides blocking access to Cloud Storage objects.
#[derive(Clone)]
pub struct Storage(Arc<Client>);

struct Client {
    connect: Connect,
    reader: OnceCell<Reader>,
    runtime: Handle,
    clock: Clock,
    /// When each object was last written. Google allows one write a second to an object.
    written: Mutex<HashMap<ObjectUrl, Instant>>,
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Storage")
    }
}

impl Storage {
    /// Creates a client that calls `connect` on first use. Its requests run on the current Tokio runtime.
    pub fn new<F>(connect: impl Fn() -> F + Send + Sync + 'static, clock: Clock) -> Self
    where
        F: Future<Output = Result<Reader, Problem>> + Send + 'static,
    {
        let connect = Box::new(move || connect().boxed());
        let (reader, written) = Default::default();
        Self(Arc::new(Client { connect, reader, runtime: Handle::current(), clock, written }))
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    fn call<T: Send + 'static>(
        &self,
        call: impl for<'a> FnOnce(&'a Reader) -> BoxFuture<'a, Result<T, Problem>> + Send + 'static,
    ) -> Result<T, Problem> {
        let (client, (sender, receiver)) = (self.0.clone(), mpsc::channel());
        self.0.runtime.spawn(async move {
            let result = match client.reader.get_or_try_init(|| (client.connect)()).await {
                Ok(reader) => call(reader).await,
                Err(problem) => Err(problem),
            };
            sender.send(result).ok();
        });
        receiver.recv().unwrap_or_else(|_| Err(Problem::new(Cause::NoAnswer, "fleetglass is stopping.", "")))
    }

    pub fn metadata(&self, url: &ObjectUrl) -> Result<Option<Object>, Problem> {
        let url = url.clone();
        self.call(move |reader| async move { reader.object(&url).await }.boxed())
    }

    /// Lists the objects whose names start with `prefix`, sorted by name.
    pub fn list(&self, prefix: &ObjectUrl) -> Result<Vec<Object>, Problem> {
        let prefix = prefix.clone();
        self.call(move |reader| async move { reader.objects(&prefix).await }.boxed())
    }

    /// Downloads each object's current contents, which may be newer than the listing. A deleted object gives `None`.
    pub fn read(&self, objects: &[Object]) -> Vec<Result<Option<(Bytes, Generation)>, Problem>> {
        let (count, objects) = (objects.len(), objects.to_vec());
        let read = self.call(move |reader| {
            let reads = futures::stream::iter(objects).map(|object| reader.download(object).boxed());
            reads.buffered(CONCURRENT_READS).collect().map(Ok).boxed()
        });
        read.unwrap_or_else(|problem| vec![Err(problem); count])
    }

    /// Writes the object and returns its new generation, or `None` if its generation is no longer `over`.
    pub fn write(
        &self,
        url: &ObjectUrl,
        bytes: Bytes,
        over: Generation,
    ) -> Result<Option<Generation>, Problem> {
        self.throttle_write(url);
        let (own, clock) = (url.clone(), self.0.clock.clone());
        let written =
            self.call(move |reader| async move { reader.upload(&own, bytes, over, &clock).await }.boxed());
        self.record_write(url);
        written
    }

    /// Deletes the object unless it has been written since `generation`. Returns true if the object no longer exists.
    pub fn delete(&self, url: &ObjectUrl, generation: Generation) -> Result<bool, Problem> {
        let url = url.clone();
        self.call(move |reader| async move { reader.delete(&url, generation).await }.boxed())
    }

    fn throttle_write(&self, url: &ObjectUrl) {
        let last = self.0.written.lock().unwrap_or_else(PoisonError::into_inner).get(url).copied();
        if let Some(last) = last {
            std::thread::sleep(self.0.clock.poll_interval().saturating_sub(last.elapsed()));
        }
    }

    fn record_write(&self, url: &ObjectUrl) {
        let mut written = self.0.written.lock().unwrap_or_else(PoisonError::into_inner);
        written.retain(|_, at| at.elapsed() < self.0.clock.poll_interval());
        written.insert(url.clone(), Instant::now());
    }
}

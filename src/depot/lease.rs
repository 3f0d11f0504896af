//! This module implements leases in Cloud Storage. A process keeps renewing one lease object, and its locks are valid while that lasts.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::bucket::{FORMAT, failure, locked};
use crate::fleet::ObjectUrl;
use crate::gcp::{Generation, Storage};

/// How long the process waits at exit to release its leases. Any that remain expire by themselves.
const TO_END: Duration = Duration::from_secs(5);

static TAKEN: Mutex<Vec<Arc<Lease>>> = Mutex::new(Vec::new());

/// A `LeaseId` is the random name of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LeaseId(String);

/// Holds the contents of a lease object.
#[derive(Serialize, Deserialize)]
pub struct Terms {
    version: u32,
    /// `user@host`, for people who inspect the bucket.
    holder: String,
    pub seconds: i64,
    /// Makes each renewal's contents differ from the previous one's.
    renewed: Timestamp,
}

/// A `Lease` shows other processes that this one is alive and still holds its locks. A background thread renews it.
#[derive(Debug)]
pub struct Lease {
    pub id: LeaseId,
    storage: Storage,
    url: ObjectUrl,
    length: SignedDuration,
    /// This mutex stays locked during a renewal.
    generation: Mutex<Generation>,
    renewed: Mutex<Timestamp>,
    is_lost: AtomicBool,
    locks: Mutex<HashMap<ObjectUrl, Use>>,
}

#[derive(Debug)]
enum Use {
    Held,
    /// The lock was released, and this thread is deleting its object.
    Leaving(JoinHandle<()>),
}

/// A `LockGuard` is one lock held under a lease. Dropping it releases the lock.
pub struct Tenure {
    lease: Arc<Lease>,
    url: ObjectUrl,
    stored: Stored,
}

/// Records who is known to own a lock's object.
#[derive(Clone, Copy)]
pub enum Stored {
    /// The object may be ours, because a write that seemed to fail may have succeeded.
    Unknown,
    Anothers,
    Own(Generation),
}

/// Holds the contents of a lock object. The lock is valid for as long as the lease that it names.
#[derive(Serialize, Deserialize)]
pub struct Holder {
    version: u32,
    pub lease: LeaseId,
}

fn lost() -> io::Error {
    io::Error::other("this process was silent for longer than its lease, and another has taken over")
}

fn await_last_try(deletion: JoinHandle<()>) {
    deletion.thread().unpark();
    deletion.join().ok();
}

/// Releases every lease of this process, and so all its locks. Call it at exit, while the async runtime still runs.
pub fn end_leases() {
    let (leases, (done, ended)) = (std::mem::take(&mut *locked(&TAKEN)), mpsc::channel::<()>());
    for lease in leases {
        let done = done.clone();
        thread::spawn(move || {
            lease.end();
            drop(done);
        });
    }
    drop(done);
    ended.recv_timeout(TO_END).ok();
}

impl LeaseId {
    pub fn url(&self, prefix: &ObjectUrl) -> ObjectUrl {
        prefix.join(&format!("leases/{}", crate::text::file_name(&self.0)))
    }
}

impl Lease {
    pub fn take(storage: &Storage, prefix: &ObjectUrl, length: SignedDuration) -> io::Result<Arc<Self>> {
        let id = LeaseId(format!("{:032x}", fastrand::u128(..)));
        let (url, storage) = (id.url(prefix), storage.clone());
        let (generation, renewed, is_lost, locks) = Default::default();
        let lease = Arc::new(Self { id, storage, url, length, generation, renewed, is_lost, locks });
        lease.renew()?;
        locked(&TAKEN).push(lease.clone());
        let kept = lease.clone();
        thread::spawn(move || kept.keep());
        Ok(lease)
    }

    fn between_renewals(&self) -> Duration {
        self.length.unsigned_abs() / 4
    }

    fn keep(&self) {
        while !self.is_lost.load(SeqCst) {
            thread::sleep(self.between_renewals());
            if let Err(error) = self.renew() {
                tracing::warn!("can't renew the lease: {error}");
            }
        }
    }

    fn renew(&self) -> io::Result<()> {
        let (mut generation, renewed) = (locked(&self.generation), self.storage.clock().now());
        if self.is_lost.load(SeqCst) {
            return Err(lost());
        }
        let (holder, seconds) = (crate::change::user_and_host(), self.length.as_secs());
        let terms = serde_json::to_vec(&Terms { version: FORMAT.version(), holder, seconds, renewed })?;
        let write = |over| self.storage.write(&self.url, terms.clone().into(), over).map_err(failure);
        *generation = match write(*generation)? {
            Some(written) => written,
            // Only this process writes the lease, so a conflict means that an earlier renewal succeeded though it seemed to fail.
            None => write(self.generation_now()?)?.ok_or_else(|| self.lose())?,
        };
        *locked(&self.renewed) = renewed;
        Ok(())
    }

    fn lose(&self) -> io::Error {
        self.is_lost.store(true, SeqCst);
        lost()
    }

    fn generation_now(&self) -> io::Result<Generation> {
        Ok(self.storage.look_up(&self.url).map_err(failure)?.ok_or_else(|| self.lose())?.generation)
    }

    /// Fails if the lease is lost, and renews it if it is near expiry. It uses the wall clock, which advances while a laptop sleeps.
    pub fn check(&self) -> io::Result<()> {
        let silence = self.storage.clock().now().duration_since(*locked(&self.renewed));
        if self.is_lost.load(SeqCst) || silence.abs() > self.length * 3 / 4 { self.renew() } else { Ok(()) }
    }

    pub fn confirm(&self) -> io::Result<()> {
        self.check()?;
        self.generation_now().map(drop)
    }

    /// Returns true if the lease is lost and no lock is still held under it.
    pub fn is_spent(&self) -> bool {
        self.is_lost.load(SeqCst) && !locked(&self.locks).values().any(|one| matches!(one, Use::Held))
    }

    pub fn holds(&self, url: &ObjectUrl) -> bool {
        matches!(locked(&self.locks).get(url), Some(Use::Held))
    }

    /// Reserves a lock within this process. Returns `None` if another part of the process holds it.
    pub fn reserve(self: &Arc<Self>, url: ObjectUrl) -> Option<Tenure> {
        let earlier = locked(&self.locks).insert(url.clone(), Use::Held);
        match earlier {
            Some(Use::Held) => return None,
            Some(Use::Leaving(deletion)) => await_last_try(deletion),
            None => {}
        }
        Some(Tenure { lease: self.clone(), url, stored: Stored::Unknown })
    }

    /// Returns the contents to write to each of this lease's lock objects.
    pub fn stamp(&self) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec(&Holder { version: FORMAT.version(), lease: self.id.clone() })?)
    }

    /// Retries deleting a lock object until that succeeds or the lock is reserved again.
    /// An object left behind would stay locked for as long as this process lives.
    fn let_go(&self, url: &ObjectUrl, stored: Stored) {
        let mut pause = self.storage.clock().beat();
        while !self.is_lost.load(SeqCst) && self.delete_lock(url, stored).is_err() && self.is_leaving(url) {
            thread::park_timeout(pause);
            pause = self.between_renewals().min(pause * 2);
        }
    }

    fn is_leaving(&self, url: &ObjectUrl) -> bool {
        matches!(locked(&self.locks).get(url), Some(Use::Leaving(_)))
    }

    fn delete_lock(&self, url: &ObjectUrl, stored: Stored) -> io::Result<()> {
        let generation = match stored {
            Stored::Own(generation) => generation,
            _ => {
                let found = Vec::from_iter(self.storage.look_up(url).map_err(failure)?);
                match self.storage.read(&found).pop().transpose().map_err(failure)?.flatten() {
                    Some((bytes, generation)) if bytes == self.stamp()? => generation,
                    _ => return Ok(()),
                }
            }
        };
        self.storage.delete(url, generation).map(drop).map_err(failure)
    }

    fn end(&self) {
        let locks = std::mem::take(&mut *locked(&self.locks));
        for one in locks.into_values() {
            if let Use::Leaving(deletion) = one {
                await_last_try(deletion);
            }
        }
        if !self.is_lost.swap(true, SeqCst) {
            self.storage.delete(&self.url, *locked(&self.generation)).ok();
        }
    }
}

impl Tenure {
    /// Records who owns the lock object, and returns the guard only if this process does.
    pub fn found(mut self, stored: Stored) -> Option<Self> {
        self.stored = stored;
        matches!(stored, Stored::Own(_)).then_some(self)
    }
}

/// Guards are dropped on async threads, so the blocking deletion runs on its own thread.
impl Drop for Tenure {
    fn drop(&mut self) {
        let mut locks = locked(&self.lease.locks);
        locks.retain(|url, one| {
            *url != self.url && !matches!(one, Use::Leaving(thread) if thread.is_finished())
        });
        if !matches!(self.stored, Stored::Anothers) {
            let (lease, url, stored) = (self.lease.clone(), self.url.clone(), self.stored);
            locks.insert(url.clone(), Use::Leaving(thread::spawn(move || lease.let_go(&url, stored))));
        }
    }
}

//! This module implements leases in Cloud Storage. A process keeps renewing one lease object, and its locks are valid while that lasts.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::common::{locked, to_io_error};
use crate::files::Format;
use crate::fleet::ObjectUrl;
use crate::gcp::{Generation, Storage};

/// The stored format of lock and lease objects.
pub const FORMAT: Format = Format { key: "version", migrations: &[] };

/// How long the process waits at exit to release its leases. Any that remain expire by themselves.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

static ACQUIRED_LEASES: Mutex<Vec<Arc<Lease>>> = Mutex::new(Vec::new());

/// A `LeaseId` is the random name of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LeaseId(String);

/// Holds the contents of a lease object.
#[derive(Serialize, Deserialize)]
pub struct LeaseRecord {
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
    duration: SignedDuration,
    /// This mutex stays locked during a renewal.
    generation: Mutex<Generation>,
    renewed: Mutex<Timestamp>,
    is_lost: AtomicBool,
    locks: Mutex<HashMap<ObjectUrl, LockState>>,
}

#[derive(Debug)]
enum LockState {
    Held,
    /// The lock was released, and this thread is deleting its object.
    Releasing(JoinHandle<()>),
}

/// A `LockGuard` is one lock held under a lease. Dropping it releases the lock.
pub struct LockGuard {
    lease: Arc<Lease>,
    url: ObjectUrl,
    owner: LockOwner,
}

/// Records who is known to own a lock's object.
#[derive(Clone, Copy)]
pub enum LockOwner {
    /// The object may be ours, because a write that seemed to fail may have succeeded.
    Unknown,
    OtherProcess,
    ThisProcess(Generation),
}

/// Holds the contents of a lock object. The lock is valid for as long as the lease that it names.
#[derive(Serialize, Deserialize)]
pub struct LockRecord {
    version: u32,
    pub lease: LeaseId,
}

fn lease_lost_error() -> io::Error {
    io::Error::other("this process was silent for longer than its lease, and another has taken over")
}

fn finish_deletion(deletion: JoinHandle<()>) {
    deletion.thread().unpark();
    deletion.join().ok();
}

/// Releases every lease of this process, and so all its locks. Call it at exit, while the async runtime still runs.
pub fn release_leases() {
    let (leases, (done, ended)) = (std::mem::take(&mut *locked(&ACQUIRED_LEASES)), mpsc::channel::<()>());
    for lease in leases {
        let done = done.clone();
        thread::spawn(move || {
            lease.release();
            drop(done);
        });
    }
    drop(done);
    ended.recv_timeout(RELEASE_TIMEOUT).ok();
}

impl LeaseId {
    pub fn url(&self, prefix: &ObjectUrl) -> ObjectUrl {
        prefix.join(&format!("leases/{}", crate::text::file_name(&self.0)))
    }
}

impl Lease {
    pub fn acquire(storage: &Storage, prefix: &ObjectUrl, length: SignedDuration) -> io::Result<Arc<Self>> {
        let id = LeaseId(format!("{:032x}", fastrand::u128(..)));
        let (url, storage) = (id.url(prefix), storage.clone());
        let (generation, renewed, is_lost, locks) = Default::default();
        let lease =
            Arc::new(Self { id, storage, url, duration: length, generation, renewed, is_lost, locks });
        lease.renew()?;
        locked(&ACQUIRED_LEASES).push(lease.clone());
        let kept = lease.clone();
        thread::spawn(move || kept.keep_renewing());
        Ok(lease)
    }

    fn renewal_interval(&self) -> Duration {
        self.duration.unsigned_abs() / 4
    }

    fn keep_renewing(&self) {
        while !self.is_lost.load(SeqCst) {
            thread::sleep(self.renewal_interval());
            if let Err(error) = self.renew() {
                tracing::warn!("can't renew the lease: {error}");
            }
        }
    }

    fn renew(&self) -> io::Result<()> {
        let (mut generation, renewed) = (locked(&self.generation), self.storage.clock().now());
        if self.is_lost.load(SeqCst) {
            return Err(lease_lost_error());
        }
        let (holder, seconds) = (crate::user::user_and_host(), self.duration.as_secs());
        let record =
            serde_json::to_vec(&LeaseRecord { version: FORMAT.version(), holder, seconds, renewed })?;
        let write = |over| self.storage.write(&self.url, record.clone().into(), over).map_err(to_io_error);
        *generation = match write(*generation)? {
            Some(written) => written,
            // Only this process writes the lease, so a conflict means that an earlier renewal succeeded though it seemed to fail.
            None => write(self.fetch_generation()?)?.ok_or_else(|| self.mark_lost())?,
        };
        *locked(&self.renewed) = renewed;
        Ok(())
    }

    fn mark_lost(&self) -> io::Error {
        self.is_lost.store(true, SeqCst);
        lease_lost_error()
    }

    fn fetch_generation(&self) -> io::Result<Generation> {
        Ok(self.storage.metadata(&self.url).map_err(to_io_error)?.ok_or_else(|| self.mark_lost())?.generation)
    }

    /// Fails if the lease is lost, and renews it if it is near expiry. It uses the wall clock, which advances while a laptop sleeps.
    pub fn check(&self) -> io::Result<()> {
        let silence = self.storage.clock().now().duration_since(*locked(&self.renewed));
        if self.is_lost.load(SeqCst) || silence.abs() > self.duration * 3 / 4 { self.renew() } else { Ok(()) }
    }

    pub fn confirm(&self) -> io::Result<()> {
        self.check()?;
        self.fetch_generation().map(drop)
    }

    /// Returns true if the lease is lost and no lock is still held under it.
    pub fn is_replaceable(&self) -> bool {
        self.is_lost.load(SeqCst) && !locked(&self.locks).values().any(|one| matches!(one, LockState::Held))
    }

    pub fn holds(&self, url: &ObjectUrl) -> bool {
        matches!(locked(&self.locks).get(url), Some(LockState::Held))
    }

    /// Reserves a lock within this process. Returns `None` if another part of the process holds it.
    pub fn reserve(self: &Arc<Self>, url: ObjectUrl) -> Option<LockGuard> {
        let earlier = locked(&self.locks).insert(url.clone(), LockState::Held);
        match earlier {
            Some(LockState::Held) => return None,
            Some(LockState::Releasing(deletion)) => finish_deletion(deletion),
            None => {}
        }
        Some(LockGuard { lease: self.clone(), url, owner: LockOwner::Unknown })
    }

    /// Returns the contents to write to each of this lease's lock objects.
    pub fn lock_contents(&self) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec(&LockRecord { version: FORMAT.version(), lease: self.id.clone() })?)
    }

    /// Retries deleting a lock object until that succeeds or the lock is reserved again.
    /// An object left behind would stay locked for as long as this process lives.
    fn release_lock(&self, url: &ObjectUrl, stored: LockOwner) {
        let mut pause = self.storage.clock().poll_interval();
        while !self.is_lost.load(SeqCst) && self.delete_lock(url, stored).is_err() && self.is_releasing(url) {
            thread::park_timeout(pause);
            pause = self.renewal_interval().min(pause * 2);
        }
    }

    fn is_releasing(&self, url: &ObjectUrl) -> bool {
        matches!(locked(&self.locks).get(url), Some(LockState::Releasing(_)))
    }

    fn delete_lock(&self, url: &ObjectUrl, stored: LockOwner) -> io::Result<()> {
        let generation = match stored {
            LockOwner::ThisProcess(generation) => generation,
            _ => {
                let found = Vec::from_iter(self.storage.metadata(url).map_err(to_io_error)?);
                match self.storage.read(&found).pop().transpose().map_err(to_io_error)?.flatten() {
                    Some((bytes, generation)) if bytes == self.lock_contents()? => generation,
                    _ => return Ok(()),
                }
            }
        };
        self.storage.delete(url, generation).map(drop).map_err(to_io_error)
    }

    fn release(&self) {
        let locks = std::mem::take(&mut *locked(&self.locks));
        for one in locks.into_values() {
            if let LockState::Releasing(deletion) = one {
                finish_deletion(deletion);
            }
        }
        if !self.is_lost.swap(true, SeqCst) {
            self.storage.delete(&self.url, *locked(&self.generation)).ok();
        }
    }
}

impl LockGuard {
    /// Records who owns the lock object, and returns the guard only if this process does.
    pub fn with_owner(mut self, stored: LockOwner) -> Option<Self> {
        self.owner = stored;
        matches!(stored, LockOwner::ThisProcess(_)).then_some(self)
    }
}

/// Guards are dropped on async threads, so the blocking deletion runs on its own thread.
impl Drop for LockGuard {
    fn drop(&mut self) {
        let mut locks = locked(&self.lease.locks);
        locks.retain(|url, one| {
            *url != self.url && !matches!(one, LockState::Releasing(thread) if thread.is_finished())
        });
        if !matches!(self.owner, LockOwner::OtherProcess) {
            let (lease, url, stored) = (self.lease.clone(), self.url.clone(), self.owner);
            locks.insert(
                url.clone(),
                LockState::Releasing(thread::spawn(move || lease.release_lock(&url, stored))),
            );
        }
    }
}

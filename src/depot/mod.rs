//! This module stores the journal, the jobs and the snoozes, in a local folder or in a team's Cloud Storage bucket.
//! File names are relative and separated by `/`. Every function here blocks.

mod bucket;
mod folder;
mod lease;
mod segments;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};

use self::bucket::Bucket;
use self::folder::Folder;
pub use self::lease::end_leases;
use crate::fleet::ObjectUrl;
pub use crate::gcp::Generation;
use crate::gcp::Storage;

/// A `StateStore` provides files, append-only logs and locks, in either a folder or a bucket.
#[derive(Clone, Debug)]
pub struct Depot(Backing);

#[derive(Clone, Debug)]
enum Backing {
    Folder(Folder),
    Bucket(Arc<Bucket>),
}

/// Holds a file that was found by listing a folder.
pub struct Found {
    pub name: String,
    pub contents: io::Result<Bytes>,
    pub written: Option<Timestamp>,
}

/// A `Lock` is released when it is dropped.
/// If its process dies, a lock in a folder is released at once, and one in a bucket when the lease expires.
#[derive(Default)]
pub struct Lock {
    _on_file: Option<File>,
    _on_object: Option<lease::Tenure>,
    /// A lock file to delete on release.
    leftover: Option<PathBuf>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(path) = &self.leftover {
            std::fs::remove_file(path).ok();
        }
    }
}

impl Lock {
    fn on(file: File) -> Self {
        Self { _on_file: Some(file), _on_object: None, leftover: None }
    }
}

impl Depot {
    pub fn folder(path: &Path) -> Self {
        Self(Backing::Folder(Folder(path.into())))
    }

    /// `lease` is how long a process keeps its locks after it stops renewing them.
    pub fn bucket(storage: Storage, prefix: ObjectUrl, lease: SignedDuration) -> Self {
        Self(Backing::Bucket(Bucket::new(storage, prefix, lease).into()))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.0, Backing::Bucket(_))
    }

    /// Returns a file's path or URL, for display.
    pub fn path(&self, name: &str) -> PathBuf {
        match &self.0 {
            Backing::Folder(folder) => folder.path(name),
            Backing::Bucket(bucket) => bucket.url(name).to_string().into(),
        }
    }

    pub fn read(&self, name: &str) -> io::Result<Option<(Bytes, Generation)>> {
        match &self.0 {
            Backing::Folder(folder) => Ok(folder.read(name)?.map(|bytes| (bytes, Generation::ABSENT))),
            Backing::Bucket(bucket) => bucket.read(name),
        }
    }

    /// Reads the files directly in `within` whose names end with `ending`.
    pub fn read_all(&self, within: &str, ending: &str) -> io::Result<Vec<Found>> {
        match &self.0 {
            Backing::Folder(folder) => folder.read_all(within, ending),
            Backing::Bucket(bucket) => bucket.read_all(within, ending),
        }
    }

    /// Writes a file, or returns `None` if someone else has written it since generation `over`.
    /// A folder has no generations, so there the caller must hold a lock to prevent lost updates.
    pub fn replace(&self, name: &str, bytes: Vec<u8>, over: Generation) -> io::Result<Option<Generation>> {
        match &self.0 {
            Backing::Folder(folder) => folder.replace(name, &bytes).map(|()| Some(over)),
            Backing::Bucket(bucket) => bucket.replace(name, bytes.into(), over),
        }
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        match &self.0 {
            Backing::Folder(folder) => std::fs::remove_file(folder.path(name)),
            Backing::Bucket(bucket) => bucket.remove(name),
        }
    }

    /// Returns where a log is stored: a file in a folder, or a prefix in a bucket.
    pub fn log_path(&self, log: &str) -> PathBuf {
        self.path(&if self.is_shared() { format!("{log}/") } else { format!("{log}.jsonl") })
    }

    /// Appends a line to a log, and returns once it is durably stored.
    pub fn append(&self, log: &str, line: &str) -> io::Result<()> {
        match &self.0 {
            Backing::Folder(folder) => folder.append(&self.log_path(log), line),
            Backing::Bucket(bucket) => bucket.segments.append(bucket, log, line),
        }
    }

    pub fn read_log(&self, log: &str) -> io::Result<Vec<u8>> {
        match &self.0 {
            Backing::Folder(_) => folder::read_locked(&self.log_path(log)),
            Backing::Bucket(bucket) => segments::read(bucket, log),
        }
    }

    /// Returns `None` if someone else holds the lock.
    pub fn try_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        Ok(match &self.0 {
            Backing::Folder(folder) => folder.try_lock(name)?.map(Lock::on),
            Backing::Bucket(bucket) => {
                let on = |tenure| Lock { _on_file: None, _on_object: Some(tenure), leftover: None };
                bucket.try_lock(name)?.map(on)
            }
        })
    }

    /// Works like `try_lock`, but deletes the lock file on release. Use it for names that are used only once.
    pub fn try_passing_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        let mut lock = self.try_lock(name)?;
        if let (Some(lock), Backing::Folder(folder)) = (&mut lock, &self.0) {
            lock.leftover = Some(folder.path(name));
        }
        Ok(lock)
    }

    /// Returns `None` if someone else holds the lock. In a bucket it only reads the lock, so it needs no write permission.
    pub fn glance(&self, name: &str) -> io::Result<Option<Lock>> {
        match &self.0 {
            Backing::Folder(_) => self.try_lock(name),
            Backing::Bucket(bucket) => Ok((!bucket.is_locked(name)?).then(Lock::default)),
        }
    }

    /// Waits for the lock that guards a read-modify-write of a file. A bucket needs none, because `replace` detects conflicts.
    pub fn queue_for(&self, name: &str) -> io::Result<Lock> {
        match &self.0 {
            Backing::Folder(folder) => crate::files::private::lock(&folder.0, name).map(Lock::on),
            Backing::Bucket(_) => Ok(Lock::default()),
        }
    }

    /// Fails unless this process still holds all its locks. It contacts the bucket only if the lease is near expiry.
    pub fn check_locks(&self) -> io::Result<()> {
        self.lease().map_or(Ok(()), |lease| lease.check())
    }

    /// Works like `check_locks`, but always contacts the bucket. Whoever takes over a lock later sees everything written before this call.
    pub fn confirm_locks(&self) -> io::Result<()> {
        self.lease().map_or(Ok(()), |lease| lease.confirm())
    }

    fn lease(&self) -> Option<Arc<lease::Lease>> {
        match &self.0 {
            Backing::Folder(_) => None,
            Backing::Bucket(bucket) => bucket.current_lease(),
        }
    }
}

#[cfg(test)]
mod tests;

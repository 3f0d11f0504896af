//! This module stores the journal, the jobs and the snoozes, in a local folder or in a team's Cloud Storage bucket.
//! File names are relative and separated by `/`. Every function here blocks.

mod bucket;
mod common;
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
pub use self::lease::release_leases;
use self::segments::LogWriter;
use crate::fleet::ObjectUrl;
pub use crate::gcp::Generation;
use crate::gcp::Storage;

/// A `StateStore` provides files, append-only logs and locks, in either a folder or a bucket.
#[derive(Clone, Debug)]
pub struct StateStore(Backend);

#[derive(Clone, Debug)]
enum Backend {
    Folder(Folder),
    Bucket(Arc<Bucket>, Arc<LogWriter>),
}

/// Holds a file that was found by listing a folder.
pub struct ListedFile {
    pub name: String,
    pub contents: io::Result<Bytes>,
    pub modified: Option<Timestamp>,
}

/// A `Lock` is released when it is dropped.
/// If its process dies, a lock in a folder is released at once, and one in a bucket when the lease expires.
#[derive(Default)]
pub struct Lock {
    _on_file: Option<File>,
    _on_object: Option<lease::LockGuard>,
    /// A lock file to delete on release.
    delete_on_drop: Option<PathBuf>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(path) = &self.delete_on_drop {
            std::fs::remove_file(path).ok();
        }
    }
}

impl Lock {
    fn from_file(file: File) -> Self {
        Self { _on_file: Some(file), _on_object: None, delete_on_drop: None }
    }
}

impl StateStore {
    pub fn folder(path: &Path) -> Self {
        Self(Backend::Folder(Folder(path.into())))
    }

    /// `lease` is how long a process keeps its locks after it stops renewing them.
    pub fn bucket(storage: Storage, prefix: ObjectUrl, lease: SignedDuration) -> Self {
        Self(Backend::Bucket(Bucket::new(storage, prefix, lease).into(), Arc::default()))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.0, Backend::Bucket(..))
    }

    /// Returns a file's path or URL, for display.
    pub fn path(&self, name: &str) -> PathBuf {
        match &self.0 {
            Backend::Folder(folder) => folder.path(name),
            Backend::Bucket(bucket, _) => bucket.url(name).to_string().into(),
        }
    }

    pub fn read(&self, name: &str) -> io::Result<Option<(Bytes, Generation)>> {
        match &self.0 {
            Backend::Folder(folder) => Ok(folder.read(name)?.map(|bytes| (bytes, Generation::ABSENT))),
            Backend::Bucket(bucket, _) => bucket.read(name),
        }
    }

    /// Reads the files directly in `within` whose names end with `ending`.
    pub fn read_all(&self, within: &str, ending: &str) -> io::Result<Vec<ListedFile>> {
        match &self.0 {
            Backend::Folder(folder) => folder.read_all(within, ending),
            Backend::Bucket(bucket, _) => bucket.read_all(within, ending),
        }
    }

    /// Writes a file, or returns `None` if someone else has written it since generation `over`.
    /// A folder has no generations, so there the caller must hold a lock to prevent lost updates.
    pub fn replace(&self, name: &str, bytes: Vec<u8>, over: Generation) -> io::Result<Option<Generation>> {
        match &self.0 {
            Backend::Folder(folder) => folder.replace(name, &bytes).map(|()| Some(over)),
            Backend::Bucket(bucket, _) => bucket.replace(name, bytes.into(), over),
        }
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        match &self.0 {
            Backend::Folder(folder) => std::fs::remove_file(folder.path(name)),
            Backend::Bucket(bucket, _) => bucket.remove(name),
        }
    }

    /// Returns where a log is stored: a file in a folder, or a prefix in a bucket.
    pub fn log_path(&self, log: &str) -> PathBuf {
        self.path(&if self.is_shared() { format!("{log}/") } else { format!("{log}.jsonl") })
    }

    /// Appends a line to a log, and returns once it is durably stored.
    pub fn append(&self, log: &str, line: &str) -> io::Result<()> {
        match &self.0 {
            Backend::Folder(folder) => folder.append(&self.log_path(log), line),
            Backend::Bucket(bucket, writer) => writer.append(bucket, log, line),
        }
    }

    pub fn read_log(&self, log: &str) -> io::Result<Vec<u8>> {
        match &self.0 {
            Backend::Folder(_) => folder::read_locked(&self.log_path(log)),
            Backend::Bucket(bucket, _) => segments::read(bucket, log),
        }
    }

    /// Returns `None` if someone else holds the lock.
    pub fn try_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        Ok(match &self.0 {
            Backend::Folder(folder) => folder.try_lock(name)?.map(Lock::from_file),
            Backend::Bucket(bucket, _) => {
                let on = |guard| Lock { _on_file: None, _on_object: Some(guard), delete_on_drop: None };
                bucket.try_lock(name)?.map(on)
            }
        })
    }

    /// Works like `try_lock`, but deletes the lock file on release. Use it for names that are used only once.
    pub fn try_temporary_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        let mut lock = self.try_lock(name)?;
        if let (Some(lock), Backend::Folder(folder)) = (&mut lock, &self.0) {
            lock.delete_on_drop = Some(folder.path(name));
        }
        Ok(lock)
    }

    /// Returns `None` if someone else holds the lock. In a bucket it only reads the lock, so it needs no write permission.
    pub fn probe_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        match &self.0 {
            Backend::Folder(_) => self.try_lock(name),
            Backend::Bucket(bucket, _) => Ok((!bucket.is_locked(name)?).then(Lock::default)),
        }
    }

    /// Waits for the lock that guards a read-modify-write of a file. A bucket needs none, because `replace` detects conflicts.
    pub fn lock_for_update(&self, name: &str) -> io::Result<Lock> {
        match &self.0 {
            Backend::Folder(folder) => crate::files::private::lock(&folder.0, name).map(Lock::from_file),
            Backend::Bucket(..) => Ok(Lock::default()),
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
            Backend::Folder(_) => None,
            Backend::Bucket(bucket, _) => bucket.current_lease(),
        }
    }
}

#[cfg(test)]
mod tests;

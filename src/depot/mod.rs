//! Where the journal, the jobs and the snoozes are kept: a folder of one's own, or a team's bucket.
//! Names are relative, with `/` between their parts. Everything here blocks.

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

#[derive(Clone, Debug)]
pub struct Depot(Backing);

#[derive(Clone, Debug)]
enum Backing {
    Folder(Folder),
    Bucket(Arc<Bucket>),
}

/// A file that was found by listing.
pub struct Found {
    pub name: String,
    pub contents: io::Result<Bytes>,
    pub written: Option<Timestamp>,
}

/// It is let go when it is dropped. If its process dies, a folder's is free at once, and a bucket's when its lease lapses.
#[derive(Default)]
pub struct Lock {
    _on_file: Option<File>,
    _on_object: Option<lease::Tenure>,
    /// A file that goes with the lock.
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

    /// `lease` is for how long a process that has fallen silent keeps its locks.
    pub fn bucket(storage: Storage, prefix: ObjectUrl, lease: SignedDuration) -> Self {
        Self(Backing::Bucket(Bucket::new(storage, prefix, lease).into()))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.0, Backing::Bucket(_))
    }

    /// For people.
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

    /// The files directly in a folder whose names end so.
    pub fn read_all(&self, within: &str, ending: &str) -> io::Result<Vec<Found>> {
        match &self.0 {
            Backing::Folder(folder) => folder.read_all(within, ending),
            Backing::Bucket(bucket) => bucket.read_all(within, ending),
        }
    }

    /// `None` if someone else has written it since `over` was read. In a folder only a lock rules that out.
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

    /// Where the lines that are appended under this name go.
    pub fn log_path(&self, log: &str) -> PathBuf {
        self.path(&if self.is_shared() { format!("{log}/") } else { format!("{log}.jsonl") })
    }

    /// Returns once the line is stored.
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

    /// `None` if another holds it.
    pub fn try_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        Ok(match &self.0 {
            Backing::Folder(folder) => folder.try_lock(name)?.map(Lock::on),
            Backing::Bucket(bucket) => {
                let on = |tenure| Lock { _on_file: None, _on_object: Some(tenure), leftover: None };
                bucket.try_lock(name)?.map(on)
            }
        })
    }

    /// As `try_lock`, for a name that is used only once, and so should leave nothing behind.
    pub fn try_passing_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        let mut lock = self.try_lock(name)?;
        if let (Some(lock), Backing::Folder(folder)) = (&mut lock, &self.0) {
            lock.leftover = Some(folder.path(name));
        }
        Ok(lock)
    }

    /// `None` if another holds it. It takes no right to write a bucket, since there it locks nothing.
    pub fn glance(&self, name: &str) -> io::Result<Option<Lock>> {
        match &self.0 {
            Backing::Folder(_) => self.try_lock(name),
            Backing::Bucket(bucket) => Ok((!bucket.is_locked(name)?).then(Lock::default)),
        }
    }

    /// Waits for others who read, change and replace the same file. In a bucket, `replace` notices them.
    pub fn queue_for(&self, name: &str) -> io::Result<Lock> {
        match &self.0 {
            Backing::Folder(folder) => crate::files::private::lock(&folder.0, name).map(Lock::on),
            Backing::Bucket(_) => Ok(Lock::default()),
        }
    }

    /// Fails unless every lock of this process is still its own. It asks only if the lease is near its end.
    pub fn check_locks(&self) -> io::Result<()> {
        self.lease().map_or(Ok(()), |lease| lease.check())
    }

    /// As `check_locks`, and it always asks. Whoever takes a lock over later will see all that was written before this.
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

//! This module creates, locks and replaces files and folders that only their owner can read.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Returns options that open a file for reading and appending, and create it if it is absent.
pub fn file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.create(true).read(true).append(true);
    options
}

/// Locks a file in `folder`, creating both. Returns `None` if another process holds the lock. The OS releases it if the holder dies.
pub fn try_lock(folder: &Path, file_in_it: &Path) -> io::Result<Option<File>> {
    create_folder(folder)?;
    let file = file().open(file_in_it)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Waits for the lock on a file of this name in `folder`, creating both.
pub fn lock(folder: &Path, name: &str) -> io::Result<File> {
    create_folder(folder)?;
    let file = file().open(folder.join(name))?;
    file.lock().map(|()| file)
}

/// Selects whether a write is synced to disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// The write survives a power cut.
    Synced,
    Unsynced,
}

/// Replaces a file atomically, so that it holds either the old contents or all of the new.
pub fn replace(path: &Path, contents: &[u8], durability: Durability) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    // tempfile's error names its temporary file, which means nothing to the user.
    let mut new = tempfile::NamedTempFile::new_in(folder).map_err(|error| match error.kind() {
        kind @ io::ErrorKind::NotFound => {
            io::Error::new(kind, format!("there is no folder {}", folder.display()))
        }
        kind @ io::ErrorKind::PermissionDenied => kind.into(),
        _ => error,
    })?;
    new.as_file_mut().write_all(contents)?;
    if durability == Durability::Synced {
        new.as_file().sync_data()?;
    }
    new.persist(path)?;
    if durability == Durability::Synced && cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

//! Files and folders that only their owner can read.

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

/// Options that create the file if it is absent, and leave its contents alone if not.
pub fn file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.create(true).read(true).append(true);
    options
}

/// Locks a file in `folder`, creating both. `None` if another process holds it; the system lets go when that one dies.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// It survives a power cut.
    Synced,
    Cheap,
}

/// Puts a whole new file in place of the old one, or leaves the old one as it was.
pub fn replace(path: &Path, contents: &[u8], durability: Durability) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    // The library's own message names its temporary file, which nobody has heard of.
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

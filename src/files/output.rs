//! This module writes a file that the user has named, without overwriting a file of another kind.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::private::{self, Durability};
use crate::text;

/// A `WriteError` says why an output file was not written.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{} is there already and is not a {kind}, so it was left alone. Choose another name.", path.display())]
    OtherKind { path: PathBuf, kind: &'static str },
    #[error("Can't write {}: {source}.", path.display())]
    Io { path: PathBuf, source: io::Error },
}

/// An `OutputFile` is a path that is safe to write to.
pub struct OutputFile<'a>(&'a Path);

impl<'a> OutputFile<'a> {
    /// Accepts a new file, an empty one, or one that `recognises` returns true for. A typo must not overwrite, say, a Terraform state.
    pub fn new(
        path: &'a Path,
        kind: &'static str,
        recognises: fn(&Value) -> bool,
    ) -> Result<Self, WriteError> {
        let is_same_kind = || {
            let document = std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            document.is_some_and(|document| recognises(&document))
        };
        if path.metadata().is_ok_and(|found| !found.is_file() || (found.len() > 0 && !is_same_kind())) {
            return Err(WriteError::OtherKind { path: path.into(), kind });
        }
        Ok(Self(path))
    }

    pub fn write_json(self, value: &impl Serialize) -> Result<(), WriteError> {
        let write = || private::replace(self.0, text::json(value)?.as_bytes(), Durability::Synced);
        write().map_err(|source| WriteError::Io { path: self.0.into(), source })
    }
}

//! Files that a command is told to write.

use std::path::Path;

use serde_json::Value;

use super::exit::Failure;
use crate::files::private::{self, Durability};

/// Only an earlier file of the same kind, or an empty one, may be written over, since a slip could name a Terraform state.
pub fn require_replaceable(file: &Path, kind: &str, recognises: fn(&Value) -> bool) -> Result<(), Failure> {
    let is_of_the_kind = || {
        let document = std::fs::read(file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        document.is_some_and(|document| recognises(&document))
    };
    if file.metadata().is_ok_and(|found| !found.is_file() || (found.len() > 0 && !is_of_the_kind())) {
        return Err(Failure::failed(format!(
            "{} is there already and is not a {kind}, so it was left alone. Choose another name.",
            file.display()
        )));
    }
    Ok(())
}

pub fn write(file: &Path, text: &str) -> Result<(), Failure> {
    private::replace(file, text.as_bytes(), Durability::Synced)
        .map_err(|error| Failure::failed(format!("Can't write {}: {error}.", file.display())))
}

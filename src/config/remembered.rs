//! What the dashboard remembers between runs. docs/formats.md describes the file.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{private, text};

const FORMAT: u32 = 1;

/// By a column's key: `true` always shows it, and `false` hides it.
pub type ColumnChoice = BTreeMap<String, bool>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    version: u32,
    pub view: Option<String>,
    /// By view.
    pub columns: BTreeMap<String, ColumnChoice>,
    pub settings_columns: Vec<String>,
    pub filters: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Memory(PathBuf);

impl Memory {
    pub fn new(state_folder: &Path) -> Self {
        Self(state_folder.join("dashboard.json"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn recall(&self) -> Result<Remembered, String> {
        let read = match text::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Remembered::default()),
            read => read.and_then(|source| Ok(serde_json::from_str::<Remembered>(&source)?)),
        };
        match read {
            Ok(remembered) if remembered.version <= FORMAT => Ok(remembered),
            Ok(_) => Err(format!("{} is from a newer fleetglass, and is left alone.", self.0.display())),
            Err(error) => Err(format!("Can't read {}: {error}. Mend it or remove it.", self.0.display())),
        }
    }

    /// Reads it afresh first, so that what another dashboard has saved is kept. A file that can't be read is left alone.
    pub fn update(&self, edit: impl FnOnce(&mut Remembered)) -> Result<(), String> {
        let mut remembered = Remembered { version: FORMAT, ..self.recall()? };
        edit(&mut remembered);
        let write = || {
            self.0.parent().map_or(Ok(()), private::create_folder)?;
            private::replace(&self.0, &serde_json::to_vec_pretty(&remembered)?, private::Durability::Synced)
        };
        write().map_err(|error| format!("Can't write {}: {error}.", self.0.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole_and_an_update_keeps_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let memory = Memory::new(folder.path());
        let stored = r#"{"version": 1, "view": "pools", "columns": {"pools": {"project": true}},
                         "settings_columns": ["disk-type"], "filters": {"old": "skewed"}}"#;
        std::fs::write(memory.path(), stored).unwrap();
        memory.update(|_| {}).unwrap();
        assert_eq!(serde_json::json!(memory.recall().unwrap()), stored.parse::<serde_json::Value>().unwrap());
    }

    #[test]
    fn a_file_that_is_damaged_or_newer_is_never_written_over() {
        let folder = tempfile::tempdir().unwrap();
        let memory = Memory::new(folder.path());
        for stored in [r#"{"filters": {"#, r#"{"version": 2}"#] {
            std::fs::write(memory.path(), stored).unwrap();
            assert!(memory.update(|_| {}).unwrap_err().contains("dashboard.json"));
            assert_eq!(std::fs::read_to_string(memory.path()).unwrap(), stored);
        }
    }
}

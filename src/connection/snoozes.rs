//! The file of snoozed findings.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Records;
use crate::change::user_and_host;
use crate::checks::{Snooze, Snoozes};
use crate::files::private::{self, Durability};
use crate::files::{Format, Unreadable, limited};

const FORMAT: Format = Format { key: "version", migrations: &[] };

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(default)]
    version: u32,
    snoozes: Snoozes,
}

#[derive(Debug, thiserror::Error)]
pub enum SnoozeError {
    #[error("Can't read {}: {source}. Nothing counts as snoozed.", .path.display())]
    Unread { path: PathBuf, source: io::Error },
    #[error("Can't read {}: {source}. Nothing counts as snoozed.", .path.display())]
    Format { path: PathBuf, source: Unreadable },
    #[error("Can't write {}: {source}.", .path.display())]
    Unwritten { path: PathBuf, source: io::Error },
}

impl Records {
    pub async fn snoozes(&self) -> Result<Snoozes, SnoozeError> {
        self.with(Self::read_snoozes).await
    }

    /// Returns all that are stored then. A file that can't be read is left alone.
    pub async fn snooze(&self, mut new: Vec<Snooze>, now: Timestamp) -> Result<Snoozes, SnoozeError> {
        self.with(move |records| {
            let unwritten = |source| SnoozeError::Unwritten { path: records.snoozes_path(), source };
            let _others_wait = private::lock(records.folder(), "snoozes.lock").map_err(unwritten)?;
            let mut stored = Stored { version: FORMAT.version(), snoozes: records.read_snoozes()? };
            new.iter_mut().for_each(|snooze| snooze.by = user_and_host());
            stored.snoozes.put(new, now);
            let write = || {
                private::replace(
                    &records.snoozes_path(),
                    &serde_json::to_vec_pretty(&stored)?,
                    Durability::Synced,
                )
            };
            write().map_err(unwritten)?;
            Ok(stored.snoozes)
        })
        .await
    }

    fn snoozes_path(&self) -> PathBuf {
        self.folder().join("snoozes.json")
    }

    fn read_snoozes(&self) -> Result<Snoozes, SnoozeError> {
        let path = self.snoozes_path();
        match limited::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Snoozes::default()),
            Err(source) => Err(SnoozeError::Unread { path, source }),
            Ok(text) => {
                let stored = FORMAT.read_json::<Stored>(&text);
                stored.map(|stored| stored.snoozes).map_err(|source| SnoozeError::Format { path, source })
            }
        }
    }
}

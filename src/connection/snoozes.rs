//! The file of snoozed findings.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Records;
use crate::change::user_and_host;
use crate::checks::{Snooze, Snoozes};
use crate::depot::Generation;
use crate::files::{Format, Unreadable, limited};

const FORMAT: Format = Format { key: "version", migrations: &[] };
const FILE: &str = "snoozes.json";
const MOST_TRIES: usize = 20;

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
        self.with(Self::read_snoozes).await.map(|(snoozes, _)| snoozes)
    }

    /// Returns all that are stored then. A file that can't be read is left alone.
    pub async fn snooze(&self, mut new: Vec<Snooze>, now: Timestamp) -> Result<Snoozes, SnoozeError> {
        self.with(move |records| {
            let depot = records.depot();
            let unwritten = |source| SnoozeError::Unwritten { path: depot.path(FILE), source };
            let _others_wait = depot.queue_for("snoozes.lock").map_err(unwritten)?;
            new.iter_mut().for_each(|snooze| snooze.by = user_and_host());
            for _ in 0..MOST_TRIES {
                let (snoozes, generation) = records.read_snoozes()?;
                let mut stored = Stored { version: FORMAT.version(), snoozes };
                stored.snoozes.put(new.clone(), now);
                let write = || depot.replace(FILE, serde_json::to_vec_pretty(&stored)?, generation);
                if write().map_err(unwritten)?.is_some() {
                    return Ok(stored.snoozes);
                }
            }
            Err(unwritten(io::Error::other("too many others are writing it")))
        })
        .await
    }

    fn read_snoozes(&self) -> Result<(Snoozes, Generation), SnoozeError> {
        let path = self.depot().path(FILE);
        let unread = |source| SnoozeError::Unread { path: path.clone(), source };
        let Some((bytes, generation)) = self.depot().read(FILE).map_err(unread)? else {
            return Ok(Default::default());
        };
        let stored =
            FORMAT.read_json::<Stored>(&limited::text(&bytes[..], limited::LARGEST_TYPED).map_err(unread)?);
        Ok((stored.map_err(|source| SnoozeError::Format { path, source })?.snoozes, generation))
    }
}

//! This module caches API responses on disk for a day, so that each command needn't fetch them again.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::query::DAY;
use crate::files::private::{self, Durability};
use crate::files::{Format, off_thread};
use crate::fleet::{Cause, Problem};

const FORMAT: Format = Format { key: "version", migrations: &[] };

#[derive(Serialize, Deserialize)]
struct CacheEntry<T> {
    version: u32,
    at: Timestamp,
    /// The response, or the message of the `Problem` if the request failed.
    answer: Result<T, String>,
}

/// A `DiskCache` stores each response as a JSON file. Without a folder, it stores nothing.
#[derive(Clone, Debug, Default)]
pub struct DiskCache(Option<PathBuf>);

/// Runs file work two at a time. A fleet makes hundreds of requests at once, and each would otherwise get a thread with its own heap.
async fn off_thread_limited<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static TURNS: Semaphore = Semaphore::const_new(2);
    let _turn = TURNS.acquire().await;
    off_thread(work).await
}

impl DiskCache {
    pub fn new(folder: Option<&Path>, endpoint: &str) -> Self {
        let digest = format!("{:x}", Sha256::digest(endpoint));
        Self(folder.map(|folder| folder.join("cloud").join(&digest[..16])))
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(format!("{}.json", name.replace(':', "+"))))
    }

    /// Returns `None` if the entry is missing, damaged, or over a day old.
    pub async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        now: Timestamp,
    ) -> Option<Result<T, Problem>> {
        let path = self.path(name)?;
        let read = move || {
            FORMAT.read::<CacheEntry<T>>(serde_json::from_slice(&std::fs::read(path).ok()?).ok()?).ok()
        };
        let kept = off_thread_limited(read)
            .await
            .filter(|kept| (SignedDuration::from_mins(-5)..DAY).contains(&now.duration_since(kept.at)))?;
        let again =
            format!("It is asked once a day, and next after {}.", crate::text::utc_minute(kept.at + DAY));
        Some(kept.answer.map_err(|message| Problem::new(Cause::Incomplete, message, again)))
    }

    /// A failed write is only logged, because it costs no more than another API request.
    pub async fn put<T: Serialize>(&self, name: &str, answer: Result<&T, &Problem>, at: Timestamp) {
        let kept = CacheEntry {
            version: FORMAT.version(),
            at,
            answer: answer.map_err(|problem| problem.message.clone()),
        };
        let (Some(path), Ok(bytes)) = (self.path(name), serde_json::to_vec(&kept)) else { return };
        let write = move || {
            private::create_folder(path.parent().unwrap_or(&path))?;
            private::replace(&path, &bytes, Durability::Unsynced)
        };
        if let Err(error) = off_thread_limited(write).await {
            tracing::warn!("can't keep {name}: {error}");
        }
    }

    pub async fn remove(&self, name: &str) {
        if let Some(path) = self.path(name) {
            off_thread(|| std::fs::remove_file(path)).await.ok();
        }
    }
}

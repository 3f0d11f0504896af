//! This module reads declared state from Cloud Storage, where Terraform's `gcs` backend keeps `PREFIX/WORKSPACE.tfstate`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use wildmatch::WildMatch;

use crate::drift::error::Cause;
use crate::drift::files::Expansion;
use crate::drift::terraform::PrunedJson;
use crate::files::documents::Input;
use crate::fleet::{ObjectUrl, Problem};
use crate::gcp::{Generation, Object, Storage};

const POLL_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
/// Limits memory use, since each state may take 64 MiB until it is parsed.
const MAX_CONCURRENT_READS: usize = 8;

/// Lists each object's generation. The list changes whenever an object is added, removed, written or becomes unreadable.
pub type Generations = Vec<(ObjectUrl, Generation)>;
/// Maps each object's URL to its parsed content.
pub type Inputs = BTreeMap<PathBuf, Result<Input, Cause>>;

/// Reads `gs://` sources, and checks them for changes.
#[derive(Clone, Debug)]
pub struct RemoteSources {
    storage: Storage,
    last_poll: Arc<Mutex<Option<(Timestamp, Generations)>>>,
}

fn reported(problem: Problem) -> Cause {
    Cause::reported(problem.as_clause())
}

impl RemoteSources {
    pub fn new(storage: Storage) -> Self {
        Self { storage, last_poll: Arc::default() }
    }

    /// Returns the object with this exact name, or else the glob's matches or every state below the prefix.
    /// The flag is true for an exact name.
    fn objects(&self, path: &Path) -> Result<(Vec<Object>, bool), Cause> {
        let url: ObjectUrl = path.to_string_lossy().parse().map_err(Cause::reported)?;
        let (prefix, pattern) = match url.name().split_once(['*', '?']) {
            Some((literal, _)) => (url.with_name(literal), url.name()),
            None => (url.join(""), "*.tfstate"),
        };
        let may_name_one = pattern != url.name() && prefix != url;
        if may_name_one && let Some(named) = self.storage.metadata(&url).map_err(reported)? {
            return Ok((vec![named], true));
        }
        let (mut found, pattern) = (self.storage.list(&prefix).map_err(reported)?, WildMatch::new(pattern));
        found.retain(|object| pattern.matches(object.url.name()));
        if found.is_empty() { Err(Cause::NoMatch) } else { Ok((found, false)) }
    }

    pub fn read(&self, path: &Path) -> Result<(Expansion, Inputs), Cause> {
        let ((objects, is_named), mut inputs) = (self.objects(path)?, Inputs::new());
        for some in objects.chunks(MAX_CONCURRENT_READS) {
            for (object, read) in some.iter().zip(self.storage.read(some)) {
                let bytes = read.map_err(reported).and_then(|read| read.ok_or(Cause::NoMatch));
                let input = bytes
                    .and_then(|(bytes, _)| Input::read::<PrunedJson>(&bytes[..]).map_err(Cause::reported));
                inputs.insert(object.url.to_string().into(), input);
            }
        }
        Ok((Expansion { files: inputs.keys().cloned().collect(), is_named, unreadable: Vec::new() }, inputs))
    }

    /// Returns the objects' generations, which are cached for `POLL_INTERVAL`.
    pub fn generations<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> Generations {
        let (mut last, now) =
            (self.last_poll.lock().unwrap_or_else(PoisonError::into_inner), self.storage.clock().now());
        if let Some((_, seen)) = last.as_ref().filter(|(at, _)| now.duration_since(*at).abs() < POLL_INTERVAL)
        {
            return seen.clone();
        }
        let objects = paths.flat_map(|path| self.objects(path).unwrap_or_default().0);
        last.insert((now, objects.map(|object| (object.url, object.generation)).collect())).1.clone()
    }
}

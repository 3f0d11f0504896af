//! This module reads declared state from Cloud Storage, where Terraform's `gcs` backend keeps `PREFIX/WORKSPACE.tfstate`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use wildmatch::WildMatch;

use super::files::Expansion;
use crate::drift::error::Cause;
use crate::drift::terraform::Pruned;
use crate::files::documents::Input;
use crate::fleet::{ObjectUrl, Problem};
use crate::gcp::{Generation, Object, Storage};

const LOOK_EVERY: SignedDuration = SignedDuration::from_secs(30);
/// Limits memory use, since each state may take 64 MiB until it is parsed.
const STATES_AT_ONCE: usize = 8;

/// Lists each object's generation. The list changes whenever an object is added, removed, written or becomes unreadable.
pub type Generations = Vec<(ObjectUrl, Generation)>;
/// Maps each object's URL to its parsed content.
pub type Inputs = BTreeMap<PathBuf, Result<Input, Cause>>;

/// Reads `gs://` sources, and checks them for changes.
#[derive(Clone, Debug)]
pub struct Remote {
    storage: Storage,
    last_look: Arc<Mutex<Option<(Timestamp, Generations)>>>,
}

fn reported(problem: Problem) -> Cause {
    Cause::reported(problem.as_clause())
}

impl Remote {
    pub fn new(storage: Storage) -> Self {
        Self { storage, last_look: Arc::default() }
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
        if may_name_one && let Some(named) = self.storage.look_up(&url).map_err(reported)? {
            return Ok((vec![named], true));
        }
        let (mut found, pattern) = (self.storage.list(&prefix).map_err(reported)?, WildMatch::new(pattern));
        found.retain(|object| pattern.matches(object.url.name()));
        if found.is_empty() { Err(Cause::NoMatch) } else { Ok((found, false)) }
    }

    pub fn read(&self, path: &Path) -> Result<(Expansion, Inputs), Cause> {
        let ((objects, is_named), mut inputs) = (self.objects(path)?, Inputs::new());
        for some in objects.chunks(STATES_AT_ONCE) {
            for (object, read) in some.iter().zip(self.storage.read(some)) {
                let bytes = read.map_err(reported).and_then(|read| read.ok_or(Cause::NoMatch));
                let input =
                    bytes.and_then(|(bytes, _)| Input::read::<Pruned>(&bytes[..]).map_err(Cause::reported));
                inputs.insert(object.url.to_string().into(), input);
            }
        }
        Ok((Expansion { files: inputs.keys().cloned().collect(), is_named, unread: Vec::new() }, inputs))
    }

    /// Returns the objects' generations, which are cached for `POLL_INTERVAL`.
    pub fn generations<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> Generations {
        let (mut last, now) =
            (self.last_look.lock().unwrap_or_else(PoisonError::into_inner), self.storage.clock().now());
        if let Some((_, seen)) = last.as_ref().filter(|(at, _)| now.duration_since(*at).abs() < LOOK_EVERY) {
            return seen.clone();
        }
        let objects = paths.flat_map(|path| self.objects(path).unwrap_or_default().0);
        last.insert((now, objects.map(|object| (object.url, object.generation)).collect())).1.clone()
    }
}

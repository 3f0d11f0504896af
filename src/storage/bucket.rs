//! This module stores state in Cloud Storage. Every write is conditional on the generation that it replaces.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use jiff::SignedDuration;

use super::ListedFile;
use super::common::{locked, to_io_error};
use super::lease::{FORMAT, Lease, LeaseId, LeaseRecord, LockGuard, LockOwner, LockRecord};
use crate::fleet::ObjectUrl;
use crate::gcp::{Generation, Object, Storage};

/// Stores files, logs and locks as objects under one Cloud Storage prefix.
#[derive(Debug)]
pub struct Bucket {
    storage: Storage,
    prefix: ObjectUrl,
    lease_duration: SignedDuration,
    /// This process's lease, which is acquired with its first lock.
    lease: Mutex<Option<Arc<Lease>>>,
    /// Caches downloaded objects, so that an unchanged one is not downloaded again.
    downloads: Mutex<HashMap<ObjectUrl, (Bytes, Generation)>>,
}

enum LeaseStatus {
    Live,
    Expired(Object),
    Gone,
}

fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8], url: &ObjectUrl) -> io::Result<T> {
    let stored = serde_json::from_slice(bytes).map_err(Into::into).and_then(|stored| FORMAT.read(stored));
    stored.map_err(|why| io::Error::other(format!("{url} can't be understood: {why}")))
}

impl Bucket {
    pub fn new(storage: Storage, prefix: ObjectUrl, lease_duration: SignedDuration) -> Self {
        let (lease, downloads) = Default::default();
        Self { storage, prefix, lease_duration, lease, downloads }
    }

    pub fn url(&self, name: &str) -> ObjectUrl {
        self.prefix.join(name)
    }

    fn download(&self, objects: &[Object]) -> Vec<io::Result<Option<(Bytes, Generation)>>> {
        let known = |object: &Object| {
            locked(&self.downloads)
                .get(&object.url)
                .filter(|(_, downloads)| *downloads == object.generation)
                .cloned()
        };
        let known: Vec<_> = objects.iter().map(known).collect();
        let unknown = objects.iter().zip(&known).filter(|(_, known)| known.is_none());
        let mut fresh =
            self.storage.read(&unknown.map(|(object, _)| object.clone()).collect::<Vec<_>>()).into_iter();
        let settle = |(object, known): (&Object, Option<_>)| {
            let read = match known {
                Some(known) => Some(known),
                None => fresh.next().transpose().map_err(to_io_error)?.flatten(),
            };
            locked(&self.downloads).extend(read.clone().map(|read| (object.url.clone(), read)));
            Ok(read)
        };
        objects.iter().zip(known).map(settle).collect()
    }

    pub fn contents(&self, object: Object) -> io::Result<Option<(Bytes, Generation)>> {
        self.download(&[object]).pop().unwrap_or(Ok(None))
    }

    pub fn read(&self, name: &str) -> io::Result<Option<(Bytes, Generation)>> {
        self.storage
            .metadata(&self.url(name))
            .map_err(to_io_error)?
            .map_or(Ok(None), |found| self.contents(found))
    }

    /// Returns the names and metadata of the objects directly in `within` whose names end with `ending`, sorted by name.
    pub fn list(&self, within: &str, ending: &str) -> io::Result<Vec<(String, Object)>> {
        let folder = self.url(&format!("{within}/"));
        let named = |object: Object| {
            let own = object.url.name().strip_prefix(folder.name())?;
            if !own.ends_with(ending) || own.contains('/') {
                return None;
            }
            Some((format!("{within}/{own}"), object.clone()))
        };
        Ok(self.storage.list(&folder).map_err(to_io_error)?.into_iter().filter_map(named).collect())
    }

    pub fn read_all(&self, within: &str, ending: &str) -> io::Result<Vec<ListedFile>> {
        let (names, objects): (Vec<_>, Vec<_>) = self.list(within, ending)?.into_iter().unzip();
        let found = names.into_iter().zip(&objects).zip(self.download(&objects));
        let still_there = found.filter_map(|((name, object), read)| {
            Some(ListedFile {
                name,
                contents: read.transpose()?.map(|(bytes, _)| bytes),
                modified: object.updated,
            })
        });
        Ok(still_there.collect())
    }

    pub fn replace(&self, name: &str, bytes: Bytes, over: Generation) -> io::Result<Option<Generation>> {
        self.storage.write(&self.url(name), bytes, over).map_err(to_io_error)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        let Some(object) = self.storage.metadata(&self.url(name)).map_err(to_io_error)? else {
            return Ok(());
        };
        self.storage.delete(&object.url, object.generation).map(drop).map_err(to_io_error)
    }

    pub fn current_lease(&self) -> Option<Arc<Lease>> {
        locked(&self.lease).clone()
    }

    /// Returns this process's lease, acquiring one if needed. A lost lease is replaced only after all its locks are released.
    fn lease(&self) -> io::Result<Arc<Lease>> {
        let mut current = locked(&self.lease);
        if let Some(lease) = current.clone() {
            match lease.check() {
                Err(_) if lease.is_replaceable() => {}
                checked => return checked.map(|()| lease),
            }
        }
        Ok(current.insert(Lease::acquire(&self.storage, &self.prefix, self.lease_duration)?).clone())
    }

    fn holder(&self, name: &str) -> io::Result<Option<(LeaseId, Generation)>> {
        let Some((bytes, generation)) = self.read(name)? else { return Ok(None) };
        Ok(Some((parse::<LockRecord>(&bytes, &self.url(name))?.lease, generation)))
    }

    /// A lease of unknown age counts as live.
    fn lease_status(&self, lease: &LeaseId) -> io::Result<LeaseStatus> {
        let url = lease.url(&self.prefix);
        let Some(object) = self.storage.metadata(&url).map_err(to_io_error)? else {
            return Ok(LeaseStatus::Gone);
        };
        let Some((bytes, generation)) = self.contents(object.clone())? else { return Ok(LeaseStatus::Gone) };
        let LeaseRecord { seconds, .. } = parse(&bytes, &url)?;
        let has_lapsed =
            generation == object.generation && object.age.is_some_and(|age| age.as_secs() > seconds);
        Ok(if has_lapsed { LeaseStatus::Expired(object) } else { LeaseStatus::Live })
    }

    pub fn is_locked(&self, name: &str) -> io::Result<bool> {
        let Some((holder, _)) = self.holder(name)? else { return Ok(false) };
        match self.current_lease().filter(|own| own.id == holder) {
            Some(own) => Ok(own.holds(&self.url(name))),
            None => Ok(matches!(self.lease_status(&holder)?, LeaseStatus::Live)),
        }
    }

    /// Deletes the lease if it has expired, and returns whether it is gone.
    /// Its holder then can't renew it, and finds that out before sending another change.
    fn delete_if_expired(&self, lease: &LeaseId) -> io::Result<bool> {
        match self.lease_status(lease)? {
            LeaseStatus::Live => Ok(false),
            LeaseStatus::Expired(object) => {
                self.storage.delete(&object.url, object.generation).map_err(to_io_error)
            }
            LeaseStatus::Gone => Ok(true),
        }
    }

    pub fn try_lock(&self, name: &str) -> io::Result<Option<LockGuard>> {
        let lease = self.lease()?;
        let Some(guard) = lease.reserve(self.url(name)) else { return Ok(None) };
        let over = match self.holder(name)? {
            None => Generation::ABSENT,
            Some((holder, generation)) if holder == lease.id || self.delete_if_expired(&holder)? => {
                generation
            }
            Some(_) => return Ok(guard.with_owner(LockOwner::OtherProcess)),
        };
        let written = self.replace(name, lease.lock_contents()?.into(), over)?;
        Ok(guard.with_owner(written.map_or(LockOwner::Unknown, LockOwner::ThisProcess)))
    }
}

//! This module caches the last fleet that the dashboard saw, to show while the live one loads.
//! The cache is best-effort: failed writes are skipped, and unreadable files are deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use crate::files::private;
use crate::fleet::{Cause, Project, ProjectId, ProvisionalSource, Scope, Snapshot};

const EXTENSION: &str = ".json.gz";
/// An unchanged project is rewritten after this long, so that its stored read time stays roughly right.
const REWRITE_AFTER: SignedDuration = SignedDuration::from_mins(30);
const MAX_UNUSED_AGE: Duration = Duration::from_secs(30 * 86_400);
const MAX_BYTES: u64 = 256 << 20;

/// A `Cache` is a folder with one gzipped snapshot per project. gzip's checksum detects damage.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    scope: Scope,
    /// Each project as it is on disk.
    written: BTreeMap<ProjectId, Arc<Project>>,
    has_failed: bool,
}

impl Cache {
    /// Each identity and endpoint gets its own folder, so one never sees another's data. A scope that needs
    /// discovery gets its own folder too.
    pub fn new(root: &Path, identity: &str, endpoint: &str, scope: &Scope) -> Self {
        let searched = scope.needs_discovery().then_some(scope);
        let name = format!("{:x}", Sha256::digest(format!("{:?}", (identity, endpoint, searched))));
        let folder = root.join("fleets").join(&name[..32]);
        Self { folder, scope: scope.clone(), written: BTreeMap::new(), has_failed: false }
    }

    pub fn archive(&self) -> super::SizeArchive {
        super::SizeArchive::new(self.folder.clone())
    }

    /// A project's id may hold a colon, which Windows allows in no file name.
    fn path(&self, id: &ProjectId) -> PathBuf {
        self.folder.join(id.as_str().replace(':', "+") + EXTENSION)
    }

    fn stored_ids(&self) -> BTreeSet<ProjectId> {
        let names = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let ids =
            names.filter_map(|name| name.to_str()?.strip_suffix(EXTENSION)?.replace('+', ":").parse().ok());
        ids.filter(|id| self.scope.needs_discovery() || self.scope.projects.contains(id)).collect()
    }

    /// Returns the cached projects, reading each file lazily.
    pub fn projects(&self) -> impl Iterator<Item = Project> {
        self.stored_ids().into_iter().filter_map(|id| {
            let project = self.read(&id);
            if project.is_none() {
                tracing::warn!(project = %id, "discarded a damaged cache file");
                fs::remove_file(self.path(&id)).ok();
            }
            project
        })
    }

    fn read(&self, id: &ProjectId) -> Option<Project> {
        let mut json = Vec::new();
        GzDecoder::new(File::open(self.path(id)).ok()?).take(MAX_BYTES).read_to_end(&mut json).ok()?;
        let project = super::from_snapshot(serde_json::from_slice(&json).ok()?).ok()?.projects.remove(id)?;
        Some(Project {
            saved: false,
            provisional_source: Some(ProvisionalSource::Cache),
            gaps: Vec::new(),
            ..Arc::unwrap_or_clone(project)
        })
    }

    fn write(&self, project: &Arc<Project>) -> io::Result<()> {
        let alone = Snapshot::from_project(project.clone());
        let json = serde_json::to_vec(&super::to_snapshot(&alone, project.read_at.unwrap_or_default()))?;
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&json)?;
        private::create_folder(&self.folder)?;
        private::replace(&self.path(&project.id), &packed.finish()?, private::Durability::Unsynced)
    }

    /// Writes the projects that have changed, and removes those that have left the fleet.
    pub fn save(&mut self, snapshot: &Snapshot) {
        for project in snapshot.projects.values().filter(|p| p.read_at.is_some() && p.failure.is_none()) {
            let is_current = |old: &Arc<Project>| {
                let age = project.read_at.zip(old.read_at).map(|(now, then)| now.duration_since(then));
                old.has_same_clusters(project) && age < Some(REWRITE_AFTER)
            };
            // During a zone outage the project is incomplete, so keep the earlier file.
            let knows_less = project.may_miss_clusters
                && project.gaps.iter().any(|gap| gap.cause == Cause::Incomplete)
                && self.path(&project.id).exists();
            if knows_less || self.written.get(&project.id).is_some_and(is_current) {
                continue;
            }
            if let Err(error) = self.write(project) {
                if !self.has_failed {
                    self.has_failed = true;
                    tracing::warn!("can't write the cache in {}: {error}", self.folder.display());
                }
                return;
            }
            self.written.insert(project.id.clone(), project.clone());
        }
        if !snapshot.discovering && snapshot.gaps.is_empty() {
            let has_left =
                |id: &ProjectId| snapshot.projects.get(id).is_none_or(|project| project.has_no_gke());
            for id in self.stored_ids().into_iter().filter(has_left) {
                fs::remove_file(self.path(&id)).ok();
                fs::remove_file(self.archive().path(&id)).ok();
                self.written.remove(&id);
            }
        }
    }

    /// Removes the folders of other identities and scopes that have long gone unused.
    pub fn prune(&self) {
        let is_unused = |path: &PathBuf| {
            let age = path.metadata().and_then(|data| data.modified()).ok().and_then(|at| at.elapsed().ok());
            *path != self.folder && age > Some(MAX_UNUSED_AGE)
        };
        let folders =
            self.folder.parent().and_then(|root| fs::read_dir(root).ok()).into_iter().flatten().flatten();
        for path in folders.map(|entry| entry.path()).filter(is_unused) {
            fs::remove_dir_all(path).ok();
        }
    }
}

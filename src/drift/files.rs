//! This module expands a file, a folder or a glob to the files that may hold declared state.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::error::{Cause, SourceError};

const EXTENSIONS: [&str; 5] = ["tfstate", "json", "yaml", "yml", "toml"];
const ANY_DEPTH: &str = "**";

/// Holds the files that one path expands to.
#[derive(Default)]
pub struct Expansion {
    pub files: Vec<PathBuf>,
    /// True if the path names a single file, in which case an unusable file is an error.
    pub is_named: bool,
    /// Folders that could not be listed.
    pub unreadable: Vec<SourceError>,
}

pub fn expand(path: &Path) -> Result<Expansion, Cause> {
    let is_pattern = !path.exists() && path.to_string_lossy().contains(['*', '?', '[']);
    let mut found = Expansion::default();
    let roots = if is_pattern {
        found.expand_glob(path)?
    } else if path.is_dir() {
        vec![path.to_owned()]
    } else {
        return Ok(Expansion { files: vec![path.into()], is_named: true, ..found });
    };
    for root in roots {
        found.add_tree(&root);
    }
    let mut seen = BTreeSet::new();
    found.files.retain(|file| seen.insert(canonical_path(file)));
    Ok(found)
}

/// Returns the canonical path, so that all symlinks to one file compare as equal.
pub fn canonical_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Expansion {
    /// Expands a glob. `**` is walked here, because the `glob` crate follows symlink loops forever.
    fn expand_glob(&mut self, pattern: &Path) -> Result<Vec<PathBuf>, Cause> {
        let Some(at) = pattern.iter().position(|part| part == ANY_DEPTH) else {
            let matches = glob::glob(&pattern.to_string_lossy()).map_err(Cause::reported)?;
            return Ok(matches
                .filter_map(|found| found.map_err(|e| self.record_error(e.path(), e.error())).ok())
                .collect());
        };
        let (head, tail): (PathBuf, PathBuf) =
            (pattern.iter().take(at).collect(), pattern.iter().skip(at + 1).collect());
        let tops = if at == 0 { vec![PathBuf::from(".")] } else { self.expand_glob(&head)? };
        let mut matches = Vec::new();
        for top in tops {
            for folder in self.folders_below(&top) {
                let folder = if at == 0 { folder.strip_prefix(".").unwrap_or(&folder) } else { &folder };
                let literal = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
                matches.extend(self.expand_glob(&literal.join(&tail))?);
            }
        }
        Ok(matches)
    }

    /// Returns `top` and each folder below it once, following symlinks.
    fn folders_below(&mut self, top: &Path) -> Vec<PathBuf> {
        let (mut seen, mut folders) = (BTreeSet::new(), Vec::new());
        let is_new =
            |entry: &DirEntry| entry.file_type().is_dir() && seen.insert(canonical_path(entry.path()));
        for entry in WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_new)
        {
            match entry {
                Ok(entry) => folders.push(entry.into_path()),
                Err(error) => self.record_walk_error(&error),
            }
        }
        folders
    }

    fn add_tree(&mut self, root: &Path) {
        if !root.is_dir() {
            return self.files.push(root.into());
        }
        // `.terraform` and `.git` hold copies and other people's modules.
        let visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(visible) {
            match entry {
                Ok(entry) if may_declare(entry.path()) => self.files.push(entry.into_path()),
                Ok(_) => {}
                Err(error) => self.record_walk_error(&error),
            }
        }
    }

    /// Records an unreadable folder. Looping and dangling symlinks are ignored, since they hide no files.
    fn record_walk_error(&mut self, error: &walkdir::Error) {
        if let (Some(folder), Some(cause)) = (error.path().filter(|path| path.is_dir()), error.io_error()) {
            self.record_error(folder, cause);
        }
    }

    fn record_error(&mut self, folder: &Path, cause: &std::io::Error) {
        self.unreadable.push(SourceError::new(&folder.to_string_lossy(), Cause::reported(cause)));
    }
}

/// Includes a dangling symlink to a state, so that it is reported. Excludes pipes, since reading one may block forever.
fn may_declare(path: &Path) -> bool {
    let has_extension = path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known));
    has_extension && (path.is_file() || is_state(path) && !path.exists())
}

pub fn is_state(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tfstate")
}

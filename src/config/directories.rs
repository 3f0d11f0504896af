//! This module locates the config file, the journal, the logs and the cache.

use std::path::{Path, PathBuf};

/// Holds the config, state and cache directories.
#[derive(Clone, Debug)]
pub struct Directories {
    config: PathBuf,
    state: PathBuf,
    cache: PathBuf,
}

/// Reports that the user's home directory can't be found.
#[derive(Debug, thiserror::Error)]
#[error("Can't find a home directory. Set HOME.")]
pub struct NoHome;

impl Directories {
    /// Returns the platform's standard directories for the current user.
    pub fn for_user() -> Result<Self, NoHome> {
        let dirs = directories::ProjectDirs::from("", "", "fleetglass").ok_or(NoHome)?;
        let state = dirs.state_dir().unwrap_or(dirs.data_local_dir());
        Ok(Self { config: dirs.config_dir().into(), state: state.into(), cache: dirs.cache_dir().into() })
    }

    /// Puts everything under `root`, away from the user's real directories.
    pub fn under(root: &Path) -> Self {
        Self { config: root.into(), state: root.into(), cache: root.into() }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn cache(&self) -> &Path {
        &self.cache
    }

    pub fn logs(&self) -> PathBuf {
        self.state.join("logs")
    }
}

//! This module defines what a dashboard is started with.

use std::path::PathBuf;
use std::sync::Arc;

use super::kubeconfig::KubeAccess;
use super::preferences::Preferences;
use crate::session::Session;

/// About this many rows can be filtered and sorted within a frame.
pub const MAX_INLINE_ROWS: usize = 500;

/// `Settings` hold one context's session, and the choices that matter only to the dashboard.
pub struct Settings {
    pub session: Arc<Session>,
    pub contexts: Vec<ContextChoice>,
    pub preferences: Preferences,
    pub kube: KubeAccess,
    /// Without a browser, as over SSH, a link is copied.
    pub has_browser: bool,
    pub export_folder: PathBuf,
    /// With more clusters, pools and operations than this, rows are computed in the background.
    pub max_inline_rows: usize,
}

/// A `ContextChoice` is a context that the user can switch to.
pub struct ContextChoice {
    /// `None` stands for what the dashboard was started with, if that was not a plain context.
    pub name: Option<String>,
    pub description: String,
    pub is_current: bool,
}

//! What a dashboard is started with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::kubeconfig::KubeAccess;
use super::preferences::Preferences;
use crate::change::Policy;
use crate::checks::Checker;
use crate::clock::Clock;
use crate::config::{DriftConfig, Memory};
use crate::connection::{Reach, Records};
use crate::drift::Loader;
use crate::fleet::Filter;
use crate::fleet::past::Past;

/// About as many as are filtered and sorted within a frame.
pub const MOST_ROWS_IN_PLACE: usize = 500;

/// All that one context's dashboard is given, besides its fleet.
pub struct Settings {
    /// What the header calls this fleet.
    pub label: Option<String>,
    pub contexts: Vec<ContextChoice>,
    pub preferences: Preferences,
    pub policy: Policy,
    pub checker: Checker,
    /// How much is read of the clusters that are not in view. `None` if no cluster is looked into.
    pub workloads: Option<Reach>,
    pub loader: Loader,
    pub drift: DriftConfig,
    pub filter: Filter,
    /// Saved filters by name, and the names of those that are the config's.
    pub filters: BTreeMap<String, Filter>,
    pub fixed_filters: BTreeSet<String>,
    pub extra_columns: Vec<String>,
    pub memory: Memory,
    pub records: Records,
    /// Empty but for the demo, which has no archive to take a past from.
    pub past: Past,
    pub kube: KubeAccess,
    /// Without one, as over SSH, a link is copied.
    pub has_browser: bool,
    /// Whether node metadata values are shown as they are.
    pub show_secrets: bool,
    pub export_folder: PathBuf,
    pub clock: Clock,
    /// With more clusters, pools and operations than this, rows are arranged in the background.
    pub most_rows_in_place: usize,
}

pub struct ContextChoice {
    /// `None` is what the dashboard was started with, where that is no context.
    pub name: Option<String>,
    pub about: String,
    pub is_current: bool,
}

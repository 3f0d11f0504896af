//! The config's tables for the dashboard. Keys and colours stay text here, with their place in the
//! file, and get their meaning in `tui`.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DashboardConfig {
    pub theme: Spanned<String>,
    pub ascii: bool,
    pub mouse: bool,
    pub notify: Notify,
    pub notify_critical: bool,
}

impl Default for DashboardConfig {
    fn default() -> Self {
        Self {
            theme: Spanned::new(0..0, "terminal".into()),
            ascii: false,
            mouse: true,
            notify: Notify::Bell,
            notify_critical: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    Off,
    Bell,
    Desktop,
}

/// By action.
pub type Keys = BTreeMap<Spanned<String>, KeyList>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a key in quotes, or a list of them")]
pub enum KeyList {
    One(String),
    Many(Vec<String>),
}

impl KeyList {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

/// A program of the user's, run on the selected cluster or pool. No shell is involved.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserCommand {
    pub name: String,
    pub key: Option<Spanned<String>>,
    pub run: Spanned<Vec<String>>,
    #[serde(default)]
    pub kubeconfig: bool,
    /// With `true` it is asked about first. Only `false` lets it run in read-only mode.
    pub changes: Option<bool>,
    /// It takes over the screen itself, so there is no output to leave up afterwards.
    #[serde(default)]
    pub interactive: bool,
}

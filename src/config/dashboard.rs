//! This module defines the config's dashboard tables. Key bindings and colours stay as text here, with their
//! position in the file, and `tui` parses them.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

/// Holds the `[dashboard]` table.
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

/// Selects how the dashboard notifies the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    Off,
    Bell,
    Desktop,
}

/// Maps an action's name to the keys bound to it.
pub type Keys = BTreeMap<Spanned<String>, KeyList>;

/// Holds one key name or a list of them.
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

/// Defines a program that the user can run on the selected cluster or pool. It runs without a shell.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserCommand {
    pub name: String,
    pub key: Option<Spanned<String>>,
    pub run: Spanned<Vec<String>>,
    #[serde(default)]
    pub kubeconfig: bool,
    /// With `true`, the user must confirm the command first. Only `false` lets it run in read-only mode.
    pub changes: Option<bool>,
    /// Set for a full-screen program, which leaves no output to keep on screen afterwards.
    #[serde(default)]
    pub interactive: bool,
}

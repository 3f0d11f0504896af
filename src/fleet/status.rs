//! This module defines the states and conditions that GKE reports for both clusters and node pools.

use serde_json::Value;

use super::Document;

/// Holds the status that GKE reports for a cluster or node pool.
#[derive(Clone, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Provisioning,
    Running,
    RunningWithError,
    Reconciling,
    Stopping,
    Error,
    Degraded,
    #[strum(default)]
    Other(String),
}

impl Status {
    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Error | Self::Degraded | Self::RunningWithError)
    }
}

/// Describes the kubelet read-only port. Only an explicit `false` proves that the port is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ReadOnlyPort {
    Open,
    Closed,
    Unset,
}

impl ReadOnlyPort {
    pub fn at(document: &Document, path: &str) -> Self {
        match document.optional_flag(path) {
            Some(true) => Self::Open,
            Some(false) => Self::Closed,
            None => Self::Unset,
        }
    }
}

/// A `Condition` is a problem that GKE reports for a cluster or pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub code: String,
    pub message: String,
}

impl Condition {
    /// Returns the document's conditions or, if it has none, its status message.
    pub fn all(document: &Document) -> Vec<Self> {
        let field = |entry: &Value, key: &str| entry[key].as_str().unwrap_or_default().trim().to_owned();
        let listed = document.list("conditions");
        let mut all: Vec<_> =
            listed.iter().map(|c| Self { code: field(c, "code"), message: field(c, "message") }).collect();
        if all.is_empty()
            && let Some(message) = document.text("statusMessage")
        {
            all.push(Self { code: String::new(), message: message.to_owned() });
        }
        all
    }
}

//! This module converts node taints between the GKE API's form and kubectl's.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// GKE adds labels and taints with this prefix itself, and rejects a request that includes them.
pub const SANDBOX_KEY_PREFIX: &str = "sandbox.gke.io/";

const EFFECTS: [(&str, &str); 3] =
    [("NO_SCHEDULE", "NoSchedule"), ("PREFER_NO_SCHEDULE", "PreferNoSchedule"), ("NO_EXECUTE", "NoExecute")];

/// Holds a node taint. `effect` uses the GKE API's spelling, such as `NO_SCHEDULE`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
}

/// GKE's system Pods, such as DNS and the Konnectivity agent that carries webhook traffic, tolerate these keys.
const TOLERATED_BY_SYSTEM_PODS: [&str; 2] =
    ["CriticalAddonsOnly", "components.gke.io/gke-managed-components"];

impl Taint {
    pub fn no_schedule(key: &str, value: &str) -> Self {
        Self { key: key.into(), value: value.into(), effect: "NO_SCHEDULE".into() }
    }

    /// Builds a taint from an effect in Kubernetes' spelling, such as `NoSchedule`.
    pub fn from_kubernetes(key: String, value: String, effect: &str) -> Self {
        let effect = EFFECTS.iter().find(|(_, kubectl)| *kubectl == effect).map_or(effect, |(api, _)| api);
        Self { key, value, effect: effect.into() }
    }

    /// Returns whether the effect is `PreferNoSchedule`: the scheduler avoids the node, but uses it if it must.
    pub fn is_prefer_no_schedule(&self) -> bool {
        self.effect == "PREFER_NO_SCHEDULE"
    }

    /// A node can have only one taint of each key and effect.
    pub fn collides_with(&self, other: &Self) -> bool {
        (&self.key, &self.effect) == (&other.key, &other.effect)
    }

    pub fn repels_system_pods(&self) -> bool {
        !self.is_prefer_no_schedule() && !TOLERATED_BY_SYSTEM_PODS.contains(&self.key.as_str())
    }

    pub fn list(value: &serde_json::Value) -> Vec<Self> {
        Vec::deserialize(value).unwrap_or_default()
    }

    /// Returns whether the taint evicts running Pods that don't tolerate it.
    pub fn evicts(&self) -> bool {
        self.effect == "NO_EXECUTE"
    }
}

/// Reports text that is not a taint in kubectl's syntax.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{typed:?} is not a taint: expected KEY[=VALUE]:NoSchedule, :PreferNoSchedule or :NoExecute")]
pub struct InvalidTaint {
    typed: String,
}

impl FromStr for Taint {
    type Err = InvalidTaint;

    fn from_str(text: &str) -> Result<Self, InvalidTaint> {
        let wrong = || InvalidTaint { typed: text.into() };
        let (pair, effect) = text.trim().rsplit_once(':').ok_or_else(wrong)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let named = |(api, kubectl): &&(&str, &str)| {
            effect.eq_ignore_ascii_case(api) || effect.eq_ignore_ascii_case(kubectl)
        };
        let (effect, _) = EFFECTS.iter().find(named).ok_or_else(wrong)?;
        Ok(Self { key: key.into(), value: value.into(), effect: (*effect).into() })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect =
            EFFECTS.iter().find(|(api, _)| *api == self.effect).map_or(&*self.effect, |(_, kubectl)| kubectl);
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{effect}", self.key, self.value)
    }
}

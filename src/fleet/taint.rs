//! Node taints, in the API's form and in kubectl's.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Labels and taints under this prefix are GKE's own: it adds them, and refuses a request that names them.
pub const SANDBOX_KEYS: &str = "sandbox.gke.io/";

const EFFECTS: [(&str, &str); 3] =
    [("NO_SCHEDULE", "NoSchedule"), ("PREFER_NO_SCHEDULE", "PreferNoSchedule"), ("NO_EXECUTE", "NoExecute")];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
}

/// GKE's own Pods, such as DNS and the agent that carries webhooks, tolerate these keys.
const TOLERATED_BY_SYSTEM_PODS: [&str; 2] =
    ["CriticalAddonsOnly", "components.gke.io/gke-managed-components"];

impl Taint {
    pub fn no_schedule(key: &str, value: &str) -> Self {
        Self { key: key.into(), value: value.into(), effect: "NO_SCHEDULE".into() }
    }

    /// From the effect as Kubernetes spells it.
    pub fn of_kubernetes(key: String, value: String, effect: &str) -> Self {
        let effect = EFFECTS.iter().find(|(_, kubectl)| *kubectl == effect).map_or(effect, |(api, _)| api);
        Self { key, value, effect: effect.into() }
    }

    /// The scheduler avoids such a node, but uses it if it must.
    pub fn is_preference(&self) -> bool {
        self.effect == "PREFER_NO_SCHEDULE"
    }

    /// A node can have only one taint of each key and effect.
    pub fn collides_with(&self, other: &Self) -> bool {
        (&self.key, &self.effect) == (&other.key, &other.effect)
    }

    pub fn keeps_system_pods_off(&self) -> bool {
        !self.is_preference() && !TOLERATED_BY_SYSTEM_PODS.contains(&self.key.as_str())
    }

    pub fn list(value: &serde_json::Value) -> Vec<Self> {
        Vec::deserialize(value).unwrap_or_default()
    }

    /// Whether running Pods that don't tolerate it are evicted.
    pub fn evicts(&self) -> bool {
        self.effect == "NO_EXECUTE"
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{typed:?} is not a taint: expected KEY[=VALUE]:NoSchedule, :PreferNoSchedule or :NoExecute")]
pub struct NotATaint {
    typed: String,
}

impl FromStr for Taint {
    type Err = NotATaint;

    fn from_str(text: &str) -> Result<Self, NotATaint> {
        let wrong = || NotATaint { typed: text.into() };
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

//! This module defines the config's `[workloads]` table.

use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::fleet::{ClusterId, EndpointPreference, IdPattern};

/// Says whether to read clusters' Kubernetes APIs, and how to connect to them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkloadsConfig {
    /// If this is unset, every command except a listing reads the workloads that it needs.
    pub enabled: Option<bool>,
    /// The namespaces to read one by one in a cluster that forbids listing across all namespaces.
    pub namespaces: Vec<String>,
    route: Vec<Route>,
}

/// Says how to connect to the API servers of the matching clusters.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    cluster: IdPattern,
    #[serde(default)]
    pub via: EndpointPreference,
    #[serde(default, deserialize_with = "proxy")]
    pub proxy: Option<Url>,
    /// A kubeconfig context whose address and credentials replace GKE's endpoint and the Google credentials.
    pub kubeconfig_context: Option<String>,
}

fn proxy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    let url = Url::parse(String::deserialize(deserializer)?.trim()).ok();
    let url =
        url.filter(|url| url.has_host() && ["http", "https", "socks5", "socks5h"].contains(&url.scheme()));
    url.map(Some)
        .ok_or_else(|| de::Error::custom("expected a URL that starts with http://, https:// or socks5://"))
}

impl WorkloadsConfig {
    /// Returns the first route that matches the cluster.
    pub fn route(&self, cluster: &ClusterId) -> Option<&Route> {
        self.route.iter().find(|route| route.cluster.matches(&cluster.clone().into()))
    }
}

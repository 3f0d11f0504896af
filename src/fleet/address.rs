//! This module lists the addresses at which a cluster's Kubernetes API can be reached.

use serde::Deserialize;

use super::{Cluster, Document};

/// Selects which of a cluster's control plane endpoints to connect to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum EndpointPreference {
    /// Tries the DNS endpoint if it allows external traffic, then the cluster's `endpoint`, then Connect Gateway.
    #[default]
    #[strum(to_string = "endpoint")]
    Auto,
    #[strum(to_string = "DNS endpoint")]
    Dns,
    #[strum(to_string = "public address")]
    Public,
    #[strum(to_string = "private address")]
    Private,
    #[strum(to_string = "fleet membership, which Connect Gateway needs")]
    Gateway,
}

/// An `Address` is one place at which a cluster's Kubernetes API may be reachable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// A DNS endpoint, whose certificate is signed by a public CA.
    Dns(String),
    /// An IP address, possibly with a port, whose certificate is signed by the cluster's own CA.
    Ip(String),
    Gateway(Membership),
}

/// Records how a cluster was reached, so that another program can connect the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterEndpoint {
    /// A URL that takes a Google access token. If `is_pinned` is set, only the cluster's own CA may be trusted.
    Url {
        url: String,
        is_pinned: bool,
        proxy: Option<url::Url>,
    },
    KubeconfigContext(String),
}

/// Identifies a cluster's GKE fleet membership, which Connect Gateway needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    /// The project's id or number.
    pub project: super::ProjectId,
    pub location: super::Location,
    pub name: String,
}

impl Membership {
    fn from_document(document: &Document) -> Option<Self> {
        let link = document.text("fleet.membership")?;
        let parts: Vec<&str> = link.split('/').skip_while(|part| *part != "projects").collect();
        let ["projects", project, "locations", location, "memberships", name] = parts[..] else {
            return None;
        };
        let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
        if !is_plain {
            return None;
        }
        Some(Self { project: project.parse().ok()?, location: location.parse().ok()?, name: name.into() })
    }
}

impl Cluster {
    pub fn certificate_authority(&self) -> Option<&str> {
        self.document.text("masterAuth.clusterCaCertificate")
    }

    /// Returns the cluster's addresses in the order in which to try them.
    pub fn addresses(&self, preference: EndpointPreference) -> Vec<Address> {
        let (document, config) = (&self.document, |path: &str| format!("controlPlaneEndpointsConfig.{path}"));
        let name = document.text(&config("dnsEndpointConfig.endpoint"));
        let is_name = |host: &str| Some(host) == name || host.ends_with(".gke.goog");
        let by_host =
            |host: &str| if is_name(host) { Address::Dns(host.into()) } else { Address::Ip(host.into()) };
        let ip = |key: &str| {
            let host = document.text(&config(&format!("ipEndpointsConfig.{key}")));
            host.or(document.text(&format!("privateClusterConfig.{key}"))).map(by_host)
        };
        let has_ips = document.optional_flag(&config("ipEndpointsConfig.enabled")) != Some(false);
        let usual = document.text("endpoint").filter(|host| has_ips || is_name(host)).map(by_host);
        let gateway = Membership::from_document(document).map(Address::Gateway);
        let found = match preference {
            EndpointPreference::Dns => vec![name.map(by_host)],
            EndpointPreference::Public => vec![ip("publicEndpoint")],
            EndpointPreference::Private => vec![ip("privateEndpoint")],
            EndpointPreference::Gateway => vec![gateway],
            EndpointPreference::Auto => {
                let is_open =
                    document.flag(&config("dnsEndpointConfig.allowExternalTraffic")) || usual.is_none();
                vec![name.filter(|_| is_open).map(by_host), usual, gateway]
            }
        };
        let mut found: Vec<Address> = found.into_iter().flatten().collect();
        found.dedup();
        found
    }
}

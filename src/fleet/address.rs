//! The ways to a cluster's Kubernetes API.

use serde::Deserialize;

use super::{Cluster, Document};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// The DNS endpoint if it is open to outside traffic, then the cluster's `endpoint`, then Connect Gateway.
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// Its certificate is a public one.
    Name(String),
    /// Its certificate is from the cluster's own authority. It may carry a port.
    Ip(String),
    Gateway(Membership),
}

/// The way by which a cluster was reached, for another program to take too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entrance {
    /// With Google's token. `is_pinned` if only the cluster's own authority is to be trusted there.
    Url {
        url: String,
        is_pinned: bool,
        proxy: Option<url::Url>,
    },
    KubeconfigContext(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    /// An id or a number.
    pub project: super::ProjectId,
    pub location: super::Location,
    pub name: String,
}

impl Membership {
    fn of(document: &Document) -> Option<Self> {
        let link = document.text("fleet.membership")?;
        let parts: Vec<&str> = link.split('/').skip_while(|part| *part != "projects").collect();
        let ["projects", project, "locations", location, "memberships", name] = parts[..] else {
            return None;
        };
        let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
        Some(Self { project: project.parse().ok()?, location: location.parse().ok()?, name: name.into() })
            .filter(|_| is_plain)
    }
}

impl Cluster {
    pub fn certificate_authority(&self) -> Option<&str> {
        self.document.text("masterAuth.clusterCaCertificate")
    }

    /// In the order in which to try them.
    pub fn addresses(&self, via: Via) -> Vec<Address> {
        let (document, config) = (&self.document, |path: &str| format!("controlPlaneEndpointsConfig.{path}"));
        let name = document.text(&config("dnsEndpointConfig.endpoint"));
        let is_name = |host: &str| Some(host) == name || host.ends_with(".gke.goog");
        let by_host =
            |host: &str| if is_name(host) { Address::Name(host.into()) } else { Address::Ip(host.into()) };
        let ip = |key: &str| {
            let host = document.text(&config(&format!("ipEndpointsConfig.{key}")));
            host.or(document.text(&format!("privateClusterConfig.{key}"))).map(by_host)
        };
        let has_ips = document.switch(&config("ipEndpointsConfig.enabled")) != Some(false);
        let usual = document.text("endpoint").filter(|host| has_ips || is_name(host)).map(by_host);
        let gateway = Membership::of(document).map(Address::Gateway);
        let found = match via {
            Via::Dns => vec![name.map(by_host)],
            Via::Public => vec![ip("publicEndpoint")],
            Via::Private => vec![ip("privateEndpoint")],
            Via::Gateway => vec![gateway],
            Via::Auto => {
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

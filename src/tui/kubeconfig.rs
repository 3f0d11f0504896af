//! This module builds the kubeconfig that is given to k9s, a shell or a custom command.

use serde_json::{Value, json};

use crate::fleet::{Cluster, ClusterEndpoint, ClusterView};

/// `KubeAccess` says how kubectl reaches a cluster and authenticates to it.
#[derive(Clone, Debug, Default)]
pub struct KubeAccess {
    /// This command prints a token for the dashboard's identity, so no token is stored on disk or expires in the kubeconfig.
    pub token_command: Vec<String>,
    /// This URL replaces the address of a cluster that the dashboard has not reached. In the demo, those addresses are made up.
    pub server: Option<String>,
}

/// A `KubeconfigError` says why no kubeconfig can be built for a cluster.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("{cluster} has no endpoint yet.")]
    NoEndpoint { cluster: String },
    #[error("fleetglass can't tell where it is installed.")]
    NoTokenCommand,
}

/// Builds a kubeconfig's `cluster` entry. Only an IP endpoint is pinned, since only its certificate is from the cluster's CA.
fn server(cluster: &Cluster, url: &str, is_pinned: bool) -> Value {
    let mut server = json!({"server": url.trim_end_matches('/')});
    if is_pinned {
        server["certificate-authority-data"] = json!(cluster.certificate_authority());
    }
    server
}

/// Chooses the endpoint as gcloud does: the IP endpoint unless it is disabled, and otherwise the DNS endpoint.
fn default_server(cluster: &Cluster) -> Option<Value> {
    let document = &cluster.document;
    let has_only_a_name = |name: &&str| {
        document.optional_flag("controlPlaneEndpointsConfig.ipEndpointsConfig.enabled") == Some(false)
            || document.text("endpoint").is_none_or(|endpoint| endpoint == *name)
    };
    let named = document.text("endpoint").filter(|endpoint| endpoint.ends_with(".gke.goog"));
    let by_name = document
        .text("controlPlaneEndpointsConfig.dnsEndpointConfig.endpoint")
        .filter(has_only_a_name)
        .or(named);
    let host = by_name.or(document.text("endpoint"))?;
    Some(server(cluster, &format!("https://{host}"), by_name.is_none()))
}

impl KubeAccess {
    /// Returns the `cluster` entry, preferring the endpoint through which the dashboard itself reached the cluster.
    fn server(&self, view: &ClusterView) -> Option<Value> {
        match (view.workloads().and_then(|all| all.endpoint.as_ref()), &self.server) {
            (Some(ClusterEndpoint::Url { url, is_pinned, proxy }), _) => {
                let mut server = server(&view.cluster, url, *is_pinned);
                if let Some(proxy) = proxy {
                    server["proxy-url"] = json!(proxy.as_str());
                }
                Some(server)
            }
            (_, Some(url)) => Some(json!({"server": url})),
            _ => default_server(&view.cluster),
        }
    }

    pub(super) fn kubeconfig(&self, view: &ClusterView) -> Result<String, KubeconfigError> {
        let id = &view.cluster.id;
        let server =
            self.server(view).ok_or_else(|| KubeconfigError::NoEndpoint { cluster: id.name.to_string() })?;
        let name = format!("gke_{}_{}_{}", id.project, id.location, id.name);
        let (command, args) = self.token_command.split_first().ok_or(KubeconfigError::NoTokenCommand)?;
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command, "args": args, "interactiveMode": "Never"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"exec": exec}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        Ok(format!("{config:#}\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Size;

    fn server(endpoint: Value, by_address: Value) -> Value {
        let document = json!({
            "name": "c", "location": "us-east1", "endpoint": endpoint, "masterAuth": {"clusterCaCertificate": "Q0E="},
            "controlPlaneEndpointsConfig": {"dnsEndpointConfig": {"endpoint": "c.gke.goog"}, "ipEndpointsConfig": by_address},
        });
        let cluster = Cluster::new("p".parse().unwrap(), &document, |_| Size::Unknown).unwrap();
        let access = KubeAccess { token_command: vec!["token".into()], server: None };
        access.kubeconfig(&ClusterView::from_cluster(cluster.into())).unwrap().parse::<Value>().unwrap()["clusters"]
            [0]["cluster"]
            .take()
    }

    #[test]
    fn only_an_ip_endpoint_is_pinned_to_the_clusters_own_authority() {
        let by_name = json!({"server": "https://c.gke.goog"});
        assert_eq!(server(json!("c.gke.goog"), json!({})), by_name);
        assert_eq!(server(Value::Null, json!({})), by_name);
        assert_eq!(server(json!("192.0.2.1"), json!({"enabled": false})), by_name);
        assert_eq!(
            server(json!("192.0.2.1"), json!({"enabled": true})),
            json!({"server": "https://192.0.2.1", "certificate-authority-data": "Q0E="})
        );
    }
}

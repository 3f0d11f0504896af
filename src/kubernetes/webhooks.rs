//! This module finds admission webhooks that fail closed, which could block an upgrade or the recreation of evicted Pods.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ServiceReference, ValidatingWebhook};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;

use super::api::KubeClient;
use super::error::KubeApiError;
use super::extras::path_segment;
use super::interner::Interner;
use super::namespaces::NamespaceLabels;
use super::summary::Summary;
use crate::fleet::Problem;
use crate::fleet::workloads::{HazardousWebhook, Labels, Name, PodWebhook, Selector, WebhookHazard};

/// Describes a resource that GKE must be able to write while it replaces nodes or the control plane.
struct CriticalResource {
    group: &'static str,
    resource: &'static str,
    namespace: Option<&'static str>,
    description: &'static str,
}

const fn critical_resource(group: &'static str, resource: &'static str) -> CriticalResource {
    CriticalResource { group, resource, namespace: None, description: resource }
}

const CRITICAL_RESOURCES: [CriticalResource; 8] = [
    critical_resource("rbac.authorization.k8s.io", "clusterroles"),
    critical_resource("rbac.authorization.k8s.io", "clusterrolebindings"),
    critical_resource("", "nodes"),
    critical_resource("authentication.k8s.io", "tokenreviews"),
    critical_resource("authorization.k8s.io", "subjectaccessreviews"),
    critical_resource("certificates.k8s.io", "certificatesigningrequests"),
    CriticalResource {
        namespace: Some("kube-system"),
        description: "Pods in kube-system",
        ..critical_resource("", "pods")
    },
    CriticalResource {
        namespace: Some("kube-node-lease"),
        description: "the nodes' Leases",
        ..critical_resource("coordination.k8s.io", "leases")
    },
];

/// Holds a configuration's webhooks that fail closed. Mutating webhooks have the same fields, so they use the same type.
struct FailClosedWebhooks(Vec<ValidatingWebhook>);

impl Summary for FailClosedWebhooks {
    type Object = Configuration;
    const PATH: &'static str = "/apis/admissionregistration.k8s.io/v1";
    const PLURAL_NAME: &'static str = "webhooks";

    fn from_object(configuration: Configuration, _: &mut Interner) -> Option<Self> {
        let mut webhooks = configuration.webhooks.unwrap_or_default();
        // Skip GKE's own webhooks: they run beside the API server, and GKE is responsible for them.
        let is_gkes = |webhook: &ValidatingWebhook| webhook.name.ends_with(".gke.io");
        webhooks.retain(|webhook| webhook.failure_policy.as_deref() != Some("Ignore") && !is_gkes(webhook));
        Some(Self(webhooks))
    }
}

#[derive(serde::Deserialize)]
struct Configuration {
    webhooks: Option<Vec<ValidatingWebhook>>,
}

/// Lists the Pods behind the ready endpoints of one EndpointSlice.
struct ReadyBackends(Vec<Name>);

impl Summary for ReadyBackends {
    type Object = EndpointSlice;
    const PATH: &'static str = "/apis/discovery.k8s.io/v1";
    const PLURAL_NAME: &'static str = "endpoints";

    fn from_object(slice: EndpointSlice, interner: &mut Interner) -> Option<Self> {
        let ready = slice
            .endpoints
            .into_iter()
            .filter(|one| one.conditions.as_ref().is_none_or(|it| it.ready != Some(false)));
        Some(Self(
            ready
                .map(|one| interner.intern(&one.target_ref.and_then(|pod| pod.name).unwrap_or_default()))
                .collect(),
        ))
    }
}

impl KubeClient {
    pub async fn hazardous_webhooks(&self) -> Result<Vec<HazardousWebhook>, Problem> {
        self.find_hazards().await.map_err(self.explain(FailClosedWebhooks::PLURAL_NAME))
    }

    /// Returns the fail-closed webhooks that intercept Pod creation and are served by a Service in the cluster.
    pub async fn pod_webhooks(&self) -> Result<Vec<PodWebhook>, Problem> {
        self.find_pod_webhooks().await.map_err(self.explain(FailClosedWebhooks::PLURAL_NAME))
    }

    async fn fail_closed_webhooks(&self) -> Result<Vec<ValidatingWebhook>, KubeApiError> {
        let of_kind = async |kind: &str| {
            let path = format!("{}/{kind}webhookconfigurations", FailClosedWebhooks::PATH);
            self.list_all_at::<FailClosedWebhooks>(&path, ListParams::default()).await
        };
        let (validating, mutating) = tokio::try_join!(of_kind("validating"), of_kind("mutating"))?;
        Ok(validating.iter().chain(&mutating).flat_map(|configuration| configuration.0.clone()).collect())
    }

    async fn backends(&self, service: &ServiceReference) -> Result<Vec<Name>, KubeApiError> {
        let path =
            format!("{}/namespaces/{}/endpointslices", ReadyBackends::PATH, path_segment(&service.namespace));
        let of_service =
            ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
        let mut pods: Vec<Name> = self
            .list_all_at::<ReadyBackends>(&path, of_service)
            .await?
            .iter()
            .flat_map(|it| it.0.clone())
            .collect();
        pods.sort();
        pods.dedup();
        Ok(pods)
    }

    async fn find_pod_webhooks(&self) -> Result<Vec<PodWebhook>, KubeApiError> {
        let mut webhooks = self.fail_closed_webhooks().await?;
        let new_pod = CriticalResource { namespace: Some(""), ..critical_resource("", "pods") };
        webhooks.retain(|webhook| {
            webhook.rules.iter().flatten().any(|rule| new_pod.matches_rule(rule, &["*", "CREATE"]))
        });
        // If the namespaces can't be listed, each webhook is assumed to cover all of them.
        let namespaces: Option<Vec<Arc<NamespaceLabels>>> = match webhooks.is_empty() {
            true => None,
            false => self.list_all_at(NamespaceLabels::PATH, ListParams::default()).await.ok(),
        };
        let mut found = Vec::new();
        for webhook in webhooks {
            let Some(service) = &webhook.client_config.service else { continue };
            let is_covered = |namespace: &&Arc<NamespaceLabels>| {
                selects(webhook.namespace_selector.as_ref(), &namespace.1)
            };
            found.push(PodWebhook {
                service: (service.namespace.as_str().into(), service.name.as_str().into()),
                backends: self.backends(service).await?,
                namespaces: namespaces
                    .as_ref()
                    .map(|all| all.iter().filter(is_covered).map(|it| it.0.clone()).collect()),
                object_selector: selector(webhook.object_selector.as_ref()),
                name: webhook.name,
            });
        }
        Ok(found)
    }

    async fn find_hazards(&self) -> Result<Vec<HazardousWebhook>, KubeApiError> {
        let mut found = Vec::new();
        for webhook in self.fail_closed_webhooks().await? {
            if let Some(hazard) = self.hazard(&webhook).await? {
                found.push(HazardousWebhook { name: webhook.name, hazard });
            }
        }
        Ok(found)
    }

    async fn hazard(&self, webhook: &ValidatingWebhook) -> Result<Option<WebhookHazard>, KubeApiError> {
        if let Some(service) = &webhook.client_config.service
            && self.backends(service).await?.is_empty()
        {
            return Ok(Some(WebhookHazard::NoEndpoints(format!("{}/{}", service.namespace, service.name))));
        }
        // A webhook that requires a label on the object doesn't intercept GKE's own objects.
        if !selects(webhook.object_selector.as_ref(), &Labels::default()) {
            return Ok(None);
        }
        for critical in CRITICAL_RESOURCES.iter().filter(|critical| {
            webhook.rules.iter().flatten().any(|rule| critical.matches_rule(rule, &["*", "CREATE", "UPDATE"]))
        }) {
            let is_selected = match critical.namespace {
                Some(name) => {
                    selects(webhook.namespace_selector.as_ref(), &self.labels_of_namespace(name).await)
                }
                None => true,
            };
            if is_selected {
                return Ok(Some(WebhookHazard::Intercepts(critical.description)));
            }
        }
        Ok(None)
    }
}

impl CriticalResource {
    fn matches_rule(&self, rule: &RuleWithOperations, operations: &[&str]) -> bool {
        let lists = |all: &Option<Vec<String>>, any_of: &[&str]| {
            all.iter().flatten().any(|one| any_of.contains(&one.as_str()))
        };
        let other_scope = if self.namespace.is_some() { "Cluster" } else { "Namespaced" };
        lists(&rule.api_groups, &["*", self.group])
            && lists(&rule.resources, &["*", "*/*", self.resource])
            && lists(&rule.operations, operations)
            && rule.scope.as_deref() != Some(other_scope)
    }
}

/// Converts a webhook's selector. A missing selector matches everything.
fn selector(given: Option<&LabelSelector>) -> Selector {
    Selector(Some(super::shapes::selector(given).0.unwrap_or_default()))
}

fn selects(given: Option<&LabelSelector>, labels: &Labels) -> bool {
    selector(given).selects(labels)
}

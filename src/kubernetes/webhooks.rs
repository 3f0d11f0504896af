//! This module finds admission webhooks that fail closed, which could block an upgrade or the recreation of evicted Pods.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ServiceReference, ValidatingWebhook};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;

use super::api::Api;
use super::extras::segment;
use super::summary::{Names, Summary};
use super::trouble::Trouble;
use crate::fleet::Problem;
use crate::fleet::workloads::{Hazard, Labels, Name, PodWebhook, Selector, Webhook};

/// Describes a resource that GKE must be able to write while it replaces nodes or the control plane.
struct Vital {
    group: &'static str,
    resource: &'static str,
    namespace: Option<&'static str>,
    words: &'static str,
}

const fn vital(group: &'static str, resource: &'static str) -> Vital {
    Vital { group, resource, namespace: None, words: resource }
}

const VITAL: [Vital; 8] = [
    vital("rbac.authorization.k8s.io", "clusterroles"),
    vital("rbac.authorization.k8s.io", "clusterrolebindings"),
    vital("", "nodes"),
    vital("authentication.k8s.io", "tokenreviews"),
    vital("authorization.k8s.io", "subjectaccessreviews"),
    vital("certificates.k8s.io", "certificatesigningrequests"),
    Vital { namespace: Some("kube-system"), words: "Pods in kube-system", ..vital("", "pods") },
    Vital {
        namespace: Some("kube-node-lease"),
        words: "the nodes' Leases",
        ..vital("coordination.k8s.io", "leases")
    },
];

/// Holds a configuration's webhooks that fail closed. Mutating webhooks have the same fields, so they use the same type.
struct Closed(Vec<ValidatingWebhook>);

impl Summary for Closed {
    type Object = Configuration;
    const PATH: &'static str = "/apis/admissionregistration.k8s.io/v1";
    const WHAT: &'static str = "webhooks";

    fn of(configuration: Configuration, _: &mut Names) -> Option<Self> {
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
struct Serving(Vec<Name>);

/// Holds a namespace's name and labels.
pub(super) struct Labelled(pub Name, Labels);

impl Summary for Labelled {
    type Object = Namespace;
    const PATH: &'static str = "/api/v1/namespaces";
    const WHAT: &'static str = "namespaces";

    fn of(namespace: Namespace, names: &mut Names) -> Option<Self> {
        let name = names.of(namespace.metadata.name.as_deref()?);
        Some(Self(name.clone(), labels_of(&name, Some(namespace))))
    }
}

/// Returns a namespace's labels, including the name label that every namespace has.
fn labels_of(name: &str, namespace: Option<Namespace>) -> Labels {
    let own = namespace.and_then(|namespace| namespace.metadata.labels).into_iter().flatten();
    let own = own.map(|(key, value)| (key.into(), value.into()));
    own.chain([("kubernetes.io/metadata.name".into(), name.into())]).collect()
}

impl Summary for Serving {
    type Object = EndpointSlice;
    const PATH: &'static str = "/apis/discovery.k8s.io/v1";
    const WHAT: &'static str = "endpoints";

    fn of(slice: EndpointSlice, names: &mut Names) -> Option<Self> {
        let ready = slice
            .endpoints
            .into_iter()
            .filter(|one| one.conditions.as_ref().is_none_or(|it| it.ready != Some(false)));
        Some(Self(
            ready.map(|one| names.of(&one.target_ref.and_then(|pod| pod.name).unwrap_or_default())).collect(),
        ))
    }
}

impl Api {
    pub async fn hazardous_webhooks(&self) -> Result<Vec<Webhook>, Problem> {
        self.find_hazards().await.map_err(self.explain(Closed::WHAT))
    }

    /// Returns the fail-closed webhooks that intercept Pod creation and are served by a Service in the cluster.
    pub async fn pod_webhooks(&self) -> Result<Vec<PodWebhook>, Problem> {
        self.find_pod_webhooks().await.map_err(self.explain(Closed::WHAT))
    }

    async fn closed_webhooks(&self) -> Result<Vec<ValidatingWebhook>, Trouble> {
        let of_kind = async |kind: &str| {
            let path = format!("{}/{kind}webhookconfigurations", Closed::PATH);
            self.list_all_at::<Closed>(&path, ListParams::default()).await
        };
        let (validating, mutating) = tokio::try_join!(of_kind("validating"), of_kind("mutating"))?;
        Ok(validating.iter().chain(&mutating).flat_map(|configuration| configuration.0.clone()).collect())
    }

    async fn backends(&self, service: &ServiceReference) -> Result<Vec<Name>, Trouble> {
        let path = format!("{}/namespaces/{}/endpointslices", Serving::PATH, segment(&service.namespace));
        let of_service =
            ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
        let mut pods: Vec<Name> = self
            .list_all_at::<Serving>(&path, of_service)
            .await?
            .iter()
            .flat_map(|it| it.0.clone())
            .collect();
        pods.sort();
        pods.dedup();
        Ok(pods)
    }

    async fn find_pod_webhooks(&self) -> Result<Vec<PodWebhook>, Trouble> {
        let mut webhooks = self.closed_webhooks().await?;
        let new_pod = Vital { namespace: Some(""), ..vital("", "pods") };
        webhooks.retain(|webhook| {
            webhook.rules.iter().flatten().any(|rule| new_pod.is_under(rule, &["*", "CREATE"]))
        });
        // If the namespaces can't be listed, each webhook is assumed to cover all of them.
        let namespaces: Option<Vec<Arc<Labelled>>> = match webhooks.is_empty() {
            true => None,
            false => self.list_all_at(Labelled::PATH, ListParams::default()).await.ok(),
        };
        let mut found = Vec::new();
        for webhook in webhooks {
            let Some(service) = &webhook.client_config.service else { continue };
            let is_covered =
                |namespace: &&Arc<Labelled>| selects(webhook.namespace_selector.as_ref(), &namespace.1);
            found.push(PodWebhook {
                service: (service.namespace.as_str().into(), service.name.as_str().into()),
                backends: self.backends(service).await?,
                namespaces: namespaces
                    .as_ref()
                    .map(|all| all.iter().filter(is_covered).map(|it| it.0.clone()).collect()),
                objects: selector(webhook.object_selector.as_ref()),
                name: webhook.name,
            });
        }
        Ok(found)
    }

    async fn find_hazards(&self) -> Result<Vec<Webhook>, Trouble> {
        let mut found = Vec::new();
        for webhook in self.closed_webhooks().await? {
            if let Some(hazard) = self.hazard(&webhook).await? {
                found.push(Webhook { name: webhook.name, hazard });
            }
        }
        Ok(found)
    }

    async fn hazard(&self, webhook: &ValidatingWebhook) -> Result<Option<Hazard>, Trouble> {
        if let Some(service) = &webhook.client_config.service
            && self.backends(service).await?.is_empty()
        {
            return Ok(Some(Hazard::NoEndpoints(format!("{}/{}", service.namespace, service.name))));
        }
        // A webhook that requires a label on the object doesn't intercept GKE's own objects.
        if !selects(webhook.object_selector.as_ref(), &Labels::default()) {
            return Ok(None);
        }
        for vital in VITAL.iter().filter(|vital| {
            webhook.rules.iter().flatten().any(|rule| vital.is_under(rule, &["*", "CREATE", "UPDATE"]))
        }) {
            let is_selected = match vital.namespace {
                Some(name) => {
                    selects(webhook.namespace_selector.as_ref(), &self.labels_of_namespace(name).await)
                }
                None => true,
            };
            if is_selected {
                return Ok(Some(Hazard::Intercepts(vital.words)));
            }
        }
        Ok(None)
    }

    /// Returns only the name label if the namespace can't be read.
    async fn labels_of_namespace(&self, name: &str) -> Labels {
        labels_of(name, self.object(&format!("{}/{name}", Labelled::PATH)).await.ok())
    }
}

impl Vital {
    fn is_under(&self, rule: &RuleWithOperations, operations: &[&str]) -> bool {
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

//! Admission webhooks that fail closed, and so could hold up an upgrade.

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;

use super::api::Api;
use super::extras::segment;
use super::summary::{Names, Summary};
use super::trouble::Trouble;
use crate::fleet::Problem;
use crate::fleet::workloads::{Hazard, Labels, Requirement, Webhook};

/// What GKE must be able to write while nodes or the control plane are replaced.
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

/// A configuration's webhooks that fail closed. A mutating one has the same fields as a validating one.
struct Closed(Vec<ValidatingWebhook>);

impl Summary for Closed {
    type Object = Configuration;
    const PATH: &'static str = "/apis/admissionregistration.k8s.io/v1";
    const WHAT: &'static str = "webhooks";

    fn of(configuration: Configuration, _: &mut Names) -> Option<Self> {
        let mut webhooks = configuration.webhooks.unwrap_or_default();
        // GKE's own run beside the API server, and it answers for them.
        let is_gkes = |webhook: &ValidatingWebhook| webhook.name.ends_with(".gke.io");
        webhooks.retain(|webhook| webhook.failure_policy.as_deref() != Some("Ignore") && !is_gkes(webhook));
        Some(Self(webhooks))
    }
}

#[derive(serde::Deserialize)]
struct Configuration {
    webhooks: Option<Vec<ValidatingWebhook>>,
}

/// Whether a slice of a Service's endpoints has one that is ready.
struct Serving(bool);

impl Summary for Serving {
    type Object = EndpointSlice;
    const PATH: &'static str = "/apis/discovery.k8s.io/v1";
    const WHAT: &'static str = "endpoints";

    fn of(slice: EndpointSlice, _: &mut Names) -> Option<Self> {
        let mut conditions =
            slice.endpoints.into_iter().map(|endpoint| endpoint.conditions.unwrap_or_default());
        Some(Self(conditions.any(|conditions| conditions.ready != Some(false))))
    }
}

impl Api {
    pub async fn hazardous_webhooks(&self) -> Result<Vec<Webhook>, Problem> {
        self.find_hazards().await.map_err(self.explain(Closed::WHAT))
    }

    async fn find_hazards(&self) -> Result<Vec<Webhook>, Trouble> {
        let mut found = Vec::new();
        for kind in ["validating", "mutating"] {
            let path = format!("{}/{kind}webhookconfigurations", Closed::PATH);
            for configuration in self.list_all_at::<Closed>(&path, ListParams::default()).await? {
                for webhook in &configuration.0 {
                    let hazard = self.hazard(webhook).await?;
                    found.extend(hazard.map(|hazard| Webhook { name: webhook.name.clone(), hazard }));
                }
            }
        }
        Ok(found)
    }

    async fn hazard(&self, webhook: &ValidatingWebhook) -> Result<Option<Hazard>, Trouble> {
        if let Some(service) = &webhook.client_config.service {
            let path = format!("{}/namespaces/{}/endpointslices", Serving::PATH, segment(&service.namespace));
            let of_service =
                ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
            if !self.list_all_at::<Serving>(&path, of_service).await?.iter().any(|slice| slice.0) {
                return Ok(Some(Hazard::NoEndpoints(format!("{}/{}", service.namespace, service.name))));
            }
        }
        // One that asks for a label on the object leaves GKE's own objects alone.
        if !selects(webhook.object_selector.as_ref(), &Labels::default()) {
            return Ok(None);
        }
        for vital in
            VITAL.iter().filter(|vital| webhook.rules.iter().flatten().any(|rule| vital.is_under(rule)))
        {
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

    /// If they can't be read, only the one that every namespace has.
    async fn labels_of_namespace(&self, name: &str) -> Labels {
        let read = self.object::<Namespace>(&format!("/api/v1/namespaces/{name}")).await;
        let own = read.ok().and_then(|namespace| namespace.metadata.labels).into_iter().flatten();
        let own = own.map(|(key, value)| (key.into(), value.into()));
        own.chain([("kubernetes.io/metadata.name".into(), name.into())]).collect()
    }
}

impl Vital {
    fn is_under(&self, rule: &RuleWithOperations) -> bool {
        let lists = |all: &Option<Vec<String>>, any_of: &[&str]| {
            all.iter().flatten().any(|one| any_of.contains(&one.as_str()))
        };
        let other_scope = if self.namespace.is_some() { "Cluster" } else { "Namespaced" };
        lists(&rule.api_groups, &["*", self.group])
            && lists(&rule.resources, &["*", "*/*", self.resource])
            && lists(&rule.operations, &["*", "CREATE", "UPDATE"])
            && rule.scope.as_deref() != Some(other_scope)
    }
}

fn selects(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    let Some(selector) = selector else { return true };
    let equal = selector.match_labels.iter().flatten().map(|(key, value)| Requirement::equal(key, value));
    let expressions = selector.match_expressions.iter().flatten().filter_map(|one| {
        let values = one.values.clone().unwrap_or_default();
        Some(Requirement { key: one.key.clone(), operator: one.operator.parse().ok()?, values })
    });
    equal.chain(expressions).all(|requirement| requirement.holds(labels))
}

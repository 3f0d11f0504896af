//! This module makes all writes to a cluster: it cordons nodes, requests evictions and changes a PDB's rule.
//! It never sends a DELETE request.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};

use super::api::{Api, refusal, status_object};
use super::extras::segment;
use super::summary::{Names, Summary};
use super::trouble::Trouble;
use crate::fleet::Problem;
use crate::fleet::workloads::{Allowance, Node, Owner, Pod, Share};
use crate::gcp::Writer;

/// Pairs a Pod with its UID, which distinguishes it from a later Pod of the same name.
pub struct Resident {
    pub pod: Pod,
    pub uid: String,
}

impl Summary for Resident {
    type Object = core::Pod;
    const PATH: &'static str = Pod::PATH;
    const WHAT: &'static str = Pod::WHAT;

    fn of(pod: core::Pod, names: &mut Names) -> Option<Self> {
        Some(Self { uid: pod.metadata.uid.clone()?, pod: Pod::of(pod, names)? })
    }
}

/// Holds the state of a node that is being drained.
pub struct Tenancy {
    pub is_cordoned: bool,
    /// The Pods that must still leave before the node counts as drained.
    pub lingering: Vec<Arc<Resident>>,
}

/// Describes the API server's response to an eviction request.
#[derive(Clone, Debug, PartialEq)]
pub enum Eviction {
    /// The Pod is terminating, is gone, or has been replaced by another of the same name.
    Granted,
    /// A PDB blocks the eviction. Holds the PDB's name and the `Retry-After` delay, if the response gives them.
    Held(Option<String>, Option<Duration>),
    UnderTwoBudgets,
    /// The Pod's namespace is being deleted, which will delete the Pod too.
    NamespaceTerminating,
    /// A webhook or a policy refused the eviction with this message.
    Refused(String),
    /// The API server is throttling requests, and asks for a retry after this delay.
    Later(Duration),
}

/// A `ClusterWriter` is a client that is allowed to write to its cluster.
pub struct Hands(pub Api);

impl Api {
    /// Requires a `Writer`, so that only its holder can write to a cluster.
    pub fn into_hands(self, _: &Writer) -> Hands {
        Hands(self)
    }

    /// Returns `None` if the node no longer exists.
    pub async fn tenancy(&self, node: &str) -> Result<Option<Tenancy>, Problem> {
        let (of_node, on_node) = (format!("metadata.name={node}"), format!("spec.nodeName={node}"));
        let (nodes, residents) =
            tokio::try_join!(self.list::<Node>(&of_node), self.list::<Resident>(&on_node))?;
        Ok(nodes.items.first().map(|node| Tenancy {
            is_cordoned: node.cordoned,
            lingering: residents.items.into_iter().filter(|one| one.pod.lingers_on(node)).collect(),
        }))
    }

    /// Returns a workload's desired replicas: 0 if its controller is gone, and `None` if the number can't be determined.
    pub async fn replicas_wanted(&self, namespace: &str, Owner { kind, name }: &Owner) -> Option<usize> {
        let kind = ["Deployment", "StatefulSet", "ReplicaSet"].into_iter().find(|known| *known == &**kind)?;
        let (namespace, kind, name) = (segment(namespace), kind.to_lowercase(), segment(name));
        let path =
            format!("/apis/apps/v1/namespaces/{namespace}/{kind}s?fieldSelector=metadata.name%3D{name}");
        match self.object::<Value>(&path).await.ok()?["items"].as_array()?.first() {
            Some(controller) => controller["spec"]["replicas"].as_u64()?.try_into().ok(),
            None => Some(0),
        }
    }

    pub async fn pods_in(&self, namespace: &str) -> Result<Vec<Arc<Pod>>, Problem> {
        let path = format!("/api/v1/namespaces/{}/pods", segment(namespace));
        self.list_all_at(&path, Default::default()).await.map_err(self.explain(Pod::WHAT))
    }
}

impl Hands {
    pub fn node_path(node: &str) -> String {
        format!("/api/v1/nodes/{}", segment(node))
    }

    pub fn cordon_patch(is_cordoned: bool) -> Value {
        json!({"spec": {"unschedulable": is_cordoned}})
    }

    pub fn eviction_path(namespace: &str, pod: &str) -> String {
        format!("/api/v1/namespaces/{}/pods/{}/eviction", segment(namespace), segment(pod))
    }

    pub fn eviction(pod: &str, uid: &str) -> Value {
        json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": pod}, "deleteOptions": {"preconditions": {"uid": uid}},
        })
    }

    pub fn budget_path(namespace: &str, name: &str) -> String {
        format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets/{}", segment(namespace), segment(name))
    }

    /// Builds the merge patch that sets a rule. A PDB can't have both kinds of rule, so the patch removes the other.
    pub fn budget_patch(allowance: Allowance) -> Value {
        let given = |share| match share {
            Share::Pods(pods) => json!(pods),
            percent => json!(percent.to_string()),
        };
        let (least, most) = match allowance {
            Allowance::MinAvailable(share) => (given(share), Value::Null),
            Allowance::MaxUnavailable(share) => (Value::Null, given(share)),
        };
        json!({"spec": {"minAvailable": least, "maxUnavailable": most}})
    }

    pub async fn set_budget(&self, namespace: &str, name: &str, allowance: Allowance) -> Result<(), Problem> {
        let (path, patch) = (Self::budget_path(namespace, name), Self::budget_patch(allowance));
        let send = async {
            let response = self.0.write(Method::PATCH, &path, "application/merge-patch+json", &patch).await?;
            if response.status().is_success() { Ok(()) } else { Err(refusal(response).await) }
        };
        send.await.map_err(|trouble: Trouble| {
            trouble
                .explain_write(&format!("change the budget {namespace}/{name}"), "patch poddisruptionbudgets")
        })
    }

    /// Cordons or uncordons a node, and succeeds if the node is gone. The API server records `manager` as the field manager.
    pub async fn cordon(&self, node: &str, is_cordoned: bool, manager: &str) -> Result<(), Problem> {
        let patch = Self::cordon_patch(is_cordoned);
        let path = format!("{}?fieldManager={}", Self::node_path(node), segment(manager));
        let send = async {
            let response = self.0.write(Method::PATCH, &path, "application/merge-patch+json", &patch).await?;
            match response.status().as_u16() {
                200..300 | 404 => Ok(()),
                _ => Err(refusal(response).await),
            }
        };
        let verb = if is_cordoned { "cordon" } else { "uncordon" };
        send.await.map_err(|trouble: Trouble| trouble.explain_write(&format!("{verb} {node}"), "patch nodes"))
    }

    pub async fn evict(&self, Resident { pod, uid }: &Resident) -> Result<Eviction, Problem> {
        let (path, eviction) =
            (Self::eviction_path(&pod.namespace, &pod.name), Self::eviction(&pod.name, uid));
        let send = async {
            let response = self.0.write(Method::POST, &path, "application/json", &eviction).await?;
            match response.status().as_u16() {
                // A 409 means that the UID differs. Retrying would evict the replacement Pod and use up its PDB for nothing.
                200..300 | 404 | 409 => Ok(Eviction::Granted),
                429 => {
                    let pause = super::api::retry_after(&response);
                    Ok(why_not_now(&status_object(response).await, pause))
                }
                code @ (400 | 403 | 422 | 500) => why_not(code, &status_object(response).await),
                _ => Err(refusal(response).await),
            }
        };
        send.await.map_err(|trouble: Trouble| {
            trouble.explain_write(&format!("evict {}", pod.id()), "create pods/eviction")
        })
    }
}

/// Classifies a refused eviction. A 403 means a missing permission only if it comes from RBAC.
fn why_not(code: u16, status: &Value) -> Result<Eviction, Trouble> {
    let said = status["message"].as_str().unwrap_or_default();
    Ok(match code {
        403 if said.contains("cannot create resource") => return Err(Trouble::Forbidden),
        403 if status["details"]["causes"][0]["reason"] == "NamespaceTerminating" => {
            Eviction::NamespaceTerminating
        }
        500 if said.contains("more than one PodDisruptionBudget") => Eviction::UnderTwoBudgets,
        _ => Eviction::Refused(format!("{code}: {}", crate::text::hearsay(said.trim_end_matches('.')))),
    })
}

/// Classifies a 429. A PDB's is a Status object that names the PDB, and a busy API server's is plain text.
fn why_not_now(status: &Value, pause: Option<Duration>) -> Eviction {
    let said = status["message"].as_str().unwrap_or_default();
    if said.starts_with("admission webhook") {
        return Eviction::Refused(format!("429: {}", crate::text::hearsay(said.trim_end_matches('.'))));
    } else if !said.contains("disruption budget") {
        return Eviction::Later(pause.unwrap_or_default());
    }
    let cause = status["details"]["causes"][0]["message"].as_str().unwrap_or_default();
    let name = cause.strip_prefix("The disruption budget ").and_then(|rest| rest.split(' ').next());
    Eviction::Held(name.map(crate::text::excerpt), pause)
}

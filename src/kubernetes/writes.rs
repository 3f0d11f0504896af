//! The writes to a cluster: cordoning a node, asking for a Pod's eviction, and giving a budget another rule.
//! Nothing is ever deleted.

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

/// A Pod, with what tells it from a later one of the same name.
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

/// A node as a drain sees it.
pub struct Tenancy {
    pub is_cordoned: bool,
    /// The Pods that keep it from being drained.
    pub lingering: Vec<Arc<Resident>>,
}

/// The cluster's answer to an eviction.
#[derive(Clone, Debug, PartialEq)]
pub enum Eviction {
    /// It is going, has gone, or has made way for another of its name.
    Granted,
    /// With the budget's name, if the cluster gives it, and how long it asks to be left alone.
    Held(Option<String>, Option<Duration>),
    UnderTwoBudgets,
    /// Its namespace is being deleted, which will take the Pod along.
    NamespaceTerminating,
    /// A webhook or a policy refuses it, in these words.
    Refused(String),
    /// The cluster is too busy, and wants to be left alone for so long.
    Later(Duration),
}

/// A cluster that may be written to.
pub struct Hands(pub Api);

impl Api {
    /// Only whoever holds the writer may have these.
    pub fn into_hands(self, _: &Writer) -> Hands {
        Hands(self)
    }

    /// `None` if the node is gone.
    pub async fn tenancy(&self, node: &str) -> Result<Option<Tenancy>, Problem> {
        let (of_node, on_node) = (format!("metadata.name={node}"), format!("spec.nodeName={node}"));
        let (nodes, residents) =
            tokio::try_join!(self.list::<Node>(&of_node), self.list::<Resident>(&on_node))?;
        Ok(nodes.items.first().map(|node| Tenancy {
            is_cordoned: node.cordoned,
            lingering: residents.items.into_iter().filter(|one| one.pod.lingers_on(node)).collect(),
        }))
    }

    /// How many Pods a workload's controller wants: none if it is gone. `None` if that can't be told.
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

    /// A budget can't have both kinds of rule, so the other is removed.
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

    /// A node that is gone needs neither. The API server records `manager` as the owner of the cordon.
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
                // After a 409 the Pod is another one, and asking again would spend its budget for nothing.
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

/// Only RBAC's own 403 means that a right is lacking.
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

/// A budget's 429 is a Status that names it. That of a busy cluster is plain text.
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

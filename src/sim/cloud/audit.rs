//! This module simulates the audit log, which has one entry for each write and another when its operation ends.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::schema::Type;
use crate::sim::reply::{Reply, Request, tidy};
use crate::sim::world::{Project, World, place};

/// Names the tool that made a past write, which determines the user agent in the audit log.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Terraform,
    Gcloud,
    Console,
    ConfigConnector,
    Gke,
}

impl Tool {
    pub fn agent(self) -> String {
        let agent = match self {
            Self::Terraform => "google-api-go-client/0.5 Terraform/1.11.4 terraform-provider-google/7.33.0",
            Self::Gcloud => "google-cloud-sdk gcloud/540.0.0 command/gcloud.container.clusters.update",
            Self::Console => "Mozilla/5.0 (X11; Linux x86_64)",
            Self::ConfigConnector => "Terraform/ terraform-provider-google-beta/kcc/controller-manager",
            Self::Gke => "gke",
        };
        agent.into()
    }
}

/// Derives the RPC's name from the request's method and path.
fn rpc(request: &Request) -> &'static str {
    let (segments, verb) = request.route();
    match (request.method.as_str(), verb, segments.len()) {
        (_, "setSize", _) => "SetNodePoolSize",
        (_, "setAutoscaling", _) => "SetNodePoolAutoscaling",
        (_, "setManagement", _) => "SetNodePoolManagement",
        (_, "setMaintenancePolicy", _) => "SetMaintenancePolicy",
        (_, "rollback", _) => "RollbackNodePoolUpgrade",
        (_, "completeUpgrade", _) => "CompleteNodePoolUpgrade",
        (_, "cancel", _) => "CancelOperation",
        ("DELETE", ..) => "DeleteNodePool",
        ("POST", ..) => "CreateNodePool",
        (_, _, 9) => "UpdateNodePool",
        _ => "UpdateCluster",
    }
}

fn payload(request: &Request) -> Option<Value> {
    let [_, "projects", id, _, location, ref below @ ..] = request.route().0[..] else { return None };
    let created =
        request.body["nodePool"]["name"].as_str().map(|name| format!("/{name}")).unwrap_or_default();
    let name = format!("projects/{id}/{}/{}{created}", place(location), below.join("/"));
    if request.agent == Some(Tool::Gke.agent()) {
        return Some(
            json!({"resourceName": name, "methodName": "google.container.internal.ClusterManagerInternal.UpdateClusterInternal"}),
        );
    }
    let (rpc, mut body) = (rpc(request), request.body.clone());
    let messages = [
        "UpdateClusterRequest",
        "UpdateNodePoolRequest",
        "CreateNodePoolRequest",
        "SetNodePoolAutoscalingRequest",
        "SetMaintenancePolicyRequest",
    ];
    if let Some(message) = messages.into_iter().find(|message| message.strip_suffix("Request") == Some(rpc)) {
        Type(message).name_enums(&mut body);
    }
    Some(tidy(json!({
        "resourceName": name, "methodName": format!("google.container.v1.ClusterManager.{rpc}"), "request": body,
        "authenticationInfo": tidy(json!({"principalEmail": request.email()})),
        "requestMetadata": request.agent.as_ref().map(|agent| json!({"callerSuppliedUserAgent": format!("{agent},gzip(gfe)")})),
    })))
}

impl World {
    pub fn audited_write(&mut self, request: &Request) -> Reply {
        let (reply, now) = (self.write(request), self.now);
        let project = request.project().and_then(|id| self.projects.get_mut(id));
        if let Some((project, payload)) = project.zip(payload(request)) {
            let mut entry = json!({"timestamp": now, "severity": "NOTICE", "protoPayload": payload});
            match &reply {
                Ok(operation) if operation["name"].is_null() => {}
                Ok(operation) => {
                    entry["operation"] = json!({"id": operation["name"], "first": true});
                    entry["protoPayload"]["response"] = json!({"operationType": operation["operationType"]});
                }
                Err(refusal) => {
                    entry["severity"] = json!("ERROR");
                    entry["protoPayload"]["status"] =
                        json!({"code": 9, "message": refusal.body["error"]["message"]});
                }
            }
            project.cloud.calls.push(entry);
        }
        reply
    }
}

impl Project {
    pub(super) fn audit_entries(&self) -> Vec<Value> {
        let closing = |first: &Value| {
            let job = self.jobs.iter().find(|job| first["operation"]["id"] == job.name.as_str())?;
            let status = match &job.error {
                Some((code, message)) => json!({"code": code, "message": message}),
                None => json!({}),
            };
            let (name, method) =
                (&first["protoPayload"]["resourceName"], &first["protoPayload"]["methodName"]);
            Some(json!({
                "timestamp": job.end?, "operation": {"id": job.name, "last": true},
                "protoPayload": {"resourceName": name, "methodName": method, "metadata": {"operationType": job.kind}, "status": status},
            }))
        };
        self.cloud.calls.iter().cloned().chain(self.cloud.calls.iter().filter_map(closing)).collect()
    }
}

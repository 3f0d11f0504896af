//! This module handles cordons, evictions and PDB changes. An evicted Pod terminates at once, and its replacement has the same name.

use axum::response::Response;
use serde_json::{Value, json};

use super::api::{error_response, reply, status};
use crate::sim::kubernetes_state::KubernetesState;
use crate::sim::reply::{SimRequest, text};

/// Returns how many Pods a PDB requires to be healthy. Percentages round up, for both `minAvailable` and `maxUnavailable`.
fn desired_healthy(spec: &Value, replicas: u32) -> Option<u32> {
    let pods = |amount: &Value| match amount.as_str() {
        Some(percent) => {
            Some(percent.strip_suffix('%')?.parse::<u32>().ok()?.checked_mul(replicas)?.div_ceil(100))
        }
        None => amount.as_u64()?.try_into().ok(),
    };
    match (&spec["minAvailable"], &spec["maxUnavailable"]) {
        (least, Value::Null) => pods(least),
        (Value::Null, most) => Some(replicas.saturating_sub(pods(most)?)),
        _ => None,
    }
}

impl KubernetesState {
    pub(super) fn write(&mut self, request: &SimRequest) -> Response {
        let segments: Vec<&str> = request.path.trim_matches('/').split('/').collect();
        match (request.method.as_str(), &segments[..]) {
            ("PATCH", ["api", "v1", "nodes", name]) => self.cordon(name, request),
            ("POST", ["api", "v1", "namespaces", namespace, "pods", name, "eviction"]) => {
                self.evict(namespace, name, &request.body)
            }
            ("PATCH", ["apis", "policy", "v1", "namespaces", namespace, "poddisruptionbudgets", name]) => {
                self.patch_pdb(namespace, name, &request.body)
            }
            _ => error_response(405, "the simulator takes only cordons, evictions and changes to budgets"),
        }
    }

    fn objects(&self, resource: &str, namespace: &str) -> impl Iterator<Item = Value> {
        let all = self.state.lists.get(resource).into_iter().flatten();
        all.filter(move |one| one.field("metadata.namespace") == Some(namespace))
            .filter_map(|one| serde_json::from_str(&one.json).ok())
    }

    /// Cordons or uncordons a node. As on a real API server, the field manager changes only with the value, and defaults to the user agent.
    fn cordon(&mut self, node: &str, request: &SimRequest) -> Response {
        let patch = &request.body;
        let Some(mut found) = self.objects("nodes", "").find(|one| one["metadata"]["name"] == node) else {
            return error_response(404, "no such node");
        };
        let user_agent = request.user_agent.as_deref().and_then(|user_agent| user_agent.split('/').next());
        let manager =
            request.query.get("fieldManager").map(String::as_str).or(user_agent).unwrap_or("unknown");
        let cordons = patch["spec"]["unschedulable"] == true;
        if !cordons || found["spec"]["unschedulable"] != true {
            self.cordons.insert(node.into(), cordons.then(|| manager.into()));
        }
        json_patch::merge(&mut found, patch);
        reply(200, found)
    }

    /// Patches a PDB. Only a PDB that was generated for a workload can be changed.
    fn patch_pdb(&mut self, namespace: &str, name: &str, patch: &Value) -> Response {
        let found =
            self.objects("poddisruptionbudgets", namespace).find(|one| one["metadata"]["name"] == name);
        let mut workloads = self.spec.workloads.iter_mut();
        let workload = workloads.find(|one| one.namespace == namespace && one.name == name);
        let Some((mut budget, workload)) = found.zip(workload) else {
            return error_response(404, "no such budget");
        };
        json_patch::merge(&mut budget, patch);
        let Some(wanted) = desired_healthy(&budget["spec"], workload.replicas) else {
            return error_response(422, "a budget takes one of minAvailable and maxUnavailable");
        };
        (workload.min_available, workload.budget_spec) = (Some(wanted), Some(budget["spec"].clone()));
        reply(200, budget)
    }

    /// Returns true if the workload's PDB requires all of its replicas.
    pub fn pdb_requires_all_replicas(&self, workload: &str) -> bool {
        self.spec.workloads.iter().any(|one| one.name == workload && one.min_available >= Some(one.replicas))
    }

    fn evict(&mut self, namespace: &str, name: &str, eviction: &Value) -> Response {
        let Some(pod) = self.objects("pods", namespace).find(|one| one["metadata"]["name"] == name) else {
            return error_response(404, "no such Pod");
        };
        if let Some(error) = self.check_pdbs(namespace, &pod) {
            return error;
        }
        let uid = &eviction["deleteOptions"]["preconditions"]["uid"];
        if !uid.is_null() && *uid != pod["metadata"]["uid"] {
            return error_response(409, "the UID in the precondition does not match");
        }
        self.placements.remove(&format!("{namespace}/{name}"));
        self.spec.objects.retain(|one| *one != pod);
        self.evictions += 1;
        reply(201, json!({"kind": "Status", "apiVersion": "v1", "status": "Success", "code": 201}))
    }

    fn check_pdbs(&self, namespace: &str, pod: &Value) -> Option<Response> {
        let covers = |budget: &Value| {
            let labels = budget["spec"]["selector"]["matchLabels"].as_object();
            labels.is_some_and(|all| all.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value))
        };
        let over = self.objects("poddisruptionbudgets", namespace).filter(covers);
        let budget = match &over.filter(|_| pod["status"]["phase"] != "Pending").collect::<Vec<_>>()[..] {
            [] => return None,
            [only] => only.clone(),
            _ => {
                return Some(error_response(
                    500,
                    "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
                ));
            }
        };
        let [healthy, wanted, allowed] = ["currentHealthy", "desiredHealthy", "disruptionsAllowed"]
            .map(|key| budget["status"][key].as_u64().unwrap_or(0));
        let is_ready = crate::sim::reply::list(&pod["status"]["conditions"])
            .iter()
            .any(|one| one["type"] == "Ready" && one["status"] == "True");
        if allowed > 0 || (!is_ready && healthy >= wanted && wanted > 0) {
            return None;
        }
        let mut error = status(429, "Cannot evict pod as it would violate the pod's disruption budget.");
        let cause = format!(
            "The disruption budget {} needs {wanted} healthy pods and has {healthy} currently",
            text(&budget["metadata"]["name"])
        );
        error["details"] = json!({"causes": [{"reason": "DisruptionBudget", "message": cause}]});
        Some(reply(429, error))
    }
}

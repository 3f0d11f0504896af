//! This module calls the control plane's API directly, for requests that are too frequent to start kubectl for each.

use http::Method;
use serde_json::{Value, json};

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const ALL_PODS: &str = "/api/v1/pods";
pub const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
pub const BUDGETS: &str = "/apis/policy/v1/poddisruptionbudgets";

/// An `Api` is a blocking HTTP client for the test control plane.
pub struct Api {
    url: String,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Api {
    pub fn new(url: &str, authority: &str) -> Self {
        let authority = reqwest::Certificate::from_pem(authority.as_bytes()).unwrap();
        Self {
            url: url.into(),
            client: reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap(),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    /// Sends a request. Returns null for a 404.
    fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request =
            self.client.request(method, format!("{}{path}", self.url)).bearer_auth("placeholder-token");
        let request =
            request.header("content-type", kind).body(body.map(Value::to_string).unwrap_or_default());
        let (status, text) = self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            (response.status(), response.text().await.unwrap())
        });
        assert!(status.is_success() || status == 404, "{path}: {text}");
        if status == 404 { Value::Null } else { serde_json::from_str(&text).unwrap() }
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.call(Method::GET, path, None)["items"].take()).unwrap()
    }

    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.call(Method::POST, path, Some(object))
    }

    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.call(Method::PATCH, path, Some(&patch))
    }

    /// Reports a Pod as running, as its kubelet would. Returns null if the Pod is gone.
    pub fn start(&self, pod: &Value) -> Value {
        let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
        let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.patch(&format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), json!({"status": running}))
    }

    /// Deletes one object, or a whole collection, with no grace period.
    pub fn delete(&self, path: &str) {
        self.call(Method::DELETE, path, Some(&json!({"gracePeriodSeconds": 0})));
    }

    pub fn cordon(&self, node: &str, is_cordoned: bool) {
        self.patch(&format!("{NODES}/{node}"), json!({"spec": {"unschedulable": is_cordoned}}));
    }
}

//! This module reads GKE's audit log and the cluster autoscaler's log from Cloud Logging.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Reader;
use super::errors::{CallContext, Service};
use super::http_client::HttpRequest;
use crate::files::off_thread;
use crate::fleet::cloud::{AuditLog, AutoscalerLog};
use crate::fleet::{Cause, Problem, ProjectId};

const MAX_PAGES: usize = 10;
const AUDIT_FILTER: &str =
    r#"log_id("cloudaudit.googleapis.com/activity") resource.type=("gke_cluster" OR "gke_nodepool")"#;
const AUTOSCALER_FILTER: &str = r#"log_id("container.googleapis.com/cluster-autoscaler-visibility") resource.type="k8s_cluster" NOT jsonPayload.status:*"#;

impl Reader {
    /// Returns the matching entries, newest first, and whether the list is complete.
    /// Each query covers one project, because in a combined query an unreadable project might look like one with no entries.
    async fn log_entries(
        &self,
        project: &ProjectId,
        log: &str,
        filter: &str,
        since: Timestamp,
    ) -> Result<(Vec<Value>, bool), Problem> {
        let context = CallContext {
            action: format!("read the {log} of {project}"),
            permission: "logging.logEntries.list",
            role: "roles/logging.viewer",
            service: Service::Logging,
            project: Some(project.clone()),
        };
        let mut body = json!({
            "resourceNames": [format!("projects/{project}")], "orderBy": "timestamp desc", "pageSize": 1000,
            "filter": format!("{filter} timestamp>=\"{}\"", since.strftime("%Y-%m-%dT%H:%M:%SZ")),
        });
        let (mut entries, mut time) = (Vec::new(), self.time_left());
        for _ in 0..MAX_PAGES {
            self.0.log_limiter.acquire().await;
            let request = HttpRequest {
                body: Some(body.clone()),
                ..HttpRequest::get(&self.0.endpoints.logging, "v2/entries:list", &[])
            };
            let mut page: serde_json::Map<String, Value> = self.fetch(&mut time, &context, &request).await?;
            if let Some(Value::Array(more)) = page.remove("entries") {
                entries.extend(more);
            }
            // An empty page with a token is not the end: the search ran out of time.
            match page
                .remove("nextPageToken")
                .filter(|token| token.as_str().is_some_and(|token| !token.is_empty()))
            {
                Some(token) => body["pageToken"] = token,
                None => return Ok((entries, true)),
            }
        }
        match entries.is_empty() {
            true => Err(context.problem(
                Cause::Incomplete,
                &format!("{MAX_PAGES} pages were empty"),
                "Ask for a shorter time.",
            )),
            false => Ok((entries, false)),
        }
    }

    pub async fn audit_log(&self, project: &ProjectId, since: Timestamp) -> Result<AuditLog, Problem> {
        let ((entries, is_complete), project) =
            (self.log_entries(project, "audit log", AUDIT_FILTER, since).await?, project.clone());
        Ok(off_thread(move || AuditLog::new(&project, &entries, is_complete)).await)
    }

    pub async fn autoscaler_log(
        &self,
        project: &ProjectId,
        since: Timestamp,
    ) -> Result<AutoscalerLog, Problem> {
        let ((entries, is_complete), project) =
            (self.log_entries(project, "autoscaler's log", AUTOSCALER_FILTER, since).await?, project.clone());
        Ok(off_thread(move || AutoscalerLog::new(&project, &entries, is_complete)).await)
    }
}

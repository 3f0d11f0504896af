//! This module reads GKE's audit log and the cluster autoscaler's log from Cloud Logging.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Reader;
use super::errors::{Attempt, Service};
use super::plain::Ask;
use crate::files::off_thread;
use crate::fleet::cloud::{Audit, Scaling};
use crate::fleet::{Cause, Problem, ProjectId};

/// Google allows 60 reads a minute, shared with the user's other tools. Reads of all projects may be charged to one quota project.
pub const LOG_READS_A_MINUTE: usize = 40;
const MINUTE: Duration = Duration::from_secs(60);
const MOST_PAGES: usize = 10;
const AUDIT: &str =
    r#"log_id("cloudaudit.googleapis.com/activity") resource.type=("gke_cluster" OR "gke_nodepool")"#;
const SCALING: &str = r#"log_id("container.googleapis.com/cluster-autoscaler-visibility") resource.type="k8s_cluster" NOT jsonPayload.status:*"#;

/// Limits the rate of Logging reads, by keeping the times of the most recent ones.
#[derive(Default)]
pub struct Pace(Mutex<VecDeque<Instant>>);

impl Pace {
    async fn await_turn(&self) {
        let mut reads = self.0.lock().await;
        if reads.len() == LOG_READS_A_MINUTE
            && let Some(oldest) = reads.pop_front()
        {
            sleep_until(oldest + MINUTE).await;
        }
        reads.push_back(Instant::now());
    }
}

impl Reader {
    /// Returns the matching entries, newest first, and whether the list is complete.
    /// Each query covers one project, because in a combined query an unreadable project might look like one with no entries.
    async fn entries(
        &self,
        project: &ProjectId,
        log: &str,
        filter: &str,
        since: Timestamp,
    ) -> Result<(Vec<Value>, bool), Problem> {
        let attempt = Attempt {
            doing: format!("read the {log} of {project}"),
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
        for _ in 0..MOST_PAGES {
            self.0.log_pace.await_turn().await;
            let ask = Ask {
                body: Some(body.clone()),
                ..Ask::get(&self.0.endpoints.logging, "v2/entries:list", &[])
            };
            let mut page: serde_json::Map<String, Value> = self.fetch(&mut time, &attempt, &ask).await?;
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
            true => Err(attempt.problem(
                Cause::Incomplete,
                &format!("{MOST_PAGES} pages were empty"),
                "Ask for a shorter time.",
            )),
            false => Ok((entries, false)),
        }
    }

    pub async fn audit(&self, project: &ProjectId, since: Timestamp) -> Result<Audit, Problem> {
        let ((entries, is_whole), project) =
            (self.entries(project, "audit log", AUDIT, since).await?, project.clone());
        Ok(off_thread(move || Audit::new(&project, &entries, is_whole)).await)
    }

    pub async fn scaling(&self, project: &ProjectId, since: Timestamp) -> Result<Scaling, Problem> {
        let ((entries, is_whole), project) =
            (self.entries(project, "autoscaler's log", SCALING, since).await?, project.clone());
        Ok(off_thread(move || Scaling::new(&project, &entries, is_whole)).await)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_read_beyond_the_minutes_share_waits() {
        let pace = Pace::default();
        let at_once =
            (0..60).take_while(|_| tokio::task::unconstrained(pace.await_turn()).now_or_never().is_some());
        assert_eq!(at_once.count(), LOG_READS_A_MINUTE);
    }
}

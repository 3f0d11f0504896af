//! This module stands in for the kubelets: it starts the Pods that have a node, and deletes those that are terminating.

use std::collections::BTreeMap;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::Value;

use super::api::{ALL_PODS as PODS, Api};
use super::control_plane::{name, node_of};

/// This is slow enough to reveal an eviction that didn't wait for the previous Pod's replacement.
const SYNC_INTERVAL: Duration = Duration::from_millis(400);

/// `ReadyCounts` maps each value of the label `app` to a number of Ready Pods.
pub type ReadyCounts = BTreeMap<String, usize>;

/// `Kubelets` runs the fake kubelets on a thread, and records each app's lowest number of Ready Pods.
pub struct Kubelets {
    stop: Sender<()>,
    thread: JoinHandle<ReadyCounts>,
}

impl Kubelets {
    pub fn start(api: Api) -> Self {
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            let mut lowest = ready_counts(&api.list(PODS));
            while stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                for revision in sync_pods(&api) {
                    let then = ready_counts(
                        &api.list(&format!("{PODS}?resourceVersion={revision}&resourceVersionMatch=Exact")),
                    );
                    lowest
                        .iter_mut()
                        .for_each(|(app, least)| *least = then.get(app).map_or(0, |now| *now.min(least)));
                }
            }
            lowest
        });
        Self { stop, thread }
    }

    /// Stops the kubelets, and returns the fewest Ready Pods that each app has had since the start.
    pub fn finish(self) -> ReadyCounts {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}

/// Starts and deletes Pods, and returns the revision just before each start. Only a start adds a Ready Pod, so every
/// minimum of the Ready count occurs at one of those revisions.
fn sync_pods(api: &Api) -> Vec<u64> {
    let mut revisions = Vec::new();
    for pod in api.list(PODS).iter().filter(|pod| node_of(pod).is_some()) {
        if is_terminating(pod) {
            api.delete(&format!(
                "/api/v1/namespaces/{}/pods/{}",
                pod["metadata"]["namespace"].as_str().unwrap(),
                name(pod)
            ));
        } else if pod["status"]["phase"] == "Pending" {
            let started = api.start(pod);
            revisions.extend(
                started["metadata"]["resourceVersion"].as_str().map(|text| text.parse::<u64>().unwrap() - 1),
            );
        }
    }
    revisions
}

fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn ready_counts(pods: &[Value]) -> ReadyCounts {
    let mut counts = ReadyCounts::new();
    for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Running" && !is_terminating(pod)) {
        *counts.entry(pod["metadata"]["labels"]["app"].as_str().unwrap().into()).or_default() += 1;
    }
    counts
}

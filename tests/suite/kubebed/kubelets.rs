//! Stands in for the kubelets: starts the Pods that have a node, and finishes those that are going.

use std::collections::BTreeMap;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::Value;

use super::api::{ALL_PODS as PODS, Api};
use super::bed::{name, node_of};

/// Slow enough that an eviction which didn't wait for the last one's successor would show.
const BEAT: Duration = Duration::from_millis(400);

/// For each value of the label `app`, a number of Ready Pods.
pub type Strengths = BTreeMap<String, usize>;

pub struct Kubelets {
    stop: Sender<()>,
    thread: JoinHandle<Strengths>,
}

impl Kubelets {
    pub fn start(api: Api) -> Self {
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            let mut lowest = strengths(&api.list(PODS));
            while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                for moment in tend(&api) {
                    let then = strengths(
                        &api.list(&format!("{PODS}?resourceVersion={moment}&resourceVersionMatch=Exact")),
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

    /// The fewest Ready Pods that each app has had since the start.
    pub fn finish(self) -> Strengths {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}

/// Returns the revision just before each Pod's start. Only a start adds a Ready Pod, so every low is among those.
fn tend(api: &Api) -> Vec<u64> {
    let mut moments = Vec::new();
    for pod in api.list(PODS).iter().filter(|pod| node_of(pod).is_some()) {
        if is_going(pod) {
            api.delete(&format!(
                "/api/v1/namespaces/{}/pods/{}",
                pod["metadata"]["namespace"].as_str().unwrap(),
                name(pod)
            ));
        } else if pod["status"]["phase"] == "Pending" {
            let started = api.start(pod);
            moments.extend(
                started["metadata"]["resourceVersion"].as_str().map(|text| text.parse::<u64>().unwrap() - 1),
            );
        }
    }
    moments
}

fn is_going(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn strengths(pods: &[Value]) -> Strengths {
    let mut strengths = Strengths::new();
    for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Running" && !is_going(pod)) {
        *strengths.entry(pod["metadata"]["labels"]["app"].as_str().unwrap().into()).or_default() += 1;
    }
    strengths
}

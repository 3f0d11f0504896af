//! This module schedules the reads of each cluster's Kubernetes API. It runs beside the GKE polling, and never delays that.

mod follower;
mod overlay;
mod read;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use follower::{Follower, Signals};
pub use overlay::Overlay;
pub use read::{Reach, Visit, with_deprecated_apis, with_workloads, with_workloads_since};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

use crate::clock::Clock;
use crate::fleet::workloads::{Name, Workloads};
use crate::fleet::{ClusterId, Snapshot};
use crate::kubernetes::Dialler;

/// Workload polling waits at most this long for the fleet's first GKE read to finish.
const HEAD_START: Duration = Duration::from_secs(3);
/// A further delay, so that connecting to every cluster doesn't take CPU from the frame that draws the fleet's last rows.
const TO_DRAW: Duration = Duration::from_millis(300);
/// Added and removed clusters are noticed within this time.
const RECOUNT: Duration = Duration::from_millis(250);

/// Maps each cluster to its latest workloads.
pub type Insides = BTreeMap<ClusterId, Arc<Workloads>>;

/// Configures a `WorkloadStore`.
#[derive(Clone)]
pub struct Plan {
    pub dialler: Dialler,
    pub clock: Clock,
    /// How much to read from the clusters that are not in view.
    pub reach: Reach,
    pub refresh: Duration,
}

enum Message {
    Refresh,
    Watch(Option<ClusterId>),
    ReadKubelets(ClusterId, Vec<Name>),
}

/// A `WorkloadStore` polls every cluster's workloads and publishes them, until it is dropped.
pub struct InsideStore {
    insides: watch::Receiver<Insides>,
    messages: mpsc::UnboundedSender<Message>,
    _task: JoinSet<()>,
}

impl InsideStore {
    pub fn start(plan: Plan, fleet: watch::Receiver<Snapshot>) -> Self {
        let (publish, insides) = watch::channel(Insides::new());
        let (messages, inbox) = mpsc::unbounded_channel();
        let turns = Arc::new(Semaphore::new(plan.dialler.reader.width().quarter()));
        let (tasks, running) = Default::default();
        let supervisor =
            Supervisor { plan: plan.into(), fleet, publish, turns, tasks, running, in_view: None };
        let mut task = JoinSet::new();
        task.spawn(supervisor.run(inbox));
        Self { insides, messages, _task: task }
    }

    pub fn subscribe(&self) -> watch::Receiver<Insides> {
        self.insides.clone()
    }

    /// Reads every cluster now, including those that were unreachable.
    pub fn refresh(&self) {
        self.messages.send(Message::Refresh).ok();
    }

    /// Sets the cluster in view. All of its Pods are read, and its nodes and Pods are watched.
    pub fn watch(&self, cluster: Option<ClusterId>) {
        self.messages.send(Message::Watch(cluster)).ok();
    }

    pub fn read_kubelets(&self, cluster: ClusterId, nodes: Vec<Name>) {
        self.messages.send(Message::ReadKubelets(cluster, nodes)).ok();
    }
}

/// Keeps one task running for each cluster of the fleet.
struct Supervisor {
    plan: Arc<Plan>,
    fleet: watch::Receiver<Snapshot>,
    publish: watch::Sender<Insides>,
    turns: Arc<Semaphore>,
    tasks: JoinSet<()>,
    running: BTreeMap<ClusterId, (AbortHandle, Arc<Signals>)>,
    in_view: Option<ClusterId>,
}

impl Supervisor {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let mut fleet = self.fleet.clone();
        tokio::time::timeout(HEAD_START, async { drop(fleet.wait_for(|fleet| !fleet.is_loading()).await) })
            .await
            .ok();
        tokio::time::sleep(TO_DRAW).await;
        self.recount();
        loop {
            let fleet_changed = async {
                tokio::time::sleep(RECOUNT).await;
                fleet.changed().await
            };
            tokio::select! {
                Some(message) = inbox.recv() => self.pass_on(message),
                Ok(()) = fleet_changed => self.recount(),
                else => return,
            }
        }
    }

    fn recount(&mut self) {
        let fleet = self.fleet.borrow().clone();
        for (id, (task, _)) in self.running.extract_if(.., |id, _| fleet.get(&id.clone().into()).is_none()) {
            task.abort();
            self.publish.send_modify(|insides| drop(insides.remove(&id)));
        }
        while self.tasks.try_join_next().is_some() {}
        for id in fleet.projects.values().flat_map(|project| &project.clusters).map(|cluster| &cluster.id) {
            if !self.running.contains_key(id) {
                let signals = Arc::new(Signals::new(self.in_view.as_ref() == Some(id)));
                let follower =
                    Follower::new(id.clone(), self.plan.clone(), self.fleet.clone(), self.publish.clone());
                let task = self.tasks.spawn(follower.run(self.turns.clone(), signals.clone()));
                self.running.insert(id.clone(), (task, signals));
            }
        }
    }

    fn signals(&self, id: Option<&ClusterId>) -> Option<&Signals> {
        self.running.get(id?).map(|(_, signals)| &**signals)
    }

    fn pass_on(&mut self, message: Message) {
        match message {
            Message::Refresh => {
                for (_, signals) in self.running.values() {
                    signals.refresh.notify_one();
                }
            }
            Message::Watch(now) => {
                let before = std::mem::replace(&mut self.in_view, now.clone());
                for (id, is_in_view) in [(before, false), (now, true)] {
                    if let Some(signals) = self.signals(id.as_ref()) {
                        signals.in_view.send_replace(is_in_view);
                    }
                }
            }
            Message::ReadKubelets(id, nodes) => {
                if let Some(signals) = self.signals(Some(&id)) {
                    signals.ask_for_kubelets(nodes);
                }
            }
        }
    }
}

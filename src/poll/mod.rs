//! What to fetch when, and the store that publishes snapshots.

mod project;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

pub use project::Depth;
use project::Follower;

use crate::clock::Clock;
use crate::fleet::{Problem, Project, ProjectId, Scope, Snapshot};
use crate::gcp::{Found, Reader};

/// Projects read at once. Each takes up to three sockets, and macOS allows 256 files.
const IN_FLIGHT: usize = 48;
const REDISCOVER: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Plan {
    pub reader: Reader,
    pub scope: Scope,
    pub depth: Depth,
    pub clock: Clock,
    /// The pause between reads of a quiet project. With `None`, each is read once.
    pub refresh: Option<Duration>,
}

enum Message {
    Found(Found),
    Discovered(Vec<Problem>),
    Refresh(Option<ProjectId>),
}

/// Polls until it is dropped.
pub struct Store {
    snapshots: watch::Receiver<Snapshot>,
    messages: mpsc::UnboundedSender<Message>,
    _task: JoinSet<()>,
}

impl Store {
    pub fn start(plan: Plan) -> Self {
        let projects =
            plan.scope.projects.iter().map(|id| (id.clone(), Arc::new(Project::new(id.clone())))).collect();
        let (publish, snapshots) = watch::channel(Snapshot {
            projects,
            discovering: plan.scope.needs_discovery(),
            gaps: Vec::new(),
        });
        let (messages, inbox) = mpsc::unbounded_channel();
        let mut task = JoinSet::new();
        task.spawn(supervise(plan, publish, messages.clone(), inbox));
        Self { snapshots, messages, _task: task }
    }

    pub fn subscribe(&self) -> watch::Receiver<Snapshot> {
        self.snapshots.clone()
    }

    /// Reads one project, or all of them, now. Requests that pile up count as one.
    pub fn refresh(&self, project: Option<ProjectId>) {
        self.messages.send(Message::Refresh(project)).ok();
    }
}

/// Reads every project once.
pub async fn read_once(plan: Plan) -> Snapshot {
    let store = Store::start(Plan { refresh: None, ..plan });
    let mut snapshots = store.subscribe();
    snapshots.wait_for(|snapshot| !snapshot.is_loading()).await.ok();
    snapshots.borrow().clone()
}

/// Keeps one task running for each project in scope.
async fn supervise(
    plan: Plan,
    publish: watch::Sender<Snapshot>,
    messages: mpsc::UnboundedSender<Message>,
    mut inbox: mpsc::UnboundedReceiver<Message>,
) {
    let permits = Arc::new(Semaphore::new(IN_FLIGHT));
    let rediscover = Arc::new(Notify::new());
    let mut tasks = JoinSet::new();
    if plan.scope.needs_discovery() {
        tasks.spawn(discover(plan.clone(), messages, rediscover.clone()));
    }
    let mut start = |project: Project| {
        let wake = Arc::new(Notify::new());
        let follower = Follower::new(plan.clone(), project, publish.clone(), permits.clone());
        (tasks.spawn(follower.run(wake.clone())), wake)
    };
    let mut running: BTreeMap<ProjectId, (AbortHandle, Arc<Notify>)> = BTreeMap::new();
    for id in &plan.scope.projects {
        running.entry(id.clone()).or_insert_with(|| start(Project::new(id.clone())));
    }

    let mut seen = plan.scope.projects.clone();
    while let Some(message) = inbox.recv().await {
        match message {
            Message::Found(Found { id, number }) => {
                seen.push(id.clone());
                running.entry(id.clone()).or_insert_with(|| {
                    let project = Project { number, discovered: true, ..Project::new(id.clone()) };
                    publish.send_modify(|snapshot| {
                        drop(snapshot.projects.insert(id, Arc::new(project.clone())))
                    });
                    start(project)
                });
            }
            Message::Discovered(gaps) => {
                // Only a whole listing shows that a project has gone.
                if gaps.is_empty() {
                    seen.sort();
                    running
                        .extract_if(.., |id, _| seen.binary_search(id).is_err())
                        .for_each(|(_, (task, _))| task.abort());
                }
                seen.clone_from(&plan.scope.projects);
                publish.send_modify(|snapshot| {
                    snapshot.projects.retain(|id, _| running.contains_key(id));
                    (snapshot.discovering, snapshot.gaps) = (false, gaps);
                });
            }
            Message::Refresh(Some(id)) => running.get(&id).iter().for_each(|(_, wake)| wake.notify_one()),
            Message::Refresh(None) => {
                rediscover.notify_one();
                running.values().for_each(|(_, wake)| wake.notify_one());
            }
        }
    }
}

async fn discover(plan: Plan, messages: mpsc::UnboundedSender<Message>, wake: Arc<Notify>) {
    loop {
        let gaps =
            plan.reader.discover(&plan.scope, &|found| drop(messages.send(Message::Found(found)))).await;
        let pause =
            plan.refresh.map(|refresh| if gaps.is_empty() { REDISCOVER.max(refresh) } else { refresh });
        messages.send(Message::Discovered(gaps)).ok();
        let Some(pause) = pause else { return };
        tokio::time::timeout(pause, wake.notified()).await.ok();
    }
}

#[cfg(test)]
mod tests;

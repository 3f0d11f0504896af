//! Keeps the objects of some clusters' Config Connectors among the drift sources.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::event::Event;
use super::live::Live;
use crate::drift::LiveObjects;
use crate::fleet::ClusterId;
use crate::text::count;

const READ_AGAIN: Duration = Duration::from_secs(120);

pub struct Connectors {
    shared: Shared,
    /// Each is followed until it is dropped.
    followed: BTreeMap<ClusterId, JoinSet<()>>,
}

#[derive(Clone)]
struct Shared {
    objects: LiveObjects,
    reload: Arc<Notify>,
    refresh: Arc<Notify>,
}

impl Connectors {
    /// `reload` has the drift sources loaded again.
    pub fn new(objects: LiveObjects, reload: Arc<Notify>) -> Self {
        Self { shared: Shared { objects, reload, refresh: Arc::default() }, followed: BTreeMap::new() }
    }

    pub fn refresh(&self) {
        self.shared.refresh.notify_waiters();
    }

    pub fn follow(&mut self, cluster: ClusterId, live: Live) {
        let mut task = JoinSet::new();
        task.spawn(self.shared.clone().follow(cluster.clone(), live));
        self.followed.insert(cluster, task);
    }
}

impl Shared {
    /// One that has nothing to give the first time is not taken on. After that, a failure makes drift partial.
    async fn follow(self, cluster: ClusterId, live: Live) {
        let read = async || live.connection.connector_objects(&live.connection.view(&cluster).await?).await;
        let mut objects = read().await;
        live.tell(Event::Notice(match &objects {
            Err(problem) => problem.to_string(),
            Ok(none) if none.is_empty() => {
                format!("The Config Connector in {} has no cluster or pool.", cluster.name)
            }
            Ok(all) => format!(
                "Drift now goes by {} of the Config Connector in {} too.",
                count(all.len(), "object"),
                cluster.name
            ),
        }));
        if objects.as_ref().is_ok_and(|all| !all.is_empty()) {
            loop {
                if self.objects.set(cluster.clone(), objects) {
                    self.reload.notify_one();
                }
                tokio::time::timeout(READ_AGAIN, self.refresh.notified()).await.ok();
                objects = read().await;
            }
        }
    }
}

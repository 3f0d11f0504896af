//! This module reads the optional data that plans use. A plan waits only briefly, and slow reads continue in the background.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::timeout_at;

use super::{CloudStore, Reading, Topic};
use crate::fleet::{ClusterView, Environment};

/// Lists the optional data that a plan needs in addition to quotas, machine sizes and cached insights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wants {
    /// Set to read the machine types available in each zone of the region.
    pub offers: bool,
    pub prices: bool,
}

impl Wants {
    fn topics(self, views: &[ClusterView]) -> BTreeSet<Topic> {
        let with_pools = || views.iter().filter(|view| !view.cluster.is_autopilot());
        let mut topics = Topic::machine_sizes(with_pools());
        topics.extend(with_pools().map(Topic::quotas).chain(self.prices.then_some(Topic::Prices)));
        topics.extend(with_pools().filter(|_| self.offers).flat_map(Topic::machines_on_offer));
        topics.extend(views.iter().map(Topic::kept_insights));
        topics
    }
}

impl CloudStore {
    pub async fn for_plan(&self, view: ClusterView, wants: Wants) -> ClusterView {
        self.for_plans(std::slice::from_ref(&view), wants).await.pop().unwrap_or(view)
    }

    pub async fn for_plans(&self, views: &[ClusterView], wants: Wants) -> Vec<ClusterView> {
        // Wait a tenth of the request timeout for every ten clusters, up to the whole timeout.
        let patience = self.0.reader.timeout() / 10 * views.len().div_ceil(10).min(10) as u32;
        self.read_within(patience, wants.topics(views)).await;
        if wants.offers {
            // A region's other zones are known only from its quotas.
            self.read_within(patience, self.lay(views).iter().flat_map(Topic::machines_on_offer).collect())
                .await;
        }
        self.lay(views)
    }

    /// Reads GKE's deprecation insights, and waits the full timeout because an upgrade's safety depends on them.
    pub async fn read_insights(&self, views: &[ClusterView]) {
        // Recommender's daily quota may run out, so production clusters go first.
        let mut by_environment = BTreeMap::<_, BTreeSet<Topic>>::new();
        for view in views {
            let environment = Environment::of(&view.cluster, Environment::LABELS[0]);
            by_environment.entry(environment).or_default().insert(Topic::insights(view));
        }
        for topics in by_environment.into_values().rev() {
            self.read_within(self.0.reader.timeout(), topics).await;
        }
    }

    /// Returns the view with all that has been read about its project.
    pub fn lay_over(&self, view: &ClusterView) -> ClusterView {
        view.with_cloud(self.0.clouds.borrow().of(&view.cluster.id.project).clone())
    }

    fn lay(&self, views: &[ClusterView]) -> Vec<ClusterView> {
        views.iter().map(|view| self.lay_over(view)).collect()
    }

    /// The wait is measured from when each read first started, so a source that hangs delays only one plan.
    async fn read_within(&self, patience: Duration, topics: BTreeSet<Topic>) {
        let wait = async |(topic, Reading { began, end }): (Topic, Reading)| {
            if timeout_at(began + patience, end.clone()).await.is_err() && end.now_or_never().is_none() {
                self.0.clouds.send_modify(|clouds| clouds.mark_late(&topic));
            }
        };
        join_all(self.readings(topics).into_iter().map(wait)).await;
    }
}

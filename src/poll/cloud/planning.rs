//! What a plan reads of the optional sources. It waits only briefly, and the reads go on without it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::timeout_at;

use super::{CloudStore, Reading, Topic};
use crate::fleet::ClusterView;

/// A rollout of more must not use up an organization's day of Recommender's quota.
const MOST_INSIGHTS: usize = 25;

/// Besides quotas, the sizes of machines and any insights that are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wants {
    /// The machines of each zone in the region.
    pub offers: bool,
    pub prices: bool,
    pub insights: bool,
}

impl Wants {
    fn topics(self, views: &[ClusterView]) -> BTreeSet<Topic> {
        let with_pools = || views.iter().filter(|view| !view.cluster.is_autopilot());
        let mut topics = Topic::machine_sizes(with_pools());
        topics.extend(with_pools().map(Topic::quotas).chain(self.prices.then_some(Topic::Prices)));
        topics.extend(with_pools().filter(|_| self.offers).flat_map(Topic::machines_on_offer));
        let asked = if self.insights { views.len().min(MOST_INSIGHTS) } else { 0 };
        topics.extend(
            views[..asked].iter().map(Topic::insights).chain(views[asked..].iter().map(Topic::kept_insights)),
        );
        topics
    }
}

impl CloudStore {
    pub async fn for_plan(&self, view: ClusterView, wants: Wants) -> ClusterView {
        self.for_plans(std::slice::from_ref(&view), wants).await.pop().unwrap_or(view)
    }

    pub async fn for_plans(&self, views: &[ClusterView], wants: Wants) -> Vec<ClusterView> {
        // A tenth of the timeout for each ten clusters.
        let patience = self.0.reader.timeout() / 10 * views.len().div_ceil(10).min(10) as u32;
        self.read_within(patience, wants.topics(views)).await;
        if wants.offers {
            // A region's other zones are known only from its quotas.
            self.read_within(patience, self.lay(views).iter().flat_map(Topic::machines_on_offer).collect())
                .await;
        }
        self.lay(views)
    }

    fn lay(&self, views: &[ClusterView]) -> Vec<ClusterView> {
        let clouds = self.0.clouds.borrow();
        views.iter().map(|view| view.with_cloud(clouds.of(&view.cluster.id.project).clone())).collect()
    }

    /// The time is counted from when each was first asked, so a source that hangs holds up only one plan.
    async fn read_within(&self, patience: Duration, topics: BTreeSet<Topic>) {
        let wait = async |(topic, Reading { began, end }): (Topic, Reading)| {
            if timeout_at(began + patience, end.clone()).await.is_err() && end.now_or_never().is_none() {
                self.0.clouds.send_modify(|clouds| clouds.mark_late(&topic));
            }
        };
        join_all(self.readings(topics).into_iter().map(wait)).await;
    }
}

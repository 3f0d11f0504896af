//! Reading Google's optional sources, for a command.

use super::exit::Failure;
use super::output;
use super::setup::Setup;
use crate::connection::{LOG_READS_A_MINUTE, Topic};
use crate::fleet::{ClusterView, Filter, Resource, Snapshot};
use crate::report;

/// The clusters of which the filter selects anything.
pub fn selected(snapshot: &Snapshot, filter: &Filter) -> Vec<ClusterView> {
    let is_meant = |cluster: &Resource| Resource::all_of(cluster).any(|one| filter.matches(&one));
    snapshot.clusters().filter(is_meant).map(|cluster| cluster.view).collect()
}

impl Setup {
    /// Lays the answers over the snapshot, and warns once of each source that can't be read. Returns whether all could.
    pub async fn study(
        &self,
        snapshot: &mut Snapshot,
        topics: impl IntoIterator<Item = Topic>,
    ) -> Result<bool, Failure> {
        if self.is_saved() {
            return Err(Failure::usage("A saved fleet holds no logs, quotas or prices."));
        }
        let topics: std::collections::BTreeSet<Topic> = topics.into_iter().collect();
        let logs =
            topics.iter().filter(|topic| matches!(topic, Topic::Audit(..) | Topic::Scaling(..))).count();
        if logs > LOG_READS_A_MINUTE {
            output::say(format!(
                "Reading {logs} logs, at {LOG_READS_A_MINUTE} a minute to spare Logging's quota. --project or --filter asks for fewer."
            ));
        }
        let cloud = self.connection().await?.cloud();
        cloud.read(topics).await;
        cloud.clouds().lay_over(snapshot);
        let unread = report::cloud::unread(snapshot);
        unread.iter().for_each(|(_, why)| output::warn(why));
        Ok(unread.is_empty())
    }

    /// The same for one cluster or pool.
    pub async fn study_one(
        &self,
        resource: Resource,
        topics: impl IntoIterator<Item = Topic>,
    ) -> Result<(Resource, bool), Failure> {
        let mut snapshot = Snapshot::of(resource.project.clone());
        let is_whole = self.study(&mut snapshot, topics).await?;
        Ok((snapshot.get(&resource.id()).unwrap_or(resource), is_whole))
    }
}

//! The planner for what follows the abort of a migration: its old pools are put back as they were.

use std::sync::Arc;

use super::model::{Job, Kind, Task};
use super::proposal::Proposal;
use crate::change::{Change, Misuse, Plan, Policy};
use crate::fleet::{ClusterView, Pool, ResourceId};

impl Job {
    /// Whether it drains a pool in order to delete it.
    pub fn is_migration(&self) -> bool {
        self.tasks().any(|task| task.is_drain() && self.retires(&task.resource))
    }

    /// The steps that have changed an old pool whose deletion has not begun.
    fn steps_to_undo(&self) -> impl Iterator<Item = &Task> {
        let is_going = |id: &ResourceId| {
            let mut deletions =
                self.tasks().filter(|task| task.change == Change::DeletePool && task.resource == *id);
            deletions.any(|task| task.applied || task.state == super::TaskState::Running)
        };
        let has_drain = |id: &ResourceId| self.tasks().any(|task| task.is_drain() && task.resource == *id);
        self.tasks().filter(move |task| {
            task.inverse.is_some() && has_drain(&task.resource) && !is_going(&task.resource)
        })
    }

    pub fn pools_to_restore(&self) -> Vec<ResourceId> {
        let mut pools: Vec<ResourceId> = self.steps_to_undo().map(|task| task.resource.clone()).collect();
        pools.dedup();
        pools
    }

    /// Nodes are uncordoned first: that matters most, and can't be held up by GKE.
    pub fn restoration(&self, views: &[ClusterView], policy: &Policy) -> Result<Proposal, Misuse> {
        let mut steps: Vec<&Task> = self.steps_to_undo().collect();
        steps.sort_by_key(|task| (&task.resource.cluster, !task.is_drain()));
        let (mut plans, policy) = (Vec::new(), &policy.as_confirmed(self.reason.as_ref()));
        for task in steps {
            let is_same = |view: &&ClusterView| {
                let member =
                    self.members.get(&view.cluster.id).filter(|_| view.cluster.id == task.resource.cluster);
                // Limits that someone has given the pool since are theirs.
                let is_as_left =
                    |pool: &Arc<Pool>| task.change != super::replacement::hold() || pool.limits().is_none();
                member.is_some_and(|member| member.unique_id == view.cluster.unique_id())
                    && view.cluster.pool(task.resource.name()).is_some_and(is_as_left)
            };
            if let Some((view, inverse)) = views.iter().find(is_same).zip(task.inverse.as_ref()) {
                let idle = view.without_operations(|operation| operation.is_active());
                plans.push((Plan::new(&task.resource, inverse, &idle, policy)?, view));
            }
        }
        let title = format!(
            "Restore {}",
            crate::text::some_of(self.pools_to_restore().iter().map(ResourceId::short))
        );
        Ok(Proposal::plain(Kind::Restoration { of: self.id.clone() }, title, &plans))
    }
}

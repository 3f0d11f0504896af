//! The planner for `drain` and `remove-node`.

use super::model::{Job, Kind};
use super::proposal::Proposal;
use crate::change::{Change, Draining, Plan};
use crate::fleet::ClusterView;

impl Proposal {
    /// `plan` is that of a drain or a removal, as `asked`, on `view`.
    pub fn drain(plan: &Plan, asked: &Draining, view: &ClusterView) -> Self {
        let mut nodes = asked.nodes.clone();
        nodes.sort();
        let first = plan.steps().first().map(|step| step.title.clone()).unwrap_or_default();
        let title = if plan.steps().len() > 1 { format!("{first}, for removal") } else { first };
        Self::plain(Kind::Drain { target: plan.target().clone(), nodes }, title, &[(plan.clone(), view)])
    }
}

impl Job {
    /// Whether it has yet to finish the same drain, at this endpoint.
    pub fn is_unfinished_drain(&self, kind: &Kind, endpoint: &str) -> bool {
        matches!(kind, Kind::Drain { .. })
            && self.kind == *kind
            && !self.status.is_over()
            && self.endpoint == endpoint
    }

    pub fn has_begun(&self) -> bool {
        self.tasks().any(|task| task.attempt.is_some())
    }

    /// Takes over the nodes that an earlier drain has cordoned, so that an undo uncordons those too.
    pub fn inherit_cordons(&mut self, earlier: &Self) {
        let begun = earlier.tasks().filter(|task| task.attempt.is_some());
        let Some(Change::Drain(before)) = begun.map(|task| &task.change).next() else { return };
        for task in self.tasks_mut() {
            if let Change::Drain(draining) = &mut task.change {
                draining.ours.extend(before.ours.iter().cloned());
            }
        }
    }
}

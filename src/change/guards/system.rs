//! These guards check that some node can still run system Pods such as DNS.

use super::GuardInput;
use crate::change::effect::Effect;
use crate::change::{Guard, Verdict};
use crate::fleet::{Operation, OperationKind, Pool, Status};
use crate::text;

impl GuardInput<'_> {
    /// Returns true if the step empties a pool that `qualifies`, or changes the pool so that it no longer does.
    fn removes_qualifying_pool(&self, qualifies: fn(&Pool) -> bool) -> bool {
        let empties = matches!(
            self.step.effect,
            Effect::Resize { total: 0 } | Effect::DeleteVm { total: 0 } | Effect::DeletePool
        );
        let had_nodes = |pool: &Pool| pool.size.total() != Some(0) || pool.autoscaling_limits().is_some();
        self.subject.pool.is_some_and(|pool| qualifies(pool) && (had_nodes(pool) || !empties))
            && !matches!(self.step.effect, Effect::AddPool(_))
            && (empties || !self.pool_after().is_some_and(qualifies))
    }

    /// A pool counts only if it is known to have a node, and is not itself being shrunk or deleted.
    fn leaves_a_node(&self, qualifies: fn(&Pool) -> bool) -> bool {
        let shrinks = |op: &Operation| {
            op.is_active()
                && matches!(op.kind, OperationKind::SetNodePoolSize | OperationKind::DeleteNodePool)
        };
        self.step.after.pools.iter().filter(|pool| qualifies(pool)).any(|pool| {
            let id = pool.id.clone().into();
            let in_motion =
                self.subject.view.project.operations().iter().any(|op| op.has_target(&id) && shrinks(op));
            let stopping = pool.document.parse("status") == Some(Status::Stopping);
            pool.size.running() > Some(0) && !in_motion && !stopping
        })
    }
}

pub(super) fn last_system_pool(input: &GuardInput) -> Option<Verdict> {
    let is_outside: fn(&Pool) -> bool = |pool| pool.can_run_system_pods() && !pool.has_no_execute_taint();
    let affected = match input.step.effect {
        Effect::AddPool(_) => input.pool_after()?.sandbox().is_some(),
        Effect::Resize { total: 0 } | Effect::DeleteVm { total: 0 } | Effect::DeletePool => {
            input.subject.pool?.can_run_system_pods()
        }
        _ => input.removes_qualifying_pool(is_outside),
    };
    let sandboxed = input.step.after.pools.iter().filter(|pool| pool.sandbox().is_some());
    let sandboxed = text::join(sandboxed.map(|pool| &pool.id.name), ", ");
    if !affected || sandboxed.is_empty() || input.leaves_a_node(is_outside) {
        return None;
    }
    let reason = format!("No node outside the sandbox ({sandboxed}) would be known to take system Pods.");
    Some(
        Guard::LastSystemPool.verdict(reason, "First give another pool without a sandbox at least one node."),
    )
}

pub(super) fn system_pods(input: &GuardInput) -> Option<Verdict> {
    let is_lost = input.removes_qualifying_pool(Pool::accepts_system_pods)
        && !input.leaves_a_node(Pool::accepts_system_pods);
    if !is_lost || last_system_pool(input).is_some() {
        return None;
    }
    let left = input.step.after.pools.iter().filter(|pool| pool.size.total() != Some(0));
    let left = text::join(left.map(|pool| &pool.id.name), ", ");
    if left.is_empty() {
        return None;
    }
    let reason = format!(
        "None of the nodes that are left ({left}) is known to take system Pods, so DNS, webhooks, logs and metrics can stop for the whole cluster."
    );
    Some(Guard::SystemPods.verdict(reason, "First give a Linux pool without taints at least one node."))
}

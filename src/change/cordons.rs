//! This module tracks who cordoned each node, so that an undo removes only the cordons of the change that it undoes.

use std::collections::BTreeSet;

use super::ChangeId;
use crate::fleet::ClusterView;
use crate::fleet::workloads::{Name, Node};

/// The field manager that the API server records if a cordon request names none.
const PROGRAM: &str = "fleetglass";

impl ChangeId {
    /// Returns the field manager under which this change cordons nodes.
    pub(super) fn field_manager(&self) -> String {
        format!("{PROGRAM}-{}", self.file_name())
    }
}

/// Holds what the journal knows about the cordons that one change made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CordonOwnership {
    /// The field managers of this change and earlier ones, since a drain takes over the cordons of its earlier attempts.
    pub(super) managers: BTreeSet<String>,
    /// The nodes that someone else has drained since, which must stay cordoned.
    pub(super) taken_over: BTreeSet<Name>,
    pub(super) is_undone: bool,
}

impl CordonOwnership {
    fn is_held_by_others(&self, node: &Node) -> bool {
        let has_other_manager = node
            .cordoned_by
            .as_deref()
            .is_some_and(|manager| manager != PROGRAM && !self.managers.contains(manager));
        node.cordoned && (self.is_undone || has_other_manager || self.taken_over.contains(&node.name))
    }

    /// Returns the subset of `nodes` that someone else has cordoned or drained since.
    pub fn held_by_others(&self, nodes: &[Name], view: &ClusterView) -> Vec<Name> {
        let live = view.workloads().into_iter().flat_map(|workloads| workloads.current_nodes());
        live.filter(|node| nodes.contains(&node.name) && self.is_held_by_others(node))
            .map(|node| node.name.clone())
            .collect()
    }

    /// Returns the subset of `nodes` that nobody else has cordoned or drained since.
    pub fn held_by_change(&self, nodes: &[Name], view: &ClusterView) -> Vec<Name> {
        let others = self.held_by_others(nodes, view);
        nodes.iter().filter(|node| !others.contains(node)).cloned().collect()
    }
}

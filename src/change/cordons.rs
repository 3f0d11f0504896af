//! This module tracks who cordoned each node, so that an undo removes only the cordons of the change that it undoes.

use std::collections::BTreeSet;

use super::journal::Trace;
use super::{ChangeId, History};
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
pub struct Cordons {
    /// The field managers of this change and earlier ones, since a drain takes over the cordons of its earlier attempts.
    managers: BTreeSet<String>,
    /// The nodes that someone else has drained since, which must stay cordoned.
    taken_over: BTreeSet<Name>,
    is_undone: bool,
}

impl History {
    pub fn cordons_of(&self, id: &ChangeId) -> Cordons {
        let last = self.entries.iter().rposition(|entry| entry.id == *id);
        let (so_far, later) = self.entries.split_at(last.map_or(self.entries.len(), |last| last + 1));
        let author = last.map(|last| self.entries[last].author());
        let of_others = later.iter().filter(|entry| {
            Some(entry.author()) != author && entry.may_have_applied() && !self.is_undone(&entry.id)
        });
        let inside = so_far.iter().filter(|entry| matches!(entry.intent.trace, Trace::Inside));
        Cordons {
            managers: inside.map(|entry| entry.id.field_manager()).collect(),
            taken_over: of_others.flat_map(|entry| entry.intent.drains.clone()).collect(),
            is_undone: self.is_undone(id),
        }
    }
}

impl Cordons {
    fn is_anothers(&self, node: &Node) -> bool {
        let has_other_manager = node
            .cordoned_by
            .as_deref()
            .is_some_and(|manager| manager != PROGRAM && !self.managers.contains(manager));
        node.cordoned && (self.is_undone || has_other_manager || self.taken_over.contains(&node.name))
    }

    /// Returns the subset of `nodes` that someone else has cordoned or drained since.
    pub fn others(&self, nodes: &[Name], view: &ClusterView) -> Vec<Name> {
        let live = view.workloads().into_iter().flat_map(|workloads| workloads.current_nodes());
        live.filter(|node| nodes.contains(&node.name) && self.is_anothers(node))
            .map(|node| node.name.clone())
            .collect()
    }

    /// Returns the subset of `nodes` that nobody else has cordoned or drained since.
    pub fn own(&self, nodes: &[Name], view: &ClusterView) -> Vec<Name> {
        let others = self.others(nodes, view);
        nodes.iter().filter(|node| !others.contains(node)).cloned().collect()
    }
}

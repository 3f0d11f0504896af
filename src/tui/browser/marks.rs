//! This module marks and unmarks clusters and pools.

use std::sync::Arc;

use super::Browser;
use super::panes::Outdated;
use crate::fleet::ResourceId;
use crate::report::Cell;
use crate::tui::actions::Action;
use crate::tui::view::View;
use crate::tui::views::RowScope;

impl Browser {
    /// Marks the selection, a range or all rows. `Action::Mark` unmarks a selection that is already marked.
    pub fn mark(&mut self, action: Action) {
        let last = self.data.marked.last().cloned();
        let scope = match (action, &last) {
            (Action::MarkAll, _) => RowScope::All,
            (Action::MarkRange, Some(last)) => RowScope::From(last),
            _ => RowScope::Selected,
        };
        let mut ids = match &self.details {
            Some(details) => vec![details.id.clone()],
            // A node's row would stand for its whole pool.
            None if self.data.focus.is_some() => {
                return self.queue.warn("Only clusters and pools can be marked.");
            }
            None => self.pane().0.resources(scope),
        };
        // The user points at a row or a range. For a group or all rows the filter chooses, so its fuzzy matches are left out.
        let is_by_filter = action == Action::MarkAll || (action == Action::Mark && ids.len() > 1);
        let loose = ids.extract_if(.., |id| is_by_filter && self.matches_only_loosely(id)).count();
        let marked = Arc::make_mut(&mut self.data.marked);
        if action == Action::Mark && ids.iter().all(|id| marked.contains(id)) {
            let ids: std::collections::HashSet<_> = ids.into_iter().collect();
            marked.retain(|id| !ids.contains(id));
        } else {
            marked.extend(ids);
        }
        self.on_marks_changed();
        if loose > 0 {
            let marked = self.data.marked.len();
            self.queue.warn(format!(
                "{marked} marked, and {loose} not: the filter matches no whole word of their ids."
            ));
        }
    }

    pub fn matches_only_loosely(&self, id: &ResourceId) -> bool {
        self.data
            .fleet
            .snapshot
            .get(id)
            .is_some_and(|resource| self.data.filter.matches_only_loosely(&resource))
    }

    pub fn clear_marks(&mut self) {
        self.data.marked = Arc::default();
        self.on_marks_changed();
    }

    fn on_marks_changed(&mut self) {
        let [each, diff] = [Action::ChangeMarked, Action::Diff].map(|action| self.key(action));
        let notice = match self.data.marked.len() {
            0 => None,
            2 => Some(format!("2 marked. {each} changes them as one job. {diff} shows them side by side.")),
            count => {
                Some(format!("{count} marked. {each} freezes, resizes or changes all that are, as one job."))
            }
        }
        .map(Cell::plain);
        self.queue.set_notice(notice);
        self.invalidate_view(View::Diff, Outdated::ByUser);
    }
}

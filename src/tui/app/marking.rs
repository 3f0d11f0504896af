//! Marking clusters and pools, and changing all that are marked.

use std::sync::Arc;

use super::panes::Outdated;
use super::{App, Overlay};
use crate::fleet::ResourceId;
use crate::job::rollout::{BlindSpots, Selection};
use crate::report::Cell;
use crate::tui::actions::Action;
use crate::tui::menu::Menu;
use crate::tui::view::View;
use crate::tui::views::Reach;

impl App {
    /// Marking what is marked already takes the marks off, unless it is a range or all.
    pub(super) fn mark(&mut self, action: Action) {
        let last = self.data.marked.last().cloned();
        let reach = match (action, &last) {
            (Action::MarkAll, _) => Reach::All,
            (Action::MarkRange, Some(last)) => Reach::From(last),
            _ => Reach::Selected,
        };
        let mut ids = match &self.details {
            Some(details) => vec![details.id.clone()],
            // A node's row would stand for its whole pool.
            None if self.data.focus.is_some() => return self.tell("Only clusters and pools can be marked."),
            None => self.pane().0.resources(reach),
        };
        // One row, or a range, is what the user has pointed at. The rest is the filter's choice.
        let is_by_filter = action == Action::MarkAll || (action == Action::Mark && ids.len() > 1);
        let loose = ids.extract_if(.., |id| is_by_filter && self.matches_only_loosely(id)).count();
        let marked = Arc::make_mut(&mut self.data.marked);
        if action == Action::Mark && ids.iter().all(|id| marked.contains(id)) {
            let ids: std::collections::HashSet<_> = ids.into_iter().collect();
            marked.retain(|id| !ids.contains(id));
        } else {
            marked.extend(ids);
        }
        self.say_what_is_marked();
        if loose > 0 {
            let marked = self.data.marked.len();
            self.tell(format!(
                "{marked} marked, and {loose} not: the filter matches no whole word of their ids."
            ));
        }
    }

    pub(super) fn matches_only_loosely(&self, id: &ResourceId) -> bool {
        self.data
            .fleet
            .snapshot
            .get(id)
            .is_some_and(|resource| self.data.filter.matches_only_loosely(&resource))
    }

    pub(super) fn clear_marks(&mut self) {
        self.data.marked = Arc::default();
        self.say_what_is_marked();
    }

    fn say_what_is_marked(&mut self) {
        let [each, diff] = [Action::Each, Action::Diff].map(|action| self.key(action));
        self.notice = match self.data.marked.len() {
            0 => None,
            2 => Some(format!("2 marked. {each} changes them as one job. {diff} shows them side by side.")),
            count => {
                Some(format!("{count} marked. {each} freezes, resizes or changes all that are, as one job."))
            }
        }
        .map(Cell::plain);
        self.outdate_view(View::Diff, Outdated::ByUser);
    }

    pub(super) fn open_menu_for_marked(&mut self) {
        let selection = Selection {
            resources: self
                .data
                .marked
                .iter()
                .filter(|id| self.data.fleet.snapshot.get(id).is_some())
                .cloned()
                .collect(),
            blind_spots: BlindSpots::of(&self.data.fleet.snapshot, &self.data.filter),
            may_widen: false,
            reviewed_order: Vec::new(),
        };
        let [one, all] = [Action::Mark, Action::MarkAll].map(|action| self.key(action));
        match (self.settings.policy.read_only, Menu::of_many(selection, &self.data.fleet)) {
            (Some(why), _) => self.tell(why),
            (None, Some(menu)) => self.overlay = Some(Overlay::Menu(menu)),
            (None, None) => self.tell(format!(
                "Mark clusters or pools first: {one} marks one, and {all} all that match the filter."
            )),
        }
    }
}

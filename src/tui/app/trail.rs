//! Going from view to view, and back the same way.

use super::App;
use super::panes::Outdated;
use crate::fleet::Filter;
use crate::tui::event::Effect;
use crate::tui::focus::Focus;
use crate::tui::view::View;
use crate::tui::views::Details;

/// The oldest steps are forgotten.
const MOST_CRUMBS: usize = 20;

/// Where the user was before taking a step.
pub struct Crumb {
    view: View,
    focus: Option<Focus>,
    filter: Filter,
    row: Option<String>,
    details: Option<Details>,
    /// The filter that the step set.
    next_filter: Filter,
}

fn name(view: View, focus: Option<&Focus>, details: Option<&Details>) -> Vec<String> {
    let own = focus.map_or(view.to_string(), |focus| format!("{view} of {focus}"));
    [own].into_iter().chain(details.map(|details| details.id.short())).collect()
}

impl App {
    /// A tab starts afresh. Any other view is a step from here.
    pub(super) fn show(&mut self, view: View) {
        let filter = if view == self.view && self.data.focus.is_none() {
            self.data.filter.clone()
        } else {
            self.fleets_filter()
        };
        if view.is_tab() {
            self.trail.clear();
            (self.data.filter, self.details) = (filter, None);
            self.enter(view, None);
        } else if view != self.view {
            self.step_to(view, None, filter);
        }
    }

    /// The last that was about clusters and pools, less what was about one table's columns.
    pub(super) fn fleets_filter(&self) -> Filter {
        let earlier = self.trail.iter().map(|crumb| (&crumb.focus, &crumb.filter));
        let outside =
            earlier.chain([(&self.data.focus, &self.data.filter)]).rfind(|(focus, _)| focus.is_none());
        outside.map(|(_, filter)| filter.without_columns()).unwrap_or_default()
    }

    /// Esc comes back from it.
    pub(super) fn step_to(&mut self, view: View, focus: Option<Focus>, filter: Filter) {
        let crumb = Crumb {
            view: self.view,
            row: self.pane().0.selected_key(),
            focus: self.data.focus.take(),
            details: self.details.take(),
            filter: std::mem::replace(&mut self.data.filter, filter.clone()),
            next_filter: filter,
        };
        self.trail.drain(..self.trail.len().saturating_sub(MOST_CRUMBS - 1));
        self.trail.push(crumb);
        self.enter(view, focus);
    }

    pub(super) fn step_to_row(&mut self, view: View, key: String, filter: Filter) {
        self.step_to(view, None, filter);
        self.wanted_row = Some(key);
    }

    /// A filter that was typed here goes first.
    pub(super) fn step_back(&mut self) {
        let is_as_entered =
            |crumb: &mut Crumb| self.data.filter.is_empty() || crumb.next_filter == self.data.filter;
        if let Some(Crumb { view, focus, filter, row, details, .. }) = self.trail.pop_if(is_as_entered) {
            (self.data.filter, self.details) = (filter, details);
            self.enter(view, focus);
            self.wanted_row = row;
        } else if let Some(crumb) = self.trail.last() {
            self.set_filter(crumb.next_filter.clone());
        }
    }

    fn enter(&mut self, view: View, focus: Option<Focus>) {
        if view != self.view && view.is_tab() && focus.is_none() {
            self.remember(move |remembered| remembered.view = Some(view.id()));
        }
        (self.view, self.data.focus, self.wanted_row) = (view, focus, None);
        self.data.vms.retain(|pool, _| self.data.focus.as_ref().is_some_and(|focus| focus.covers(pool)));
        self.read_vms_in_focus();
        self.read_records();
        self.effects.extend(
            matches!(view, View::History | View::Timeline | View::Handover).then_some(Effect::ReadHistory),
        );
        self.outdate(Outdated::ByUser);
        if matches!(view, View::Timeline | View::Handover | View::Costs | View::Operations | View::Drift) {
            self.study();
        }
    }

    /// The tab that the user is under, however far in.
    pub(super) fn tab(&self) -> View {
        let places =
            self.trail.iter().map(|crumb| (crumb.view, &crumb.focus)).chain([(self.view, &self.data.focus)]);
        places
            .rev()
            .find(|(view, focus)| view.is_tab() && focus.is_none())
            .map_or(View::Overview, |(view, _)| view)
    }

    /// Empty on a tab that was not reached by a step.
    pub(super) fn breadcrumb(&self) -> String {
        let earlier = self
            .trail
            .iter()
            .flat_map(|crumb| name(crumb.view, crumb.focus.as_ref(), crumb.details.as_ref()));
        let names: Vec<String> =
            earlier.chain(name(self.view, self.data.focus.as_ref(), self.details.as_ref())).collect();
        if names.len() > 1 { names.join(" › ") } else { String::new() }
    }
}

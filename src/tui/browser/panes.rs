//! This module keeps the current view's rows up to date. A large fleet's rows are built in the background, so
//! that a frame costs only what the visible rows cost.

use std::time::Instant;

use super::Browser;
use crate::tui::event::Effect;
use crate::tui::view::View;
use crate::tui::views::{self, Pane, PaneRows, ViewData};

/// `Outdated` says whether a pane's rows are out of date, and why.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outdated {
    #[default]
    No,
    ByData,
    /// The user has asked for other rows, so keys must not act on these.
    ByUser,
}

/// A `PaneState` holds a view's pane, and tracks whether its rows need to be rebuilt.
pub struct PaneState {
    pub pane: Box<dyn Pane>,
    pub outdated: Outdated,
    /// The reason for the rebuild that is running in the background, or `Outdated::No` if none is.
    rebuilding: Outdated,
    pub has_rows: bool,
}

impl Browser {
    /// Starts to compute outdated rows, and selects the wanted row once there are rows. Returns true while the rows that
    /// the user has asked for are not there yet.
    pub fn sync_rows(&mut self) -> bool {
        // A small fleet's rows change only when they are drawn.
        if self.is_large() || self.awaits_rows() {
            self.rebuild_rows();
        }
        let awaits_rows = self.awaits_rows();
        if let Some(key) = self.row_to_select.take_if(|_| !awaits_rows) {
            self.pane().0.select(&key);
        }
        awaits_rows
    }

    fn pane_state(&mut self) -> (&mut PaneState, &ViewData) {
        let new = || PaneState {
            pane: views::pane(self.view),
            outdated: Outdated::ByUser,
            rebuilding: Outdated::No,
            has_rows: false,
        };
        (self.panes.entry(self.view).or_insert_with(new), &self.data)
    }

    /// Returns the current pane as it was last drawn. Keys act on those rows, not on data that the user hasn't seen.
    pub fn pane(&mut self) -> (&mut Box<dyn Pane>, &ViewData) {
        let (state, data) = self.pane_state();
        (&mut state.pane, data)
    }

    pub fn has_rows(&mut self) -> bool {
        self.pane_state().0.has_rows
    }

    pub fn awaits_rows(&mut self) -> bool {
        let (state, _) = self.pane_state();
        state.outdated.max(state.rebuilding) == Outdated::ByUser
    }

    pub fn invalidate_all(&mut self, why: Outdated) {
        for state in self.panes.values_mut() {
            state.outdated = why.max(state.outdated);
        }
        if let Some(details) = &mut self.details {
            details.refresh(&self.data);
        }
        if why == Outdated::ByUser {
            self.rebuild_rows();
        }
    }

    pub fn invalidate_view(&mut self, view: View, why: Outdated) {
        self.panes.entry(view).and_modify(|state| state.outdated = why.max(state.outdated));
        if why == Outdated::ByUser {
            self.rebuild_rows();
        }
    }

    pub fn is_large(&self) -> bool {
        self.data.totals.rows > self.max_inline_rows
    }

    /// Rebuilds the current view's rows if they are outdated. One rebuild runs at a time, and the next picks up later changes.
    pub fn rebuild_rows(&mut self) {
        let (view, is_large) = (self.view, self.is_large());
        let (state, data) = self.pane_state();
        if state.outdated == Outdated::No || state.rebuilding != Outdated::No {
            return;
        }
        let (work, why) = (state.pane.rows_task(), std::mem::take(&mut state.outdated));
        if is_large {
            let data = data.clone();
            state.rebuilding = why;
            let timed = move || {
                let (began, rows) = (Instant::now(), work(&data));
                tracing::debug!(micros = began.elapsed().as_micros(), %view, "arranged");
                rows
            };
            self.queue.push(Effect::BuildRows(view, Box::new(timed)));
        } else {
            state.pane.set_rows(work(data));
            state.has_rows = true;
        }
    }

    pub fn set_rows(&mut self, view: View, rows: PaneRows) {
        if let Some(state) = self.panes.get_mut(&view) {
            state.rebuilding = Outdated::No;
            state.has_rows = true;
            self.queue.push(Effect::DropInBackground(state.pane.set_rows(rows)));
        }
    }
}

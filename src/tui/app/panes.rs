//! Keeps the current view's rows up to date. A large fleet's are arranged in the background, so
//! that a frame costs only what the visible rows cost.

use std::time::Instant;

use super::App;
use crate::tui::event::Effect;
use crate::tui::view::View;
use crate::tui::views::{self, Arranged, Data, Pane};

/// Why a pane's rows are out of date.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outdated {
    #[default]
    No,
    ByData,
    /// The user has asked for other rows, so keys must not act on these.
    ByUser,
}

pub struct Slot {
    pub pane: Box<dyn Pane>,
    pub outdated: Outdated,
    /// Why rows are being arranged, if they are.
    arranging: Outdated,
    pub has_rows: bool,
}

impl App {
    fn slot(&mut self) -> (&mut Slot, &Data) {
        let new = || Slot {
            pane: views::pane(self.view),
            outdated: Outdated::ByUser,
            arranging: Outdated::No,
            has_rows: false,
        };
        (self.panes.entry(self.view).or_insert_with(new), &self.data)
    }

    /// The current view as it was last drawn. Keys act on that, not on data that the user hasn't seen.
    pub(super) fn pane(&mut self) -> (&mut Box<dyn Pane>, &Data) {
        let (slot, data) = self.slot();
        (&mut slot.pane, data)
    }

    pub(super) fn has_rows(&mut self) -> bool {
        self.slot().0.has_rows
    }

    pub(super) fn awaits_rows(&mut self) -> bool {
        let (slot, _) = self.slot();
        slot.outdated.max(slot.arranging) == Outdated::ByUser
    }

    pub(super) fn outdate(&mut self, why: Outdated) {
        for slot in self.panes.values_mut() {
            slot.outdated = why.max(slot.outdated);
        }
        if let Some(details) = &mut self.details {
            details.refresh(&self.data);
        }
        if why == Outdated::ByUser {
            self.arrange();
        }
    }

    pub(super) fn outdate_view(&mut self, view: View, why: Outdated) {
        self.panes.entry(view).and_modify(|slot| slot.outdated = why.max(slot.outdated));
        if why == Outdated::ByUser {
            self.arrange();
        }
    }

    pub(super) fn is_large(&self) -> bool {
        self.data.fleet.totals.rows > self.settings.most_rows_in_place
    }

    /// One arrangement at a time: what changes meanwhile is taken in by the next.
    pub(super) fn arrange(&mut self) {
        let (view, is_large) = (self.view, self.is_large());
        let (slot, data) = self.slot();
        if slot.outdated == Outdated::No || slot.arranging != Outdated::No {
            return;
        }
        let (work, why) = (slot.pane.arrange(), std::mem::take(&mut slot.outdated));
        if is_large {
            let data = data.clone();
            slot.arranging = why;
            let timed = move || {
                let (began, rows) = (Instant::now(), work(&data));
                tracing::debug!(micros = began.elapsed().as_micros(), %view, "arranged");
                rows
            };
            self.effects.push(Effect::Arrange(view, Box::new(timed)));
        } else {
            slot.pane.accept(work(data));
            slot.has_rows = true;
        }
    }

    pub(super) fn take_rows(&mut self, view: View, rows: Arranged) {
        if let Some(slot) = self.panes.get_mut(&view) {
            slot.arranging = Outdated::No;
            slot.has_rows = true;
            self.effects.push(Effect::Discard(slot.pane.accept(rows)));
        }
    }
}

//! Asking the optional sources about what the user is looking at.

use super::App;
use crate::tui::event::Effect;
use crate::tui::interest::Interest;
use crate::tui::view::View;

/// Ticks between asking about the same again. The store reads only what has grown old.
const AGAIN_AFTER: u32 = 10;

#[derive(Default)]
pub struct Study {
    at_last_tick: Option<Interest>,
    asked: Option<Interest>,
    ticks_since: u32,
}

impl App {
    fn interest(&mut self) -> Interest {
        let has_own_timeline = self.view == View::Timeline && self.data.focus.is_some();
        Interest {
            view: self.view,
            filter: self.data.filter.clone(),
            selected: self.selection().resource.map(|id| id.cluster),
            is_open: self.details.is_some() || has_own_timeline,
            shows_timeline: self.is_wide,
        }
    }

    /// For what the user has opened on purpose.
    pub(super) fn study(&mut self) {
        let interest = self.interest();
        self.effects.push(Effect::Study(interest.clone(), self.data.fleet.clone()));
        (self.study.asked, self.study.ticks_since) = (Some(interest), 0);
    }

    /// Once a second. A row that is only passed over costs no quota.
    pub(super) fn study_what_is_dwelt_on(&mut self) {
        let interest = Some(self.interest());
        let has_stayed = std::mem::replace(&mut self.study.at_last_tick, interest.clone()) == interest;
        self.study.ticks_since += 1;
        let is_due = self.study.ticks_since >= AGAIN_AFTER || self.data.fleet.snapshot.is_loading();
        if has_stayed && (is_due || self.study.asked != interest) {
            self.study();
        }
    }
}

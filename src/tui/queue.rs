//! This module lets each part of the dashboard ask for effects and show a notice, without knowing the other parts.

use std::cell::RefCell;
use std::rc::Rc;

use super::event::Effect;
use crate::config::DashboardState;
use crate::report::{Cell, Tone};

/// A `Queue` is a shared handle. `App::update` returns the effects that were pushed to it.
#[derive(Clone, Default)]
pub struct Queue {
    effects: Rc<RefCell<Vec<Effect>>>,
    notice: Rc<RefCell<Option<Cell>>>,
}

impl Queue {
    pub fn push(&self, effect: Effect) {
        self.effects.borrow_mut().push(effect);
    }

    pub fn take_effects(&self) -> Vec<Effect> {
        self.effects.take()
    }

    /// Shows a notice until the next key. `None` clears it.
    pub fn set_notice(&self, notice: impl Into<Option<Cell>>) {
        self.notice.replace(notice.into());
    }

    pub fn notice(&self) -> Option<Cell> {
        self.notice.borrow().clone()
    }

    pub fn warn(&self, message: impl ToString) {
        self.set_notice(Tone::Warn.of(message));
    }

    /// Copies text to the clipboard. It is shown too, for a terminal that doesn't let programs copy.
    pub fn copy(&self, text: String) {
        self.set_notice(Tone::Good.of(format!("Copied: {text}")));
        self.push(Effect::Copy(text));
    }

    /// Changes the state that the dashboard keeps for its next start.
    pub fn save_state(&self, edit: impl FnOnce(&mut DashboardState) + Send + 'static) {
        self.push(Effect::SaveState(Box::new(edit)));
    }
}

//! Hands each key, paste and click to whatever has the keyboard.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Position;

use super::{App, Overlay};
use crate::tui::actions::{Action, Motion};
use crate::tui::event::{Effect, Event};
use crate::tui::keymap;
use crate::tui::menu::Pick;

/// Rows for each notch of the wheel.
const WHEEL: usize = 3;

impl App {
    /// Whether what this input does depends on which row is selected.
    pub(super) fn needs_rows(&self, input: &Event) -> bool {
        match (input, &self.overlay) {
            (Event::Key(key, _), Some(Overlay::Prompt(..))) => {
                matches!(key.code, KeyCode::Up | KeyCode::Down)
            }
            (Event::Key(key, _), None) => self.data.keys.action(*key).is_some_and(Action::needs_rows),
            (Event::Click(_) | Event::Wheel(_), None) | (_, Some(Overlay::Columns(_))) => true,
            _ => false,
        }
    }

    pub(super) fn press(&mut self, key: KeyEvent, at: Instant) {
        let too_soon = self.gate.observe(key, at);
        let (action, name) = (self.data.keys.action(key), keymap::name(key));
        let asked_before = std::mem::take(&mut self.asked_to_quit);
        let closes = key.code == KeyCode::Esc || matches!(action, Some(Action::Back | Action::Quit));
        self.notice = None;
        match &mut self.overlay {
            _ if name == keymap::INTERRUPT => self.quit(asked_before),
            None if action == Some(Action::Quit) => self.quit(asked_before),
            None => {
                if let Some(action) = action {
                    self.act(action);
                }
            }
            Some(Overlay::Dialog(_)) => self.with_dialog(|dialog| dialog.press(key, too_soon)),
            Some(Overlay::Prompt(..)) => self.type_in_prompt(key),
            Some(Overlay::Palette(..)) if key.code == KeyCode::Esc => self.overlay = None,
            Some(Overlay::Palette(palette, _)) => {
                if let Some(choice) = palette.press(key) {
                    self.choose(choice);
                }
            }
            Some(Overlay::Confirm(_)) => match self.overlay.take() {
                Some(Overlay::Confirm(program)) if name == "y" && !too_soon => {
                    self.effects.push(Effect::Run(*program))
                }
                _ => self.tell("It was not run."),
            },
            Some(Overlay::Menu(menu)) if key.code == KeyCode::Esc || (closes && !menu.has_letter(key)) => {
                self.overlay = None
            }
            Some(Overlay::Menu(menu)) => {
                let Some(pick) = menu.press(key, action) else { return };
                self.overlay = None;
                match pick {
                    Pick::Form(id, form) => self.open_form(&id, *form),
                    Pick::Marked => self.open_menu_for_marked(),
                    Pick::Steer(id, steering) => self.steer(&id, steering),
                }
            }
            Some(Overlay::Help(_) | Overlay::Columns(_)) if let Some(Action::Move(motion)) = action => {
                self.scroll(motion)
            }
            Some(Overlay::Columns(_)) if !closes && key.code != KeyCode::Enter => self.choose_columns(&name),
            Some(Overlay::Help(_) | Overlay::Columns(_)) => self.overlay = None,
        }
    }

    /// A paste goes into a text field or nowhere. It is never taken for keys.
    pub(super) fn paste(&mut self, text: &str) {
        match &mut self.overlay {
            Some(Overlay::Dialog(_)) => self.with_dialog(|dialog| dialog.paste(text)),
            Some(Overlay::Palette(palette, _)) => palette.paste(text),
            Some(Overlay::Prompt(_, input)) => {
                input.paste(text);
                self.apply_prompt();
            }
            _ => {}
        }
    }

    fn scroll(&mut self, motion: Motion) {
        let columns = self.pane().0.columns();
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => dialog.scroll(motion),
            Some(Overlay::Help(help)) => help.scroll(motion),
            Some(Overlay::Menu(menu)) => menu.scroll(motion),
            Some(Overlay::Palette(palette, _)) => palette.scroll(motion),
            Some(Overlay::Columns(chooser)) => chooser.scroll(motion, &columns),
            Some(Overlay::Confirm(_)) => {}
            Some(Overlay::Prompt(..)) | None => self.act(Action::Move(motion)),
        }
    }

    pub(super) fn wheel(&mut self, motion: Motion) {
        let is_short =
            matches!(self.overlay, Some(Overlay::Menu(_) | Overlay::Palette(..) | Overlay::Columns(_)));
        let rows = if is_short { 1 } else { WHEEL };
        for _ in 0..rows {
            self.scroll(motion);
        }
    }

    /// The mouse only looks: it never opens or confirms a change.
    pub(super) fn click(&mut self, at: Position) {
        if self.overlay.is_some() {
            return;
        }
        self.notice = None;
        if let Some((_, view)) = self.tabs.iter().find(|(area, _)| area.contains(at)) {
            self.show(*view);
        } else if self.details.is_none() && self.pane().0.click(at) {
            self.act(Action::Open);
        }
    }

    /// What leaving this fleet now would cut short.
    pub(super) fn unfinished(&self) -> Option<&'static str> {
        let rollout =
            self.running_jobs().next().map(|_| "A rollout is running, and its next steps would wait.");
        rollout.or(self
            .tracker
            .has_unsent()
            .then_some("Part of a confirmed plan is not sent yet, and would be dropped."))
    }

    pub(super) fn quit(&mut self, asked_before: bool) {
        match self.unfinished().filter(|_| !asked_before) {
            Some(why) => {
                self.asked_to_quit = true;
                // Where something is being typed, the usual key would only be typed too.
                let key = match self.overlay {
                    Some(_) => keymap::INTERRUPT.into(),
                    None => self.data.keys.key(Action::Quit),
                };
                self.tell(format!("{why} Press {key} again to quit."));
            }
            None => self.effects.push(Effect::Quit),
        }
    }
}

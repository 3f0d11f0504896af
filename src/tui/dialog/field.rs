//! One field of a form: typed text, or a choice.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use crate::change::Assignment;
use crate::report::{Cell, Tone};
use crate::tui::paint;
use crate::tui::prompt::TextBox;

#[derive(Clone)]
enum Input {
    Text(TextBox),
    Choice(Vec<String>, usize),
}

#[derive(Clone)]
pub struct Field {
    pub label: &'static str,
    input: Input,
    hint: String,
    initial: String,
    /// The setting's alias, and its present value.
    setting: Option<(&'static str, String)>,
}

impl Field {
    pub fn text(label: &'static str, initial: &str, hint: impl Into<String>) -> Self {
        Self {
            label,
            input: Input::Text(TextBox::new(initial, true)),
            hint: hint.into(),
            initial: initial.into(),
            setting: None,
        }
    }

    pub fn choice(label: &'static str, options: Vec<String>, initial: &str) -> Self {
        let chosen = options.iter().position(|option| option == initial).unwrap_or(0);
        let initial = options.get(chosen).cloned().unwrap_or_default();
        Self { label, input: Input::Choice(options, chosen), hint: String::new(), initial, setting: None }
    }

    pub fn for_setting(self, alias: &'static str, present: String) -> Self {
        Self { setting: Some((alias, present)), ..self }
    }

    pub fn value(&self) -> &str {
        match &self.input {
            Input::Text(text) => text.text(),
            Input::Choice(options, chosen) => options.get(*chosen).map_or("", String::as_str),
        }
    }

    pub fn is_choice(&self) -> bool {
        matches!(self.input, Input::Choice(..))
    }

    pub fn is_edited(&self) -> bool {
        self.value() != self.initial
    }

    /// The change to its setting, if it makes one. An empty field means the default.
    pub fn assignment(&self) -> Option<Assignment> {
        let (alias, _) = self.setting.as_ref().filter(|(_, present)| present != self.value().trim())?;
        Some(if self.value().trim().is_empty() {
            Assignment::unset(alias)
        } else {
            Assignment::new(alias, self.value())
        })
    }

    /// Takes over what was typed into its like before the fresh data came.
    pub fn inherit(&mut self, earlier: &[Self]) {
        if let Some(old) = earlier.iter().find(|old| old.label == self.label && old.is_edited()) {
            self.input = old.input.clone();
        }
    }

    pub fn press(&mut self, key: KeyEvent) {
        match (&mut self.input, key.code) {
            (Input::Text(text), _) => text.press(key),
            (Input::Choice(_, chosen), KeyCode::Left | KeyCode::Down) => *chosen = chosen.saturating_sub(1),
            (Input::Choice(options, chosen), KeyCode::Right | KeyCode::Up) => {
                *chosen = (*chosen + 1).min(options.len().saturating_sub(1))
            }
            (Input::Choice(options, chosen), KeyCode::Char(' ')) => {
                *chosen = (*chosen + 1) % options.len().max(1)
            }
            _ => {}
        }
    }

    pub fn paste(&mut self, pasted: &str) {
        if let Input::Text(text) = &mut self.input {
            text.paste(pasted);
        }
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, label_width: usize, focused: bool) {
        let changed = self.setting.is_some() && self.assignment().is_some();
        let label = format!(
            "{} {:label_width$} {} ",
            if focused { "›" } else { " " },
            self.label,
            if changed { "*" } else { " " }
        );
        let label = if focused { Tone::Strong } else { Tone::Plain }.of(label);
        let hint = Tone::Dim.of(if focused { &self.hint } else { "" });
        let typed = (Cell::plain(self.value()).width() + 2).max(6) as u16;
        let [label_area, value, rest] = area.layout(&Layout::horizontal([
            Constraint::Length(label.width() as u16),
            Constraint::Max(typed),
            Constraint::Fill(1),
        ]));
        paint::line(frame.buffer_mut(), label_area, &[label]);
        match &self.input {
            Input::Text(text) => {
                text.draw(frame, value, focused);
                paint::line(frame.buffer_mut(), rest, &[hint]);
            }
            Input::Choice(options, chosen) => {
                let arrow = |shown: bool, arrow| Tone::Busy.of(if shown && focused { arrow } else { "" });
                let name = Cell::plain(if self.value().is_empty() { "not set" } else { self.value() });
                let place = Tone::Dim.of(if focused {
                    format!("  {} of {}", chosen + 1, options.len())
                } else {
                    String::new()
                });
                paint::line(
                    frame.buffer_mut(),
                    value.union(rest),
                    &[arrow(*chosen > 0, "‹ "), name, arrow(chosen + 1 < options.len(), " ›"), place],
                );
            }
        }
    }
}

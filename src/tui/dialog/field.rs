//! One field of a form: typed text, or a choice.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::picks::Picks;
use crate::change::Assignment;
use crate::report::{Cell, Tone};
use crate::tui::prompt::TextBox;
use crate::tui::{keymap, paint};

/// Which field of a form is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Name {
    #[strum(to_string = "Nodes per zone")]
    PerZone,
    Version,
    #[strum(to_string = "Name")]
    Called,
    Until,
    Scope,
    Exclusion,
    #[strum(to_string = "Disruption budgets")]
    Budgets,
    Budget,
    #[strum(to_string = "Evictions to allow")]
    Evictions,
    Reason,
    #[strum(to_string = "Change")]
    Goal,
    #[strum(to_string = "Clusters at once")]
    AtOnce,
    Soak,
    Nodes,
    #[strum(to_string = "Give up after")]
    GiveUp,
    #[strum(to_string = "Start steps")]
    StepStart,
    #[strum(to_string = "Start waves")]
    WaveStart,
    #[strum(to_string = "Clusters that may fail")]
    Failures,
    #[strum(to_string = "Delete the old pool")]
    Deletion,
    #[strum(to_string = "Leave out")]
    Skipped,
    /// By its alias.
    Setting(&'static str),
}

#[derive(Clone)]
enum Input {
    Text(TextBox),
    Choice(Vec<String>, usize),
}

#[derive(Clone)]
pub struct Field {
    pub name: Name,
    pub label: &'static str,
    input: Input,
    hint: String,
    initial: String,
    /// A setting's value on the resource.
    present: String,
    pub picks: Picks,
}

impl Field {
    pub fn text(name: Name, initial: &str, hint: impl Into<String>) -> Self {
        Self::new(name, Input::Text(TextBox::new(initial, true)), initial.into(), hint.into())
    }

    pub fn choice(name: Name, options: impl IntoIterator<Item = impl ToString>, initial: &str) -> Self {
        let options: Vec<String> = options.into_iter().map(|option| option.to_string()).collect();
        let chosen = options.iter().position(|option| option == initial).unwrap_or(0);
        let initial = options.get(chosen).cloned().unwrap_or_default();
        Self::new(name, Input::Choice(options, chosen), initial, String::new())
    }

    fn new(name: Name, input: Input, initial: String, hint: String) -> Self {
        Self {
            name,
            label: name.into(),
            input,
            hint,
            initial,
            present: String::new(),
            picks: Picks::default(),
        }
    }

    pub fn for_setting(self, label: &'static str, present: String) -> Self {
        Self { label, present, ..self }
    }

    pub fn with_picks(self, picks: Picks) -> Self {
        Self { picks, ..self }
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
        let Name::Setting(alias) = self.name else { return None };
        if self.present == self.value().trim() {
            return None;
        }
        Some(if self.value().trim().is_empty() {
            Assignment::unset(alias)
        } else {
            Assignment::new(alias, self.value())
        })
    }

    /// Takes over what was typed into its like before the fresh data came.
    pub fn inherit(&mut self, earlier: &[Self]) {
        if let Some(old) = earlier.iter().find(|old| old.name == self.name && old.is_edited()) {
            self.input = old.input.clone();
            self.picks.narrow(old.value());
        }
    }

    pub fn press(&mut self, key: KeyEvent) {
        match (&mut self.input, key.code) {
            (Input::Text(text), _) => match keymap::name(key).as_str() {
                step @ ("ctrl-n" | "ctrl-p") => {
                    if let Some(value) = self.picks.step(step == "ctrl-n") {
                        *text = TextBox::new(value, true);
                    }
                }
                _ => {
                    text.press(key);
                    self.picks.narrow(text.text());
                }
            },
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
        let changed = self.assignment().is_some();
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

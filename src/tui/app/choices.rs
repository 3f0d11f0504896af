//! What is typed on the bottom line, and the choices that are remembered: filters and columns.

use crossterm::event::{KeyCode, KeyEvent};

use super::panes::Outdated;
use super::{App, Overlay, Purpose};
use crate::config::Remembered;
use crate::fleet::{Filter, FilterError};
use crate::report::Tone;
use crate::tui::actions::{Action, Motion};
use crate::tui::event::Effect;
use crate::tui::grouping::Grouping;

/// Why what was typed on the bottom line can't be taken.
#[derive(Debug, thiserror::Error)]
pub enum Rejected {
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error("A name is letters, digits and hyphens.")]
    NotAName,
    #[error("@{name} is in the config file. Change it there, or choose another name.")]
    InConfig { name: String },
    #[error("There is no @{name} to forget.")]
    NothingToForget { name: String },
    #[error("{name:?} is not an API path or an alias.")]
    NotAColumn { name: String },
    #[error("Start with how long, such as 30m, 4h or 2d. A note may follow.")]
    NotALength,
    #[error(
        "A snooze lasts {} at most. For longer, mute the rule in the config.",
        crate::text::span(crate::checks::LONGEST_SNOOZE)
    )]
    TooLong,
}

impl App {
    pub(super) fn remember(&mut self, edit: impl FnOnce(&mut Remembered) + Send + 'static) {
        self.effects.push(Effect::Remember(Box::new(edit)));
    }

    pub(super) fn type_in_prompt(&mut self, key: KeyEvent) {
        let Some(Overlay::Prompt(purpose, input)) = &mut self.overlay else { return };
        let (typed, completion) = (input.text().trim().to_owned(), self.completion.take());
        let done = match (key.code, purpose) {
            (KeyCode::Esc, Purpose::Filter(before)) => {
                let before = before.clone();
                self.set_filter(before);
                Ok(())
            }
            (KeyCode::Esc, _) => {
                if let Some(details) = &mut self.details {
                    details.search_for("");
                }
                Ok(())
            }
            (KeyCode::Enter, Purpose::Column) => self.add_column(typed),
            (KeyCode::Enter, Purpose::FilterName) => self.save_filter(typed.trim_start_matches('@').into()),
            (KeyCode::Enter, Purpose::Filter(_)) => {
                self.read_filter(&typed).map(|filter| self.set_filter(filter)).map_err(Rejected::Filter)
            }
            (KeyCode::Tab, Purpose::Filter(_)) => {
                let typed = input.text().to_owned();
                return self.complete_filter(&typed, completion);
            }
            (KeyCode::Enter, Purpose::Snooze(findings)) => {
                let findings = findings.clone();
                self.snooze(&findings, &typed)
            }
            (KeyCode::Enter, Purpose::Label) => {
                let key = typed.trim_start_matches("label.");
                self.group(|_| if key.is_empty() { Grouping::None } else { Grouping::Label(key.into()) });
                Ok(())
            }
            (KeyCode::Enter, Purpose::Search) => Ok(()),
            (KeyCode::Up, Purpose::Filter(_)) => return self.act(Action::Move(Motion::Up)),
            (KeyCode::Down, Purpose::Filter(_)) => return self.act(Action::Move(Motion::Down)),
            _ => {
                input.press(key);
                return self.apply_prompt();
            }
        };
        match done {
            Ok(()) => self.overlay = None,
            Err(why) => self.tell(why),
        }
    }

    /// Applies what has been typed so far. A filter that is not valid yet leaves the last valid one in force.
    pub(super) fn apply_prompt(&mut self) {
        match &self.overlay {
            Some(Overlay::Prompt(Purpose::Search, input)) => {
                if let Some(details) = &mut self.details {
                    details.search_for(input.text());
                }
            }
            Some(Overlay::Prompt(Purpose::Filter(_), input)) => {
                match self.read_filter(&String::from(input.text())) {
                    Ok(filter) => self.set_filter(filter),
                    Err(why) => self.tell(why),
                }
            }
            _ => {}
        }
    }

    /// With no filter in force, it forgets the one of that name.
    fn save_filter(&mut self, name: String) -> Result<(), Rejected> {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err(Rejected::NotAName);
        }
        let (name, filter) = (name.to_lowercase(), self.data.filter.spelt_out());
        if self.settings.fixed_filters.contains(&name) {
            return Err(Rejected::InConfig { name });
        } else if filter.is_empty() {
            if self.settings.filters.remove(&name).is_none() {
                return Err(Rejected::NothingToForget { name });
            }
            self.notice = Some(Tone::Good.of(format!("Forgot @{name}.")));
            self.remember(move |remembered| drop(remembered.filters.remove(&name)));
        } else {
            self.notice =
                Some(Tone::Good.of(format!("Saved. @{name} now works in any filter, and in the palette.")));
            self.settings.filters.insert(name.clone(), filter.clone());
            self.remember(move |remembered| drop(remembered.filters.insert(name, filter.as_str().into())));
        }
        Ok(())
    }

    fn add_column(&mut self, name: String) -> Result<(), Rejected> {
        if name.is_empty() || self.data.extra_columns.contains(&name) {
            return Ok(());
        }
        // A column may be any field that a filter can compare.
        match format!("{name}=*").parse::<Filter>() {
            Ok(probe) if !name.contains([' ', '=', '<', '>']) => probe.check(&self.data.fleet.snapshot)?,
            _ => return Err(Rejected::NotAColumn { name }),
        }
        self.data.extra_columns.insert(0, name.clone());
        self.remember(move |remembered| remembered.settings_columns.insert(0, name));
        self.outdate_view(self.view, Outdated::ByUser);
        Ok(())
    }

    pub(super) fn drop_column(&mut self) {
        if !self.data.extra_columns.is_empty() {
            let name = self.data.extra_columns.remove(0);
            self.remember(move |remembered| remembered.settings_columns.retain(|other| *other != name));
            self.outdate_view(self.view, Outdated::ByUser);
        }
    }

    pub(super) fn group(&mut self, choose: impl FnOnce(&Grouping) -> Grouping) {
        let Some(grouping) = self.pane().0.grouping() else {
            return self.tell("This view can't be grouped.");
        };
        *grouping = choose(grouping);
        self.outdate_view(self.view, Outdated::ByUser);
    }

    pub(super) fn choose_columns(&mut self, key: &str) {
        let (columns, view) = (self.pane().0.columns(), self.view.id());
        let choice = self.data.columns.entry(view.clone()).or_default();
        match (key, &self.overlay) {
            ("space", Some(Overlay::Columns(chooser))) => chooser.toggle(&columns, choice),
            ("r", _) => choice.clear(),
            _ => return,
        }
        let choice = choice.clone();
        self.remember(move |remembered| drop(remembered.columns.insert(view, choice)));
        self.outdate_view(self.view, Outdated::ByUser);
    }
}

//! This module is the bottom line, on which the user types a filter, a name or a duration.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::checks::Finding;
use crate::config::Config;
use crate::fleet::Filter;
use crate::report::Tone;
use crate::tui::actions::Motion;
use crate::tui::browser::{Browser, InputError};
use crate::tui::completion::Completion;
use crate::tui::dialog::Form;
use crate::tui::grouping::Grouping;
use crate::tui::paint;
use crate::tui::text_box::TextBox;
use crate::tui::views::ViewData;

/// A `Prompt` is a line of text that is being typed for some purpose.
pub struct Prompt {
    purpose: PromptKind,
    input: TextBox,
    /// This is the completion that the previous key made, which Tab goes on with.
    completion: Option<Completion>,
}

/// A `PromptKind` says what a prompt's text is for.
pub enum PromptKind {
    /// Holds the filter that Esc brings back.
    Filter(Filter),
    FilterName,
    Search,
    Column,
    Label,
    Snooze(Vec<Finding>),
    PlanFile,
}

/// A `PromptStep` is what a key leaves the dashboard to do.
pub enum PromptStep {
    Stay,
    Close,
    Move(Motion),
    Open(Form),
}

impl Prompt {
    pub fn new(purpose: PromptKind, text: &str) -> Self {
        Self { purpose, input: TextBox::new(text, true), completion: None }
    }

    pub fn press(
        &mut self,
        key: KeyEvent,
        browser: &mut Browser,
        config: &Config,
    ) -> Result<PromptStep, InputError> {
        let (typed, completion) = (self.input.text().trim().to_owned(), self.completion.take());
        match (key.code, &self.purpose) {
            (KeyCode::Esc, PromptKind::Filter(before)) => browser.set_filter(before.clone()),
            (KeyCode::Esc, _) => browser.details.iter_mut().for_each(|details| details.search_for("")),
            (KeyCode::Enter, PromptKind::Filter(_)) => browser.apply_typed_filter(&typed)?,
            (KeyCode::Enter, PromptKind::FilterName) => {
                browser.save_filter(typed.trim_start_matches('@'), config)?
            }
            (KeyCode::Enter, PromptKind::Column) => browser.add_column(typed)?,
            (KeyCode::Enter, PromptKind::Snooze(findings)) => browser.snooze(findings, &typed)?,
            (KeyCode::Enter, PromptKind::Label) => {
                let key = typed.trim_start_matches("label.");
                browser.group(|_| if key.is_empty() { Grouping::None } else { Grouping::Label(key.into()) });
            }
            (KeyCode::Enter, PromptKind::PlanFile) if !typed.is_empty() => {
                return Ok(PromptStep::Open(Form::Apply(typed.into())));
            }
            (KeyCode::Enter, PromptKind::Search | PromptKind::PlanFile) => {}
            (KeyCode::Up, PromptKind::Filter(_)) => return Ok(PromptStep::Move(Motion::Up)),
            (KeyCode::Down, PromptKind::Filter(_)) => return Ok(PromptStep::Move(Motion::Down)),
            (KeyCode::Tab, PromptKind::Filter(_)) => {
                let (completed, completion) = browser.complete_filter(self.input.text(), completion);
                self.completion = Some(completion);
                if let Some(text) = completed {
                    self.input = TextBox::new(&text, false);
                    // The list of completions stays on the screen, even if the filter is not valid yet.
                    self.apply(browser).ok();
                }
                return Ok(PromptStep::Stay);
            }
            _ => {
                self.input.press(key);
                return self.apply(browser);
            }
        }
        Ok(PromptStep::Close)
    }

    pub fn paste(&mut self, text: &str, browser: &mut Browser) -> Result<PromptStep, InputError> {
        self.input.paste(text);
        self.apply(browser)
    }

    /// Applies what has been typed so far. A filter that is not valid yet leaves the last valid one in force.
    fn apply(&self, browser: &mut Browser) -> Result<PromptStep, InputError> {
        match (&self.purpose, &mut browser.details) {
            (PromptKind::Search, Some(details)) => details.search_for(self.input.text()),
            (PromptKind::Filter(_), _) => browser.apply_typed_filter(self.input.text())?,
            _ => {}
        }
        Ok(PromptStep::Stay)
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, data: &ViewData) {
        let label = Tone::Busy.of(match self.purpose {
            PromptKind::Filter(_) => " filter: ",
            PromptKind::FilterName if data.filter.is_empty() => " there is no filter to save; forget: @",
            PromptKind::FilterName => " save the filter as: @",
            PromptKind::Label => " group by the label: ",
            PromptKind::Snooze(_) => " snooze for (such as 4h), and a note: ",
            PromptKind::Search => " search: ",
            PromptKind::Column => " API path or alias: ",
            PromptKind::PlanFile => " the saved plan's file: ",
        });
        self.input.draw(frame, paint::columns(area, label.width(), usize::MAX), true);
        paint::line(frame.buffer_mut(), area, &[label]);
    }
}

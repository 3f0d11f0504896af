//! This module completes a filter's field names and values when the user presses Tab.

use std::collections::BTreeSet;

use crate::report::{Cell, Tone};
use crate::text;

const OPERATORS: [char; 4] = ['=', '<', '>', '!'];
const MAX_LISTED: usize = 24;

/// A `CompletionTarget` says whether the filter's last term needs a field name or a value.
pub enum CompletionTarget<'a> {
    Name,
    ValueOf(&'a str),
}

/// A `Completion` holds the ways to finish the typed text. Each Tab selects the next one.
pub struct Completion {
    /// The text before the word that is being completed.
    stem: String,
    options: Vec<String>,
    chosen: Option<usize>,
}

impl Completion {
    pub fn new(typed: &str, known: impl FnOnce(CompletionTarget) -> BTreeSet<String>) -> Self {
        let term = typed.rsplit(' ').next().unwrap_or_default().trim_start_matches('!');
        let (target, prefix) = match term.split_once(OPERATORS) {
            Some((name, rest)) => (
                CompletionTarget::ValueOf(name),
                rest.trim_start_matches(OPERATORS).rsplit(',').next().unwrap_or_default(),
            ),
            None => (CompletionTarget::Name, term),
        };
        let is_match =
            |option: &String| !option.is_empty() && option.to_lowercase().starts_with(&prefix.to_lowercase());
        let quoted = |option: String| {
            if option.contains([' ', '\'', '"', '#']) { text::command_line([option]) } else { option }
        };
        let options = known(target).into_iter().filter(is_match).map(quoted).collect();
        Self { stem: typed[..typed.len() - prefix.len()].into(), options, chosen: None }
    }

    /// Selects the next option, and returns the whole text with it.
    pub fn next(&mut self) -> Option<String> {
        let index = self.chosen.map_or(0, |index| index + 1).checked_rem(self.options.len())?;
        self.chosen = Some(index);
        Some(format!("{}{}", self.stem, self.options[index]))
    }

    /// Returns true if there is nothing to cycle through, so that the next Tab starts a new completion.
    pub fn is_finished(&self) -> bool {
        self.options.len() <= 1
    }

    /// Returns a notice that lists the options, starting with the selected one.
    pub fn options_notice(&self) -> Option<Cell> {
        let rest = self.options.iter().cycle().skip(self.chosen.unwrap_or(0));
        match self.options.len() {
            0 => Some(Tone::Dim.of("Nothing completes that.")),
            1 => None,
            all => Some(
                Tone::Dim.of(format!("{all} with Tab: {}", text::join(rest.take(all.min(MAX_LISTED)), "  "))),
            ),
        }
    }
}

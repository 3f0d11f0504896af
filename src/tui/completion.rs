//! Completing a filter's names and values with Tab.

use std::collections::BTreeSet;

use crate::report::{Cell, Tone};
use crate::text;

const SIGNS: [char; 4] = ['=', '<', '>', '!'];
const MOST_LISTED: usize = 24;

/// What the last term of a filter needs next.
pub enum Wanted<'a> {
    Name,
    ValueOf(&'a str),
}

/// The ways to finish what was typed. Each Tab takes the next.
pub struct Completion {
    /// All that comes before the word.
    stem: String,
    options: Vec<String>,
    chosen: Option<usize>,
}

impl Completion {
    pub fn new(typed: &str, known: impl FnOnce(Wanted) -> BTreeSet<String>) -> Self {
        let term = typed.rsplit(' ').next().unwrap_or_default().trim_start_matches('!');
        let (wanted, begun) = match term.split_once(SIGNS) {
            Some((name, rest)) => {
                (Wanted::ValueOf(name), rest.trim_start_matches(SIGNS).rsplit(',').next().unwrap_or_default())
            }
            None => (Wanted::Name, term),
        };
        let fits =
            |option: &String| !option.is_empty() && option.to_lowercase().starts_with(&begun.to_lowercase());
        let quoted = |option: String| {
            if option.contains([' ', '\'', '"', '#']) { text::command_line([option]) } else { option }
        };
        let options = known(wanted).into_iter().filter(fits).map(quoted).collect();
        Self { stem: typed[..typed.len() - begun.len()].into(), options, chosen: None }
    }

    /// The whole text, with the next option.
    pub fn next(&mut self) -> Option<String> {
        let place = self.chosen.map_or(0, |place| place + 1).checked_rem(self.options.len())?;
        self.chosen = Some(place);
        Some(format!("{}{}", self.stem, self.options[place]))
    }

    /// With one option, the next Tab goes on from it.
    pub fn is_settled(&self) -> bool {
        self.options.len() <= 1
    }

    /// The options from the chosen one on.
    pub fn listed(&self) -> Option<Cell> {
        let rest = self.options.iter().cycle().skip(self.chosen.unwrap_or(0));
        match self.options.len() {
            0 => Some(Tone::Dim.of("Nothing completes that.")),
            1 => None,
            all => Some(
                Tone::Dim
                    .of(format!("{all} with Tab: {}", text::join(rest.take(all.min(MOST_LISTED)), "  "))),
            ),
        }
    }
}

//! Text on its way out to people.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

/// Whether a terminal would obey the character, or reorder what it shows so that one name could pass for another.
pub fn acts_on_terminal(c: char) -> bool {
    let reorders =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders || matches!(c, '\u{2028}' | '\u{2029}')
}

/// One line with no control characters, so that text from the API or a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let stand_in = |c: char| if c.is_whitespace() { ' ' } else { char::REPLACEMENT_CHARACTER };
    text.chars().map(|c| if acts_on_terminal(c) { stand_in(c) } else { c }).collect()
}

/// One printable line of at most `most` characters. The middle goes, since a message ends with its point.
pub fn shortened(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return printable(text);
    }
    let (head, tail) = (most * 2 / 3, most / 3 - 1);
    let kept = text.chars().take(head).chain(['…']).chain(text.chars().skip(length - tail));
    printable(&kept.collect::<String>())
}

/// As much of a line or a value as an error quotes.
pub fn excerpt(text: &str) -> String {
    shortened(text, 120)
}

/// As much of a service's or a library's own message as is passed on.
pub fn hearsay(message: &str) -> String {
    shortened(message.trim(), 600)
}

/// `1 node`, `2,318 nodes`.
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    let n = n.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(n), if n == 1 { "" } else { "s" })
}

/// `$1,240`, or `1,240 EUR`. Only a small amount has cents.
pub fn money(amount: f64, currency: &str) -> String {
    let number = match amount {
        0.005..9.995 => format!("{amount:.2}"),
        _ => indicatif::HumanCount(amount.round() as u64).to_string(),
    };
    if currency == "USD" { format!("${number}") } else { format!("{number} {currency}") }
}

/// A length of time in its largest whole unit: `45s`, `12m`, `3h`, `9d`.
pub fn span(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        s @ ..120 => format!("{s}s"),
        s @ ..7_200 => format!("{}m", s / 60),
        s @ ..172_800 => format!("{}h", s / 3_600),
        s => format!("{}d", s / 86_400),
    }
}

pub fn ago(then: Timestamp, now: Timestamp) -> String {
    format!("{} ago", span(now.duration_since(then)))
}

/// For a screen that should lie still: it changes once a minute at most.
pub fn coarsely_ago(then: Timestamp, now: Timestamp) -> String {
    match now.duration_since(then).as_mins() {
        ..1 => "<1m ago".into(),
        1 => "1m ago".into(),
        _ => ago(then, now),
    }
}

pub fn minute(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// `RUNNING_WITH_ERROR` as `running with error`.
pub fn words(name: &str) -> String {
    name.to_lowercase().replace('_', " ")
}

/// An id as part of a file's or an object's name, with nothing that could lead out of its folder.
pub fn file_name(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// `a, b, c and 4 more`.
pub fn some_of(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    const NAMED: usize = 3;
    let more =
        items.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    join(items.take(NAMED), ", ") + &more.unwrap_or_default()
}

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Words as a shell would take them back.
pub fn command_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    join(
        words
            .into_iter()
            .map(|word| shlex::try_quote(&printable(word.as_ref())).unwrap_or_default().into_owned()),
        " ",
    )
}

/// The known name that is nearest to a mistyped one. It reads ` Did you mean X?`, or nothing if none is near.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suggestion(Option<String>);

impl Suggestion {
    pub fn new<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let typed = typed.to_lowercase();
        let scored = candidates
            .into_iter()
            .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name));
        let nearest = scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0));
        Self(nearest.map(|(_, name)| name.into()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(name) => write!(f, " Did you mean {name}?"),
            None => Ok(()),
        }
    }
}

pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    Suggestion::new(typed, candidates).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_become_harmless_text() {
        assert_eq!(printable("a\x1b[2Jb\nc\u{9b}"), "a\u{fffd}[2Jb c\u{fffd}");
    }

    #[test]
    fn a_long_text_keeps_both_ends_on_one_line() {
        let short = excerpt(&format!("first\n{}last", "é".repeat(200_000)));
        assert!(short.starts_with("first é") && short.ends_with("élast") && short.contains('…'), "{short}");
        assert_eq!(short.chars().count(), 120);
    }

    #[test]
    fn a_typo_gets_the_nearest_name_and_nonsense_gets_none() {
        assert_eq!(did_you_mean("verison", ["nodes", "version"]), " Did you mean version?");
        assert_eq!(did_you_mean("zzz", ["nodes", "version"]), "");
    }
}

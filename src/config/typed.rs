//! TOML that people type. A mistake is named with its line and, for a name, the nearest known one.

use std::ops::Range;

use serde::de::DeserializeOwned;

use crate::text;

/// `line 3 (key = value): `.
pub fn place(source: &str, span: Range<usize>) -> String {
    let line = source.get(..span.start).map_or(0, |before| before.matches('\n').count());
    format!("line {} ({}): ", line + 1, source.lines().nth(line).unwrap_or("").trim())
}

pub fn from_toml<T: DeserializeOwned>(source: &str) -> Result<T, String> {
    toml::from_str(source).map_err(|error: toml::de::Error| {
        let message = error.message().trim().trim_end_matches('.');
        let message =
            message.replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
        let mut quoted = message.split('`').skip(1).step_by(2);
        let hint = quoted
            .next()
            .filter(|_| message.starts_with("unknown"))
            .map(|name| (name, text::did_you_mean(name, quoted)));
        let explanation = match (hint, message.split_once(" `")) {
            (Some((name, hint)), Some((what, _))) if !hint.is_empty() => format!("{what} {name}.{hint}"),
            _ if message.contains("unicode") || message.contains("escape") => {
                "a backslash begins an escape inside double quotes. Write a Windows path in single quotes."
                    .into()
            }
            _ => format!("{}.", in_plain_words(&message)),
        };
        error.span().map(|span| place(source, span)).unwrap_or_default() + &explanation
    })
}

/// serde names Rust's types.
fn in_plain_words(message: &str) -> String {
    let words = [
        ("a nonzero u32", "a whole number above 0"),
        ("u32", "a whole number"),
        ("f64", "a number"),
        ("a boolean", "true or false"),
        ("a sequence", "a list in [ ]"),
        ("a string", "text in quotes"),
    ];
    let plain = words.iter().find_map(|(rust, plain)| {
        Some(format!("{}expected {plain}", message.strip_suffix(&format!("expected {rust}"))?))
    });
    plain.unwrap_or(message.into())
}

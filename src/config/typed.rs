//! TOML that people type. A mistake is named with its line and, for a name, the nearest known one.

use std::ops::Range;

use serde::de::DeserializeOwned;

use crate::text;

/// `line 3 (key = value): `.
pub fn place(source: &str, span: Range<usize>) -> String {
    let index = line_index(source, &span);
    format!("line {} ({}): ", index + 1, text::excerpt(source.lines().nth(index).unwrap_or("").trim()))
}

fn line_index(source: &str, span: &Range<usize>) -> usize {
    source.get(..span.start).map_or(0, |before| before.matches('\n').count())
}

/// A cause of a syntax error that can't be seen in an editor.
fn invisible_cause(source: &str, span: &Range<usize>) -> Option<String> {
    let line = source.lines().nth(line_index(source, span))?;
    if line.contains('\r') {
        return Some(
            "its lines end with a carriage return alone (CR). Save it with LF or CRLF line ends.".into(),
        );
    }
    // Inside quotes or a comment, any space will do.
    let outside_quotes = line.split(['"', '\'']).step_by(2).collect::<String>();
    let code = outside_quotes.split('#').next()?;
    let is_odd =
        |c: &char| !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}'));
    let odd = code.chars().find(is_odd)?;
    let name = if matches!(odd, '\u{a0}' | '\u{202f}') { "a no-break space" } else { "an unusual space" };
    let point = u32::from(odd);
    Some(format!(
        "it has {name} (U+{point:04X}), as text copied from a web page often does. Type a plain space there."
    ))
}

pub fn from_toml<T: DeserializeOwned>(source: &str) -> Result<T, String> {
    toml::from_str(source).map_err(|error: toml::de::Error| {
        if let Some(span) = error.span()
            && let Some(cause) = invisible_cause(source, &span)
        {
            return place(source, span) + &cause;
        }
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
        error.span().map(|span| place(source, span)).unwrap_or_default() + &text::hearsay(&explanation)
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

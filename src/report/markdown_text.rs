//! This module escapes untrusted text from a cluster or an API, so that Markdown displays it literally.

use super::ascii;
use crate::text;

/// Returns `text` as inline Markdown that has no formatting, link, mention or issue reference.
///
/// GitHub looks for mentions and references after it has removed backslashes, so a word that could be one
/// goes in a code span.
pub fn markdown_text(text: &str) -> String {
    let mut written = String::new();
    for piece in text::printable(text).split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word).trim_end_matches(['.', ',', ';', ':', ')']);
        let inner = word.trim_start_matches('(');
        if needs_code_span(inner) {
            written += &format!(
                "{}{}{}",
                &word[..word.len() - inner.len()],
                code_span(inner),
                escaped(&piece[word.len()..])
            );
        } else {
            written += &escaped(piece);
        }
    }
    if written.starts_with('#') { format!("\\{written}") } else { written }
}

/// Returns the length of the longest run of backticks in `text`. `--ascii` can join two runs.
pub fn longest_backtick_run(text: &str) -> usize {
    ascii::text(text).split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Treats `|` as a word boundary, because it ends a table cell even inside a code span.
fn ends_word(c: char) -> bool {
    c.is_whitespace() || ascii::plain(c) == '|'
}

/// `--ascii` rewrites the finished Markdown, so the word must be harmless in that form too.
fn needs_code_span(word: &str) -> bool {
    if word.is_ascii() {
        return would_link(word);
    }
    let becomes_tag = word.chars().rev().skip(1).any(|c| c != '<' && ascii::plain(c) == '<');
    becomes_tag || would_link(word) || would_link(&ascii::text(word))
}

fn would_link(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let has_number_after =
        |(at, sign): (usize, &str)| word[at + sign.len()..].starts_with(|c: char| c.is_ascii_digit());
    let starts_word = |(at, _): &(usize, &str)| !word[..*at].ends_with(|c: char| c.is_ascii_alphanumeric());
    let is_reference = word
        .match_indices(['#', '!'])
        .chain(word.match_indices("gh-").filter(starts_word))
        .any(has_number_after);
    let is_commit = (7..=40).contains(&word.len())
        && word.chars().all(|c| c.is_ascii_hexdigit())
        && word.contains(char::is_alphabetic);
    is_reference || is_commit || ["@", "://", "www."].iter().any(|sign| word.contains(sign))
}

fn code_span(word: &str) -> String {
    let inner = longest_backtick_run(word);
    let (fence, padding) = ("`".repeat(inner + 1), if inner > 0 { " " } else { "" });
    format!("{fence}{padding}{word}{padding}{fence}")
}

fn escaped(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    let is_letter =
        |at: Option<usize>| at.and_then(|at| letters.get(at)).is_some_and(|c| c.is_alphanumeric());
    let needs_escape = |at: usize, c: char| match c {
        // Inside a word, as in `node_count`, an underscore does not start emphasis.
        '_' => !(is_letter(at.checked_sub(1)) && is_letter(Some(at + 1))),
        _ => "\\|<>[]*`~&".contains(c),
    };
    let mut escaped = String::new();
    for (at, &c) in letters.iter().enumerate() {
        if needs_escape(at, c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_that_github_would_link_goes_in_a_code_span() {
        for (text, expected) in [
            ("ask @ann, or @org/team.", "ask `@ann`, or `@org/team`."),
            ("fixes #12 (o/r#3) GH-4 !5", "fixes `#12` (`o/r#3`) `GH-4` `!5`"),
            (
                "see https://example.com/a_b?c=*: WWW.example.com",
                "see `https://example.com/a_b?c=*`: `WWW.example.com`",
            ),
            ("By ann@example.com.", "By `ann@example.com`."),
            ("at b49a4ee", "at `b49a4ee`"),
            ("[x](//example.com) &#64;ann", "\\[x\\](//example.com) `&#64;ann`"),
        ] {
            assert_eq!(markdown_text(text), expected);
        }
    }

    #[test]
    fn nothing_in_the_text_can_end_its_code_span() {
        for (text, expected) in [
            ("`@ann`", "`` `@ann` ``"),
            ("` @ann", "\\` `@ann`"),
            ("\\@ann", "`\\@ann`"),
            ("@ann|@bob", "`@ann`\\|`@bob`"),
            ("@ann\n@bob", "`@ann` `@bob`"),
        ] {
            assert_eq!(markdown_text(text), expected);
        }
    }

    #[test]
    fn text_stays_harmless_once_it_is_rewritten_in_ascii() {
        for (text, expected) in [
            ("www\u{200b}.example.com", "`www.example.com`"),
            ("█1", "`#1`"),
            ("‹a href=x›", "`<a` href=x>"),
            ("a│@ann", "a|`@ann`"),
        ] {
            assert_eq!(ascii::text(&markdown_text(text)), expected);
        }
    }

    #[test]
    fn ordinary_text_is_left_as_it_is() {
        let text = "shop/main/high-1: node_count 4 → 6 (1.35.8-gke.1225000), 1225000 Pods. Done!";
        assert_eq!(markdown_text(text), text);
    }
}

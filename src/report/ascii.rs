//! This module replaces Unicode symbols with ASCII text of the same width, so that tables stay aligned.

use unicode_width::UnicodeWidthChar;

#[rustfmt::skip]
const ASCII_REPLACEMENTS: [(&str, char); 17] = [
    ("─–", '-'), ("│", '|'), ("┌┐└┘┬", '+'), ("█▇▆▉▊▋", '#'), ("▓▅▄▌▍", '='), ("▒", ':'), ("▚", '%'), ("░·…▎▏", '.'), ("▁▂▃", '_'),
    ("✖×", 'x'), ("▲≠", '!'), ("◐", '~'), ("●✔◆", '*'), ("○", 'o'), ("›→▸≥", '>'), ("‹←", '<'), ("↓▼▾", 'v'),
];

pub fn plain(symbol: char) -> char {
    match symbol {
        _ if symbol.is_ascii() => symbol,
        '\u{a0}' => ' ',
        '↑' => '^',
        _ => ASCII_REPLACEMENTS
            .iter()
            .find(|(symbols, _)| symbols.contains(symbol))
            .map_or('?', |(_, plain)| *plain),
    }
}

pub fn text(text: &str) -> String {
    text.chars().flat_map(|c| std::iter::repeat_n(plain(c), c.width().unwrap_or(1))).collect()
}

//! This module writes HCL, Terraform's configuration language. It doesn't use the formatter of `hcl-rs`, which can leave a
//! `${` unescaped, as in `${a} %${b}`, so that a label's text would become an expression.

use serde_json::Value;

use super::gather::{Block, Item};
use crate::text;

/// Formats a block as `terraform fmt` would. `last` is appended inside the block.
pub fn block(head: &str, items: &Block, last: &str) -> String {
    let mut values = Vec::new();
    let mut nested = Vec::new();
    for (name, item) in items {
        match item {
            Item::Value(value) | Item::Reference(value) => values.push((name, expression(value))),
            Item::Expression(code) => values.push((name, code.clone())),
            Item::Block(inner) => nested.push(block(name, inner, "")),
            Item::Blocks(all) => nested.extend(all.iter().map(|inner| block(name, inner, ""))),
        }
    }
    let width = values.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let values: String = values.iter().map(|(name, value)| format!("{name:width$} = {value}\n")).collect();
    let parts = [values].into_iter().chain(nested).chain([last.into()]).filter(|part| !part.is_empty());
    format!("{head} {{\n{}}}\n", textwrap::indent(&text::join(parts, "\n"), "  "))
}

pub fn expression(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", text::join(items.iter().map(expression), ", ")),
        Value::Object(entries) => {
            let entries =
                entries.iter().map(|(key, value)| format!("{} = {}", quoted(key), expression(value)));
            format!("{{ {} }}", text::join(entries, ", "))
        }
        other => other.to_string(),
    }
}

/// Quotes `text` as an HCL string, escaping template sequences and terminal control characters.
pub fn quoted(text: &str) -> String {
    let mut written = String::from('"');
    for (at, c) in text.char_indices() {
        let rest = &text[at + c.len_utf8()..];
        match c {
            '"' | '\\' => written.extend(['\\', c]),
            '\n' => written.push_str("\\n"),
            '\t' => written.push_str("\\t"),
            '$' | '%' if rest.starts_with('{') => written.extend([c, c]),
            // A literal `$` or `%` just before an escaped one would be read as part of the escape.
            '$' | '%' if rest.trim_start_matches(['$', '%']).starts_with('{') => {
                written.push_str(&unicode_escape(c))
            }
            _ if text::is_terminal_control(c) => written.push_str(&unicode_escape(c)),
            _ => written.push(c),
        }
    }
    written + "\""
}

fn unicode_escape(c: char) -> String {
    format!("\\u{:04x}", u32::from(c))
}

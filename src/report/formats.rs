//! Rows and objects as text for other programs. No format lets a value act as anything but a value.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Column;
use crate::fleet::{flatten, plain};
use crate::text;

/// One row as an object, with its fields in the columns' order.
struct Object<'a, R>(&'a [Column<R>], &'a R);

impl<R> Serialize for Object<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|column| (&column.key, column.value(self.1))))
    }
}

pub fn objects<'a, R>(columns: &'a [Column<R>], rows: &'a [R]) -> impl Serialize {
    rows.iter().map(|row| Object(columns, row)).collect::<Vec<_>>()
}

/// JSON lets some controls through unescaped, and a terminal obeys them.
fn escape_controls(text: String) -> String {
    let is_risky = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
    match text.contains(is_risky) {
        true => text
            .chars()
            .map(|c| if is_risky(c) { format!("\\u{:04x}", c as u32) } else { c.into() })
            .collect(),
        false => text,
    }
}

pub fn json(value: &impl Serialize) -> Result<String, String> {
    serde_json::to_string_pretty(value)
        .map(|text| escape_controls(text + "\n"))
        .map_err(|error| error.to_string())
}

pub fn yaml(value: &impl Serialize) -> Result<String, String> {
    serde_saphyr::to_string(value).map(escape_controls).map_err(|error| error.to_string())
}

/// Text that a spreadsheet would run as a formula gets an apostrophe first.
fn csv_field(value: &Value) -> String {
    let text = text::printable(&plain(value));
    if !value.is_number() && text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

fn csv_records(mut records: impl Iterator<Item = Vec<Value>>) -> Result<String, String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    records
        .try_for_each(|record| writer.write_record(record.iter().map(csv_field)))
        .map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(|error| error.to_string())?).into())
}

pub fn csv<R>(columns: &[Column<R>], rows: &[R]) -> Result<String, String> {
    let header = columns.iter().map(|column| column.key.as_str().into()).collect();
    csv_records(
        [header]
            .into_iter()
            .chain(rows.iter().map(|row| columns.iter().map(|column| column.value(row)).collect())),
    )
}

/// A path and a value on each line.
pub fn csv_leaves(value: &Value) -> Result<String, String> {
    let leaves = flatten(value).into_iter().map(|(path, value)| vec![path.into(), value.clone()]);
    csv_records([vec!["path".into(), "value".into()]].into_iter().chain(leaves))
}

pub fn markdown_text(text: &str) -> String {
    text::printable(text)
        .chars()
        .flat_map(|c| ["\\|<>[]*`~&".contains(c).then_some('\\'), Some(c)])
        .flatten()
        .collect()
}

/// The cells as people see them.
pub fn markdown<R>(columns: &[&Column<R>], rows: &[R], now: Timestamp) -> String {
    let line = |cell: &dyn Fn(&Column<R>) -> String| {
        format!("| {} |\n", text::join(columns.iter().map(|column| markdown_text(&cell(column))), " | "))
    };
    let body = rows.iter().map(|row| line(&|column| column.cell(row, now).text));
    [line(&|column| column.title.clone()), line(&|_| "---".into())].into_iter().chain(body).collect()
}

//! This module serialises rows and objects as JSON, YAML, CSV and Markdown.
//! Values are escaped so that they can't act as terminal control codes, spreadsheet formulas or markup.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use super::Column;
pub use super::markdown_text::markdown_text;
use crate::fleet::{flatten, plain_text};
use crate::text;

/// Reports that a value could not be serialised.
#[derive(Debug, thiserror::Error)]
pub enum SerializeError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::ser::Error),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error(transparent)]
    Xml(#[from] std::io::Error),
}

/// Serialises one row as an object, with its fields in column order.
struct RowObject<'a, R>(&'a [Column<R>], &'a R);

impl<R> Serialize for RowObject<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|column| (&column.key, column.value(self.1))))
    }
}

pub fn objects<'a, R>(columns: &'a [Column<R>], rows: &'a [R]) -> impl Serialize {
    rows.iter().map(|row| RowObject(columns, row)).collect::<Vec<_>>()
}

/// Serialises the rows as one JSON array in chunks, so that a large fleet's output is never all in memory.
pub fn json_chunks<R>(
    columns: &[Column<R>],
    rows: &[R],
) -> impl Iterator<Item = Result<String, SerializeError>> {
    const ROWS_A_PART: usize = 256;
    let part = move |(number, some)| {
        let list = json(&objects(columns, some))?;
        Ok(format!("{}{}", if number == 0 { '[' } else { ',' }, &list[1..list.len() - "\n]\n".len()]))
    };
    let end = if rows.is_empty() { "[]\n" } else { "\n]\n" };
    rows.chunks(ROWS_A_PART).enumerate().map(part).chain([Ok(end.into())])
}

/// Serialises a value with all its strings in double quotes.
struct Quoted<'a>(&'a Value);

impl Serialize for Quoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Quoted)),
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key, Quoted(value))))
            }
            other => other.serialize(serializer),
        }
    }
}

pub fn yaml(value: &impl Serialize) -> Result<String, SerializeError> {
    let plain = serde_saphyr::to_string(value)?;
    if !plain.contains(text::is_left_raw) {
        return Ok(plain);
    }
    let value = serde_json::to_value(value)?;
    if flatten(&value).iter().any(|(path, _)| path.contains(text::is_left_raw)) {
        // The YAML library can't be told to quote a key, so fall back to JSON, which is valid YAML.
        return json(&value);
    }
    Ok(text::escape_raw(serde_saphyr::to_string(&Quoted(&value))?))
}

/// Formats a CSV field. Text that a spreadsheet would run as a formula is prefixed with an apostrophe.
fn csv_field(value: &Value) -> String {
    let text = text::printable(&plain_text(value));
    if !value.is_number() && text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

fn csv_records(records: impl Iterator<Item = Vec<Value>>) -> Result<String, SerializeError> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in records {
        writer.write_record(record.iter().map(csv_field))?;
    }
    let bytes = writer.into_inner().map_err(|error| csv::Error::from(error.into_error()))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub fn csv<R>(columns: &[Column<R>], rows: &[R]) -> Result<String, SerializeError> {
    let header = columns.iter().map(|column| column.key.as_str().into()).collect();
    csv_records(
        [header]
            .into_iter()
            .chain(rows.iter().map(|row| columns.iter().map(|column| column.value(row)).collect())),
    )
}

/// Flattens a JSON value to CSV, with one path and value per line.
pub fn flattened_csv(value: &Value) -> Result<String, SerializeError> {
    let leaves = flatten(value).into_iter().map(|(path, value)| vec![path.into(), value.clone()]);
    csv_records([vec!["path".into(), "value".into()]].into_iter().chain(leaves))
}

/// Writes a Markdown table of the displayed cells, not the raw values.
pub fn markdown<R>(columns: &[&Column<R>], rows: &[R], now: Timestamp) -> String {
    let line = |cell: &dyn Fn(&Column<R>) -> String| {
        format!("| {} |\n", text::join(columns.iter().map(|column| markdown_text(&cell(column))), " | "))
    };
    let body = rows.iter().map(|row| line(&|column| column.cell(row, now).text));
    [line(&|column| column.title.clone()), line(&|_| "---".into())].into_iter().chain(body).collect()
}

pub fn json(value: &impl Serialize) -> Result<String, SerializeError> {
    Ok(text::json(value)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_in_parts_is_the_same_list() {
        let columns = [Column::data_only("n", |n: &u32| json!(n))];
        for rows in [0, 1, 256, 600].map(|length| Vec::from_iter(0..length)) {
            let parts: Result<String, _> = json_chunks(&columns, &rows).collect();
            assert_eq!(parts.unwrap(), json(&objects(&columns, &rows)).unwrap());
        }
    }

    #[test]
    fn json_and_yaml_keep_every_value_and_hold_nothing_that_a_terminal_obeys() {
        for odd in [
            '\u{1b}', '\u{7f}', '\u{85}', '\u{9b}', '\u{61c}', '\u{200f}', '\u{2028}', '\u{202e}', '\u{2066}',
        ] {
            let (word, lines) = (format!("a{odd}b"), format!("one\ntwo{odd} 'it' \\ \"so\"\n"));
            for value in [json!({"plain": [1, "x"], "word": word, "lines": lines}), json!([{word: null}])] {
                let (as_json, as_yaml) = (json(&value).unwrap(), yaml(&value).unwrap());
                assert!(!as_json.contains(odd) && !as_yaml.contains(odd), "{as_json:?} {as_yaml:?}");
                assert_eq!(serde_json::from_str::<Value>(&as_json).unwrap(), value);
                assert_eq!(serde_saphyr::from_str::<Value>(&as_yaml).unwrap(), value, "{as_yaml}");
            }
        }
    }
}

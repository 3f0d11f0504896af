//! JSON and YAML input, as a list of documents, within limits that docs/performance.md lists.

use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text;

const LARGEST_JSON: u64 = 2 << 30;
const LARGEST_YAML: u64 = 256 << 20;

/// How a file is called in messages.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// A file, or what a command printed.
#[derive(Clone, Debug)]
pub struct Input {
    /// Its first bytes, as UTF-8: all of it, unless it is larger than any typed file.
    head: Vec<u8>,
    /// One or more JSON values, or YAML documents. An error gives the place but never quotes the
    /// input, which may hold secrets.
    pub documents: Result<Vec<Value>, String>,
}

impl Input {
    /// `-` is standard input.
    pub fn open<T: DeserializeOwned + Into<Value>>(path: &Path) -> io::Result<Self> {
        Self::read::<T>(text::open(path, LARGEST_JSON)?)
    }

    /// JSON is read as a stream, each value as a `T`, which may leave out what it doesn't need.
    pub fn read<T: DeserializeOwned + Into<Value>>(bytes: impl Read) -> io::Result<Self> {
        let (mut rest, mut head) = (text::decoded(bytes), Vec::new());
        rest.by_ref().take(text::LARGEST_TYPED + 1).read_to_end(&mut head)?;
        let whole = head.chain(rest);
        let documents = match head.trim_ascii_start() {
            [b'{' | b'[', ..] => text::within(LARGEST_JSON, whole, json::<T>)?,
            _ => yaml(&text::within(LARGEST_YAML, whole, |bytes| io::read_to_string(bytes))?),
        };
        let documents = documents.and_then(|mut documents: Vec<Value>| {
            documents.retain(|document| !document.is_null());
            if documents.is_empty() { Err("it is empty".into()) } else { Ok(documents) }
        });
        Ok(Self { head, documents })
    }

    /// For telling what kind of input it is.
    pub fn beginning(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.head)
    }

    /// For a format that people type.
    pub fn text(&self) -> io::Result<String> {
        text::within(text::LARGEST_TYPED, &self.head[..], |bytes| io::read_to_string(bytes))
    }
}

fn json<T: DeserializeOwned + Into<Value>>(bytes: &mut dyn Read) -> io::Result<Result<Vec<Value>, String>> {
    let values =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, bytes)).into_iter::<T>();
    match values.map(|value| value.map(T::into)).collect::<Result<_, _>>() {
        Ok(values) => Ok(Ok(values)),
        Err(error) if error.is_io() => Err(error.into()),
        Err(error) => Ok(Err(match error.line() {
            line if error.is_eof() => format!("it is cut short at line {line}"),
            line if error.is_data() => format!("line {line} holds a value where an object or a list belongs"),
            line if error.to_string().starts_with("recursion limit") => {
                format!("it is nested over 127 levels deep at line {line}, which is the limit")
            }
            _ => format!("it is not valid JSON: {error}"),
        })),
    }
}

/// The library's own limits on depth and aliases stand. Those on size are raised to fit a large fleet.
fn yaml(source: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_nodes: 20_000_000,
            max_events: 40_000_000,
            max_total_scalar_bytes: LARGEST_YAML as usize
        },
    };
    serde_saphyr::from_str_multiple_with_options::<Value, Vec<Value>>(source, options)
        .map_err(|error| match error.to_string() {
            said if said.contains("budget breached") || said.contains("limit") => {
                format!("it is beyond the limits on YAML, such as 64 levels of nesting and a million values repeated by aliases ({said})")
            }
            said => format!("it is not valid YAML: {said}"),
        })
}

//! This module parses JSON and YAML input into a list of documents, within the limits that docs/performance.md lists.

use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::limited;
use crate::text;

const MAX_JSON_BYTES: u64 = 2 << 30;
const MAX_YAML_BYTES: u64 = 256 << 20;

/// Returns the name to use for a file in messages.
pub fn display_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Explains why input can't be parsed. It gives the position but never quotes the input, which may hold secrets.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Malformed {
    #[error("it is empty")]
    Empty,
    #[error("it is cut short at line {0}")]
    Truncated(usize),
    #[error("line {0} holds a value where an object or a list belongs")]
    Scalar(usize),
    #[error("it is nested over 127 levels deep at line {0}, which is the limit")]
    TooDeep(usize),
    #[error("it is not valid JSON: {0}")]
    Json(String),
    #[error(
        "it is beyond the limits on YAML, such as 64 levels of nesting and a million values repeated by aliases ({0})"
    )]
    YamlLimit(String),
    #[error("it is not valid YAML: {0}")]
    Yaml(String),
}

impl From<serde_json::Error> for Malformed {
    fn from(error: serde_json::Error) -> Self {
        match error.line() {
            line if error.is_eof() => Self::Truncated(line),
            line if error.is_data() => Self::Scalar(line),
            line if error.to_string().starts_with("recursion limit") => Self::TooDeep(line),
            _ => Self::Json(error.to_string()),
        }
    }
}

/// Holds the parsed contents of a file or of a command's output.
#[derive(Clone, Debug)]
pub struct Input {
    /// The start of the input as UTF-8. It is the whole input unless that exceeds `MAX_CONFIG_BYTES`.
    head: Vec<u8>,
    /// One or more JSON values, or YAML documents.
    pub documents: Result<Vec<Value>, Malformed>,
}

impl Input {
    /// Reads a file, or standard input if the path is `-`.
    pub fn open<T: DeserializeOwned + Into<Value>>(path: &Path) -> io::Result<Self> {
        Self::read::<T>(limited::open(path, MAX_JSON_BYTES)?)
    }

    /// Streams each JSON value into a `T`, which can skip the fields that it doesn't need.
    pub fn read<T: DeserializeOwned + Into<Value>>(bytes: impl Read) -> io::Result<Self> {
        let (mut rest, mut head) = (limited::decoded(bytes), Vec::new());
        rest.by_ref().take(limited::MAX_CONFIG_BYTES + 1).read_to_end(&mut head)?;
        let whole = head.chain(rest);
        let documents = if is_json(&head) {
            limited::with_limit(MAX_JSON_BYTES, whole, json::<T>)?
        } else {
            yaml(&limited::with_limit(MAX_YAML_BYTES, whole, |bytes| io::read_to_string(bytes))?)
        };
        let documents = documents.and_then(|mut documents: Vec<Value>| {
            documents.retain(|document| !document.is_null());
            if documents.is_empty() { Err(Malformed::Empty) } else { Ok(documents) }
        });
        Ok(Self { head, documents })
    }

    /// Returns the start of the input, for detecting its format.
    pub fn beginning(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.head)
    }

    /// Returns the whole input as text, for hand-written formats. Fails if it exceeds `MAX_CONFIG_BYTES`.
    pub fn text(&self) -> io::Result<String> {
        limited::with_limit(limited::MAX_CONFIG_BYTES, &self.head[..], |bytes| io::read_to_string(bytes))
    }
}

/// JSON objects between `---` lines are YAML. No line of JSON can start that way.
fn is_json(head: &[u8]) -> bool {
    matches!(head.trim_ascii_start(), [b'{' | b'[', ..]) && !head.windows(4).any(|bytes| bytes == b"\n---")
}

fn json<T: DeserializeOwned + Into<Value>>(
    bytes: &mut dyn Read,
) -> io::Result<Result<Vec<Value>, Malformed>> {
    let values =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, bytes)).into_iter::<T>();
    match values.map(|value| value.map(T::into)).collect::<Result<_, _>>() {
        Ok(values) => Ok(Ok(values)),
        Err(error) if error.is_io() => Err(error.into()),
        Err(error) => Ok(Err(error.into())),
    }
}

/// Keeps the library's limits on depth and aliases, but raises its size limits to fit a large fleet.
fn yaml(source: &str) -> Result<Vec<Value>, Malformed> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_nodes: 20_000_000,
            max_events: 40_000_000,
            max_total_scalar_bytes: MAX_YAML_BYTES as usize
        },
    };
    serde_saphyr::from_str_multiple_with_options::<Value, Vec<Value>>(source, options).map_err(|error| {
        match text::external_message(&error.to_string()) {
            message if message.contains("budget breached") || message.contains("limit") => {
                Malformed::YamlLimit(message)
            }
            message => Malformed::Yaml(message),
        }
    })
}

//! JSON and YAML files, as a list of documents.

use std::path::Path;

use serde_json::Value;

/// How a file is called in messages.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// One or more JSON values, or YAML documents. An error gives the place but never quotes the
/// file, which may hold secrets.
pub fn parse(source: &str) -> Result<Vec<Value>, String> {
    let documents = if source.trim_start().starts_with(['{', '[']) {
        let values =
            serde_json::Deserializer::from_str(source).into_iter().collect::<Result<Vec<Value>, _>>();
        values.map_err(|error| match error.is_eof() {
            true => format!("it is cut short at line {}", error.line()),
            false => format!("it is not valid JSON: {error}"),
        })?
    } else {
        let options = serde_saphyr::options! {
            with_snippet: false,
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            budget: serde_saphyr::budget! { max_documents: 100_000, max_nodes: 20_000_000, max_events: 40_000_000 },
        };
        serde_saphyr::from_str_multiple_with_options::<Value, Vec<Value>>(source, options)
            .map_err(|error| format!("it is not valid YAML: {error}"))?
    };
    let documents: Vec<Value> = documents.into_iter().filter(|document| !document.is_null()).collect();
    if documents.is_empty() { Err("it is empty".into()) } else { Ok(documents) }
}

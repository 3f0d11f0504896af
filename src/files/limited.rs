//! This module reads text with a size limit.

use std::io::{self, Read};
use std::path::Path;

/// The size limit of a config, baseline or credentials file.
pub const MAX_CONFIG_BYTES: u64 = 4 << 20;

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20))
}

/// Opens a file, or standard input if the path is `-`.
pub fn open(path: &Path, limit: u64) -> io::Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let file = std::fs::File::open(path)?;
    if file.metadata()?.len() > limit { Err(too_large(limit)) } else { Ok(Box::new(file)) }
}

/// Converts input to UTF-8 if a byte-order mark names another encoding, and strips the mark.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Calls `read` on the input, and fails if it consumes more than `limit` bytes.
pub fn with_limit<T>(
    limit: u64,
    bytes: impl Read,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<T> {
    let mut bytes = bytes.take(limit + 1);
    let result = read(&mut bytes);
    if bytes.limit() == 0 { Err(too_large(limit)) } else { result }
}

pub fn text(bytes: impl Read, limit: u64) -> io::Result<String> {
    with_limit(limit, decoded(bytes), |bytes| io::read_to_string(bytes))
}

pub fn read_up_to(path: &Path, limit: u64) -> io::Result<String> {
    text(open(path, limit)?, limit)
}

/// Reads a small, usually hand-written file, of at most `MAX_CONFIG_BYTES`.
pub fn read(path: &Path) -> io::Result<String> {
    read_up_to(path, MAX_CONFIG_BYTES)
}

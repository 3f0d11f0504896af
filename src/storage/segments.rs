//! This module stores an append-only log in a bucket as numbered segments. Objects can't be appended to, so it rewrites
//! the last segment. A full segment is never rewritten, so every reader sees the lines in the same order.

use std::io;
use std::sync::{Mutex, mpsc};

use bytes::Bytes;

use super::bucket::Bucket;
use super::common::locked;
use crate::gcp::Generation;

const EXTENSION: &str = ".jsonl";
/// A segment of this many bytes or more is full.
const SEGMENT_BYTES: usize = 512 << 10;
const MAX_ATTEMPTS: usize = 50;

type PendingLine = (String, mpsc::Sender<io::Result<()>>);

/// Appends lines to a segmented log, batching those from concurrent threads.
#[derive(Debug, Default)]
pub struct LogWriter {
    /// Lines that arrive during a write are batched into the next, because Cloud Storage allows one write a second to an object.
    waiting: Mutex<Vec<PendingLine>>,
    /// The last segment, as this process last wrote it.
    last: Mutex<Option<Segment>>,
}

#[derive(Debug, Default)]
struct Segment {
    number: u64,
    bytes: Bytes,
    generation: Generation,
}

pub fn read(bucket: &Bucket, log: &str) -> io::Result<Vec<u8>> {
    let segments: Vec<Bytes> =
        bucket.read_all(log, EXTENSION)?.into_iter().map(|one| one.contents).collect::<Result<_, _>>()?;
    Ok(segments.concat())
}

impl Segment {
    fn read_last(bucket: &Bucket, log: &str) -> io::Result<Self> {
        let number = |name: &str| name.rsplit('/').next()?.strip_suffix(EXTENSION)?.parse::<u64>().ok();
        let numbered = bucket
            .list(log, EXTENSION)?
            .into_iter()
            .filter_map(|(name, object)| Some((number(&name)?, object)));
        let Some((number, object)) = numbered.max_by_key(|(number, _)| *number) else {
            return Ok(Self::default());
        };
        let (bytes, generation) = bucket.contents(object)?.unwrap_or_default();
        Ok(Self { number, bytes, generation })
    }

    /// Appends lines, starting a new segment if this one is full. Returns `None` if someone else wrote first.
    fn add(self, bucket: &Bucket, log: &str, lines: &str) -> io::Result<Option<Self>> {
        let Self { number, bytes, generation } = if self.bytes.len() < SEGMENT_BYTES {
            self
        } else {
            Self { number: self.number + 1, ..Self::default() }
        };
        let lead: &[u8] = if bytes.last().is_some_and(|last| *last != b'\n') { b"\n" } else { b"" };
        let bytes = Bytes::from([&bytes, lead, lines.as_bytes()].concat());
        let written = bucket.replace(&format!("{log}/{number:08}{EXTENSION}"), bytes.clone(), generation)?;
        Ok(written.map(|generation| Self { number, bytes, generation }))
    }
}

impl LogWriter {
    pub fn append(&self, bucket: &Bucket, log: &str, line: &str) -> io::Result<()> {
        let (sender, result) = mpsc::channel();
        locked(&self.waiting).push((format!("{line}\n"), sender));
        let mut last = locked(&self.last);
        if let Ok(by_another_thread) = result.try_recv() {
            return by_another_thread;
        }
        let (lines, waiters): (String, Vec<_>) =
            std::mem::take(&mut *locked(&self.waiting)).into_iter().unzip();
        let written = write(bucket, log, &lines, last.take()).map(|segment| *last = Some(segment));
        for waiter in waiters {
            waiter.send(written.as_ref().copied().map_err(|error| io::Error::other(error.to_string()))).ok();
        }
        written
    }
}

fn write(bucket: &Bucket, log: &str, lines: &str, known: Option<Segment>) -> io::Result<Segment> {
    let mut last = match known {
        Some(segment) => segment,
        None => Segment::read_last(bucket, log)?,
    };
    for _ in 0..MAX_ATTEMPTS {
        if let Some(written) = last.add(bucket, log, lines)? {
            return Ok(written);
        }
        last = Segment::read_last(bucket, log)?;
        // The write succeeded but its response was lost, and someone else has appended since.
        if String::from_utf8_lossy(&last.bytes).contains(lines) {
            return Ok(last);
        }
    }
    Err(io::Error::other("too many others are writing it"))
}

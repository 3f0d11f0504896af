//! This module tells a deliberate press of Enter from one that was pasted or is being held down.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind};

/// Keys that are closer together than this are not typed. They are a paste on a terminal without bracketed paste.
const MIN_KEY_INTERVAL: Duration = Duration::from_millis(25);
/// The same key twice within this interval counts as a held key.
const REPEAT_INTERVAL: Duration = Duration::from_millis(500);
/// After Enter, this long must pass with no other key. That catches the start of a paste, and the
/// first repeat of a held key, however long the keyboard waits before it.
pub const QUIET_PERIOD: Duration = Duration::from_millis(120);

pub const NOT_DELIBERATE: &str = "That looked like a paste or a held key. Pause, then press Enter once.";

/// A `KeyGuard` remembers the last key and when it was pressed.
#[derive(Default)]
pub struct KeyGuard {
    last: Option<(KeyCode, Instant)>,
}

impl KeyGuard {
    /// Records a key, and must be called for every key. Returns true if it came too soon to confirm anything.
    pub fn observe(&mut self, key: KeyEvent, at: Instant) -> bool {
        let too_soon = |(code, then): (KeyCode, Instant)| {
            at.saturating_duration_since(then)
                < if code == key.code { REPEAT_INTERVAL } else { MIN_KEY_INTERVAL }
        };
        self.last.replace((key.code, at)).is_some_and(too_soon) || key.kind == KeyEventKind::Repeat
    }
}

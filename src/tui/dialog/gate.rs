//! Tells a deliberate press of Enter from one that was pasted or is being held down.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind};

/// No finger gets from one key to the next this fast. A paste on a terminal that doesn't mark them does.
const BURST: Duration = Duration::from_millis(25);
/// Enter again within this is taken for a key that is held.
const REPEAT: Duration = Duration::from_millis(500);
/// After Enter, this long must pass with no other key. That catches the start of a paste, and the
/// first repeat of a held key, however long the keyboard waits before it.
pub const QUIET: Duration = Duration::from_millis(120);

pub const NOT_DELIBERATE: &str = "That looked like a paste or a held key. Pause, then press Enter once.";

#[derive(Default)]
pub struct Gate {
    last: Option<(KeyCode, Instant)>,
}

impl Gate {
    /// Sees every key. Returns whether this one came too soon to confirm anything.
    pub fn observe(&mut self, key: KeyEvent, at: Instant) -> bool {
        let too_soon = |(code, then): (KeyCode, Instant)| {
            at.saturating_duration_since(then) < if code == key.code { REPEAT } else { BURST }
        };
        self.last.replace((key.code, at)).is_some_and(too_soon) || key.kind == KeyEventKind::Repeat
    }
}

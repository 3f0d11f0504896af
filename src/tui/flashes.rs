//! This module tracks which cells on the screen have just changed, so that they can be highlighted.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

const FLASH_DURATION: SignedDuration = SignedDuration::from_secs(5);

pub fn is_recent(changed: Timestamp, now: Timestamp) -> bool {
    now.duration_since(changed) < FLASH_DURATION
}

/// `Flashes` remembers each visible cell's value. It compares values and not text, because the text of an age changes by itself.
#[derive(Default)]
pub struct Flashes {
    /// The map's keys are row keys.
    rows: HashMap<String, RowValues>,
}

struct RowValues {
    /// Each column's value, with the time at which it last changed.
    values: Vec<(Value, Option<Timestamp>)>,
    is_current: bool,
}

impl Flashes {
    /// Makes the next call to `changed_columns` for each row read its values again.
    pub fn invalidate(&mut self) {
        self.rows.values_mut().for_each(|seen| seen.is_current = false);
    }

    pub fn retain_rows(&mut self, keys: &[String]) {
        self.rows.retain(|key, _| keys.contains(key));
    }

    /// Returns, for each column of a row, whether it has just changed. A value that was unknown before doesn't count as changed.
    pub fn changed_columns(
        &mut self,
        key: &str,
        read: impl FnOnce() -> Vec<Value>,
        now: Timestamp,
    ) -> Vec<bool> {
        let seen = self.rows.entry(key.into()).or_insert(RowValues { values: Vec::new(), is_current: false });
        if !std::mem::replace(&mut seen.is_current, true) {
            let mut before = std::mem::take(&mut seen.values).into_iter();
            let follow = |value: Value| {
                let changed = before
                    .next()
                    .and_then(|(old, at)| if old == value || old.is_null() { at } else { Some(now) });
                (value, changed)
            };
            seen.values = read().into_iter().map(follow).collect();
        }
        seen.values.iter().map(|(_, changed)| changed.is_some_and(|at| is_recent(at, now))).collect()
    }
}

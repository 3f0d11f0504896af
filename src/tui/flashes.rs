//! Which of the cells on the screen have just changed.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

const LASTS: SignedDuration = SignedDuration::from_secs(5);

pub fn is_fresh(changed: Timestamp, now: Timestamp) -> bool {
    now.duration_since(changed) < LASTS
}

/// It goes by values, since the text of an age changes by itself.
#[derive(Default)]
pub struct Flashes {
    /// By a row's key.
    rows: HashMap<String, Seen>,
}

struct Seen {
    /// Each with when it last changed.
    values: Vec<(Value, Option<Timestamp>)>,
    is_current: bool,
}

impl Flashes {
    /// There are new rows, so each is to be looked at again.
    pub fn outdate(&mut self) {
        self.rows.values_mut().for_each(|seen| seen.is_current = false);
    }

    pub fn keep_only(&mut self, keys: &[String]) {
        self.rows.retain(|key, _| keys.contains(key));
    }

    /// For each column, whether it is lit. A value that is only now known has not changed.
    pub fn of(&mut self, key: &str, read: impl FnOnce() -> Vec<Value>, now: Timestamp) -> Vec<bool> {
        let seen = self.rows.entry(key.into()).or_insert(Seen { values: Vec::new(), is_current: false });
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
        seen.values.iter().map(|(_, changed)| changed.is_some_and(|at| is_fresh(at, now))).collect()
    }
}

//! This module holds the reason that a user gives for a change.

use serde::{Deserialize, Serialize};

use crate::text;

const LONGEST: usize = 500;

/// Holds the user's reason for a change, such as a ticket or a sentence, on one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reason(String);

/// Explains why a reason was rejected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NotAReason {
    #[error("a reason can't be blank")]
    Blank,
    #[error("a reason can have at most {LONGEST} characters")]
    TooLong,
}

impl std::str::FromStr for Reason {
    type Err = NotAReason;

    fn from_str(typed: &str) -> Result<Self, NotAReason> {
        match typed.trim() {
            "" => Err(NotAReason::Blank),
            long if long.chars().count() > LONGEST => Err(NotAReason::TooLong),
            words => Ok(Self(text::printable(words))),
        }
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

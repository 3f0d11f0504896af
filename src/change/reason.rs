//! This module holds the reason that a user gives for a change.

use serde::{Deserialize, Serialize};

use crate::text;

const MAX_LENGTH: usize = 500;

/// Holds the user's reason for a change, such as a ticket or a sentence, on one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reason(String);

/// Explains why a reason was rejected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ParseReasonError {
    #[error("a reason can't be blank")]
    Blank,
    #[error("a reason can have at most {MAX_LENGTH} characters")]
    TooLong,
}

impl std::str::FromStr for Reason {
    type Err = ParseReasonError;

    fn from_str(typed: &str) -> Result<Self, ParseReasonError> {
        match typed.trim() {
            "" => Err(ParseReasonError::Blank),
            long if long.chars().count() > MAX_LENGTH => Err(ParseReasonError::TooLong),
            words => Ok(Self(text::printable(words))),
        }
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

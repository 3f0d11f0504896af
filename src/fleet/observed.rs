//! This module tracks whether data has been read, so that missing data is never mistaken for zero or for healthy.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Cause, Problem};

/// Holds the state of a read: not requested, failed, or a value with the time at which it was read.
#[derive(Clone, Debug, Default)]
pub enum Observed<T> {
    #[default]
    NotRequested,
    Failed(Arc<Problem>),
    Known {
        value: T,
        at: Timestamp,
        /// Set when the value may be out of date, for example because a later read failed.
        is_stale: bool,
    },
}

impl<T> Observed<T> {
    pub fn known(value: T, at: Timestamp) -> Self {
        Self::Known { value, at, is_stale: false }
    }

    pub fn from_result(read: Result<T, Problem>, at: Timestamp) -> Self {
        match read {
            Ok(value) => Self::known(value, at),
            Err(problem) => Self::Failed(problem.into()),
        }
    }

    /// Stores the result of a new read. If the read failed, an earlier value is kept and marked stale.
    pub fn update(&mut self, read: Result<T, Problem>, at: Timestamp) {
        match self {
            Self::Known { is_stale, .. } if read.is_err() => *is_stale = true,
            _ => *self = Self::from_result(read, at),
        }
    }

    pub fn as_ref(&self) -> Observed<&T> {
        match self {
            Self::NotRequested => Observed::NotRequested,
            Self::Failed(problem) => Observed::Failed(problem.clone()),
            Self::Known { value, at, is_stale } => Observed::Known { value, at: *at, is_stale: *is_stale },
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Observed<U> {
        match self {
            Self::NotRequested => Observed::NotRequested,
            Self::Failed(problem) => Observed::Failed(problem),
            Self::Known { value, at, is_stale } => Observed::Known { value: convert(value), at, is_stale },
        }
    }

    pub fn stale_if(mut self, is_outdated: bool) -> Self {
        if let Self::Known { is_stale, .. } = &mut self {
            *is_stale |= is_outdated;
        }
        self
    }

    /// Marks the value as stale, for when it is no longer being refreshed.
    pub fn mark_stale(&mut self) {
        if let Self::Known { is_stale, .. } = self {
            *is_stale = true;
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Failed(problem) => Some(problem),
            _ => None,
        }
    }

    /// Returns the value unless it is stale.
    pub fn current(self) -> Option<T> {
        match self {
            Self::Known { value, is_stale: false, .. } => Some(value),
            _ => None,
        }
    }

    /// Returns the value even if it is stale. Use this for display.
    pub fn latest(self) -> Option<T> {
        match self {
            Self::Known { value, .. } => Some(value),
            _ => None,
        }
    }

    /// Returns the value, or an error if it is stale or missing. Use this for decisions.
    /// `what` names the data in the error message, such as "The operations".
    pub fn fresh(self, what: &str) -> Result<T, Problem> {
        let lacking = |why: String| Err(Problem::new(Cause::Incomplete, format!("{what} {why}."), ""));
        match self {
            Self::Known { value, is_stale: false, .. } => Ok(value),
            Self::Known { at, .. } => lacking(format!("were last read at {}", crate::text::utc_minute(at))),
            Self::Failed(problem) => Err(Problem::clone(&problem)),
            Self::NotRequested => lacking("were not read".into()),
        }
    }
}

/// Equality ignores the read time, so that reading the same value again does not count as a change.
impl<T: PartialEq> PartialEq for Observed<T> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::NotRequested, Self::NotRequested) => true,
            (Self::Failed(own), Self::Failed(others)) => own == others,
            (Self::Known { value, is_stale, .. }, Self::Known { value: others, is_stale: is_too, .. }) => {
                value == others && is_stale == is_too
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_could_not_be_read_again_is_shown_but_decides_nothing() {
        let (at, denied) = (crate::testing::start_time(), Problem::new(Cause::Permission, "Denied.", ""));
        let mut versions = Observed::NotRequested;
        assert_eq!(versions.as_ref().fresh("The offers").unwrap_err().message, "The offers were not read.");
        versions.update(Err(denied.clone()), at);
        assert_eq!(versions.as_ref().fresh("The offers"), Err(denied.clone()));
        versions.update(Ok(7), at);
        assert_eq!(versions.as_ref().fresh("The offers"), Ok(&7));
        versions.update(Err(denied), at);
        assert_eq!(versions.as_ref().latest(), Some(&7));
        assert!(versions.fresh("The offers").unwrap_err().message.contains("last read at 2026-11-04"));
    }
}

//! This module defines the id that matches a background result to the request for it.

/// A `CorrelationId` identifies one dialog or one press of Enter, so that a late result can't be applied to a later one.
pub type CorrelationId = u64;

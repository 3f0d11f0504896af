//! Matching answers to questions.

/// Tells one dialog, or one press of Enter, from a later one, so that a late answer can't land on the wrong one.
pub type Ticket = u64;

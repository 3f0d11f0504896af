//! This module identifies the local user, for the journal, leases, approvals and snoozes.

/// Returns `user@host`.
pub fn user_and_host() -> String {
    format!("{}@{}", whoami::username().unwrap_or_default(), whoami::hostname().unwrap_or_default())
}

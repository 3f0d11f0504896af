//! This module defines the exit codes, which scripts rely on, and the error that commands return.

use std::process::ExitCode;

use crate::change::{Level, Objections};
use crate::fleet::LookupError;
use crate::session::{ErrorKind, SessionError};
use crate::text;

/// An `Exit` is the exit code of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Findings = 3,
    /// Some data could not be read, and the rest was printed. This takes precedence over `Findings`.
    Partial = 4,
    /// A guard refused the change, and nothing was sent.
    Refused = 5,
    /// SIGTERM stopped the command. A shell reports the same code for a process that the signal kills.
    Terminated = 143,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A `CommandResult` is what every command returns: an exit code, or an error that is still to be printed.
pub type CommandResult = Result<Exit, CliError>;

/// A `CliError` is a message for standard error, with the exit code that goes with it.
#[derive(Debug, thiserror::Error)]
#[error("{}", text::join([message].into_iter().chain(details), " "))]
pub struct CliError {
    exit: Exit,
    message: String,
    /// These lines are printed after the message.
    details: Vec<String>,
}

impl Exit {
    pub fn unless_partial(is_complete: bool) -> Self {
        if is_complete { Self::Success } else { Self::Partial }
    }

    pub fn with_message(self, message: impl ToString) -> CliError {
        CliError { exit: self, message: message.to_string(), details: Vec::new() }
    }
}

impl CliError {
    pub fn failed(message: impl ToString) -> Self {
        Exit::Failed.with_message(message)
    }

    pub fn usage(message: impl ToString) -> Self {
        Exit::Usage.with_message(message)
    }

    pub fn with_detail(mut self, line: impl ToString) -> Self {
        self.details.push(line.to_string());
        self
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }

    /// Returns the lines to print.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        [format!("error: {}", self.message)].into_iter().chain(self.details.iter().cloned())
    }
}

impl<E> From<E> for CliError
where
    SessionError: From<E>,
{
    fn from(error: E) -> Self {
        let error: SessionError = error.into();
        let exit = match error.kind() {
            ErrorKind::Failed => Exit::Failed,
            ErrorKind::Usage => Exit::Usage,
            ErrorKind::Partial => Exit::Partial,
            ErrorKind::Refused => Exit::Refused,
        };
        match &error {
            SessionError::Refused(Objections { level: Level::Block, .. }) => {
                exit.with_message(format!("{error} Nothing was sent. A block can't be overridden."))
            }
            SessionError::Refused(Objections { guards, .. }) => {
                let flags = text::join(guards.iter().map(|guard| format!("--accept {guard}")), " ");
                exit.with_message(format!("{error} Nothing was sent. To go ahead, add {flags}."))
            }
            SessionError::Lookup(LookupError::Ambiguous(query, candidates)) => {
                let failure = exit.with_message(format!("{query} is ambiguous. It could be:"));
                candidates.iter().fold(failure, |failure, id| failure.with_detail(format!("  {id}")))
            }
            _ => error.details().into_iter().fold(exit.with_message(&error), CliError::with_detail),
        }
    }
}

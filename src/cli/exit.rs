//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use crate::fleet::{LookupError, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Findings = 3,
    /// What could be read was still printed. It wins over `Findings`.
    Partial = 4,
    /// By a guard. Nothing was sent.
    Refused = 5,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub type Done = Result<Exit, Failure>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Exit {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure { exit: self, message: message.to_string() }
    }
}

impl Failure {
    pub fn failed(message: impl ToString) -> Self {
        Exit::Failed.because(message)
    }

    pub fn usage(message: impl ToString) -> Self {
        Exit::Usage.because(message)
    }

    pub fn report(self) -> Exit {
        super::output::say(format!("error: {}", self.message));
        self.exit
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::failed(problem)
    }
}

impl From<LookupError> for Failure {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::Missing(..) => Exit::Failed,
            LookupError::Unseen(_) => Exit::Partial,
            LookupError::Ambiguous(..) => Exit::Usage,
        }
        .because(error)
    }
}

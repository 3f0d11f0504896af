//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use crate::change::{Level, Objections};
use crate::connection::NotStarted;
use crate::fleet::{LookupError, Problem};
use crate::job::{JobError, NotAllowed};
use crate::text;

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
    /// By SIGTERM. A shell gives the same for a process that dies of it.
    Terminated = 143,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub type Done = Result<Exit, Failure>;

#[derive(Debug, thiserror::Error)]
#[error("{}", text::join([message].into_iter().chain(more), " "))]
pub struct Failure {
    exit: Exit,
    message: String,
    /// Further lines.
    more: Vec<String>,
}

impl Exit {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure { exit: self, message: message.to_string(), more: Vec::new() }
    }
}

impl Failure {
    pub fn failed(message: impl ToString) -> Self {
        Exit::Failed.because(message)
    }

    pub fn usage(message: impl ToString) -> Self {
        Exit::Usage.because(message)
    }

    pub fn and(mut self, line: impl ToString) -> Self {
        self.more.push(line.to_string());
        self
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }

    /// As it is printed.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        [format!("error: {}", self.message)].into_iter().chain(self.more.iter().cloned())
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::failed(problem)
    }
}

impl From<Objections> for Failure {
    fn from(objections: Objections) -> Self {
        let advice = match objections.level {
            Level::Block => "A block can't be overridden.".into(),
            _ => format!(
                "To go ahead, add {}.",
                text::join(objections.guards.iter().map(|guard| format!("--accept {guard}")), " ")
            ),
        };
        Exit::Refused.because(format!("{objections} Nothing was sent. {advice}"))
    }
}

impl From<JobError> for Failure {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Several(_) => Self::usage(error),
            JobError::GateCommand(why) => why.into(),
            _ => Self::failed(error),
        }
    }
}

impl From<NotAllowed> for Failure {
    fn from(why: NotAllowed) -> Self {
        match why {
            NotAllowed::NotListed(_) => Exit::Refused.because(why),
            NotAllowed::Unusable(_) => Self::usage(why),
        }
    }
}

impl From<NotStarted> for Failure {
    fn from(error: NotStarted) -> Self {
        match error {
            NotStarted::Refused(objections) => objections.into(),
            NotStarted::StillFreezing { .. } | NotStarted::OutsideContext(_) => Exit::Refused.because(error),
            NotStarted::Job(error) => error.into(),
            other => Self::failed(other),
        }
    }
}

impl From<LookupError> for Failure {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::Missing(..) => Exit::Failed.because(error),
            LookupError::Unseen(_) => Exit::Partial.because(error),
            LookupError::Ambiguous(query, candidates) => {
                let failure = Self::usage(format!("{query} is ambiguous. It could be:"));
                candidates.iter().fold(failure, |failure, id| failure.and(format!("  {id}")))
            }
        }
    }
}

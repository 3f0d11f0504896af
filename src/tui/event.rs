//! What happens to the dashboard, and what it asks for in return.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;
use ratatui::layout::Position;

use super::actions::Motion;
use super::analysis::Analysis;
use super::dialog::Agreed;
use super::interest::Interest;
use super::palette::{Matches, Search};
use super::program::Program;
use super::ticket::Ticket;
use super::view::View;
use super::views::Arranged;
use crate::change::{Change, ChangeId, History, JournalError, Outcome, Progress, RequiredData};
use crate::checks::{Snooze, Snoozes};
use crate::config::Remembered;
use crate::connection::{NoInverse, SnoozeError, Wants};
use crate::drift::SourceError;
use crate::fleet::workloads::Name;
use crate::fleet::{ClusterId, ClusterView, Problem, ProjectId, Resource, ResourceId, Vms};
use crate::job::Job;
use crate::report::formats::Unwritable;

/// A change to what the dashboard remembers.
pub type Edit = Box<dyn FnOnce(&mut Remembered) + Send>;

/// Why an export has no file.
#[derive(Debug, thiserror::Error)]
#[error("Can't write {}: {cause}.", .path.display())]
pub struct NotSaved {
    pub path: PathBuf,
    pub cause: std::io::ErrorKind,
}

pub enum Event {
    /// With the moment it was read, which tells typing from a paste or a held key.
    Key(KeyEvent, Instant),
    Paste(String),
    Click(Position),
    Wheel(Motion),
    /// A second has passed.
    Tick,
    Resized,
    /// A signal, or the terminal is gone.
    Hangup,
    /// A signal that keys can send.
    Interrupt,
    /// The process is asked to stop for a while.
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has job control"))]
    Suspend,
    /// It goes on after a stop, during which the shell may have had the terminal.
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has job control"))]
    Continued,
    Exported {
        file: Result<PathBuf, NotSaved>,
        to_copy: Option<String>,
    },
    NoBrowser(String),
    Fleet(Box<Analysis>),
    Arranged(View, Arranged),
    Matched(Matches),
    /// Declared state was loaded, or why not.
    Sources(Option<SourceError>),
    /// Of each cluster that a dialog is about.
    Views(Ticket, Result<Vec<ClusterView>, Problem>),
    /// The views that `Effect::ReadRequired` was given, with what it has read.
    Required(Ticket, Vec<ClusterView>),
    /// All that are stored.
    Jobs(Vec<Job>),
    /// One that this dashboard drives has moved on.
    Driven(Arc<Job>),
    Notice(String),
    /// It stays on the screen until it is dismissed.
    Failure(String),
    Snoozes(Result<Snoozes, SnoozeError>),
    Vms(ResourceId, Vms),
    History(Result<History, JournalError>),
    Inverse(Result<(ResourceId, Change), NoInverse>),
    Alarm(Ticket),
    Progress(Progress),
    /// With the change's title, since one that could not be journalled has shown no progress.
    Finished(ChangeId, String, Outcome),
}

impl Event {
    pub fn is_input(&self) -> bool {
        let needs_a_frame = matches!(self, Self::Resized | Self::Suspend | Self::Continued);
        needs_a_frame || matches!(self, Self::Key(..) | Self::Paste(_) | Self::Click(_) | Self::Wheel(_))
    }
}

/// The first five need the terminal, and are the session's. The rest are the driver's.
pub enum Effect {
    Quit,
    Copy(String),
    Notify(String),
    Run(Program),
    Switch(Option<String>),
    Browse(String),
    Export {
        name: String,
        contents: Box<dyn FnOnce() -> Result<String, Unwritable> + Send>,
        copies: bool,
    },
    Remember(Edit),
    Refresh,
    /// The project that the user is looking at.
    Watch(Option<ProjectId>),
    /// The cluster that the user has stayed on.
    WatchInside(Option<ClusterId>),
    /// Asks the optional sources for what is not known, or has grown old.
    Study(Interest, Arc<Analysis>),
    ReadKubelets(ClusterId, Vec<Name>),
    FollowConnector(ClusterId),
    Arrange(View, Box<dyn FnOnce() -> Arranged + Send>),
    Search(Search),
    /// Freeing a large fleet's rows takes longer than a frame may.
    Discard(Box<dyn Send>),
    ReadViews {
        ticket: Ticket,
        ids: Vec<ResourceId>,
        wants: Option<Wants>,
    },
    /// Reads the workloads or the deprecations that a dialog's plan has turned out to require.
    ReadRequired(Ticket, Vec<(ClusterView, RequiredData)>),
    ReadVms(Resource),
    ReadHistory,
    Invert(ChangeId),
    Alarm(Ticket, Duration),
    Send(Agreed),
    ReadJobs,
    ReadSnoozes,
    Snooze(Vec<Snooze>),
}

//! What happens to the dashboard, and what it asks for in return.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;

use crate::change::rollout::{Proposal, Rollout};
use crate::change::{Change, ChangeId, Confirmed, Facts, Guard, History, Outcome, Progress};
use crate::checks::Findings;
use crate::drift::Drift;
use crate::fleet::{Nodes, Problem, Resource, ResourceId, Snapshot};

/// Tells one dialog, or one press of Enter, from a later one, so that a late answer can't land on the wrong one.
pub type Ticket = u64;

pub enum Event {
    /// With the moment it was read, which tells typing from a paste or a held key.
    Key(KeyEvent, Instant),
    Paste(String),
    /// Time has passed, or the terminal has been resized.
    Tick,
    /// A signal, or the terminal is gone.
    Hangup,
    Fleet(Snapshot, Findings, Arc<Drift>),
    /// Declared state was loaded, or why not.
    Sources(Option<String>),
    /// Of each cluster that a dialog is about.
    Facts(Ticket, Result<Vec<Facts>, Problem>),
    /// All that are stored.
    Rollouts(Vec<Rollout>),
    /// One that this dashboard drives has moved on.
    Driven(Arc<Rollout>),
    Notice(String),
    Nodes(ResourceId, Nodes),
    History(Result<History, String>),
    Inverse(Result<(ResourceId, Change), String>),
    Alarm(Ticket),
    Progress(Progress),
    Finished(ChangeId, Outcome),
}

pub enum Effect {
    Quit,
    Refresh,
    ReadFacts(Ticket, Vec<ResourceId>),
    ReadNodes(Resource),
    ReadHistory,
    Invert(ChangeId),
    Alarm(Ticket, Duration),
    Execute(Confirmed),

    Roll(Proposal, BTreeSet<Guard>),
    ReadRollouts,
    Pause(ChangeId),
}

//! What every view draws from, and what it offers to the dashboard.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::change::{ChangeId, Entry, History, JournalError};
use crate::checks::{Finding, Snoozes};
use crate::config::ColumnChoice;
use crate::fleet::{Filter, OperationId, Resource, ResourceId, Vm};
use crate::job::{Job, JobId};
use crate::report::formats::Unwritable;
use crate::report::{Cell, Line, Tone};
use crate::tui::actions::{Action, Export};
use crate::tui::analysis::Analysis;
use crate::tui::chooser::Offered;
use crate::tui::dialog::Form;
use crate::tui::focus::{Focus, Part};
use crate::tui::grouping::Grouping;
use crate::tui::keymap::{Hint, Keymap};
use crate::tui::view::View;

/// In the order in which they were marked.
pub type Marks = Arc<IndexSet<ResourceId>>;

#[derive(Clone)]
pub struct OwnFailure {
    pub at: Timestamp,
    /// `None` for one that is not a single change's.
    pub change: Option<ChangeId>,
    pub what: String,
}

/// Everything that a view may show.
#[derive(Clone)]
pub struct Data {
    pub fleet: Arc<Analysis>,
    pub reads_workloads: bool,
    /// Only in a view inside a cluster.
    pub focus: Option<Focus>,
    /// Those of the pools in focus.
    pub vms: BTreeMap<ResourceId, Arc<[Vm]>>,
    pub with_expected: bool,
    /// Whether node metadata values are shown as they are.
    pub show_secrets: bool,
    /// Oldest first.
    pub jobs: Vec<Arc<Job>>,
    /// To compare, or to roll a change out to.
    pub marked: Marks,
    pub snoozes: Arc<Snoozes>,
    /// What has gone wrong in this dashboard's own work, and may be in no file.
    pub failures: Vec<OwnFailure>,
    /// What the header calls the fleet.
    pub label: Option<String>,
    pub filter: Filter,
    pub history: Result<Arc<History>, Arc<JournalError>>,
    pub extra_columns: Vec<String>,
    /// By view.
    pub columns: BTreeMap<String, ColumnChoice>,
    pub keys: Arc<Keymap>,
    pub now: Timestamp,
}

impl Data {
    pub fn journal(&self) -> &[Entry] {
        self.history.as_ref().map_or(&[], |history| &history.entries)
    }

    /// It stands before a row's own mark, and never in its place.
    pub fn tick(&self, id: Option<&ResourceId>) -> Cell {
        Tone::Strong.of(if self.focus.is_none() && id.is_some_and(|id| self.marked.contains(id)) {
            "✔"
        } else {
            " "
        })
    }

    pub fn in_focus(&self) -> Option<Resource> {
        self.fleet.snapshot.get(&self.focus.as_ref()?.resource)
    }
}

/// What the selected row stands for.
#[derive(Default)]
pub struct Selection {
    pub resource: Option<ResourceId>,
    /// The row's own fix, where it is a finding or a difference. Otherwise `f` takes the resource's.
    pub fix: Option<Option<Form>>,
    /// Where that fix is made, if not on the resource.
    pub fix_on: Option<ResourceId>,
    /// What it is within the resource, such as a node.
    pub part: Part,
    /// The view that Enter drills into.
    pub drills_to: Option<View>,
    pub change: Option<ChangeId>,
    pub job: Option<JobId>,
    pub operation: Option<OperationId>,
    pub difference: Option<Box<crate::drift::Difference>>,
    /// Where the row is a finding.
    pub rule: Option<&'static str>,
    /// All that the row tells of.
    pub findings: Vec<Finding>,
    /// A view that Enter goes to, and the row to select there.
    pub link: Option<(View, String)>,
}

/// Which rows are meant.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// The selected one or, on a heading, its group.
    Selected,
    All,
    /// From this resource's to the selected one.
    From(&'a ResourceId),
}

impl Reach<'_> {
    /// Of places up to `length`. `holds` says whether one is a resource's.
    pub fn places(
        self,
        cursor: usize,
        length: usize,
        holds: impl Fn(usize, &ResourceId) -> bool,
    ) -> std::ops::Range<usize> {
        let other = match self {
            Self::All => return 0..length,
            Self::Selected => cursor,
            Self::From(id) => (0..length).find(|place| holds(*place, id)).unwrap_or(cursor),
        };
        cursor.min(other)..length.min(cursor.max(other) + 1)
    }
}

/// A pane's rows, in a form that only it knows.
pub type Arranged = Box<dyn Any + Send>;
pub type Work = Box<dyn FnOnce(&Data) -> Arranged + Send>;
pub type Exporter = Box<dyn FnOnce(&Data) -> Result<String, Unwritable> + Send>;

pub trait Pane {
    /// The work of making its rows, which may be done on another thread.
    fn arrange(&self) -> Work;
    /// Takes what that work made, and gives back what it replaces.
    fn accept(&mut self, rows: Arranged) -> Arranged;
    /// Returns whether the rows must be arranged again.
    fn act(&mut self, action: Action) -> bool;
    fn select(&mut self, _key: &str) {}
    fn selected_key(&self) -> Option<String> {
        None
    }
    /// The clusters and pools that some rows are about.
    fn resources(&self, _: Reach) -> Vec<ResourceId> {
        Vec::new()
    }
    /// `None` if it can't be grouped.
    fn grouping(&mut self) -> Option<&mut Grouping> {
        None
    }
    /// Takes the cursor back to where it starts. Returns whether it was elsewhere.
    fn step_out(&mut self) -> bool {
        false
    }
    /// Those in a column, by its key.
    fn values(&self, _key: &str, _now: Timestamp) -> BTreeSet<String> {
        BTreeSet::new()
    }
    /// Selects the row there. Returns whether it was selected already.
    fn click(&mut self, at: Position) -> bool;
    fn selection(&self) -> Selection;
    fn columns(&self) -> Vec<Offered> {
        Vec::new()
    }
    /// The work of writing out all its rows, in their order.
    fn export(&self, format: Export) -> Exporter;
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, data: &Data);
    /// What the line above it says of what was drawn.
    fn caption(&self) -> Line {
        Line::new()
    }
    fn hints(&self, keys: &Keymap) -> Vec<Hint>;
    /// How many rows the filter has left, and of how many.
    fn count(&self) -> Option<(usize, usize)>;
}

//! The views, and what they all draw from.

mod activity;
mod details;
mod drift;
mod overview;
mod projects;
mod resources;
mod rollouts;
mod table;
mod versions;

use std::any::Any;
use std::sync::Arc;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

pub use details::Details;

use super::analyst::Analysis;
use super::dialog::Form;
use super::keymap::{Action, Hint};
use super::paint;
use crate::change::{ChangeId, History};
use crate::fleet::{Filter, ResourceId};
use crate::report::{Block, Tone, lay_out};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::VariantArray)]
pub enum View {
    Overview,
    Clusters,
    Pools,
    Versions,
    Settings,
    Drift,
    Operations,
    Rollouts,
    Projects,
    History,
    /// The two marked resources side by side. It has no tab.
    Diff,
}

/// Everything that a view may show.
#[derive(Clone)]
pub struct Data {
    pub fleet: Arc<Analysis>,
    pub with_expected: bool,
    pub rollouts: Vec<Arc<crate::change::rollout::Rollout>>,
    /// To compare, or to roll a change out to.
    pub marked: Vec<ResourceId>,
    pub filter: Filter,
    pub history: Result<Arc<History>, String>,
    pub extra_columns: Vec<String>,
    pub now: Timestamp,
}

/// What the selected row stands for.
#[derive(Default)]
pub struct Selection {
    pub resource: Option<ResourceId>,
    /// The row's own fix, where it is a finding or a difference. Otherwise `f` takes the resource's.
    pub fix: Option<Option<Form>>,
    pub change: Option<ChangeId>,
    pub rollout: Option<ChangeId>,
    /// Where the row is a finding.
    pub rule: Option<&'static str>,
    /// A view that Enter goes to, and the row to select there.
    pub link: Option<(View, String)>,
}

/// A pane's rows, in a form that only it knows.
pub type Arranged = Box<dyn Any + Send>;
pub type Work = Box<dyn FnOnce(&Data) -> Arranged + Send>;

pub trait Pane {
    /// The work of making its rows, which may be done on another thread.
    fn arrange(&self) -> Work;
    /// Takes what that work made, and gives back what it replaces.
    fn accept(&mut self, rows: Arranged) -> Arranged;
    /// Returns whether the rows must be arranged again.
    fn act(&mut self, action: Action) -> bool;
    fn select(&mut self, _key: &str) {}
    fn selection(&self) -> Selection;
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, data: &Data);
    fn hints(&self) -> Vec<Hint>;
    /// How many rows the filter has left, and of how many.
    fn count(&self) -> Option<(usize, usize)>;
}

impl View {
    pub const TABS: &[Self] = <Self as strum::VariantArray>::VARIANTS.split_last().unwrap().1;

    pub fn pane(self) -> Box<dyn Pane> {
        match self {
            Self::Overview => Box::<overview::Overview>::default(),
            Self::Clusters => resources::clusters().pane(),
            Self::Pools => resources::pools().pane(),
            Self::Versions => versions::versions().pane(),
            Self::Settings => resources::settings().pane(),
            Self::Drift => drift::drift().pane(),
            Self::Diff => drift::side_by_side().pane(),
            Self::Operations => activity::operations().pane(),
            Self::Rollouts => rollouts::rollouts().pane(),
            Self::Projects => projects::projects().pane(),
            Self::History => activity::history().pane(),
        }
    }
}

/// Draws a titled pane about the selection at the bottom of `area`, and returns what is left above it.
fn preview(buffer: &mut Buffer, area: Rect, wanted: u16, about: Option<(String, Vec<Block>)>) -> Rect {
    let height = if area.height < 14 { 0 } else { (wanted + area.height / 10).min(area.height / 3) };
    let [above, pane] = area.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]));
    let Some((title, blocks)) = about else { return area };
    paint::rule(buffer, pane, &title);
    let (mut lines, room) =
        (lay_out(&blocks, usize::from(area.width).saturating_sub(1)), usize::from(height).saturating_sub(1));
    if let Some(last) = room.checked_sub(1).filter(|_| lines.len() > room) {
        lines[last].push(Tone::Dim.of(" …"));
    }
    paint::lines(buffer, paint::below(pane, 1), &lines);
    above
}

/// Why a view has no rows, and what to do next. It never says "none" about what could not be read.
fn nothing_here(what: &str, data: &Data, hidden_by_filter: bool) -> Vec<Block> {
    let snapshot = &data.fleet.snapshot;
    let first = match () {
        _ if hidden_by_filter => format!("No {what} match the filter. Esc clears it."),
        _ if snapshot.is_loading() => "Reading the fleet…".into(),
        _ if snapshot.is_partial() => {
            format!("No {what} in what could be read. P shows each project; Ctrl-R tries again.")
        }
        _ if snapshot.projects.is_empty() => {
            "No project was found. Check --project, --folder or --from.".into()
        }
        _ => format!("No {what} in {}.", crate::text::count(snapshot.projects.len(), "project")),
    };
    let problems =
        snapshot.problems().take(5).map(|problem| Block::Item(Tone::Bad.of("✖"), Tone::Plain.of(problem)));
    [Block::Text(Tone::Plain.of("")), Block::Text(Tone::Plain.of(first))]
        .into_iter()
        .chain(problems)
        .collect()
}

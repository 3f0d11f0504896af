//! The views, and what they all draw from.

mod activity;
mod details;
mod drift;
mod outline;
mod overview;
mod projects;
mod resources;
mod rollouts;
mod table;
mod versions;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};

pub use details::Details;

use super::actions::{Action, Export};
use super::analyst::Analysis;
use super::chooser::Offered;
use super::dialog::Form;
use super::keymap::{Hint, Keymap};
use super::paint;
use crate::change::{ChangeId, History};
use crate::config::ColumnChoice;
use crate::fleet::{Filter, ResourceId};
use crate::report::{Block, Column, Tone, formats, lay_out};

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
    /// By view.
    pub columns: BTreeMap<String, ColumnChoice>,
    pub keys: Arc<Keymap>,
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
pub type Exporter = Box<dyn FnOnce(&Data) -> Result<String, String> + Send>;

pub trait Pane {
    /// The work of making its rows, which may be done on another thread.
    fn arrange(&self) -> Work;
    /// Takes what that work made, and gives back what it replaces.
    fn accept(&mut self, rows: Arranged) -> Arranged;
    /// Returns whether the rows must be arranged again.
    fn act(&mut self, action: Action) -> bool;
    fn select(&mut self, _key: &str) {}
    /// Selects the row there. Returns whether it was selected already.
    fn click(&mut self, at: Position) -> bool;
    fn selection(&self) -> Selection;
    fn columns(&self) -> Vec<Offered> {
        Vec::new()
    }
    /// The work of writing out all its rows, in their order.
    fn export(&self, format: Export) -> Exporter;
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, data: &Data);
    fn hints(&self, keys: &Keymap) -> Vec<Hint>;
    /// How many rows the filter has left, and of how many.
    fn count(&self) -> Option<(usize, usize)>;
}

impl View {
    pub const TABS: &[Self] = <Self as strum::VariantArray>::VARIANTS.split_last().unwrap().1;

    /// Its name in what is remembered.
    pub fn id(self) -> String {
        self.to_string().to_lowercase()
    }

    pub fn pane(self) -> Box<dyn Pane> {
        match self {
            Self::Overview => Box::<overview::Overview>::default(),
            Self::Clusters => resources::clusters().pane(self),
            Self::Pools => resources::pools().pane(self),
            Self::Versions => versions::versions().pane(self),
            Self::Settings => resources::settings().pane(self),
            Self::Drift => drift::drift().pane(self),
            Self::Diff => drift::side_by_side().pane(self),
            Self::Operations => activity::operations().pane(self),
            Self::Rollouts => rollouts::rollouts().pane(self),
            Self::Projects => projects::projects().pane(self),
            Self::History => activity::history().pane(self),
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
    let (snapshot, key) = (&data.fleet.snapshot, |action| data.keys.key(action));
    let first = match () {
        _ if hidden_by_filter => {
            format!("No {what} match the filter. Press {} to clear it.", key(Action::Back))
        }
        _ if snapshot.is_loading() => {
            format!("Reading the fleet… {} shows each project.", key(Action::Show(View::Projects)))
        }
        _ if snapshot.is_partial() => {
            format!(
                "No {what} in what could be read. {} shows each project, and {} tries again. `fleetglass doctor` checks your access.",
                key(Action::Show(View::Projects)),
                key(Action::Refresh)
            )
        }
        _ if snapshot.projects.is_empty() => {
            "No project was found. Check --project, --folder or --from.".into()
        }
        _ => format!(
            "No {what} in {}. To watch others, start with --project or --folder, or press {} for a context.",
            crate::text::count(snapshot.projects.len(), "project"),
            key(Action::Contexts)
        ),
    };
    let problems =
        snapshot.problems().take(5).map(|problem| Block::Item(Tone::Bad.of("✖"), Tone::Plain.of(problem)));
    [Block::Text(Tone::Plain.of("")), Block::Text(Tone::Plain.of(first))]
        .into_iter()
        .chain(problems)
        .collect()
}

/// Data formats have every field. Markdown is for people, and has the columns that `is_shown` accepts.
fn exported<R>(
    format: Export,
    columns: &[Column<R>],
    rows: &[R],
    is_shown: impl Fn(&Column<R>) -> bool,
    now: Timestamp,
) -> Result<String, String> {
    match format {
        Export::Csv => formats::csv(columns, rows),
        Export::Json => formats::json(&formats::objects(columns, rows)),
        Export::Markdown => Ok(formats::markdown(
            &columns.iter().filter(|column| is_shown(column)).collect::<Vec<_>>(),
            rows,
            now,
        )),
    }
}

//! This module builds the Overview's list from headings, rows and collapsible groups.

use std::collections::BTreeSet;

use crate::checks::Story;
use crate::fleet::ResourceId;
use crate::job::JobId;
use crate::report::{Block, Cell, Tone};
use crate::text;

/// The number of rows that a collapsed group shows.
pub const FOLD_AFTER: usize = 4;

/// Holds one line of the Overview's list.
#[derive(Clone, Default)]
pub struct Row {
    /// Empty for a heading, which can't be selected.
    pub key: String,
    pub mark: Cell,
    pub kind: Cell,
    pub place: String,
    pub text: Cell,
    pub target: Target,
    /// The preview's title and body.
    pub about: (String, Vec<Block>),
}

/// Identifies what a row refers to, and so what the keys act on.
#[derive(Clone, Default)]
pub enum Target {
    #[default]
    Nothing,
    Resource(ResourceId),
    /// Related findings, with the key of their row in the Pending view, if there is one.
    Story(Story, Option<String>),
    Project(String),
    /// A job, with the key of its row in the Rollouts view.
    Job(JobId, String),
    Fold(String),
}

impl Row {
    pub fn event(key: String, mark: Cell, kind: String, on: Option<&ResourceId>, text: String) -> Self {
        Self {
            key,
            kind: Cell::plain(&kind),
            place: on.map(ResourceId::short).unwrap_or_default(),
            target: on.cloned().map_or(Target::Nothing, Target::Resource),
            about: (
                text::join(on, ""),
                vec![Block::Item(mark.clone(), Cell::plain(format!("{kind}: {text}")))],
            ),
            text: Cell::plain(text),
            mark,
        }
    }

    pub fn resource(&self) -> Option<ResourceId> {
        match &self.target {
            Target::Resource(id) => Some(id.clone()),
            Target::Story(story, _) => Some(story.place()),
            _ => None,
        }
    }
}

/// Collects the rows of the Overview's list, section by section.
pub struct Outline {
    pub rows: Vec<Row>,
    /// The names of the groups that show all their rows.
    pub unfolded: BTreeSet<String>,
}

impl Outline {
    pub fn heading(&mut self, title: impl ToString) {
        if !self.rows.is_empty() {
            self.rows.push(Row::default());
        }
        self.rows.push(Row { text: Tone::Strong.of(title), ..Row::default() });
    }

    /// Adds a row that expands or collapses a group, and returns whether the group is expanded.
    pub fn fold(&mut self, name: &str, text: String, about: &str) -> bool {
        let is_open = self.unfolded.contains(name);
        let blocks =
            vec![Block::Text(Cell::plain(about)), Block::Text(Tone::Dim.of("Open it to fold or unfold it."))];
        self.rows.push(Row {
            key: format!("fold {name}"),
            mark: Tone::Dim.of(if is_open { "▾" } else { "▸" }),
            kind: Tone::Dim.of(name),
            text: Tone::Dim.of(text),
            target: Target::Fold(name.into()),
            about: (name.into(), blocks),
            ..Row::default()
        });
        is_open
    }

    /// Adds the first few rows, and a toggle for the rest. Collapsed rows are never built.
    pub fn group<T>(&mut self, name: &str, about: &str, items: &[T], first: usize, row: impl Fn(&T) -> Row) {
        let first = if first > 0 && items.len() == first + 1 { items.len() } else { first.min(items.len()) };
        self.rows.extend(items[..first].iter().map(&row));
        if let rest @ [_, ..] = &items[first..] {
            let text = if first == 0 {
                format!("{} · {about}", rest.len())
            } else {
                format!("{} more", rest.len())
            };
            if self.fold(name, text, about) {
                self.rows.extend(rest.iter().map(row));
            }
        }
    }
}

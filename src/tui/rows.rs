//! A table's rows in their order, ready to draw. Making them is the costly part of a view.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use rayon::prelude::*;
use serde_json::Value;

use super::grouping::Group;
use crate::config::ColumnChoice;
use crate::fleet::{Version, plain};
use crate::report::{Column, DATA_ONLY, Line};

/// No row's key starts with it.
const HEADING: char = '\0';

/// Fewer rows than this are not worth sharing among threads.
pub const ROWS_A_THREAD: usize = 2048;

/// A column's key, and whether the order is descending.
pub type Sort = Option<(String, bool)>;

pub struct Rows<R> {
    pub columns: Vec<Column<R>>,
    /// The key and the title of every column, hidden ones too.
    pub titles: Vec<(String, String)>,
    pub rows: Vec<R>,
    /// Each with what its heading says after its name.
    pub groups: Vec<(Group, Line)>,
    /// What is on each line. Empty if there are no groups.
    lines: Vec<Entry>,
    /// A hash of each row's key, so that the selection is found again without making the keys.
    hashes: Vec<u64>,
    key: fn(&R) -> String,
}

/// A line of a table, by its place among the groups or the rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Heading(usize),
    Row(usize),
}

#[derive(PartialEq, PartialOrd)]
enum SortKey {
    Number(f64),
    Version(Version),
    Text(String),
}

fn sort_key(value: Value) -> Option<SortKey> {
    if let Some(number) = value.as_f64() {
        return Some(SortKey::Number(number));
    }
    let text = Some(plain(&value)).filter(|text| !text.is_empty())?;
    let number = text.parse().ok().filter(|number: &f64| number.is_finite()).map(SortKey::Number);
    Some(number.or_else(|| text.parse().ok().map(SortKey::Version)).unwrap_or(SortKey::Text(text)))
}

fn hash(key: &str) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(key)
}

pub fn sorted<R: Send>(columns: &[Column<R>], rows: Vec<R>, sort: Sort) -> Vec<R> {
    let by = sort.and_then(|(key, down)| Some((columns.iter().find(|column| column.key == key)?, down)));
    let Some((column, descending)) = by else { return rows };
    let mut keyed: Vec<_> = rows
        .into_par_iter()
        .with_min_len(ROWS_A_THREAD)
        .map(|row| (sort_key(column.value(&row)), row))
        .collect();
    // Unknown values go last either way.
    keyed.sort_by(|(a, _), (b, _)| match (a, b) {
        (Some(a), Some(b)) => {
            if descending { b.partial_cmp(a) } else { a.partial_cmp(b) }.unwrap_or(Ordering::Equal)
        }
        _ => a.is_none().cmp(&b.is_none()),
    });
    keyed.into_iter().map(|(_, row)| row).collect()
}

impl<R> Rows<R> {
    /// `rows` are in their order.
    pub fn new(
        mut columns: Vec<Column<R>>,
        mut rows: Vec<R>,
        key: fn(&R) -> String,
        choice: Option<&ColumnChoice>,
    ) -> Self
    where
        R: Send,
    {
        columns.retain(|column| column.rank != DATA_ONLY);
        let titles = columns.iter().map(|column| (column.key.clone(), column.title.clone())).collect();
        columns.retain_mut(|column| {
            let chosen = choice.and_then(|choice| choice.get(&column.key)).copied();
            column.rank = if chosen == Some(true) { 0 } else { column.rank };
            chosen != Some(false)
        });
        let hashes = rows.par_iter_mut().with_min_len(ROWS_A_THREAD).map(|row| hash(&key(row))).collect();
        Self { columns, titles, hashes, rows, key, groups: Vec::new(), lines: Vec::new() }
    }

    /// Leaves out the rows of the groups with these names.
    pub fn fold(&mut self, folded: &BTreeSet<String>) {
        let lines = |(place, (group, _)): (usize, &(Group, _))| {
            let shown = if folded.contains(&group.name) { 0..0 } else { group.members.clone() };
            [Entry::Heading(place)].into_iter().chain(shown.map(Entry::Row))
        };
        self.lines = self.groups.iter().enumerate().flat_map(lines).collect();
    }

    pub fn length(&self) -> usize {
        if self.groups.is_empty() { self.rows.len() } else { self.lines.len() }
    }

    pub fn entry(&self, line: usize) -> Option<Entry> {
        if self.groups.is_empty() {
            (line < self.rows.len()).then_some(Entry::Row(line))
        } else {
            self.lines.get(line).copied()
        }
    }

    pub fn is_open_heading(&self, line: usize) -> bool {
        matches!((self.entry(line), self.entry(line + 1)), (Some(Entry::Heading(_)), Some(Entry::Row(_))))
    }

    /// The row that is on a line, or all those of the group.
    pub fn members(&self, line: usize) -> &[R] {
        match self.entry(line) {
            Some(Entry::Row(row)) => &self.rows[row..=row],
            Some(Entry::Heading(group)) => &self.rows[self.groups[group].0.members.clone()],
            None => &[],
        }
    }

    pub fn key_at(&self, line: usize) -> Option<String> {
        Some(match self.entry(line)? {
            Entry::Row(row) => (self.key)(&self.rows[row]),
            Entry::Heading(group) => format!("{HEADING}{}", self.groups[group].0.name),
        })
    }

    /// A row that is folded away is found at its heading.
    pub fn find(&self, key: &str) -> Option<usize> {
        let line = |entry| self.lines.iter().position(|other| *other == entry);
        let heading = |is_it: &dyn Fn(&Group) -> bool| {
            line(Entry::Heading(self.groups.iter().position(|(group, _)| is_it(group))?))
        };
        if let Some(name) = key.strip_prefix(HEADING) {
            return heading(&|group| group.name == name);
        }
        let wanted = hash(key);
        let row = self
            .hashes
            .iter()
            .zip(&self.rows)
            .position(|(hash, row)| *hash == wanted && (self.key)(row) == key)?;
        if self.groups.is_empty() {
            return Some(row);
        }
        line(Entry::Row(row)).or_else(|| heading(&|group| group.members.contains(&row)))
    }
}

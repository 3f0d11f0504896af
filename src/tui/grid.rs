//! The one table under every table view: sorting, a selection that follows its row, and fitting columns to the width.

use std::cmp::Ordering;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use serde_json::Value;

use super::keymap::Action;
use super::paint;
use crate::fleet::{Version, plain};
use crate::report::{Cell, Column, DATA_ONLY, Tone};

const GAP: usize = 2;
/// The mark before each row, with a space on both sides.
const GUTTER: usize = 3;
/// Widths come from this many rows and the visible ones, so that they neither jump nor cost much.
const SAMPLE: usize = 100;
/// Columns that stay put when the rest scroll sideways.
const FROZEN: usize = 2;
const NARROWEST: usize = 8;

pub struct Grid<R> {
    columns: Vec<Column<R>>,
    rows: Vec<R>,
    key: fn(&R) -> String,
    cursor: usize,
    /// Whether the user has acted on the selection. Until then it stays on top while projects arrive.
    pub touched: bool,
    offset: usize,
    page: usize,
    /// A column's key, and whether the order is descending.
    sort: Option<(String, bool)>,
    /// For a matrix that scrolls sideways: how many columns are scrolled away.
    sideways: Option<usize>,
    /// Each column's width in full and in brief.
    widths: Vec<(usize, usize)>,
    /// The columns that were last drawn.
    shown: Vec<usize>,
}

#[derive(PartialEq, PartialOrd)]
enum SortKey {
    Number(f64),
    Version(Version),
    Text(String),
}

fn sort_key(value: Value) -> Option<SortKey> {
    let text = Some(plain(&value)).filter(|text| !text.is_empty())?;
    let number = text.parse().ok().filter(|number: &f64| number.is_finite()).map(SortKey::Number);
    Some(number.or(text.parse().ok().map(SortKey::Version)).unwrap_or(SortKey::Text(text)))
}

impl<R> Grid<R> {
    pub fn new(key: fn(&R) -> String, scrolls_sideways: bool) -> Self {
        let (columns, rows, widths, shown) = Default::default();
        Self {
            columns,
            rows,
            key,
            cursor: 0,
            touched: false,
            offset: 0,
            page: 1,
            sort: None,
            sideways: scrolls_sideways.then_some(0),
            widths,
            shown,
        }
    }

    pub fn selected(&self) -> Option<&R> {
        self.rows.get(self.cursor)
    }

    pub fn rows(&self) -> &[R] {
        &self.rows
    }

    /// `arriving` says that projects are still coming in.
    pub fn fill(&mut self, mut columns: Vec<Column<R>>, rows: Vec<R>, arriving: bool) {
        let followed = self.selected().map(self.key).filter(|_| self.touched || !arriving);
        columns.retain(|column| column.rank != DATA_ONLY);
        (self.columns, self.rows) = (columns, rows);
        self.widths.clear();
        self.shown.clear();
        self.order(followed);
    }

    pub fn select(&mut self, key: &str) {
        self.cursor = self.rows.iter().position(|row| (self.key)(row) == key).unwrap_or(self.cursor);
        self.touched = true;
    }

    fn order(&mut self, followed: Option<String>) {
        let sorted_by = self
            .sort
            .as_ref()
            .and_then(|(key, down)| Some((self.columns.iter().find(|c| c.key == *key)?, *down)));
        if let Some((column, descending)) = sorted_by {
            let mut keyed: Vec<_> =
                self.rows.drain(..).map(|row| (sort_key(column.value(&row)), row)).collect();
            // Unknown values go last either way.
            keyed.sort_by(|(a, _), (b, _)| match (a, b) {
                (Some(a), Some(b)) => {
                    if descending { b.partial_cmp(a) } else { a.partial_cmp(b) }.unwrap_or(Ordering::Equal)
                }
                _ => a.is_none().cmp(&b.is_none()),
            });
            self.rows.extend(keyed.into_iter().map(|(_, row)| row));
        }
        let found = followed.map(|key| self.rows.iter().position(|row| (self.key)(row) == key));
        self.cursor =
            found.map_or(0, |found| found.unwrap_or(self.cursor)).min(self.rows.len().saturating_sub(1));
    }

    pub fn act(&mut self, action: Action) {
        self.touched = true;
        let sorted = self
            .sort
            .as_ref()
            .and_then(|(key, _)| self.shown.iter().position(|i| self.columns[*i].key == *key));
        let key_at = |place: usize| {
            self.shown.get(place % self.shown.len().max(1)).map(|i| self.columns[*i].key.clone())
        };
        match action {
            Action::Move(motion) => {
                return self.cursor = motion.apply(self.cursor, self.rows.len(), self.page);
            }
            Action::Left => return self.sideways = self.sideways.map(|n| n.saturating_sub(1)),
            Action::Right => {
                return self.sideways = self.sideways.map(|n| {
                    n + usize::from(self.shown.last().is_some_and(|last| last + 1 < self.columns.len()))
                });
            }
            Action::Sort => self.sort = key_at(sorted.map_or(0, |place| place + 1)).map(|key| (key, false)),
            Action::Reverse => {
                self.sort =
                    self.sort.clone().map(|(key, down)| (key, !down)).or(key_at(0).map(|key| (key, true)))
            }
            _ => return,
        }
        self.order(self.selected().map(self.key));
    }

    fn title(&self, column: &Column<R>) -> String {
        match &self.sort {
            Some((key, down)) if *key == column.key => {
                format!("{}{}", column.title, if *down { "▼" } else { "▲" })
            }
            _ => column.title.clone(),
        }
    }

    /// The columns to draw with their widths. Optional ones go first, then long forms, then the
    /// rest by rank; what is still too wide is cut.
    fn fit(&self, room: usize) -> Vec<(usize, usize)> {
        let total = |fitted: &[(usize, usize)]| {
            fitted.iter().map(|(_, width)| width + GAP).sum::<usize>().saturating_sub(GAP)
        };
        let full = self.widths.iter().map(|(full, _)| *full).enumerate();
        if let Some(skipped) = self.sideways {
            let mut fitted: Vec<_> = full
                .filter(|(i, _)| *i < FROZEN || *i >= FROZEN + skipped)
                .map(|(i, width)| (i, width.min(24)))
                .collect();
            while fitted.len() > FROZEN + 1 && total(&fitted) + GAP > room {
                fitted.pop();
            }
            return fitted;
        }
        let mut fitted: Vec<_> = full.map(|(i, width)| (i, width.min(48))).collect();
        let drop_from = |fitted: &mut Vec<(usize, usize)>, rank: u8| {
            while total(fitted) > room {
                let ranks = fitted.iter().map(|(i, _)| self.columns[*i].rank).enumerate();
                let Some((place, _)) = ranks.filter(|(_, own)| *own >= rank).max_by_key(|(_, own)| *own)
                else {
                    break;
                };
                fitted.remove(place);
            }
        };
        let squeeze = |fitted: &mut Vec<(usize, usize)>, least: usize| {
            while total(fitted) > room {
                let Some(widest) =
                    fitted.iter_mut().filter(|(_, width)| *width > least).max_by_key(|(_, width)| *width)
                else {
                    break;
                };
                widest.1 -= 1;
            }
        };
        drop_from(&mut fitted, 3);
        if total(&fitted) > room {
            fitted.iter_mut().for_each(|(i, width)| *width = self.widths[*i].1.min(*width));
        }
        drop_from(&mut fitted, 2);
        squeeze(&mut fitted, 2 * NARROWEST);
        drop_from(&mut fitted, 1);
        squeeze(&mut fitted, NARROWEST);
        // Any room left over goes to the columns that were cut.
        for place in 0..fitted.len() {
            let (spare, (i, width)) = (room.saturating_sub(total(&fitted)), fitted[place]);
            let (full, brief) = self.widths[i];
            fitted[place].1 = if width + spare >= full { full } else { brief.min(width + spare).max(width) };
        }
        fitted
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, now: Timestamp, mark: impl Fn(&R) -> Cell) {
        self.page = usize::from(area.height).saturating_sub(1);
        self.offset = paint::scrolled(self.offset, self.cursor, self.rows.len(), self.page);
        let cells_of = |row: &R| self.columns.iter().map(|column| column.cell(row, now)).collect::<Vec<_>>();
        let visible: Vec<Vec<Cell>> =
            self.rows.iter().skip(self.offset).take(self.page).map(cells_of).collect();
        let header: Vec<Cell> =
            self.columns.iter().map(|column| Tone::Strong.of(self.title(column))).collect();
        let sample: Vec<_> =
            self.rows.iter().take(if self.widths.is_empty() { SAMPLE } else { 0 }).map(cells_of).collect();
        self.widths.resize(self.columns.len(), (0, 0));
        for cells in [&header].into_iter().chain(&visible).chain(&sample) {
            for (cell, (full, brief)) in cells.iter().zip(&mut self.widths) {
                (*full, *brief) = (cell.width().max(*full), cell.briefly().width().max(*brief));
            }
        }

        let fitted = self.fit(usize::from(area.width).saturating_sub(GUTTER + 1));
        self.shown = fitted.iter().map(|(i, _)| *i).collect();
        let marks = self.rows.iter().skip(self.offset).map(mark);
        for (y, (cells, mark)) in
            [(&header, Cell::default())].into_iter().chain(visible.iter().zip(marks)).enumerate()
        {
            let (line, mut x) = (paint::row(area, y), GUTTER);
            paint::line(buffer, line, &[Cell::plain(" "), mark]);
            for (i, width) in &fitted {
                let slot = Rect { x: area.x.saturating_add(x as u16), width: *width as u16, ..line }
                    .intersection(line);
                paint::line(
                    buffer,
                    slot,
                    &[if *width < self.widths[*i].0 { cells[*i].briefly() } else { cells[*i].clone() }],
                );
                x += width + GAP;
            }
            if y > 0 && self.offset + y - 1 == self.cursor {
                paint::highlight(buffer, line);
            }
        }
        if let Some(skipped) = self.sideways {
            let more = self.shown.last().is_some_and(|last| last + 1 < self.columns.len());
            let arrows = format!("{}{}", if skipped > 0 { "‹" } else { "" }, if more { "›" } else { "" });
            paint::line_right(buffer, paint::row(area, 0), &[Tone::Busy.of(arrows)]);
        }
    }
}

//! The one table under every table view: a selection that follows its row, and fitting columns to the width.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::actions::Action;
use super::chooser::Offered;
use super::paint;
use super::rows::{Rows, Sort};
use crate::report::{Cell, Column, Tone};

const GAP: usize = 2;
/// The mark before each row, with a space on both sides.
const GUTTER: usize = 3;
/// Widths come from this many rows and the visible ones, so that they neither jump nor cost much.
const SAMPLE: usize = 100;
/// Columns that stay put when the rest scroll sideways.
const FROZEN: usize = 2;
const NARROWEST: usize = 8;

pub struct Grid<R> {
    table: Rows<R>,
    cursor: usize,
    /// Whether the user has acted on the selection. Until then it stays on top while projects arrive.
    pub touched: bool,
    offset: usize,
    page: usize,
    /// Where the rows were last drawn.
    body: Rect,
    sort: Sort,
    /// For a matrix that scrolls sideways: how many columns are scrolled away.
    sideways: Option<usize>,
    /// Each column's width in full and in brief.
    widths: Vec<(usize, usize)>,
    /// The columns that were last drawn.
    shown: Vec<usize>,
}

impl<R> Grid<R> {
    pub fn new(key: fn(&R) -> String, scrolls_sideways: bool) -> Self {
        let (widths, shown) = Default::default();
        Self {
            table: Rows::new(Vec::new(), Vec::new(), key, None, None),
            body: Rect::ZERO,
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
        self.table.rows.get(self.cursor)
    }

    pub fn rows(&self) -> &[R] {
        &self.table.rows
    }

    pub fn sort(&self) -> Sort {
        self.sort.clone()
    }

    /// Gives back the old rows. `arriving` says that projects are still coming in.
    pub fn fill(&mut self, table: Rows<R>, arriving: bool) -> Rows<R> {
        let followed = self.table.key_at(self.cursor).filter(|_| self.touched || !arriving);
        let found = followed.map_or(0, |key| table.find(&key).unwrap_or(self.cursor));
        self.cursor = found.min(table.rows.len().saturating_sub(1));
        self.widths.clear();
        if !table.columns.iter().map(|column| &column.key).eq(self
            .table
            .columns
            .iter()
            .map(|column| &column.key))
        {
            self.shown.clear();
        }
        std::mem::replace(&mut self.table, table)
    }

    pub fn select(&mut self, key: &str) {
        (self.cursor, self.touched) = (self.table.find(key).unwrap_or(self.cursor), true);
    }

    /// Returns whether that row was selected already.
    pub fn click(&mut self, at: Position) -> bool {
        let row = self.offset + usize::from(at.y.saturating_sub(self.body.y));
        self.touched = true;
        self.body.contains(at)
            && row < self.table.rows.len()
            && std::mem::replace(&mut self.cursor, row) == row
    }

    pub fn columns(&self) -> Vec<Offered> {
        let is_on_screen = |key: &str| match self.sideways {
            Some(_) => self.table.columns.iter().any(|column| column.key == key),
            None => self.shown.iter().any(|i| self.table.columns[*i].key == key),
        };
        let offer = |(key, title): &(String, String)| Offered {
            key: key.clone(),
            title: title.clone(),
            is_on_screen: is_on_screen(key),
        };
        self.table.titles.iter().map(offer).collect()
    }

    /// Returns whether the order has changed.
    pub fn act(&mut self, action: Action) -> bool {
        self.touched = true;
        let sorted = self
            .sort
            .as_ref()
            .and_then(|(key, _)| self.shown.iter().position(|i| self.table.columns[*i].key == *key));
        let key_at = |place: usize| {
            self.shown.get(place % self.shown.len().max(1)).map(|i| self.table.columns[*i].key.clone())
        };
        let has_more = self.shown.last().is_some_and(|last| last + 1 < self.table.columns.len());
        match action {
            Action::Move(motion) => self.cursor = motion.apply(self.cursor, self.table.rows.len(), self.page),
            Action::Left => self.sideways = self.sideways.map(|n| n.saturating_sub(1)),
            Action::Right => self.sideways = self.sideways.map(|n| n + usize::from(has_more)),
            Action::Sort => self.sort = key_at(sorted.map_or(0, |place| place + 1)).map(|key| (key, false)),
            Action::Reverse => {
                self.sort =
                    self.sort.clone().map(|(key, down)| (key, !down)).or(key_at(0).map(|key| (key, true)))
            }
            _ => {}
        }
        matches!(action, Action::Sort | Action::Reverse)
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
                let ranks = fitted.iter().map(|(i, _)| self.table.columns[*i].rank).enumerate();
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
        drop_from(&mut fitted, 5);
        if total(&fitted) > room {
            fitted.iter_mut().for_each(|(i, width)| *width = self.widths[*i].1.min(*width));
        }
        drop_from(&mut fitted, 2);
        squeeze(&mut fitted, 2 * NARROWEST);
        drop_from(&mut fitted, 1);
        squeeze(&mut fitted, NARROWEST);
        // Any room left over goes to the columns that were cut, first to those that lost most.
        let mut places: Vec<usize> = (0..fitted.len()).collect();
        places.sort_by_key(|place| std::cmp::Reverse(self.widths[fitted[*place].0].0 - fitted[*place].1));
        for place in places {
            let (spare, (i, width)) = (room.saturating_sub(total(&fitted)), fitted[place]);
            let (full, brief) = self.widths[i];
            fitted[place].1 = if width + spare >= full { full } else { brief.min(width + spare).max(width) };
        }
        fitted
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, now: Timestamp, mark: impl Fn(&R) -> Cell) {
        self.body = paint::below(area, 1);
        self.page = self.body.height.into();
        self.offset = paint::scrolled(self.offset, self.cursor, self.table.rows.len(), self.page);
        let cells_of =
            |row: &R| self.table.columns.iter().map(|column| column.cell(row, now)).collect::<Vec<_>>();
        let visible: Vec<Vec<Cell>> =
            self.table.rows.iter().skip(self.offset).take(self.page).map(cells_of).collect();
        let header: Vec<Cell> =
            self.table.columns.iter().map(|column| Tone::Strong.of(self.title(column))).collect();
        let sample: Vec<_> = self
            .table
            .rows
            .iter()
            .take(if self.widths.is_empty() { SAMPLE } else { 0 })
            .map(cells_of)
            .collect();
        self.widths.resize(self.table.columns.len(), (0, 0));
        for cells in [&header].into_iter().chain(&visible).chain(&sample) {
            for (cell, (full, brief)) in cells.iter().zip(&mut self.widths) {
                (*full, *brief) = (cell.width().max(*full), cell.briefly().width().max(*brief));
            }
        }

        let fitted = self.fit(usize::from(area.width).saturating_sub(GUTTER + 1));
        self.shown = fitted.iter().map(|(i, _)| *i).collect();
        let marks = self.table.rows.iter().skip(self.offset).map(mark);
        for (y, (cells, mark)) in
            [(&header, Cell::default())].into_iter().chain(visible.iter().zip(marks)).enumerate()
        {
            let (line, mut x) = (paint::row(area, y), GUTTER);
            paint::line(buffer, line, &[Cell::plain(" "), mark]);
            for (i, width) in &fitted {
                let slot = paint::slot(line, x, *width);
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
            let more = self.shown.last().is_some_and(|last| last + 1 < self.table.columns.len());
            let arrows = format!("{}{}", if skipped > 0 { "‹" } else { "" }, if more { "›" } else { "" });
            paint::line_right(buffer, paint::row(area, 0), &[Tone::Busy.of(arrows)]);
        }
    }
}

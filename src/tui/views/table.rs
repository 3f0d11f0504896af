//! A view that is a table with a preview of its selected row.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::pane::{Arranged, Data, Exporter, Pane, Selection, Work};
use super::parts::{Height, exported, nothing_here, preview};
use crate::report::{Block, Cell, Column, Line, lay_out};
use crate::tui::actions::{Action, Export};
use crate::tui::chooser::Offered;
use crate::tui::grid::Grid;
use crate::tui::keymap::{Hint, Keymap};
use crate::tui::paint;
use crate::tui::rows::{Rows, sorted};
use crate::tui::view::View;

/// What sets one table view apart from the others.
pub struct Table<R> {
    /// What the rows are, in the plural.
    pub what: &'static str,
    /// The rows that pass the filter, and how many there are in all.
    pub rows: fn(&Data) -> (Vec<R>, usize),
    pub columns: fn(&[R], &Data) -> Vec<Column<R>>,
    pub key: fn(&R) -> String,
    pub mark: fn(&R, &Data) -> Cell,
    pub selection: fn(&R) -> Selection,
    pub preview: fn(&R, &Data) -> (String, Vec<Block>),
    pub preview_height: Height,
    /// Lines above the table, for a given width.
    pub banner: fn(&[R], &Data, usize) -> Vec<Line>,
    /// What to say when there are no rows, in place of the usual.
    pub empty: fn(&Data) -> Option<String>,
    pub scrolls_sideways: bool,
    pub actions: &'static [Action],
}

struct TablePane<R> {
    view: View,
    table: Table<R>,
    grid: Grid<R>,
    total: usize,
    /// With the width that it was made for.
    banner: Option<(u16, Vec<Line>)>,
    was_loading: bool,
}

impl<R: Send + 'static> Table<R> {
    pub fn pane(self, view: View) -> Box<dyn Pane> {
        Box::new(TablePane {
            view,
            grid: Grid::new(self.key, self.scrolls_sideways),
            table: self,
            total: 0,
            banner: None,
            was_loading: true,
        })
    }
}

struct Filled<R> {
    rows: Rows<R>,
    total: usize,
    banner: Option<(u16, Vec<Line>)>,
    is_loading: bool,
}

impl<R: Send + 'static> Pane for TablePane<R> {
    fn arrange(&self) -> Work {
        let Table { rows, columns, key, banner, .. } = self.table;
        let (sort, view) = (self.grid.sort(), self.view);
        let width = self.banner.as_ref().map(|(width, _)| *width);
        Box::new(move |data| {
            let (rows, total) = rows(data);
            let banner = width.map(|width| (width, banner(&rows, data, width.into())));
            let rows = Rows::new(columns(&rows, data), rows, key, sort, data.columns.get(&view.id()));
            Box::new(Filled { rows, total, banner, is_loading: data.fleet.snapshot.is_loading() })
        })
    }

    fn accept(&mut self, rows: Arranged) -> Arranged {
        let Ok(filled) = rows.downcast::<Filled<R>>() else { return Box::new(()) };
        let old = self.grid.fill(filled.rows, self.was_loading);
        (self.total, self.banner, self.was_loading) = (filled.total, filled.banner, filled.is_loading);
        Box::new(old)
    }

    fn act(&mut self, action: Action) -> bool {
        self.grid.act(action)
    }

    fn select(&mut self, key: &str) {
        self.grid.select(key);
    }

    fn click(&mut self, at: Position) -> bool {
        self.grid.click(at)
    }

    fn columns(&self) -> Vec<Offered> {
        self.grid.columns()
    }

    fn export(&self, format: Export) -> Exporter {
        let (Table { rows, columns, .. }, sort, shown) = (&self.table, self.grid.sort(), self.grid.columns());
        let (rows, columns) = (*rows, *columns);
        Box::new(move |data| {
            let (rows, _) = rows(data);
            let columns = columns(&rows, data);
            let is_shown =
                |column: &Column<R>| shown.iter().any(|one| one.is_on_screen && one.key == column.key);
            exported(format, &columns, &sorted(&columns, rows, sort), is_shown, data.now)
        })
    }

    fn selection(&self) -> Selection {
        self.grid.selected().map(self.table.selection).unwrap_or_default()
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, data: &Data) {
        let Some(selected) = self.grid.selected() else {
            let own = (self.table.empty)(data)
                .filter(|_| self.total == 0)
                .map(|text| vec![Block::Text(Cell::default()), Block::Text(Cell::plain(text))]);
            let blocks = own.unwrap_or_else(|| nothing_here(self.table.what, data, self.total > 0));
            return paint::lines(buffer, area, &lay_out(&blocks, area.width.into()));
        };
        let height = self.table.preview_height.within(area, self.grid.rows().len());
        let area = preview(buffer, area, height, Some((self.table.preview)(selected, data)));
        self.banner.take_if(|(width, _)| *width != area.width);
        let (_, banner) = self.banner.get_or_insert_with(|| {
            (area.width, (self.table.banner)(self.grid.rows(), data, area.width.into()))
        });
        let banner = &banner[..banner.len().min(usize::from(area.height) / 2)];
        paint::lines(buffer, area, banner);
        self.grid
            .draw(buffer, paint::below(area, banner.len()), data.now, |row| (self.table.mark)(row, data));
    }

    fn hints(&self, keys: &Keymap) -> Vec<Hint> {
        self.table.actions.iter().copied().map(|action| keys.hint(action)).collect()
    }

    fn count(&self) -> Option<(usize, usize)> {
        Some((self.grid.rows().len(), self.total))
    }
}

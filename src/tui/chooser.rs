//! Chooses a view's columns.

use ratatui::Frame;
use ratatui::layout::Rect;

use super::actions::Motion;
use super::paint;
use crate::config::ColumnChoice;
use crate::report::{Cell, Tone};

/// One of a view's columns.
pub struct Offered {
    pub key: String,
    pub title: String,
    pub is_on_screen: bool,
}

#[derive(Default)]
pub struct Chooser {
    cursor: usize,
}

impl Chooser {
    pub fn scroll(&mut self, motion: Motion, columns: &[Offered]) {
        self.cursor = motion.apply(self.cursor, columns.len(), columns.len());
    }

    /// What is on the screen goes, and what is not comes.
    pub fn toggle(&self, columns: &[Offered], choice: &mut ColumnChoice) {
        let is_on = |column: &Offered| choice.get(&column.key).copied().unwrap_or(column.is_on_screen);
        let is_last = columns.iter().filter(|column| is_on(column)).count() == 1;
        if let Some(column) = columns.get(self.cursor).filter(|column| !(is_last && is_on(column))) {
            choice.insert(column.key.clone(), !is_on(column));
        }
    }

    pub fn draw(&self, frame: &mut Frame, over: Rect, columns: &[Offered], choice: Option<&ColumnChoice>) {
        // At the right, so that the table can be seen to change.
        let over = paint::slot(over, usize::from(over.width).saturating_sub(38), 38);
        let inside = paint::popup(frame, over, (36, columns.len()), Cell::plain("Columns"), None);
        let offset = paint::scrolled(0, self.cursor, columns.len(), inside.height.into());
        for (i, column) in columns.iter().enumerate().skip(offset) {
            let (is_on, why) = match (choice.and_then(|choice| choice.get(&column.key)), column.is_on_screen)
            {
                (Some(true), _) => (true, "always"),
                (Some(false), _) => (false, "hidden"),
                (None, true) => (true, ""),
                (None, false) => (false, "no room"),
            };
            let row = paint::row(inside, i - offset);
            paint::line(
                frame.buffer_mut(),
                row,
                &[Tone::Busy.of(if is_on { " [x] " } else { " [ ] " }), Cell::plain(&column.title)],
            );
            paint::line_right(frame.buffer_mut(), row, &[Tone::Dim.of(format!("{why} "))]);
            if i == self.cursor {
                paint::highlight(frame.buffer_mut(), row);
            }
        }
    }
}

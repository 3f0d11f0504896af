//! This module provides a single-line text input.

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use tui_input::backend::crossterm::to_input_request;
use tui_input::{Input, InputRequest};

use super::paint;
use crate::report::Cell;
use crate::text;

/// A `TextBox` holds one line of editable text and its cursor.
#[derive(Clone, Default)]
pub struct TextBox {
    input: Input,
    /// The text is selected, so typing replaces it.
    selected: bool,
}

impl TextBox {
    pub fn new(text: &str, selected: bool) -> Self {
        Self { input: text.into(), selected }
    }

    pub fn text(&self) -> &str {
        self.input.value()
    }

    pub fn press(&mut self, key: KeyEvent) {
        let Some(request) = to_input_request(&Event::Key(key)) else { return };
        let replaces = matches!(request, InputRequest::InsertChar(_))
            || matches!(key.code, KeyCode::Backspace | KeyCode::Delete);
        if std::mem::take(&mut self.selected) && replaces {
            self.input.reset();
        }
        self.input.handle(request);
    }

    /// Inserts pasted text. Line breaks and other control characters in it never act as keys.
    pub fn paste(&mut self, pasted: &str) {
        for letter in text::printable(pasted.trim()).chars().take(2000) {
            self.press(KeyCode::Char(letter).into());
        }
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, focused: bool) {
        if area.is_empty() {
            return;
        }
        let hidden = if focused { self.input.visual_scroll(usize::from(area.width) - 1) } else { 0 };
        let mut passed = 0;
        let is_hidden = |letter: &char| {
            passed += unicode_width::UnicodeWidthChar::width(*letter).unwrap_or(0);
            passed <= hidden
        };
        let shown = Cell::plain(self.text().chars().skip_while(is_hidden).collect::<String>());
        paint::line(frame.buffer_mut(), area, std::slice::from_ref(&shown));
        if focused {
            let column = |width: usize| (area.width - 1).min(width.try_into().unwrap_or(u16::MAX));
            frame.set_cursor_position((
                area.x + column(self.input.visual_cursor().saturating_sub(hidden)),
                area.y,
            ));
            if self.selected {
                paint::highlight(frame.buffer_mut(), Rect { width: column(shown.width()), ..area });
            }
        }
    }
}

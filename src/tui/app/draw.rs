//! This module draws one frame of the dashboard.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};

use super::{App, Overlay};
use crate::report::{Block, Cell, Tone, lay_out};
use crate::tui::actions::Action;
use crate::tui::keymap::Hint;
use crate::tui::{paint, top_bar};

fn static_hints(hints: &[(&str, &'static str)]) -> Vec<Hint> {
    hints.iter().map(|&(key, word)| (key.into(), word)).collect()
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame) {
        if !self.browser.is_large() {
            self.browser.rebuild_rows();
        }
        let messages = self.status.lines(frame.area().width.into(), self.queue.notice(), &self.browser.data);
        let (one, all) = (Constraint::Length(1), Constraint::Length(messages.len() as u16));
        let [header, tabs, body, status, footer] =
            frame.area().layout(&Layout::vertical([one, one, Constraint::Fill(1), all, one]));
        let buffer = frame.buffer_mut();
        top_bar::draw_header(buffer, header, &self.settings, &self.browser.data);
        self.input.tabs = top_bar::draw_tabs(buffer, tabs, self.browser.tab(), &self.browser.data.keys);
        self.browser.draw(buffer, body);
        paint::lines(buffer, status, &messages);
        let hints = self.draw_overlay(frame, tabs.union(body), footer);
        paint::line(frame.buffer_mut(), footer, &paint::hints(&hints, footer.width));
        self.settings.preferences.appearance.apply(frame.buffer_mut());
    }

    /// Returns the hints for whatever has the keyboard.
    fn draw_overlay(&mut self, frame: &mut Frame, over: Rect, footer: Rect) -> Vec<Hint> {
        let columns = self.browser.pane().0.columns();
        let (keys, colour) = (self.browser.data.keys.clone(), self.settings.preferences.colour);
        match &mut self.overlay {
            Some(Overlay::Prompt(prompt)) => {
                prompt.draw(frame, footer, &self.browser.data);
                Vec::new()
            }
            Some(Overlay::Help(help)) => {
                help.draw(frame, over, &self.settings.preferences);
                static_hints(&[("↑↓", "scroll"), ("esc", "close")])
            }
            Some(Overlay::Menu(menu)) => {
                menu.draw(frame, over);
                static_hints(&[("letter", "or enter opens its plan"), ("esc", "close")])
            }
            Some(Overlay::Palette(palette, _)) => {
                palette.draw(frame, over);
                static_hints(&[("enter", "choose"), ("↑↓", "move"), ("esc", "close")])
            }
            Some(Overlay::Columns(chooser)) => {
                chooser.draw(frame, over, &columns, self.browser.data.columns.get(&self.browser.view.id()));
                static_hints(&[("space", "show or hide"), ("r", "reset"), ("esc", "close")])
            }
            Some(Overlay::Confirm(program)) => {
                let (width, caution) =
                    (over.width.min(84), Tone::Warn.of("It makes changes, and no guard looks at them."));
                let lines = lay_out(
                    &[
                        Block::Field("On".into(), Tone::Strong.of(&program.target)),
                        Block::field("Runs", program.command_line()),
                        Block::Text(caution),
                    ],
                    usize::from(width).saturating_sub(4),
                );
                let inner =
                    paint::popup(frame, over, (width, lines.len() + 2), Cell::plain(&program.name), colour);
                paint::lines(frame.buffer_mut(), inner.inner(Margin::new(0, 1)), &lines);
                static_hints(&[("y", "run it"), ("esc", "close")])
            }
            Some(Overlay::Dialog(dialog)) => {
                dialog.draw(frame, over, colour);
                dialog.hints(footer.width)
            }
            None => {
                let mut hints = Vec::new();
                if !self.browser.data.marked.is_empty() {
                    hints.push(keys.hint(Action::ChangeMarked));
                }
                hints.extend(match &self.browser.details {
                    Some(details) => details.hints(&keys),
                    None => self.browser.pane().0.hints(&keys),
                });
                hints.extend([Action::Palette, Action::Help, Action::Quit].map(|action| keys.hint(action)));
                hints
            }
        }
    }
}

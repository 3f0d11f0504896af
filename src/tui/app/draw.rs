//! One frame.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::{App, Overlay, Purpose};
use crate::report::{Block, Cell, Tone, lay_out};
use crate::tui::keymap::{self, Action, Hint};
use crate::tui::{chrome, paint};

impl App {
    pub fn draw(&mut self, frame: &mut Frame) {
        if !self.is_large() {
            self.arrange();
        }
        let has_rows = self.has_rows();
        let width = usize::from(frame.area().width);
        let mut messages = self.tracker.lines(width, self.data.now);
        messages.extend(self.notice.iter().flat_map(|notice| lay_out(&[Block::Text(notice.clone())], width)));
        let failure = self
            .source_failure
            .iter()
            .map(|why| Block::Item(Tone::Bad.of("✖"), Tone::Bad.of(format!("Drift is out of date. {why}"))));
        messages.extend(lay_out(&failure.collect::<Vec<_>>(), width).into_iter().take(2));
        let heights = [
            Constraint::Length(1),
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(messages.len() as u16),
            Constraint::Length(1),
        ];
        let [header, tabs, body, status, footer] = frame.area().layout(&Layout::vertical(heights));

        let buffer = frame.buffer_mut();
        chrome::header(
            buffer,
            header,
            self.settings.label.as_deref(),
            self.settings.policy.read_only.is_some(),
            &self.data,
        );
        chrome::tabs(buffer, tabs, self.view);
        match &mut self.details {
            Some(details) => details.draw(buffer, body, &self.data),
            None if !has_rows => paint::line(buffer, body, &[Tone::Dim.of("─".repeat(width))]),
            None => {
                let (pane, data) = self.pane();
                paint::line(buffer, body, &[Tone::Dim.of("─".repeat(width))]);
                let count = pane.count().map(|(shown, total)| {
                    if data.filter.is_empty() {
                        format!(" {total} ")
                    } else {
                        format!(" {shown} of {total} ")
                    }
                });
                let filter =
                    (!data.filter.is_empty()).then(|| Tone::Busy.of(format!(" / {} ", data.filter.as_str())));
                let summary: Vec<Cell> = filter
                    .into_iter()
                    .chain(count.map(|count| Tone::Dim.of(count)))
                    .chain([Tone::Dim.of("─")])
                    .collect();
                paint::line_right(buffer, body, &summary);
                pane.draw(buffer, paint::below(body, 1), data);
            }
        }
        paint::lines(buffer, status, &messages);

        let over = tabs.union(body);
        let hints: Vec<Hint> = match &mut self.overlay {
            Some(Overlay::Prompt(purpose, input)) => {
                let label = Tone::Busy.of(match purpose {
                    Purpose::Filter(_) => " filter: ",
                    Purpose::Search => " search: ",
                    Purpose::Column => " API path or alias: ",
                });
                let start = footer.width.min(label.width() as u16);
                paint::line(frame.buffer_mut(), footer, &[label]);
                return input.draw(
                    frame,
                    Rect { x: footer.x + start, width: footer.width - start, ..footer },
                    true,
                );
            }
            Some(Overlay::Help(help)) => {
                help.draw(frame, over);
                vec![("↑↓", "scroll"), ("esc", "close")]
            }
            Some(Overlay::Menu(menu)) => {
                menu.draw(frame, over);
                vec![("letter", "or enter opens its plan"), ("esc", "close")]
            }
            Some(Overlay::Dialog(dialog)) => {
                dialog.draw(frame, over);
                dialog.hints()
            }
            None => {
                let own = self
                    .details
                    .as_ref()
                    .map(|details| details.hints())
                    .unwrap_or_else(|| self.pane().0.hints());
                [own, [Action::Help, Action::Quit].map(keymap::hint).into()].concat()
            }
        };
        paint::line(frame.buffer_mut(), footer, &paint::hints(&hints, footer.width));
    }
}

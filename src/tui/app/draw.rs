//! One frame.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};

use super::{App, Overlay, Purpose};
use crate::report::{Block, Cell, Line, Tone, lay_out};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::keymap::Hint;
use crate::tui::{chrome, paint, views};

fn fixed(hints: &[(&str, &'static str)]) -> Vec<Hint> {
    hints.iter().map(|&(key, word)| (key.into(), word)).collect()
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame) {
        if !self.is_large() {
            self.arrange();
        }
        let messages = self.messages(frame.area().width.into());
        let (one, all) = (Constraint::Length(1), Constraint::Length(messages.len() as u16));
        let [header, tabs, body, status, footer] =
            frame.area().layout(&Layout::vertical([one, one, Constraint::Fill(1), all, one]));
        let buffer = frame.buffer_mut();
        chrome::header(buffer, header, &self.settings, &self.data);
        self.tabs = chrome::tabs(buffer, tabs, self.tab(), &self.data.keys);
        let breadcrumb = self.breadcrumb();
        self.is_wide = views::is_wide(body);
        match &mut self.details {
            Some(details) => details.draw(buffer, body, &breadcrumb, &self.data),
            None => self.draw_pane(buffer, body, &breadcrumb),
        }
        paint::lines(buffer, status, &messages);
        let hints = self.draw_overlay(frame, tabs.union(body), footer);
        paint::line(frame.buffer_mut(), footer, &paint::hints(&hints, footer.width));
        self.settings.preferences.appearance.apply(frame.buffer_mut());
    }

    fn messages(&self, width: usize) -> Vec<Line> {
        let mut lines = self.tracker.lines(width, self.data.now);
        lines.extend(
            self.notice.iter().flat_map(|notice| lay_out(&[Block::Text(notice.clone())], width)).take(5),
        );
        let fleet = &self.data.fleet;
        let standing = [
            fleet.totals.failed_login.as_ref().map(|why| format!("{why} What is shown is stale.")),
            self.source_failure.as_ref().map(|why| format!("Drift is out of date. {why}")),
            self.snooze_failure.clone(),
        ];
        for why in standing.into_iter().flatten() {
            lines.extend(
                lay_out(&[Block::Item(Tone::Bad.mark(), Tone::Bad.of(why))], width).into_iter().take(3),
            );
        }
        lines
    }

    fn draw_pane(&mut self, buffer: &mut Buffer, area: Rect, breadcrumb: &str) {
        if !self.has_rows() {
            return paint::rule_between(buffer, area, breadcrumb, &[]);
        }
        let (pane, data) = self.pane();
        pane.draw(buffer, paint::below(area, 1), data);
        let filter = Some(data.filter.as_str()).filter(|filter| !filter.is_empty());
        let count = pane
            .count()
            .map(|(shown, total)| filter.map_or(format!(" {total} "), |_| format!(" {shown} of {total} ")));
        let longest_filter = (usize::from(area.width) / if breadcrumb.is_empty() { 2 } else { 4 }).max(12);
        let summary = [
            (!data.marked.is_empty()).then(|| Tone::Strong.of(format!(" {} marked ", data.marked.len()))),
            filter.map(|filter| Tone::Busy.of(format!(" / {} ", text::shortened(filter, longest_filter)))),
            pane.grouping()
                .and_then(|grouping| grouping.in_words())
                .map(|words| Tone::Dim.of(format!(" {words} "))),
            count.map(|count| Tone::Dim.of(count)),
            Some(Tone::Dim.of("─")),
        ];
        let summary: Line = summary.into_iter().flatten().collect();
        paint::rule_between(buffer, area, breadcrumb, &summary);
        let start = if breadcrumb.is_empty() { 1 } else { Cell::plain(breadcrumb).width() + 4 };
        let room = usize::from(area.width).saturating_sub(start + paint::width(&summary));
        paint::line(buffer, paint::slot(area, start, room), &pane.caption());
    }

    /// Returns the hints for whatever has the keyboard.
    fn draw_overlay(&mut self, frame: &mut Frame, over: Rect, footer: Rect) -> Vec<Hint> {
        let columns = self.pane().0.columns();
        let (keys, colour) = (self.data.keys.clone(), self.settings.preferences.colour);
        match &mut self.overlay {
            Some(Overlay::Prompt(purpose, input)) => {
                let label = Tone::Busy.of(match purpose {
                    Purpose::Filter(_) => " filter: ",
                    Purpose::FilterName if self.data.filter.is_empty() => {
                        " there is no filter to save; forget: @"
                    }
                    Purpose::FilterName => " save the filter as: @",
                    Purpose::Label => " group by the label: ",
                    Purpose::Snooze(_) => " snooze for (such as 4h), and a note: ",
                    Purpose::Search => " search: ",
                    Purpose::Column => " API path or alias: ",
                });
                input.draw(frame, paint::slot(footer, label.width(), usize::MAX), true);
                paint::line(frame.buffer_mut(), footer, &[label]);
                Vec::new()
            }
            Some(Overlay::Help(help)) => {
                help.draw(frame, over, &self.settings.preferences);
                fixed(&[("↑↓", "scroll"), ("esc", "close")])
            }
            Some(Overlay::Menu(menu)) => {
                menu.draw(frame, over);
                fixed(&[("letter", "or enter opens its plan"), ("esc", "close")])
            }
            Some(Overlay::Palette(palette, _)) => {
                palette.draw(frame, over);
                fixed(&[("enter", "choose"), ("↑↓", "move"), ("esc", "close")])
            }
            Some(Overlay::Columns(chooser)) => {
                chooser.draw(frame, over, &columns, self.data.columns.get(&self.view.id()));
                fixed(&[("space", "show or hide"), ("r", "reset"), ("esc", "close")])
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
                let inside =
                    paint::popup(frame, over, (width, lines.len() + 2), Cell::plain(&program.name), colour);
                paint::lines(frame.buffer_mut(), inside.inner(Margin::new(0, 1)), &lines);
                fixed(&[("y", "run it"), ("esc", "close")])
            }
            Some(Overlay::Dialog(dialog)) => {
                dialog.draw(frame, over, colour);
                dialog.hints()
            }
            None => {
                let own = self
                    .details
                    .as_ref()
                    .map(|details| details.hints(&keys))
                    .unwrap_or_else(|| self.pane().0.hints(&keys));
                let for_marks =
                    Vec::from_iter((!self.data.marked.is_empty()).then(|| keys.hint(Action::Each)));
                [
                    for_marks,
                    own,
                    [Action::Palette, Action::Help, Action::Quit].map(|action| keys.hint(action)).into(),
                ]
                .concat()
            }
        }
    }
}

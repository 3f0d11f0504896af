//! Drawing the plan dialog.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Color;

use super::{Dialog, Offered};
use crate::change::Guard;
use crate::report::{Block, Cell, Line, Tone, lay_out};
use crate::text;
use crate::tui::keymap::Hint;
use crate::tui::paint;

const WIDEST: u16 = 104;
/// With fewer lines of the plan than this in view, it doesn't count as seen.
const LEAST_SEEN: usize = 4;

/// With each heading, and the line that it is on.
fn lay_out_sections(page: &[Block], width: usize) -> (Vec<Line>, Vec<(usize, String)>) {
    let (mut lines, mut headings) = (Vec::new(), Vec::new());
    for section in page.chunk_by(|_, next| !matches!(next, Block::Heading(_))) {
        if let Block::Heading(title) = &section[0] {
            lines.extend((!lines.is_empty()).then(Line::new));
            headings.push((lines.len(), title.clone()));
        }
        lines.extend(lay_out(section, width));
    }
    (lines, headings)
}

impl Dialog {
    fn page(&self) -> Vec<Block> {
        self.plan.as_ref().map_or_else(|why| vec![Block::Text(Cell::plain(why))], Offered::page)
    }

    /// What Enter will do, or why it did nothing.
    fn verdict(&self) -> Line {
        let risks = self.sendable().map(|plan| text::join(plan.risks(), ", "));
        vec![match (self.complaint, risks) {
            (Some(complaint), _) => Tone::Warn.of(complaint),
            (_, None) if let Some(onward) = &self.onward => Tone::Busy.of(onward.offer),
            (_, None) if self.plan.as_ref().is_ok_and(|plan| plan.blocks() == [Guard::NoReason].into()) => {
                Tone::Warn.of("It needs a reason. Enter goes to that field.")
            }
            (_, None) if self.plan.as_ref().is_ok_and(|plan| plan.is_blocked()) => {
                Tone::Bad.of("Blocked. This can't be sent.")
            }
            (_, None) => Cell::default(),
            (_, Some(risks)) if risks.is_empty() => Tone::Good.of("Enter sends it."),
            (_, Some(risks)) if self.name.is_some() => Tone::Warn.of(format!("Accepting: {risks}")),
            (_, Some(risks)) => {
                Tone::Warn.of(format!("Risks: {risks}. Enter, then type {} to accept.", self.name_to_type()))
            }
        }]
    }

    /// `colour` is the context's, so that a plan for production looks like one.
    pub fn draw(&mut self, frame: &mut Frame, over: Rect, colour: Option<Color>) {
        let width = over.width.min(WIDEST);
        let (lines, headings) = lay_out_sections(&self.page(), usize::from(width).saturating_sub(4));
        let fields = self
            .fields
            .len()
            .min(if over.height < 30 { 6 } else { 12 })
            .min(if self.name.is_some() { 0 } else { usize::MAX });
        let picks = self
            .fields
            .get(self.focus)
            .filter(|_| fields > 0)
            .map(|field| field.picks.lines())
            .unwrap_or_default();
        // On a short screen the picks take the place of other fields.
        let fields = if over.height < 30 && !picks.is_empty() { fields.min(3) } else { fields };
        let (above, beneath) =
            (fields + usize::from(fields > 0) + picks.len(), 2 + usize::from(self.name.is_some()));
        let height = (above + lines.len() + beneath).max(8);
        let (doing, subject) = self.title();
        let title = Cell::plain(format!("{doing} · {subject}"));
        let title = if title.width() + 4 > width.into() { Cell::plain(subject) } else { title };
        let inside = paint::popup(frame, over, (width, height), title, colour).inner(Margin::new(1, 0));
        let heights =
            [Constraint::Length(above as u16), Constraint::Fill(1), Constraint::Length(beneath as u16)];
        let [form, body, footer] = inside.layout(&Layout::vertical(heights));

        let first = self.focus.saturating_sub(fields / 2).min(self.fields.len() - fields);
        let labels = self.fields.iter().map(|field| field.label.len()).max().unwrap_or(0);
        for (i, field) in self.fields.iter().enumerate().skip(first).take(fields) {
            field.draw(frame, paint::row(form, i - first), labels, i == self.focus);
        }
        paint::lines(frame.buffer_mut(), paint::below(form, fields), &picks);
        if fields > 0 && fields < self.fields.len() {
            paint::line_right(
                frame.buffer_mut(),
                paint::row(form, fields + picks.len()),
                &[Tone::Dim.of(format!("field {} of {}", self.focus + 1, self.fields.len()))],
            );
        }

        let (buffer, room) = (frame.buffer_mut(), usize::from(body.height));
        self.scroll = self.scroll.min(lines.len().saturating_sub(room));
        self.seen |= room >= lines.len().min(LEAST_SEEN) && body.width >= 30;
        paint::lines(buffer, body, &lines[self.scroll..]);
        if let hidden @ 1.. = lines.len().saturating_sub(self.scroll + room) {
            let more = Tone::Busy.of(format!(" {} more: PgDn", text::count(hidden, "line")));
            let below =
                headings.iter().filter(|(line, _)| *line >= self.scroll + room).map(|(_, heading)| heading);
            let below = Some(text::join(below, "; "))
                .filter(|names| !names.is_empty())
                .map(|names| Tone::Dim.of(format!("Below: {names}")));
            paint::line(
                buffer,
                paint::slot(footer, 0, usize::from(footer.width).saturating_sub(more.width())),
                &Vec::from_iter(below),
            );
            paint::line_right(buffer, footer, &[more]);
        }
        paint::line(buffer, paint::row(footer, 1), &self.verdict());
        if let Some(name) = &self.name {
            let (row, ask) = (
                paint::row(footer, 2),
                [Cell::plain("Type "), Tone::Strong.of(self.name_to_type()), Cell::plain(" to go ahead: ")],
            );
            let start = row.width.min(paint::width(&ask) as u16);
            paint::line(buffer, row, &ask);
            name.draw(frame, Rect { x: row.x + start, width: row.width - start, ..row }, true);
        }
    }

    pub fn hints(&self) -> Vec<Hint> {
        let editing = self.name.is_none();
        let hints = [
            (
                self.sendable().is_some(),
                (
                    "enter",
                    if editing && self.sendable().is_some_and(|plan| !plan.risks().is_empty()) {
                        "go on"
                    } else {
                        "send"
                    },
                ),
            ),
            (self.onward.is_some(), ("enter", "plan that")),
            (self.offered_limits().is_some(), ("a", "edit its limits instead")),
            (editing && self.fields.len() > 1, ("↑↓", "field")),
            (editing && self.fields.get(self.focus).is_some_and(|field| field.is_choice()), ("←→", "choose")),
            (
                editing && self.fields.get(self.focus).is_some_and(|field| !field.picks.is_empty()),
                ("ctrl-n/p", "pick"),
            ),
            (editing && self.form().is_some() && !self.has_reason_field(), ("ctrl-t", "reason")),
            (editing && self.command().is_some(), ("ctrl-y", "copy gcloud")),
            (true, ("esc", if editing { "close" } else { "back" })),
        ];
        hints.into_iter().filter(|(applies, _)| *applies).map(|(_, (key, word))| (key.into(), word)).collect()
    }
}

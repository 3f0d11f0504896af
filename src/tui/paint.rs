//! Putting toned text on the screen, in the terminal's own palette.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::Span;
use ratatui::widgets::{Block, Clear};

use super::keymap::Hint;
use crate::report::{Cell, Line, Tone};

pub fn style(tone: Tone) -> Style {
    // Text may be laid over a rule, which is dim.
    let style = Style::new().not_dim();
    match tone {
        Tone::Plain => style,
        Tone::Dim => style.dim(),
        Tone::Strong => style.bold(),
        Tone::Good => style.green(),
        Tone::Busy => style.cyan(),
        Tone::Warn => style.yellow(),
        Tone::Bad => style.red().bold(),
    }
}

pub fn width(line: &[Cell]) -> usize {
    line.iter().map(Cell::width).sum()
}

/// The `index`th row of an area. It is empty if there is none.
pub fn row(area: Rect, index: usize) -> Rect {
    let y = area.y.saturating_add(index.try_into().unwrap_or(u16::MAX));
    Rect { y, height: 1, ..area }.intersection(area)
}

/// So many columns of an area, from its `x`th on.
pub fn slot(area: Rect, x: usize, width: usize) -> Rect {
    let x = area.width.min(x.try_into().unwrap_or(u16::MAX));
    Rect { x: area.x + x, width: (area.width - x).min(width.try_into().unwrap_or(u16::MAX)), ..area }
}

/// What is left of an area below its first `rows`.
pub fn below(area: Rect, rows: usize) -> Rect {
    let rows = area.height.min(rows.try_into().unwrap_or(u16::MAX));
    Rect { y: area.y + rows, height: area.height - rows, ..area }
}

/// One line on an area's first row, ending in `…` if it doesn't fit.
pub fn line(buffer: &mut Buffer, area: Rect, cells: &[Cell]) {
    if area.is_empty() {
        return;
    }
    let spans: ratatui::text::Line =
        cells.iter().map(|cell| Span::styled(cell.text.as_str(), style(cell.tone))).collect();
    let is_cut = width(cells) > area.width.into();
    buffer.set_line(area.x, area.y, &spans, area.width - u16::from(is_cut));
    if is_cut {
        buffer.set_string(area.right() - 1, area.y, "…", style(Tone::Dim));
    }
}

pub fn line_right(buffer: &mut Buffer, area: Rect, cells: &[Cell]) {
    let needed = area.width.min(width(cells).try_into().unwrap_or(u16::MAX));
    line(buffer, Rect { x: area.right() - needed, width: needed, ..area }, cells);
}

pub fn lines(buffer: &mut Buffer, area: Rect, lines: &[Line]) {
    lines
        .iter()
        .take(area.height.into())
        .enumerate()
        .for_each(|(i, cells)| line(buffer, row(area, i), cells));
}

/// Marks the selection by reversing it, which needs no colour.
pub fn highlight(buffer: &mut Buffer, area: Rect) {
    buffer.set_style(area, Style::new().reversed().not_dim());
}

/// For what has just changed. That needs no colour either.
pub fn flash(buffer: &mut Buffer, area: Rect) {
    buffer.set_style(area, Style::new().bold().underlined().not_dim());
}

/// A breadcrumb that is too long loses its start.
pub fn rule_between(buffer: &mut Buffer, area: Rect, title: &str, right: &[Cell]) {
    let room = usize::from(area.width).saturating_sub(width(right) + 4);
    let tails = title.match_indices('›').map(|(at, _)| format!("… {}", &title[at..]));
    let forms: Vec<String> = [title.to_owned()].into_iter().chain(tails).collect();
    let fitting = forms.iter().find(|form| Cell::plain(form).width() <= room).or(forms.last());
    rule(buffer, area, fitting.map_or(title, String::as_str));
    line_right(buffer, row(area, 0), right);
}

pub fn rule(buffer: &mut Buffer, area: Rect, title: &str) {
    let title = if title.is_empty() { Cell::default() } else { Tone::Strong.of(format!(" {title} ")) };
    let rest = "─".repeat(usize::from(area.width).saturating_sub(title.width() + 1));
    line(buffer, area, &[Tone::Dim.of("─"), title, Tone::Dim.of(rest)]);
}

/// A box near the top of `over`, which is dimmed. Its top edge stays put as it grows. Returns its inside.
pub fn popup(
    frame: &mut Frame,
    over: Rect,
    (width, height): (u16, usize),
    title: Cell,
    colour: Option<Color>,
) -> Rect {
    let height = u16::try_from(height).unwrap_or(u16::MAX).saturating_add(2);
    let room = below(over, usize::from(over.height.saturating_sub(height.max(22))) / 4);
    let area =
        Rect { height: room.height.min(height), ..room }.centered_horizontally(Constraint::Length(width));
    let border = Block::bordered()
        .border_style(colour.unwrap_or_default())
        .title(Span::styled(format!(" {} ", title.text), style(title.tone).bold()));
    let inside = border.inner(area);
    frame.buffer_mut().set_style(over, Style::new().dim().not_reversed());
    frame.render_widget(Clear, area);
    frame.render_widget(border, area);
    inside
}

/// Drops hints from just before the last three, which lead everywhere else and out, until the rest fit.
pub fn hints(hints: &[Hint], room: u16) -> Line {
    let mut pairs: Vec<Line> = hints
        .iter()
        .map(|(key, word)| vec![Tone::Strong.of(format!(" {key}")), Tone::Dim.of(format!(" {word} "))])
        .collect();
    while pairs.len() > 3 && pairs.iter().map(|pair| width(pair)).sum::<usize>() > room.into() {
        pairs.remove(pairs.len() - 4);
    }
    pairs.concat()
}

/// The first visible place of a list, moved as little as keeps the cursor in view.
pub fn scrolled(offset: usize, cursor: usize, length: usize, visible: usize) -> usize {
    offset.min(cursor).max((cursor + 1).saturating_sub(visible.max(1))).min(length.saturating_sub(visible))
}

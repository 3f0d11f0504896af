//! This module draws styled text, rules and popups in the terminal's own palette.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::Span;
use ratatui::widgets::{Block, Clear};

use super::keymap::Hint;
use crate::report::{Cell, Line, Tone};

pub fn style(tone: Tone) -> Style {
    // Text may be drawn over a horizontal rule, and must not inherit its dim style.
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

/// Returns the `index`th row of an area, or an empty area if there is no such row.
pub fn row(area: Rect, index: usize) -> Rect {
    let y = area.y.saturating_add(index.try_into().unwrap_or(u16::MAX));
    Rect { y, height: 1, ..area }.intersection(area)
}

/// Returns `width` columns of an area, starting at its `x`th.
pub fn columns(area: Rect, x: usize, width: usize) -> Rect {
    let x = area.width.min(x.try_into().unwrap_or(u16::MAX));
    Rect { x: area.x + x, width: (area.width - x).min(width.try_into().unwrap_or(u16::MAX)), ..area }
}

/// Returns the part of an area below its first `rows` rows.
pub fn below(area: Rect, rows: usize) -> Rect {
    let rows = area.height.min(rows.try_into().unwrap_or(u16::MAX));
    Rect { y: area.y + rows, height: area.height - rows, ..area }
}

/// Draws one line on an area's first row, ending in `…` if it doesn't fit.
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
    for (i, cells) in lines.iter().take(area.height.into()).enumerate() {
        line(buffer, row(area, i), cells);
    }
}

/// Shows the selection in reverse video, which works without colour.
pub fn highlight(buffer: &mut Buffer, area: Rect) {
    buffer.set_style(area, Style::new().reversed().not_dim());
}

/// Shows a value that has just changed in bold and underlined, which works without colour.
pub fn flash(buffer: &mut Buffer, area: Rect) {
    buffer.set_style(area, Style::new().bold().underlined().not_dim());
}

/// Draws a rule with a title on the left and cells on the right. A breadcrumb that is too long loses its first parts.
pub fn rule_with_summary(buffer: &mut Buffer, area: Rect, title: &str, right: &[Cell]) {
    let available = usize::from(area.width).saturating_sub(width(right) + 4);
    let tails = title.match_indices('›').map(|(at, _)| format!("… {}", &title[at..]));
    let forms: Vec<String> = [title.to_owned()].into_iter().chain(tails).collect();
    let fitting = forms.iter().find(|form| Cell::plain(form).width() <= available).or(forms.last());
    rule(buffer, area, fitting.map_or(title, String::as_str));
    line_right(buffer, row(area, 0), right);
}

pub fn rule(buffer: &mut Buffer, area: Rect, title: &str) {
    let title = if title.is_empty() { Cell::default() } else { Tone::Strong.of(format!(" {title} ")) };
    let rest = "─".repeat(usize::from(area.width).saturating_sub(title.width() + 1));
    line(buffer, area, &[Tone::Dim.of("─"), title, Tone::Dim.of(rest)]);
}

/// Dims `over`, draws a box near its top, and returns the box's inner area. The top edge stays in place as the box grows.
pub fn popup(
    frame: &mut Frame,
    over: Rect,
    (width, height): (u16, usize),
    title: Cell,
    colour: Option<Color>,
) -> Rect {
    let height = u16::try_from(height).unwrap_or(u16::MAX).saturating_add(2);
    let available = below(over, usize::from(over.height.saturating_sub(height.max(22))) / 4);
    let area = Rect { height: available.height.min(height), ..available }
        .centered_horizontally(Constraint::Length(width));
    let border = Block::bordered()
        .border_style(colour.unwrap_or_default())
        .title(Span::styled(format!(" {} ", title.text), style(title.tone).bold()));
    let inner = border.inner(area);
    frame.buffer_mut().set_style(over, Style::new().dim().not_reversed());
    frame.render_widget(Clear, area);
    frame.render_widget(border, area);
    inner
}

/// Lays out the hint line, dropping hints from the end until it fits. The last three (palette, help and quit) always stay.
pub fn hints(hints: &[Hint], available: u16) -> Line {
    let mut pairs: Vec<Line> = hints
        .iter()
        .map(|(key, word)| vec![Tone::Strong.of(format!(" {key}")), Tone::Dim.of(format!(" {word} "))])
        .collect();
    while pairs.len() > 3 && pairs.iter().map(|pair| width(pair)).sum::<usize>() > available.into() {
        pairs.remove(pairs.len() - 4);
    }
    pairs.concat()
}

/// Returns a list's scroll offset, moved just enough to keep the cursor visible.
pub fn scroll_offset(offset: usize, cursor: usize, length: usize, visible: usize) -> usize {
    offset.min(cursor).max((cursor + 1).saturating_sub(visible.max(1))).min(length.saturating_sub(visible))
}

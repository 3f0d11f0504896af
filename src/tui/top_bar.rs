//! This module draws the header and the tabs at the top of the screen.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::actions::Action;
use super::keymap::Keymap;
use super::settings::Settings;
use super::view::View;
use super::views::ViewData;
use super::{appearance, paint};
use crate::report::{Cell, Line, Tone};
use crate::text;

pub fn draw_header(buffer: &mut Buffer, area: Rect, settings: &Settings, data: &ViewData) {
    let (label, read_only) = (data.label.as_ref(), settings.session.read_only().is_some());
    let totals = &data.totals;
    let mut left = vec![Tone::Strong.of(" fleetglass ")];
    left.extend(label.map(|label| Tone::Busy.of(format!(" {label} "))));
    left.extend(read_only.then(|| Tone::Warn.of(" READ-ONLY ")));
    let age = totals.oldest_read.map(|at| Tone::Dim.of(text::coarsely_ago(at, data.now)));
    let right: Line = totals
        .warnings
        .iter()
        .cloned()
        .chain(age)
        .flat_map(|cell| [Cell::plain(" "), cell, Cell::plain(" ")])
        .collect();
    let free_width = usize::from(area.width).saturating_sub(paint::width(&left) + paint::width(&right));
    let mut forms = (0..totals.counts.len())
        .map(|skipped| Tone::Plain.of(format!(" {}", totals.counts[skipped..].join(" · "))));
    left.extend(forms.find(|form| form.width() < free_width));
    paint::line(buffer, area, &left);
    paint::line_right(buffer, area, &right);
    if let Some(colour) = settings.preferences.colour {
        buffer
            .set_style(area, Style::new().bg(colour).fg(appearance::text_colour_on(colour)).bold().not_dim());
    }
}

/// Draws the tabs, and returns the area of each. If the names don't all fit, the later tabs show only their keys.
pub fn draw_tabs(buffer: &mut Buffer, area: Rect, current: View, keys: &Keymap) -> Vec<(Rect, View)> {
    let is_narrow = area.width < 100;
    let tabs = |named: usize| -> Line {
        let tab = |(i, view): (usize, &View)| {
            let key = keys.keys(Action::Show(*view)).first().map(|key| format!("{key} ")).unwrap_or_default();
            let name = if is_narrow && *view == View::Operations { "Ops".into() } else { view.to_string() };
            if *view == current {
                Tone::Strong.of(format!("[{key}{name}] "))
            } else if i >= named {
                Tone::Dim.of(key)
            } else if is_narrow {
                Tone::Dim.of(format!("{key}{name} "))
            } else {
                Tone::Dim.of(format!(" {key}{name}  "))
            }
        };
        View::TABS.iter().enumerate().map(tab).collect()
    };
    let fitting = (0..=View::TABS.len()).rev().map(tabs).find(|line| paint::width(line) <= area.width.into());
    let line = fitting.unwrap_or_else(|| tabs(0));
    paint::line(buffer, area, &line);
    let place = |i: usize| paint::columns(area, paint::width(&line[..i]), line[i].width());
    View::TABS.iter().enumerate().map(|(i, view)| (place(i), *view)).collect()
}

//! The header and the tabs.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::actions::Action;
use super::keymap::Keymap;
use super::settings::Settings;
use super::view::View;
use super::views::Data;
use super::{appearance, paint};
use crate::report::{Cell, Line, Tone};
use crate::text;

pub fn header(buffer: &mut Buffer, area: Rect, settings: &Settings, data: &Data) {
    let (label, read_only) = (settings.label.as_ref(), settings.policy.read_only.is_some());
    let totals = &data.fleet.totals;
    let mut left = vec![Tone::Strong.of(" fleetglass ")];
    left.extend(label.map(|label| Tone::Busy.of(format!(" {label} "))));
    left.extend(read_only.then(|| Tone::Warn.of(" READ-ONLY ")));
    let age = totals.oldest.map(|at| Tone::Dim.of(text::coarsely_ago(at, data.now)));
    let right: Line = totals
        .trouble
        .iter()
        .cloned()
        .chain(age)
        .flat_map(|cell| [Cell::plain(" "), cell, Cell::plain(" ")])
        .collect();
    let room = usize::from(area.width).saturating_sub(paint::width(&left) + paint::width(&right));
    let mut forms = (0..totals.counts.len())
        .map(|skipped| Tone::Plain.of(format!(" {}", totals.counts[skipped..].join(" · "))));
    left.extend(forms.find(|form| form.width() < room));
    paint::line(buffer, area, &left);
    paint::line_right(buffer, area, &right);
    if let Some(colour) = settings.preferences.colour {
        buffer.set_style(area, Style::new().bg(colour).fg(appearance::text_on(colour)).bold().not_dim());
    }
}

/// Where the names don't all fit, the later ones give way to their keys. Returns where each tab is.
pub fn tabs(buffer: &mut Buffer, area: Rect, current: View, keys: &Keymap) -> Vec<(Rect, View)> {
    let is_narrow = area.width < 100;
    let tabs = |named: usize| -> Line {
        let tab = |(i, view): (usize, &View)| {
            let key = keys.keys(Action::Show(*view)).first().map(|key| format!("{key} ")).unwrap_or_default();
            let name = if is_narrow && *view == View::Operations { "Ops".into() } else { view.to_string() };
            match is_narrow {
                _ if *view == current => Tone::Strong.of(format!("[{key}{name}] ")),
                _ if i >= named => Tone::Dim.of(key),
                true => Tone::Dim.of(format!("{key}{name} ")),
                false => Tone::Dim.of(format!(" {key}{name}  ")),
            }
        };
        View::TABS.iter().enumerate().map(tab).collect()
    };
    let fitting = (0..=View::TABS.len()).rev().map(tabs).find(|line| paint::width(line) <= area.width.into());
    let line = fitting.unwrap_or_else(|| tabs(0));
    paint::line(buffer, area, &line);
    let place = |i: usize| paint::slot(area, paint::width(&line[..i]), line[i].width());
    View::TABS.iter().enumerate().map(|(i, view)| (place(i), *view)).collect()
}

//! This module draws the help popup, which lists every key and explains the filter language.

use ratatui::Frame;
use ratatui::layout::Rect;

use super::actions::{Action, Motion, SECTIONS};
use super::paint;
use super::preferences::Preferences;
use crate::report::{Block, Cell, Line, Tone, lay_out};

const FILTERS: [(&str, &str); 9] = [
    ("chkeu web", "Words: part of an id, or letters of a name in order"),
    ("sandbox=gvisor", "A column's header or a setting; also != < <= > >="),
    ("environment=prod", "By the usual labels and names"),
    ("version<1.35", "Versions compare by as many numbers as you give"),
    ("label.env=prod,dev", "A label; commas mean \"or\", and * matches anything"),
    ("config.spot=true", "Any API path"),
    ("!autopilot", "! negates any term"),
    ("@name", "A saved filter"),
    ("skewed", "Also: autopilot, standard, sandboxed, autoscaled, broken, stale"),
];

const MARKS: [&str; 8] = [
    "✖ critical",
    "▲ warning",
    "? stale or can't tell",
    "◐ operation running",
    "● fine",
    "○ Google's",
    "✔ marked",
    "↓2 minors behind",
];

/// `Help` holds the scroll position of the help popup.
#[derive(Default)]
pub struct Help {
    offset: usize,
    total_lines: usize,
    visible_lines: usize,
}

impl Help {
    pub fn scroll(&mut self, motion: Motion) {
        let positions = self.total_lines.saturating_sub(self.visible_lines) + 1;
        self.offset = motion.apply(self.offset, positions, self.visible_lines);
    }

    pub fn draw(&mut self, frame: &mut Frame, over: Rect, Preferences { keys, commands, .. }: &Preferences) {
        let item = |action, help: &str| {
            let shown =
                Some(keys.keys(action).join(" ")).filter(|all| !all.is_empty()).unwrap_or(keys.key(action));
            Block::Item(Tone::Busy.of(format!("{shown:12}")), Tone::Plain.of(help))
        };
        let mut sections: Vec<Vec<Block>> = Vec::new();
        let mut add =
            |title: &str, items: Vec<Block>| sections.push([vec![Block::heading(title)], items].concat());
        if !commands.is_empty() {
            add(
                "Your commands",
                commands
                    .iter()
                    .enumerate()
                    .map(|(i, command)| item(Action::Custom(i), &command.name))
                    .collect(),
            );
        }
        for (title, bindings) in SECTIONS {
            add(
                title,
                bindings
                    .iter()
                    .filter(|binding| !matches!(binding.action, Action::ExportAs(_)))
                    .map(|binding| item(binding.action, binding.help))
                    .collect(),
            );
        }
        let term =
            |(term, meaning)| Block::Item(Tone::Busy.of(format!("{term:19}")), Tone::Plain.of(meaning));
        add("Filter (every term must hold)", FILTERS.map(term).into());
        add(
            "Marks",
            vec![Block::Text(Tone::Plain.of(MARKS.map(|mark| mark.replace(' ', "\u{a0}")).join("   ")))],
        );
        let width = over.width.min(if over.width < 156 { 84 } else { 160 });
        let lines = in_columns(&sections, usize::from(width).saturating_sub(4));
        let inner = paint::popup(frame, over, (width, lines.len()), Tone::Plain.of("Help"), None);
        self.total_lines = lines.len();
        self.visible_lines = inner.height.into();
        self.offset = self.offset.min(lines.len().saturating_sub(self.visible_lines));
        paint::lines(
            frame.buffer_mut(),
            inner.inner(ratatui::layout::Margin::new(1, 0)),
            &lines[self.offset..],
        );
        if let hidden @ 1.. = lines.len().saturating_sub(self.offset + self.visible_lines) {
            let edge = Rect { y: inner.bottom(), height: 1, ..inner }.intersection(over);
            paint::line_right(frame.buffer_mut(), edge, &[Tone::Busy.of(format!(" {hidden} more ↓ "))]);
        }
    }
}

/// Lays the sections out in two columns if the screen is wide enough, and otherwise in one.
fn in_columns(sections: &[Vec<Block>], width: usize) -> Vec<Line> {
    if width < 150 {
        return lay_out(&sections.concat(), width);
    }
    let (first, second) = sections.split_at(sections.len() - 6);
    let (left, right) = (lay_out(&first.concat(), width / 2), lay_out(&second.concat(), width / 2));
    let join = |i: usize| {
        let [left, right] = [&left, &right].map(|lines| lines.get(i).cloned().unwrap_or_default());
        let gap = Cell::plain(" ".repeat((width / 2).saturating_sub(paint::width(&left))));
        [left, vec![gap], right].concat()
    };
    (0..left.len().max(right.len())).map(join).collect()
}

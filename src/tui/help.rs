//! The help: every key, and the filter language.

use ratatui::Frame;
use ratatui::layout::Rect;

use super::keymap::{Motion, SECTIONS};
use super::paint;
use crate::report::{Block, Tone, lay_out};

const FILTERS: [(&str, &str); 7] = [
    ("chkeu web", "Words: part of an id, or letters of a name in order"),
    ("sandbox=gvisor", "A column or a setting's alias; also != < <= > >="),
    ("version<1.35", "Versions compare by as many numbers as you give"),
    ("label.env=prod,dev", "A label; commas mean \"or\", and * matches anything"),
    ("config.spot=true", "Any API path"),
    ("!autopilot", "! negates any term"),
    ("skewed", "Also: autopilot, standard, sandboxed, autoscaled, broken, stale"),
];

const MARKS: &str = "✖ critical   ▲ warning   ? stale or can't tell   ◐ operation running   ● fine   ○ Google's   ↓2 minors behind";

#[derive(Default)]
pub struct Help {
    offset: usize,
    /// The lines in all, and those visible.
    extent: (usize, usize),
}

impl Help {
    pub fn scroll(&mut self, motion: Motion) {
        self.offset =
            motion.apply(self.offset, self.extent.0.saturating_sub(self.extent.1) + 1, self.extent.1);
    }

    pub fn draw(&mut self, frame: &mut Frame, over: Rect) {
        let mut page = Vec::new();
        for (title, bindings) in SECTIONS {
            page.push(Block::heading(*title));
            page.extend(bindings.iter().map(|binding| {
                Block::Item(
                    Tone::Busy.of(format!("{:12}", binding.keys.join(" "))),
                    Tone::Plain.of(binding.help),
                )
            }));
        }
        page.push(Block::heading("Filter (every term must hold)"));
        page.extend(FILTERS.map(|(term, meaning)| {
            Block::Item(Tone::Busy.of(format!("{term:19}")), Tone::Plain.of(meaning))
        }));
        page.extend([Block::heading("Marks"), Block::Text(Tone::Plain.of(MARKS))]);
        let width = over.width.min(88);
        let lines = lay_out(&page, usize::from(width).saturating_sub(3));
        let inside = paint::popup(frame, over, (width, lines.len()), Tone::Plain.of("Help"));
        self.extent = (lines.len(), inside.height.into());
        self.offset = self.offset.min(lines.len().saturating_sub(self.extent.1));
        paint::lines(
            frame.buffer_mut(),
            inside.inner(ratatui::layout::Margin::new(1, 0)),
            &lines[self.offset..],
        );
    }
}

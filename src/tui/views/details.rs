//! This module draws the details view of a cluster or pool: its summary, or its full API document.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::pane::Data;
use super::preview::Beside;
use super::resources::past;
use crate::fleet::{OperationId, Resource, ResourceId, Vms};
use crate::report::{Block, Cell, Line, Tone, lay_out, summary, who};
use crate::tui::actions::Action;
use crate::tui::keymap::{Hint, Keymap};
use crate::tui::paint;
use crate::tui::view::View;

/// Holds the state of the details view: its tab, scroll position and search.
pub struct Details {
    pub id: ResourceId,
    /// The operation that the user opened, if any. It is shown above the summary.
    operation: Option<OperationId>,
    pub vms: Option<Vms>,
    /// Set while the VMs are being read.
    pub reading_vms: bool,
    pub search: String,
    document: bool,
    offset: usize,
    page: usize,
    width: usize,
    lines: Vec<Line>,
    /// The line of the current match.
    found: Option<usize>,
    beside: Beside,
}

impl Details {
    pub fn new(id: ResourceId, operation: Option<OperationId>) -> Self {
        let (vms, search, lines) = Default::default();
        Self {
            id,
            operation,
            vms,
            reading_vms: false,
            search,
            document: false,
            offset: 0,
            page: 1,
            width: 0,
            lines,
            found: None,
            beside: Beside::default(),
        }
    }

    pub fn refresh(&mut self, data: &Data) {
        self.lines = match data.fleet.snapshot.get(&self.id) {
            None => lay_out(
                &[Block::Text(Tone::Warn.of(format!(
                    "{} is not in the fleet any more. {} goes back.",
                    self.id,
                    data.keys.key(Action::Back)
                )))],
                self.width,
            ),
            Some(resource) if self.document => {
                let yaml = crate::report::formats::yaml(&resource.whole_document(data.show_secrets))
                    .unwrap_or_default();
                yaml.lines().flat_map(|line| document_lines(line, self.width)).collect()
            }
            Some(resource) => lay_out(&self.summary(&resource, data), self.width),
        };
    }

    fn summary(&self, resource: &Resource, data: &Data) -> Vec<Block> {
        let opened =
            resource.project.operations().iter().find(|one| Some(&one.id) == self.operation.as_ref());
        let opened =
            opened.map(|one| who::operation_page(&data.fleet.snapshot, &resource.project.id, one, data.now));
        [
            opened.unwrap_or_default(),
            summary::page(
                resource,
                &data.fleet.findings.on(&self.id),
                self.vms.as_ref(),
                past(resource, data),
                data.now,
            ),
        ]
        .concat()
    }

    fn matches(&self) -> Vec<usize> {
        let wanted = self.search.to_lowercase();
        let holds = |line: &Line| {
            !wanted.is_empty()
                && line.iter().map(|cell| cell.text.to_lowercase()).collect::<String>().contains(&wanted)
        };
        (0..self.lines.len()).filter(|i| holds(&self.lines[*i])).collect()
    }

    fn jump(&mut self, to: Option<usize>) {
        self.found = to;
        if let Some(line) = to.filter(|line| !(self.offset..self.offset + self.page).contains(line)) {
            self.offset = line.saturating_sub(self.page / 3);
        }
    }

    pub fn search_for(&mut self, text: &str) {
        text.clone_into(&mut self.search);
        self.jump(self.matches().first().copied());
    }

    pub fn act(&mut self, action: Action, data: &Data) {
        let matches = self.matches();
        match action {
            Action::Move(motion) => {
                self.offset =
                    motion.apply(self.offset, self.lines.len().saturating_sub(self.page) + 1, self.page)
            }
            Action::NextMatch => {
                self.jump(matches.iter().find(|line| Some(**line) > self.found).or(matches.first()).copied())
            }
            Action::PreviousMatch => {
                self.jump(matches.iter().rfind(|line| Some(**line) < self.found).or(matches.last()).copied())
            }
            Action::NextTab | Action::PreviousTab => {
                (self.document, self.offset) = (!self.document, 0);
                self.refresh(data);
                self.jump(self.matches().first().copied());
            }
            _ => {}
        }
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, title: &str, data: &Data) {
        let area = self.beside.draw(buffer, area, Some(&self.id).filter(|_| !self.document), data);
        let body = paint::below(area, 1).inner(ratatui::layout::Margin::new(1, 0));
        self.page = body.height.into();
        if self.width != usize::from(body.width) {
            self.width = body.width.into();
            self.refresh(data);
        }
        self.offset = self.offset.min(self.lines.len().saturating_sub(self.page));
        let matches = self.matches();
        let place = if self.search.is_empty() {
            format!("{}/{}", (self.offset + self.page).min(self.lines.len()), self.lines.len())
        } else if let Some(i) = matches.iter().position(|line| Some(*line) == self.found) {
            format!("{}: {} of {}", self.search, i + 1, matches.len())
        } else {
            format!("{}: {} found", self.search, matches.len())
        };
        let tabs = if self.document { " Summary [Document]" } else { "[Summary] Document " };
        let right = [Tone::Dim.of(format!(" {place} ")), Tone::Strong.of(format!(" {tabs} "))];
        paint::rule_between(buffer, area, title, &right);
        paint::lines(buffer, body, &self.lines[self.offset..]);
        for line in matches.into_iter().filter(|line| *line >= self.offset) {
            let row = paint::row(body, line - self.offset);
            if Some(line) == self.found {
                paint::highlight(buffer, row);
            } else {
                buffer.set_style(row, paint::style(Tone::Warn).not_dim());
            }
        }
    }

    pub fn hints(&self, keys: &Keymap) -> Vec<Hint> {
        let tab = (keys.key(Action::NextTab), if self.document { "summary" } else { "document" });
        let search = (keys.key(Action::Filter), "search");
        let own = if !self.search.is_empty() {
            vec![keys.hint(Action::NextMatch), keys.hint(Action::PreviousMatch)]
        } else if self.id.pool.is_some() {
            vec![(keys.key(Action::Open), "nodes"), keys.hint(Action::Resize), keys.hint(Action::Upgrade)]
        } else {
            vec![(keys.key(Action::Open), "pools"), keys.hint(Action::Upgrade)]
        };
        [
            vec![keys.hint(Action::Back), tab, search],
            own,
            vec![keys.hint(Action::Edit), keys.hint(Action::Fix), keys.hint(Action::Drill(View::Timeline))],
        ]
        .concat()
    }
}

/// Highlights the key in a line of YAML, and wraps the line to the width.
fn document_lines(line: &str, width: usize) -> Vec<Line> {
    let piece = |(i, word): (usize, textwrap::core::Word)| {
        let text = word.word;
        match text.split_once(": ").or(text.strip_suffix(':').map(|key| (key, ""))).filter(|_| i == 0) {
            Some((key, value)) => vec![
                Tone::Busy.of(format!("{key}:")),
                Cell::plain(if value.is_empty() { String::new() } else { format!(" {value}") }),
            ],
            None => vec![Cell::plain(text)],
        }
    };
    textwrap::core::Word::from(line).break_apart(width.max(8)).enumerate().map(piece).collect()
}

//! This module lays out pages of headings, fields and paragraphs, wrapped to a width.

use super::{Cell, Tone};

/// A `Line` is one row of text on the screen.
pub type Line = Vec<Cell>;

/// A `Block` is one element of a page, before wrapping.
#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Heading(String),
    /// A label and its value. Labels line up within a section.
    Field(String, Cell),
    /// A bullet symbol, and text with a hanging indent.
    Item(Cell, Cell),
    Text(Cell),
    /// A line that is never wrapped, so that it can be copied.
    Verbatim(Cell),
}

impl Block {
    pub fn heading(text: impl Into<String>) -> Self {
        Self::Heading(text.into())
    }

    /// Returns a heading followed by the blocks, or nothing if there are no blocks.
    pub fn section(title: &str, blocks: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let all: Vec<Self> = [Self::heading(title)].into_iter().chain(blocks).collect();
        if all.len() > 1 { all } else { Vec::new() }
    }

    pub fn field(label: impl Into<String>, value: impl ToString) -> Self {
        Self::Field(label.into(), Cell::plain(value))
    }
}

pub fn lay_out(blocks: &[Block], width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for section in blocks.chunk_by(|_, next| !matches!(next, Block::Heading(_))) {
        let label_width =
            |block: &Block| if let Block::Field(label, _) = block { Cell::plain(label).width() } else { 0 };
        let labels = section.iter().map(label_width).max().unwrap_or(0).min(width / 2);
        for block in section {
            match block {
                Block::Heading(text) => {
                    if !lines.is_empty() {
                        lines.push(Line::new());
                    }
                    push_wrapped(&mut lines, Cell::default(), &Tone::Strong.of(text), width);
                }
                Block::Field(label, value) => {
                    let padding = " ".repeat(labels.saturating_sub(Cell::plain(label).width()));
                    push_wrapped(&mut lines, Tone::Dim.of(format!("  {label}{padding}  ")), value, width)
                }
                Block::Item(mark, text) => {
                    push_wrapped(&mut lines, mark.tone.of(format!("  {} ", mark.text)), text, width)
                }
                Block::Text(text) => push_wrapped(&mut lines, Cell::plain("  "), text, width),
                Block::Verbatim(text) => lines.push(vec![Cell::plain("  "), text.clone()]),
            }
        }
    }
    lines
}

fn push_wrapped(lines: &mut Vec<Line>, lead: Cell, body: &Cell, width: usize) {
    let indent = Cell::plain(" ".repeat(lead.width()));
    let options = textwrap::Options::new(width.saturating_sub(lead.width()).max(8))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let leads = [lead].into_iter().chain(std::iter::repeat(indent));
    lines.extend(
        leads.zip(textwrap::wrap(&body.text, options)).map(|(lead, piece)| vec![lead, body.tone.of(piece)]),
    );
}

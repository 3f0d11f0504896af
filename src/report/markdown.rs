//! This module renders a page as Markdown, for example for a pull request comment.

use super::Block;
use super::markdown_text::{longest_backtick_run, markdown_text};
use crate::text;

/// Wraps the lines in a code fence that is longer than any run of backticks in them.
pub fn fenced<'a>(language: &str, lines: impl Iterator<Item = &'a str>) -> String {
    let body: String = lines.map(|line| text::printable(line) + "\n").collect();
    let fence = "`".repeat(longest_backtick_run(&body).max(2) + 1);
    format!("{fence}{language}\n{body}{fence}\n")
}

fn line(block: &Block, is_first: bool) -> String {
    match block {
        Block::Heading(title) => {
            format!("{} {}\n", if is_first { "##" } else { "###" }, markdown_text(title))
        }
        Block::Field(label, value) if label.is_empty() => format!("  {}\n", markdown_text(value.text.trim())),
        Block::Field(label, value) => {
            format!("- **{}:** {}\n", markdown_text(label.trim()), markdown_text(value.text.trim()))
        }
        // An item with no mark is nested under the previous item.
        Block::Item(mark, message) if mark.text.trim().is_empty() => {
            format!("  - {}\n", markdown_text(message.text.trim()))
        }
        Block::Item(mark, message) => {
            let mark = mark.text.trim().trim_matches('·');
            format!("- {}\n", markdown_text(format!("{mark} {}", message.text).trim()))
        }
        Block::Text(message) | Block::Verbatim(message) => {
            format!("{}\n", markdown_text(message.text.trim()))
        }
    }
}

pub fn page(blocks: &[Block]) -> String {
    let is_item = |block: &Block| matches!(block, Block::Field(..) | Block::Item(..));
    let code = |block: &Block| if let Block::Verbatim(line) = block { Some(line.text.clone()) } else { None };
    let belong_together =
        |a: &Block, b: &Block| (is_item(a) && is_item(b)) || (code(a).is_some() && code(b).is_some());
    let paragraph = |(i, run): (usize, &[Block])| match run.iter().map(code).collect::<Option<Vec<_>>>() {
        Some(lines) => fenced("", lines.iter().map(String::as_str)),
        None => run.iter().map(|block| line(block, i == 0)).collect(),
    };
    text::join(blocks.chunk_by(belong_together).enumerate().map(paragraph), "\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Cell;

    #[test]
    fn what_a_service_said_stays_text() {
        let blocks = [
            Block::heading("Plan <b>"),
            Block::field("Label", "[x](y)"),
            Block::Item(Cell::plain("▲"), Cell::plain("*loud*")),
            Block::Item(Cell::plain(" "), Cell::plain("a_b → _2_")),
            Block::Verbatim(Cell::plain("```")),
            Block::Verbatim(Cell::plain("<b>")),
        ];
        assert_eq!(
            page(&blocks),
            "## Plan \\<b\\>\n\n- **Label:** \\[x\\](y)\n- ▲ \\*loud\\*\n  - a_b → \\_2\\_\n\n````\n```\n<b>\n````\n"
        );
    }
}

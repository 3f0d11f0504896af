//! Data goes to standard output, in the format asked for. Everything else goes to standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::style::Stylize;
use jiff::Timestamp;
use serde_json::Value;

use super::exit::{Exit, Failure};
use crate::report::evidence::Evidence;
use crate::report::{Block, Cell, Column, DATA_ONLY, Line, Tone, ascii, formats, lay_out, markdown};
use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    Csv,
    Markdown,
    Sarif,
    Junit,
}

impl Format {
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Markdown)
    }

    /// Only `check` and `drift` are ever run with one of these.
    pub fn is_evidence(self) -> bool {
        matches!(self, Self::Sarif | Self::Junit)
    }
}

const LONGEST_MESSAGE: usize = 2000;

/// Whether what is written for people keeps to ASCII. Data never does.
static ASCII: AtomicBool = AtomicBool::new(false);

pub fn keep_to_ascii(on: bool) {
    ASCII.store(on, Ordering::Relaxed);
}

pub fn for_people(text: &str) -> String {
    if ASCII.load(Ordering::Relaxed) { ascii::text(text) } else { text.into() }
}

pub fn for_people_by_line(text: &str) -> String {
    text.lines().map(|line| for_people(line) + "\n").collect()
}

pub fn wants_no_colour() -> bool {
    std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
}

/// Always one line, and of a length that can be read, whatever a service or a file put into the message.
pub fn say(message: impl ToString) {
    writeln!(io::stderr(), "{}", for_people(&text::shortened(&message.to_string(), LONGEST_MESSAGE))).ok();
}

pub fn warn(message: impl ToString) {
    say(format!("warning: {}", message.to_string()));
}

pub fn report(failure: Failure) -> Exit {
    for line in failure.lines() {
        say(line);
    }
    failure.exit()
}

/// A reader that has gone away, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("Can't write the output: {error}.")))
        }
        _ => Ok(()),
    }
}

fn render(lines: &[Line], stream: &impl IsTerminal) -> String {
    let styled = stream.is_terminal() && !wants_no_colour();
    let paint = |cell: &Cell| {
        let text = for_people(&cell.text);
        match cell.tone {
            _ if !styled => text.stylize(),
            Tone::Plain => text.stylize(),
            Tone::Dim => text.dim(),
            Tone::Strong => text.bold(),
            Tone::Good => text.dark_green(),
            Tone::Busy => text.dark_cyan(),
            Tone::Warn => text.dark_yellow(),
            Tone::Bad => text.dark_red(),
        }
        .to_string()
    };
    lines.iter().map(|line| format!("{}\n", line.iter().map(paint).collect::<String>().trim_end())).collect()
}

/// Wrapped on a terminal, and not in a pipe, where it will be searched.
fn render_page(blocks: &[Block], stream: &impl IsTerminal) -> String {
    let columns =
        crossterm::terminal::size().ok().filter(|(columns, _)| *columns > 0 && stream.is_terminal());
    render(&lay_out(blocks, columns.map_or(usize::from(u16::MAX), |(columns, _)| columns.into())), stream)
}

pub fn page(blocks: &[Block]) -> Result<(), Failure> {
    print(&render_page(blocks, &io::stdout()))
}

pub fn page_as(format: Format, blocks: &[Block]) -> Result<(), Failure> {
    if format == Format::Markdown {
        print(&for_people_by_line(&markdown::page(blocks)))
    } else {
        page(blocks)
    }
}

pub fn evidence(format: Format, evidence: &Evidence) -> Result<(), Failure> {
    let text = match format {
        Format::Sarif => formats::json(&evidence.sarif()),
        Format::Junit => evidence.junit(),
        _ => Ok(for_people_by_line(&evidence.markdown())),
    };
    print(&text.map_err(Failure::failed)?)
}

pub fn page_aside(blocks: &[Block]) {
    write!(io::stderr(), "{}", render_page(blocks, &io::stderr())).ok();
}

pub fn rows<R>(format: Format, columns: &[Column<R>], rows: &[R], now: Timestamp) -> Result<(), Failure> {
    let shown: Vec<&Column<R>> = columns.iter().filter(|column| column.rank != DATA_ONLY).collect();
    let text = match format {
        Format::Table => Ok(table(&shown, rows, now)),
        Format::Csv => formats::csv(columns, rows),
        Format::Markdown => Ok(for_people_by_line(&formats::markdown(&shown, rows, now))),
        Format::Json | Format::Sarif | Format::Junit => {
            return formats::json_in_parts(columns, rows)
                .try_for_each(|part| print(&part.map_err(Failure::failed)?));
        }
        Format::Yaml => formats::yaml(&formats::objects(columns, rows)),
    };
    print(&text.map_err(Failure::failed)?)
}

pub fn object(format: Format, value: &Value) -> Result<(), Failure> {
    let text = match format {
        Format::Csv => formats::csv_leaves(value),
        Format::Yaml => formats::yaml(value),
        Format::Markdown => formats::json(value).map(|json| markdown::fenced("json", json.lines())),
        Format::Json | Format::Table | Format::Sarif | Format::Junit => formats::json(value),
    };
    print(&text.map_err(Failure::failed)?)
}

fn table<R>(shown: &[&Column<R>], rows: &[R], now: Timestamp) -> String {
    let header = shown.iter().map(|column| Tone::Strong.of(&column.title)).collect();
    let body = rows.iter().map(|row| shown.iter().map(|column| column.cell(row, now)).collect());
    let cells: Vec<Line> = [header].into_iter().chain(body).collect();
    let widths: Vec<usize> =
        (0..shown.len()).map(|i| cells.iter().map(|line| line[i].width()).max().unwrap_or(0)).collect();
    let padded = |line: Line| {
        line.into_iter()
            .zip(&widths)
            .flat_map(|(cell, width)| {
                [Cell::plain(" ".repeat(width + 2 - cell.width())), cell].into_iter().rev()
            })
            .collect()
    };
    render(&cells.into_iter().map(padded).collect::<Vec<Line>>(), &io::stdout())
}

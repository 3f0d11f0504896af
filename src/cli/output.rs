//! Data goes to standard output, in the format asked for. Everything else goes to standard error.

use std::io::{self, IsTerminal, Write};

use crossterm::style::Stylize;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::exit::Failure;
use crate::fleet::{flatten, plain};
use crate::report::{Block, Cell, Column, DATA_ONLY, Line, Tone, lay_out};
use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    Csv,
}

pub fn say(message: impl ToString) {
    writeln!(io::stderr(), "{}", text::join(message.to_string().lines().map(text::printable), "\n")).ok();
}

pub fn warn(message: impl ToString) {
    say(format!("warning: {}", message.to_string()));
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
    let styled = stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let paint = |cell: &Cell| {
        let text = cell.text.as_str();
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

pub fn page_aside(blocks: &[Block]) {
    write!(io::stderr(), "{}", render_page(blocks, &io::stderr())).ok();
}

/// One row as an object, with its fields in the columns' order.
struct Object<'a, R>(&'a [Column<R>], &'a R);

impl<R> Serialize for Object<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|column| (&column.key, column.value(self.1))))
    }
}

pub fn rows<R>(format: Format, columns: &[Column<R>], rows: &[R], now: Timestamp) -> Result<(), Failure> {
    match format {
        Format::Table => print(&table(columns, rows, now)),
        Format::Csv => {
            let header = columns.iter().map(|column| column.key.clone()).collect();
            csv([header]
                .into_iter()
                .chain(rows.iter().map(|row| columns.iter().map(|c| csv_field(&c.value(row))).collect())))
        }
        _ => structured(format, &rows.iter().map(|row| Object(columns, row)).collect::<Vec<_>>()),
    }
}

/// One object. In CSV it is a path and a value on each line.
pub fn object(format: Format, value: &Value) -> Result<(), Failure> {
    match format {
        Format::Csv => {
            let leaves = flatten(value)
                .into_iter()
                .map(|(path, value)| vec![csv_field(&path.into()), csv_field(value)]);
            csv([vec!["path".into(), "value".into()]].into_iter().chain(leaves))
        }
        _ => structured(format, value),
    }
}

fn structured(format: Format, value: &impl Serialize) -> Result<(), Failure> {
    let text = match format {
        Format::Yaml => serde_saphyr::to_string(value).map_err(Failure::failed)?,
        _ => serde_json::to_string_pretty(value).map_err(Failure::failed)? + "\n",
    };
    // JSON lets these controls through unescaped, and a terminal obeys some of them.
    let is_risky = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
    match text.contains(is_risky) {
        true => print(
            &text
                .chars()
                .map(|c| if is_risky(c) { format!("\\u{:04x}", c as u32) } else { c.into() })
                .collect::<String>(),
        ),
        false => print(&text),
    }
}

/// Text that a spreadsheet would run as a formula gets an apostrophe first.
fn csv_field(value: &Value) -> String {
    let text = text::printable(&plain(value));
    if !value.is_number() && text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

fn csv(records: impl Iterator<Item = Vec<String>>) -> Result<(), Failure> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    records.into_iter().try_for_each(|record| writer.write_record(record)).map_err(Failure::failed)?;
    print(&String::from_utf8_lossy(&writer.into_inner().map_err(Failure::failed)?))
}

fn table<R>(columns: &[Column<R>], rows: &[R], now: Timestamp) -> String {
    let shown: Vec<&Column<R>> = columns.iter().filter(|column| column.rank != DATA_ONLY).collect();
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

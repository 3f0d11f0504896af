//! This module charts a value over time. Bars start at zero, so that a small change looks small.

use jiff::{SignedDuration, Timestamp};

use super::{Block, Cell, Tone};
use crate::fleet::size_history::{RETENTION, Series};
use crate::text;

const HEIGHTS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const UNKNOWN: char = '·';
pub const ONE_HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Returns the block character whose height represents a fraction from 0 to 1.
pub fn bar(share: f64) -> char {
    HEIGHTS[1 + (share.clamp(0.0, 1.0) * 7.0) as usize]
}

/// Returns a bar chart, top row first. Zero is drawn as the lowest bar, so that it looks different from an unknown value.
pub fn bars(values: &[Option<u32>], rows: usize) -> Vec<String> {
    let most = values.iter().flatten().copied().max().unwrap_or(0).max(1) as usize;
    let symbol = |value: &Option<u32>, row: usize| match value {
        None if row == 0 => UNKNOWN,
        None => ' ',
        Some(value) => {
            let eighths = 1 + (*value as usize * (rows * 8 - 1) + most / 2) / most;
            HEIGHTS[eighths.saturating_sub(row * 8).min(8)]
        }
    };
    (0..rows).rev().map(|row| values.iter().map(|value| symbol(value, row)).collect()).collect()
}

pub fn range(values: &[Option<u32>]) -> Option<(u32, u32)> {
    values.iter().flatten().copied().min().zip(values.iter().flatten().copied().max())
}

/// Returns a one-line chart. A constant series is a flat, dim line, so that changing ones stand out.
pub fn sparkline(values: &[Option<u32>]) -> Cell {
    match range(values) {
        Some((least, most)) if least < most => Tone::Busy.of(bars(values, 1).concat()),
        _ => Tone::Dim.of(values.iter().map(|value| value.map_or(UNKNOWN, |_| '─')).collect::<String>()),
    }
}

/// Returns a sparkline for the last hour, and for the last day and week if the series goes back into them.
pub fn fields(series: &Series, now: Timestamp) -> Vec<Block> {
    const WIDTH: usize = 32;
    let spans = [(ONE_HOUR, SignedDuration::ZERO), (ONE_HOUR * 24, ONE_HOUR), (RETENTION, ONE_HOUR * 24)];
    let age = series.since().map(|since| now.duration_since(since));
    let field = |(span, _): (SignedDuration, _)| {
        let values = series.sample(&Series::sample_times(now, span, WIDTH));
        let (line, (least, most)) = (sparkline(&values), range(&values)?);
        let range = if least < most { format!("{least} to {most}") } else { most.to_string() };
        Some(Block::Field(
            format!("Last {}", text::short_duration(span)),
            line.tone.of(format!("{} {range}", line.text)),
        ))
    };
    spans.into_iter().filter(|(_, shorter)| age > Some(*shorter)).filter_map(field).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_zero_and_the_most_all_look_different() {
        let values = [None, Some(0), Some(5), Some(10)];
        assert_eq!(bars(&values, 1), ["·▁▅█"]);
        assert_eq!(bars(&values, 2), ["  ▁█", "·▁██"]);
        assert_eq!(sparkline(&[None, Some(4), Some(4)]).text, "·──");
    }
}

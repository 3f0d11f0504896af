//! This module fits a table's columns to the width of the screen.

use super::Grid;

pub const GAP: usize = 2;
/// The number of leading columns that stay in place when the rest scroll sideways.
const FROZEN_COLUMNS: usize = 2;
const MIN_WIDTH: usize = 8;

impl<R> Grid<R> {
    /// Returns the index and width of each column to draw. To save space it drops optional columns, then uses short forms,
    /// then drops more columns by rank and truncates the widest.
    pub(super) fn fit(&self, available: usize) -> Vec<(usize, usize)> {
        let total = |fitted: &[(usize, usize)]| {
            fitted.iter().map(|(_, width)| width + GAP).sum::<usize>().saturating_sub(GAP)
        };
        let full = self.widths.iter().map(|(full, _)| *full).enumerate();
        if let Some(skipped) = self.column_offset {
            let mut fitted: Vec<_> = full
                .filter(|(i, _)| *i < FROZEN_COLUMNS || *i >= FROZEN_COLUMNS + skipped)
                .map(|(i, width)| (i, width.min(24)))
                .collect();
            while fitted.len() > FROZEN_COLUMNS + 1 && total(&fitted) + GAP > available {
                fitted.pop();
            }
            return fitted;
        }
        let mut fitted: Vec<_> = full.map(|(i, width)| (i, width.min(48))).collect();
        let drop_from = |fitted: &mut Vec<(usize, usize)>, rank: u8| {
            while total(fitted) > available {
                let ranks = fitted.iter().map(|(i, _)| self.table.columns[*i].rank).enumerate();
                let Some((place, _)) = ranks.filter(|(_, own)| *own >= rank).max_by_key(|(_, own)| *own)
                else {
                    break;
                };
                fitted.remove(place);
            }
        };
        let squeeze = |fitted: &mut Vec<(usize, usize)>, least: usize| {
            while total(fitted) > available {
                let Some(widest) =
                    fitted.iter_mut().filter(|(_, width)| *width > least).max_by_key(|(_, width)| *width)
                else {
                    break;
                };
                widest.1 -= 1;
            }
        };
        drop_from(&mut fitted, 5);
        if total(&fitted) > available {
            fitted.iter_mut().for_each(|(i, width)| *width = self.widths[*i].1.min(*width));
        }
        drop_from(&mut fitted, 2);
        squeeze(&mut fitted, 2 * MIN_WIDTH);
        drop_from(&mut fitted, 1);
        squeeze(&mut fitted, MIN_WIDTH);
        // Spare width goes back to the truncated columns, starting with those that lost the most.
        let mut places: Vec<usize> = (0..fitted.len()).collect();
        places.sort_by_key(|place| std::cmp::Reverse(self.widths[fitted[*place].0].0 - fitted[*place].1));
        for place in places {
            let (spare, (i, width)) = (available.saturating_sub(total(&fitted)), fitted[place]);
            let (full, brief) = self.widths[i];
            fitted[place].1 = if width + spare >= full { full } else { brief.min(width + spare).max(width) };
        }
        fitted
    }
}

//! This module positions the fleet map's tiles, using the most detailed tile size that fits.

use std::ops::Range;

use super::tiles::Tiles;

const LONGEST_LABEL: usize = 24;
/// The width that a named tile needs besides its name: a tick and a symbol before it, and a gap after it.
const AROUND_NAME: usize = 5;
/// The width reserved for `+1234` at the end of a truncated group.
const MORE: usize = 6;

/// Assigns the map's tiles to lines.
#[derive(Default)]
pub struct Sheet {
    pub lines: Vec<Strip>,
    pub label: usize,
    pub tile: usize,
}

/// Holds one line of tiles.
pub struct Strip {
    /// The index of the group whose name labels this line. It is set only on a group's first line.
    pub heads: Option<usize>,
    /// The indent, in tiles.
    pub indent: usize,
    pub tiles: Range<usize>,
    /// On a group's last line, how many of its tiles are not shown.
    pub hidden: usize,
}

impl Sheet {
    pub fn has_names(&self) -> bool {
        self.tile > AROUND_NAME
    }

    fn blank(tiles: &Tiles, width: usize, tile: usize) -> (Self, usize) {
        let longest = tiles.groups.iter().map(|group| group.name.chars().count()).max().unwrap_or(0);
        let label = longest.min(LONGEST_LABEL).min(width / 3) + 2;
        (Self { lines: Vec::new(), label, tile }, width.saturating_sub(label) / tile)
    }

    /// Lays out every tile, or returns `None` if they don't all fit. A group's later lines are indented by `hang` tiles.
    fn whole(tiles: &Tiles, (width, height): (usize, usize), tile: usize, hang: usize) -> Option<Self> {
        let (mut sheet, across) = Self::blank(tiles, width, tile);
        if across <= hang || tiles.all.len() > across * height {
            return None;
        }
        for (place, group) in tiles.groups.iter().enumerate() {
            sheet.add(place, group.members.clone(), (across, hang), 0);
        }
        (sheet.lines.len() <= height).then_some(sheet)
    }

    /// Lays out groups that each hold a cluster and its pools. Wrapped lines are indented, so that no pool is under the cluster's tile.
    pub fn of_pools(tiles: &Tiles, size: (usize, usize), detail: usize) -> Option<Self> {
        Self::whole(tiles, size, tiles.longest_name + detail + AROUND_NAME, 1)
    }

    /// Lays out the tiles. If they don't all fit, each group shows its worst tiles, or the page that contains the cursor.
    pub fn new(tiles: &Tiles, size: (usize, usize), detail: usize, cursor: usize) -> Self {
        let widths = [tiles.longest_name + detail + AROUND_NAME, 2, 1];
        if let Some(sheet) = widths.into_iter().find_map(|tile| Self::whole(tiles, size, tile, 0)) {
            return sheet;
        }
        let (mut sheet, across) = Self::blank(tiles, size.0, 1);
        let across = across.saturating_sub(MORE).max(1);
        let page = across * (size.1 / tiles.groups.len().max(1)).max(1);
        for (place, group) in tiles.groups.iter().enumerate() {
            let Range { start, end } = group.members;
            let first =
                if group.members.contains(&cursor) { start + (cursor - start) / page * page } else { start };
            let shown = first..end.min(first + page);
            sheet.add(place, shown.clone(), (across, 0), group.members.len() - shown.len());
        }
        sheet
    }

    fn add(&mut self, group: usize, shown: Range<usize>, (across, hang): (usize, usize), hidden: usize) {
        let mut start = shown.start;
        while start < shown.end {
            let (heads, indent) = if start == shown.start { (Some(group), 0) } else { (None, hang) };
            let end = shown.end.min(start + across - indent);
            self.lines.push(Strip {
                heads,
                indent,
                tiles: start..end,
                hidden: if end == shown.end { hidden } else { 0 },
            });
            start = end;
        }
    }

    pub fn line_of(&self, tile: usize) -> Option<usize> {
        self.lines.iter().position(|line| line.tiles.contains(&tile))
    }

    /// Returns the tile on `line` that is closest to the column of `tile`.
    pub fn across_from(&self, tile: usize, line: usize) -> Option<usize> {
        let (own, other) = (&self.lines[self.line_of(tile)?], self.lines.get(line)?);
        let column = (own.indent + tile - own.tiles.start).saturating_sub(other.indent);
        Some((other.tiles.start + column).min(other.tiles.end - 1))
    }
}

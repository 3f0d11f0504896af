//! This module positions the fleet map's tiles, using the most detailed tile size that fits.

use std::ops::Range;

use super::map_tiles::Tiles;

const MAX_LABEL_WIDTH: usize = 24;
/// The width that a named tile needs besides its name: a tick and a symbol before it, and a gap after it.
const NAME_PADDING: usize = 5;
/// The width reserved for `+1234` at the end of a truncated group.
const OVERFLOW_WIDTH: usize = 6;

/// Assigns the map's tiles to lines.
#[derive(Default)]
pub struct MapLayout {
    pub lines: Vec<MapLine>,
    pub label_width: usize,
    pub tile_width: usize,
}

/// Holds one line of tiles.
pub struct MapLine {
    /// The index of the group whose name labels this line. It is set only on a group's first line.
    pub labelled_group: Option<usize>,
    /// The indent, in tiles.
    pub indent: usize,
    pub tiles: Range<usize>,
    /// On a group's last line, how many of its tiles are not shown.
    pub hidden: usize,
}

impl MapLayout {
    pub fn has_names(&self) -> bool {
        self.tile_width > NAME_PADDING
    }

    fn blank(tiles: &Tiles, width: usize, tile: usize) -> (Self, usize) {
        let longest = tiles.groups.iter().map(|group| group.name.chars().count()).max().unwrap_or(0);
        let label = longest.min(MAX_LABEL_WIDTH).min(width / 3) + 2;
        (Self { lines: Vec::new(), label_width: label, tile_width: tile }, width.saturating_sub(label) / tile)
    }

    /// Lays out every tile, or returns `None` if they don't all fit. A group's later lines are indented by `hang` tiles.
    fn fit_all(tiles: &Tiles, (width, height): (usize, usize), tile: usize, hang: usize) -> Option<Self> {
        let (mut layout, across) = Self::blank(tiles, width, tile);
        if across <= hang || tiles.all.len() > across * height {
            return None;
        }
        for (place, group) in tiles.groups.iter().enumerate() {
            layout.add_group(place, group.members.clone(), (across, hang), 0);
        }
        (layout.lines.len() <= height).then_some(layout)
    }

    /// Lays out groups that each hold a cluster and its pools. Wrapped lines are indented, so that no pool is under the cluster's tile.
    pub fn with_pools(tiles: &Tiles, size: (usize, usize), detail: usize) -> Option<Self> {
        Self::fit_all(tiles, size, tiles.longest_name + detail + NAME_PADDING, 1)
    }

    /// Lays out the tiles. If they don't all fit, each group shows its worst tiles, or the page that contains the cursor.
    pub fn new(tiles: &Tiles, size: (usize, usize), detail: usize, cursor: usize) -> Self {
        let widths = [tiles.longest_name + detail + NAME_PADDING, 2, 1];
        if let Some(layout) = widths.into_iter().find_map(|tile| Self::fit_all(tiles, size, tile, 0)) {
            return layout;
        }
        let (mut layout, across) = Self::blank(tiles, size.0, 1);
        let across = across.saturating_sub(OVERFLOW_WIDTH).max(1);
        let page = across * (size.1 / tiles.groups.len().max(1)).max(1);
        for (place, group) in tiles.groups.iter().enumerate() {
            let Range { start, end } = group.members;
            let first =
                if group.members.contains(&cursor) { start + (cursor - start) / page * page } else { start };
            let shown = first..end.min(first + page);
            layout.add_group(place, shown.clone(), (across, 0), group.members.len() - shown.len());
        }
        layout
    }

    fn add_group(
        &mut self,
        group: usize,
        shown: Range<usize>,
        (across, hang): (usize, usize),
        hidden: usize,
    ) {
        let mut start = shown.start;
        while start < shown.end {
            let (heads, indent) = if start == shown.start { (Some(group), 0) } else { (None, hang) };
            let end = shown.end.min(start + across - indent);
            self.lines.push(MapLine {
                labelled_group: heads,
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
    pub fn nearest_on_line(&self, tile: usize, line: usize) -> Option<usize> {
        let (own, other) = (&self.lines[self.line_of(tile)?], self.lines.get(line)?);
        let column = (own.indent + tile - own.tiles.start).saturating_sub(other.indent);
        Some((other.tiles.start + column).min(other.tiles.end - 1))
    }
}

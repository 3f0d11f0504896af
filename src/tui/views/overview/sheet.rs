//! Where the map's tiles go: with as much detail as there is room for.

use std::ops::Range;

use super::tiles::Tiles;

const LONGEST_LABEL: usize = 24;
/// Before a name: a tick and the symbol. After it: a gap.
const AROUND_NAME: usize = 5;
/// For `+1234`, at the end of a group that is cut short.
const MORE: usize = 6;

#[derive(Default)]
pub struct Sheet {
    pub lines: Vec<Strip>,
    /// The width of the groups' names, and of each tile.
    pub label: usize,
    pub tile: usize,
}

/// One line of tiles.
pub struct Strip {
    /// The group, on its first line.
    pub heads: Option<usize>,
    /// By so many tiles.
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

    /// `None` unless every tile fits. A group's later lines hang by so many tiles.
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

    /// For groups that each start with a cluster, under which no pool goes.
    pub fn of_pools(tiles: &Tiles, size: (usize, usize), detail: usize) -> Option<Self> {
        Self::whole(tiles, size, tiles.longest_name + detail + AROUND_NAME, 1)
    }

    /// Where they don't all fit, each group shows its worst, or the page that holds the cursor.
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

    /// The tile of another line that is nearest to being above or below this one.
    pub fn across_from(&self, tile: usize, line: usize) -> Option<usize> {
        let (own, other) = (&self.lines[self.line_of(tile)?], self.lines.get(line)?);
        let column = (own.indent + tile - own.tiles.start).saturating_sub(other.indent);
        Some((other.tiles.start + column).min(other.tiles.end - 1))
    }
}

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

    /// `None` unless every tile fits.
    fn whole(tiles: &Tiles, (width, height): (usize, usize), tile: usize) -> Option<Self> {
        let (mut sheet, across) = Self::blank(tiles, width, tile);
        let needed = |count: usize| count.div_ceil(across);
        (across > 0 && tiles.groups.iter().map(|group| needed(group.members.len())).sum::<usize>() <= height)
            .then(|| {
                for (place, group) in tiles.groups.iter().enumerate() {
                    sheet.add(place, group.members.clone(), across, 0);
                }
                sheet
            })
    }

    pub fn named(tiles: &Tiles, size: (usize, usize), detail: usize) -> Option<Self> {
        Self::whole(tiles, size, tiles.longest_name + detail + AROUND_NAME)
    }

    /// Where they don't all fit, each group shows its worst, or the page that holds the cursor.
    pub fn new(tiles: &Tiles, size: (usize, usize), detail: usize, cursor: usize) -> Self {
        if let Some(sheet) = Self::named(tiles, size, detail)
            .or_else(|| Self::whole(tiles, size, 2))
            .or_else(|| Self::whole(tiles, size, 1))
        {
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
            sheet.add(place, shown.clone(), across, group.members.len() - shown.len());
        }
        sheet
    }

    fn add(&mut self, group: usize, shown: Range<usize>, across: usize, hidden: usize) {
        self.lines.extend(shown.clone().step_by(across).map(|start| {
            let end = shown.end.min(start + across);
            Strip {
                heads: (start == shown.start).then_some(group),
                tiles: start..end,
                hidden: if end == shown.end { hidden } else { 0 },
            }
        }));
    }

    pub fn line_of(&self, tile: usize) -> Option<usize> {
        self.lines.iter().position(|line| line.tiles.contains(&tile))
    }

    /// The tile of another line that is nearest to being above or below this one.
    pub fn across_from(&self, tile: usize, line: usize) -> Option<usize> {
        let column = tile - self.lines[self.line_of(tile)?].tiles.start;
        let other = &self.lines.get(line)?.tiles;
        Some((other.start + column).min(other.end - 1))
    }
}

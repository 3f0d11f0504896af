//! This module draws the Overview: the fleet map and the stats panel, above a list of findings and activity.

mod activity;
mod findings;
mod gaps;
mod list;
mod map;
mod outline;
mod picture;
mod pulse;
mod sheet;
mod tiles;

use list::List;
use map::Map;
use outline::Target;
use picture::{Choices, Picture};
use pulse::Pulse;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};

use super::pane::{Arranged, Data, Exporter, Pane, Reach, Selection, Work};
use super::parts::{exported, nothing_here};
use super::preview::{Beside, Height, is_wide, preview};
use super::resources;
use crate::checks::{self, Finding, Story};
use crate::fleet::{Filter, Resource, ResourceId};
use crate::report::{self, Block, Column, DATA_ONLY, Line, Tone, lay_out};
use crate::tui::actions::{Action, Export, Motion};
use crate::tui::dialog::Form;
use crate::tui::grouping::Grouping;
use crate::tui::keymap::{Hint, Keymap};
use crate::tui::paint;
use crate::tui::view::View;

/// Below this height, only the list is shown.
const LEAST_HEIGHT: u16 = 15;

/// Holds the state of the Overview and its panels.
#[derive(Default)]
pub struct Overview {
    choices: Choices,
    map: Map,
    legend: String,
    pulse: Pulse,
    list: List,
    troubled: Vec<ResourceId>,
    made_by: Option<(Choices, Filter)>,
    /// Set if the map has keyboard focus. Otherwise the list has it.
    map_has_cursor: bool,
    shows_map: bool,
    beside: Beside,
}

/// Returns the workload view that shows the nodes or PDBs that a finding is about.
fn evidence(finding: &Finding) -> Option<View> {
    match finding.rule.id {
        checks::BUDGET_BLOCKS | checks::HELD => finding.action.as_ref().map(|_| View::Budgets),
        rule => checks::NODE_RULES.contains(&rule).then_some(View::Nodes),
    }
}

fn of_story(story: &Story, pending_row: Option<&String>) -> Selection {
    let (fix_on, fix) = story.fix().map(|(on, fix)| (on, Form::from(fix))).unzip();
    Selection {
        resource: Some(story.place()),
        rule: Some(story.lead().rule.id),
        findings: story.findings().to_vec(),
        fix: Some(fix),
        fix_on,
        link: pending_row.map(|key| (View::Pending, key.clone())),
        drills_to: evidence(story.lead()),
        ..Selection::default()
    }
}

impl Overview {
    /// Moves keyboard focus to the map, and selects the tile of the selected row's resource.
    fn enter_map(&mut self) {
        self.map_has_cursor = self.shows_map && self.map.selected().is_some();
        if let Some(id) = self.list.selected().and_then(|row| row.resource()) {
            self.map.select(&id);
        }
    }

    fn steer(&mut self, action: Action) {
        self.list.touched = true;
        if self.map_has_cursor {
            self.map_has_cursor = self.map.act(action);
        } else if let Action::Move(motion) = action {
            let moved = self.list.scroll(motion);
            if !moved && motion == Motion::Up {
                self.enter_map();
            }
        } else {
            self.enter_map();
        }
    }

    fn about(&self, data: &Data) -> Option<(String, Vec<Block>)> {
        if self.map_has_cursor {
            return self.map.selected().map(|resource| resources::preview(resource, data));
        }
        let row = self.list.selected()?;
        let resource = row.resource().and_then(|id| data.fleet.snapshot.get(&id));
        let vitals = resource.map(|resource| resources::vitals(&resource, data)).unwrap_or_default();
        Some((row.about.0.clone(), [row.about.1.clone(), vitals].concat()))
    }

    /// Draws the map and the stats panel, and returns the area left below them.
    fn draw_top(&mut self, buffer: &mut Buffer, area: Rect, data: &Data) -> Rect {
        self.shows_map = area.height >= LEAST_HEIGHT;
        self.map_has_cursor &= self.shows_map;
        if !self.shows_map {
            return area;
        }
        let (map, lines) = if is_wide(area) && area.height >= 2 * LEAST_HEIGHT {
            let [map, beside] = area.layout(&Layout::horizontal([Constraint::Fill(5), Constraint::Fill(3)]));
            let size = (map.width.into(), usize::from(area.height) / 3);
            let lines = self.map.lay_out(size, self.map_has_cursor).max(pulse::TALL);
            self.pulse.draw_tall(buffer, Rect { height: lines as u16, ..beside });
            (Rect { height: lines as u16, ..map }, lines)
        } else {
            let size = (area.width.into(), (usize::from(area.height) / 4).saturating_sub(1).max(4));
            let lines = self.map.lay_out(size, self.map_has_cursor);
            self.pulse.draw_flat(buffer, paint::below(area, lines));
            (Rect { height: lines as u16, ..area }, lines + pulse::FLAT)
        };
        self.map.draw(buffer, map, data);
        let rest = paint::below(area, lines);
        if area.height < 2 * LEAST_HEIGHT {
            return rest;
        }
        paint::rule(buffer, rest, "");
        paint::below(rest, 1)
    }
}

impl Pane for Overview {
    fn arrange(&self) -> Work {
        let choices = self.choices.clone();
        Box::new(|data| Box::new(Picture::of(data, choices)))
    }

    fn accept(&mut self, rows: Arranged) -> Arranged {
        let Ok(picture) = rows.downcast::<Picture>() else { return Box::new(()) };
        let news_at = (self.made_by.is_some() && self.made_by == picture.made_by).then_some(picture.now);
        let old = (self.map.fill(picture.map), self.list.fill(picture.rows, news_at));
        self.legend = picture.legend;
        self.pulse = picture.pulse;
        self.troubled = picture.troubled;
        self.made_by = picture.made_by;
        self.map_has_cursor &= self.map.selected().is_some();
        Box::new(old)
    }

    fn act(&mut self, action: Action) -> bool {
        let before = self.choices.clone();
        match (action, self.list.selected().map(|row| &row.target)) {
            (Action::Move(_) | Action::Left | Action::Right, _) => self.steer(action),
            (Action::Lens, _) => self.choices.lens = self.choices.lens.next(),
            (Action::MapPools, _) => self.choices.only_pools = !self.choices.only_pools,
            (Action::Open, Some(Target::Fold(name))) if !self.map_has_cursor => {
                let was_unfolded = self.choices.unfolded.remove(name);
                if !was_unfolded {
                    self.choices.unfolded.insert(name.clone());
                }
            }
            _ => {}
        }
        self.list.touched = true;
        self.choices != before
    }

    /// Selects a list row or a map tile. A tile's key is its resource id, which never equals a row's key.
    fn select(&mut self, key: &str) {
        self.list.touched = true;
        if self.list.select(key) {
            self.map_has_cursor = false;
        } else {
            self.map_has_cursor = key.parse().is_ok_and(|id| self.map.select(&id));
        }
    }

    fn selected_key(&self) -> Option<String> {
        match self.map_has_cursor {
            true => self.map.selected().map(|resource| resource.id().to_string()),
            false => self.list.selected().map(|row| row.key.clone()),
        }
    }

    fn resources(&self, reach: Reach) -> Vec<ResourceId> {
        match reach {
            _ if self.map_has_cursor => self.map.resources(reach),
            Reach::All => self.troubled.clone(),
            _ => self.list.resources(reach),
        }
    }

    fn grouping(&mut self) -> Option<&mut Grouping> {
        Some(&mut self.choices.grouping)
    }

    fn step_out(&mut self) -> bool {
        std::mem::take(&mut self.map_has_cursor)
    }

    fn click(&mut self, at: Position) -> bool {
        let tile = self.map.tile_at(at).filter(|_| self.shows_map).map(|id| id.to_string());
        let Some(key) = tile.or_else(|| self.list.key_at(at)) else { return false };
        let was_selected = self.selected_key().as_ref() == Some(&key);
        self.select(&key);
        was_selected
    }

    /// Exports the findings that match the filter, including collapsed ones but not advice.
    fn export(&self, format: Export) -> Exporter {
        Box::new(move |data| {
            let wanted = |finding: &Finding| {
                let passes = || {
                    data.filter.matches_target(
                        &data.fleet.snapshot,
                        Some(&finding.resource.id()),
                        &finding.words(),
                    )
                };
                !finding.is_hidden() && !finding.is_advice() && passes()
            };
            let findings: Vec<Finding> = data.fleet.findings.ranked(wanted).into_iter().cloned().collect();
            let is_shown = |column: &Column<_>| column.rank != DATA_ONLY;
            exported(format, &report::activity::findings(), &findings, is_shown, data.now)
        })
    }

    fn selection(&self) -> Selection {
        let of = |resource| Selection { resource, ..Selection::default() };
        let link = |view, key: &String| Selection { link: Some((view, key.clone())), ..Selection::default() };
        match self.list.selected().map(|row| &row.target) {
            _ if self.map_has_cursor => of(self.map.selected().map(Resource::id)),
            Some(Target::Resource(id)) => of(Some(id.clone())),
            Some(Target::Story(story, pending_row)) => of_story(story, pending_row.as_ref()),
            Some(Target::Project(id)) => link(View::Projects, id),
            Some(Target::Job(id, row)) => Selection { job: Some(id.clone()), ..link(View::Rollouts, row) },
            None | Some(Target::Nothing | Target::Fold(_)) => Selection::default(),
        }
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, data: &Data) {
        if self.list.rows.is_empty() {
            let blocks =
                nothing_here("clusters or findings", data, data.fleet.snapshot.clusters().next().is_some());
            return paint::lines(buffer, area, &lay_out(&blocks, area.width.into()));
        }
        let mut rest = self.draw_top(buffer, area, data);
        let taken = usize::from(area.height - rest.height);
        let height = Height::Lines(2).within(area, taken + self.list.rows.len());
        let height = if is_wide(area) && area.height >= 2 * LEAST_HEIGHT {
            height.max(area.height / 4)
        } else {
            height
        };
        if let Some(about) = self.about(data) {
            let resource = self.selection().resource;
            rest = preview(buffer, rest, height, about, |buffer, pane| {
                self.beside.draw(buffer, pane, resource.as_ref(), data)
            });
        }
        self.list.draw(buffer, rest, !self.map_has_cursor, data);
    }

    fn caption(&self) -> Line {
        if !self.shows_map || self.list.rows.is_empty() {
            return Line::new();
        }
        let more = match self.map.hidden_lines() {
            0 => String::new(),
            lines => format!(", {}", crate::text::count(lines, "more line")),
        };
        vec![
            Tone::Strong.of(format!(" {} ", self.choices.lens)),
            Tone::Dim.of(format!("{}{more} ", self.legend)),
        ]
    }

    fn hints(&self, keys: &Keymap) -> Vec<Hint> {
        let selection = self.selection();
        let mut actions = vec![Action::Open];
        if self.map_has_cursor || matches!(selection.fix, Some(Some(_))) {
            actions.push(Action::Fix);
        }
        actions.extend([Action::Drill(View::Timeline), Action::Filter, Action::Lens]);
        if !selection.findings.is_empty() {
            actions.push(Action::Snooze);
        }
        actions.extend([Action::Edit, Action::Group, Action::Show(View::Handover), Action::Refresh]);
        actions.into_iter().map(|action| keys.hint(action)).collect()
    }

    fn count(&self) -> Option<(usize, usize)> {
        None
    }
}

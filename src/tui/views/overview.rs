//! The Overview: a list with headings and folds.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::outline::{self, Row, Target};
use super::pane::{Arranged, Data, Exporter, Pane, Selection, Work};
use super::parts::{Height, exported, nothing_here, preview};
use crate::checks::{self, Finding};
use crate::report::{Cell, Column, DATA_ONLY, activity, lay_out};
use crate::tui::actions::{Action, Export};
use crate::tui::dialog::Form;
use crate::tui::keymap::{Hint, Keymap};
use crate::tui::paint;
use crate::tui::view::View;

#[derive(Default)]
pub struct Overview {
    rows: Vec<Row>,
    cursor: usize,
    offset: usize,
    /// Where the rows were last drawn.
    body: Rect,
    touched: bool,
    unfolded: BTreeSet<String>,
}

impl Overview {
    /// Puts the cursor on the nearest selectable row, looking first in the given direction.
    fn settle(&mut self, wanted: usize, upwards: bool) {
        let selectable = |i: &usize| self.rows.get(*i).is_some_and(|row| !row.key.is_empty());
        let (above, below) =
            ((0..=wanted.min(self.rows.len())).rfind(selectable), (wanted..self.rows.len()).find(selectable));
        self.cursor = if upwards { above.or(below) } else { below.or(above) }.unwrap_or(0);
    }
}

/// The view inside the cluster that shows what a finding is about.
fn evidence(rule: &str) -> Option<View> {
    match rule {
        checks::BUDGET_BLOCKS => Some(View::Budgets),
        _ => checks::NODE_RULES.contains(&rule).then_some(View::Nodes),
    }
}

impl Pane for Overview {
    fn arrange(&self) -> Work {
        let unfolded = self.unfolded.clone();
        Box::new(|data| Box::new(outline::rows(data, unfolded)))
    }

    fn accept(&mut self, rows: Arranged) -> Arranged {
        let Ok(rows) = rows.downcast::<Vec<Row>>() else { return Box::new(()) };
        let old = std::mem::replace(&mut self.rows, *rows);
        // Until the user moves it, the selection rests on the worst finding.
        let followed = old.get(self.cursor).filter(|row| self.touched && !row.key.is_empty());
        let found =
            followed.map(|old| self.rows.iter().position(|row| row.key == old.key).unwrap_or(self.cursor));
        self.settle(found.unwrap_or(0), false);
        Box::new(old)
    }

    fn act(&mut self, action: Action) -> bool {
        self.touched = true;
        match (action, self.rows.get(self.cursor).map(|row| &row.target)) {
            (Action::Move(motion), _) => {
                let wanted = motion.apply(self.cursor, self.rows.len(), self.body.height.into());
                self.settle(wanted, wanted < self.cursor);
                false
            }
            (Action::Open, Some(Target::Fold(name))) => {
                self.unfolded.remove(name) || self.unfolded.insert(name.clone())
            }
            _ => false,
        }
    }

    fn click(&mut self, at: Position) -> bool {
        let row = self.offset + usize::from(at.y.saturating_sub(self.body.y));
        let is_selectable =
            self.body.contains(at) && self.rows.get(row).is_some_and(|row| !row.key.is_empty());
        self.touched |= is_selectable;
        is_selectable && std::mem::replace(&mut self.cursor, row) == row
    }

    /// Its findings, less advice, with none folded away.
    fn export(&self, format: Export) -> Exporter {
        Box::new(move |data| {
            let wanted = |finding: &Finding| {
                !finding.is_hidden() && !finding.is_advice() && data.filter.matches(&finding.resource)
            };
            let findings: Vec<Finding> = data.fleet.findings.ranked(wanted).into_iter().cloned().collect();
            exported(
                format,
                &activity::findings(),
                &findings,
                |column: &Column<_>| column.rank != DATA_ONLY,
                data.now,
            )
        })
    }

    fn selection(&self) -> Selection {
        match self.rows.get(self.cursor).map(|row| row.target.clone()).unwrap_or_default() {
            Target::Resource(id) => Selection { resource: Some(id), ..Selection::default() },
            Target::Finding(finding, pending_row) => {
                let (fix_on, fix) = finding.fix().map(|(on, fix)| (on, Form::from(fix))).unzip();
                Selection {
                    resource: Some(finding.resource.id()),
                    rule: Some(finding.rule.id),
                    fix: Some(fix),
                    fix_on,
                    link: pending_row.map(|key| (View::Pending, key)),
                    drills_to: evidence(finding.rule.id),
                    ..Selection::default()
                }
            }
            Target::Project(id) => Selection { link: Some((View::Projects, id)), ..Selection::default() },
            Target::Nothing | Target::Fold(_) => Selection::default(),
        }
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, data: &Data) {
        if self.rows.is_empty() {
            let blocks = nothing_here("clusters", data, data.fleet.snapshot.clusters().next().is_some());
            return paint::lines(buffer, area, &lay_out(&blocks, area.width.into()));
        }
        let area = preview(
            buffer,
            area,
            Height::Lines(3).within(area, self.rows.len()),
            self.rows.get(self.cursor).filter(|row| !row.key.is_empty()).map(|row| row.about.clone()),
        );
        let page = area.height.into();
        self.body = area;
        // A heading comes into view with the first row under it.
        self.offset = paint::scrolled(
            self.offset.min(self.cursor.saturating_sub(1)),
            self.cursor,
            self.rows.len(),
            page,
        );
        let visible = || self.rows.iter().enumerate().skip(self.offset).take(page);
        let widest = |of: fn(&Row) -> usize| {
            visible().map(|(_, row)| of(row)).max().unwrap_or(0).min(usize::from(area.width) * 2 / 7)
        };
        let (kinds, places) = (widest(|row| row.kind.width()), widest(|row| row.place.len()));
        for (i, row) in visible() {
            let line = paint::row(area, i - self.offset);
            if row.key.is_empty() {
                paint::line(buffer, line, &[Cell::plain(" "), row.text.clone()]);
                continue;
            }
            let slot = |x, width| paint::slot(line, x, width);
            let text_from = kinds + 5 + if row.place.is_empty() { 0 } else { places + 2 };
            paint::line(buffer, line, &[Cell::plain(" "), row.mark.clone()]);
            paint::line(buffer, slot(3, kinds), std::slice::from_ref(&row.kind));
            paint::line(buffer, slot(kinds + 5, places), &[Cell::plain(&row.place)]);
            paint::line(buffer, slot(text_from, area.width.into()), std::slice::from_ref(&row.text));
            if i == self.cursor {
                paint::highlight(buffer, line);
            }
        }
    }

    fn hints(&self, keys: &Keymap) -> Vec<Hint> {
        let fix = matches!(self.selection().fix, Some(Some(_))).then_some(Action::Fix);
        [Action::Open]
            .into_iter()
            .chain(fix)
            .chain([
                Action::Drill(View::Timeline),
                Action::Edit,
                Action::Filter,
                Action::Show(View::Pools),
                Action::Refresh,
            ])
            .map(|action| keys.hint(action))
            .collect()
    }

    fn count(&self) -> Option<(usize, usize)> {
        None
    }
}

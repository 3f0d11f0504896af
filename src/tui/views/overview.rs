//! The Overview: what is wrong, what is running, and what has just changed.

use std::collections::BTreeSet;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Arranged, Data, Pane, Selection, View, Work, nothing_here, preview, projects};
use crate::checks::{Finding, Fix, Severity};
use crate::fleet::{ResourceId, Trail};
use crate::report::activity::{self, OperationRow};
use crate::report::{Block, Cell, Tone, lay_out};
use crate::text::{self, count};
use crate::tui::dialog::Form;
use crate::tui::keymap::{self, Action, Hint};
use crate::tui::paint;

/// Rows that a group shows before it is unfolded.
const FOLD_AFTER: usize = 4;
const ADVICE: &str = "advice";

#[derive(Clone, Default)]
struct Row {
    /// Empty for a heading, which can't be selected.
    key: String,
    mark: Cell,
    kind: Cell,
    place: String,
    text: Cell,
    target: Target,
    /// The preview's title and body.
    about: (String, Vec<Block>),
}

#[derive(Clone, Default)]
enum Target {
    #[default]
    Nothing,
    Resource(ResourceId),
    Finding(ResourceId, &'static str, Option<Fix>),
    Project(String),
    Fold(String),
}

#[derive(Default)]
pub struct Overview {
    rows: Vec<Row>,
    cursor: usize,
    offset: usize,
    page: usize,
    touched: bool,
    unfolded: BTreeSet<String>,
}

fn finding_row(finding: &Finding) -> Row {
    let (id, stale) = (finding.resource.id(), if finding.resource.is_stale() { "(stale) " } else { "" });
    let key = finding.action.clone().map(|fix| {
        format!(
            " [{}\u{a0}{}]",
            keymap::hint(Action::Fix).0,
            Form::from(fix).name().to_lowercase().replace(' ', "\u{a0}")
        )
    });
    let about = vec![
        Block::Item(finding.severity.mark(), Cell::plain(format!("{stale}{}", finding.message))),
        Block::Item(
            Cell::plain(" "),
            Tone::Dim.of(format!("{}{}", finding.rule.fix, key.unwrap_or_default())),
        ),
    ];
    Row {
        key: format!("{} {id}", finding.rule.id),
        mark: finding.severity.mark(),
        kind: finding.severity.tone().of(finding.rule.id),
        place: id.short(),
        text: Cell::plain(format!("{stale}{}", finding.message)),
        about: (id.to_string(), about),
        target: Target::Finding(id, finding.rule.id, finding.action.clone()),
    }
}

fn event_row(key: String, mark: Cell, kind: String, on: Option<&ResourceId>, text: String) -> Row {
    Row {
        key,
        kind: Cell::plain(&kind),
        place: on.map(ResourceId::short).unwrap_or_default(),
        target: on.cloned().map_or(Target::Nothing, Target::Resource),
        about: (text::join(on, ""), vec![Block::Item(mark.clone(), Cell::plain(format!("{kind}: {text}")))]),
        text: Cell::plain(text),
        mark,
    }
}

/// Makes the rows.
struct Outline {
    rows: Vec<Row>,
    unfolded: BTreeSet<String>,
}

impl Outline {
    fn heading(&mut self, title: String) {
        self.rows.extend((!self.rows.is_empty()).then(Row::default));
        self.rows.push(Row { text: Tone::Strong.of(title), ..Row::default() });
    }

    fn fold_row(&self, name: &str, kind: &str, text: String, about: &str) -> Row {
        Row {
            key: format!("fold {name}"),
            mark: Tone::Dim.of(if self.unfolded.contains(name) { "▾" } else { "▸" }),
            kind: Tone::Dim.of(kind),
            text: Tone::Dim.of(text),
            target: Target::Fold(name.into()),
            about: (
                kind.into(),
                vec![Block::Text(Cell::plain(about)), Block::Text(Tone::Dim.of("Enter folds and unfolds."))],
            ),
            ..Row::default()
        }
    }

    /// Adds the first few rows, and a fold for the rest. Rows that are folded away are never built.
    fn group<T>(&mut self, name: &str, about: &str, items: &[T], first: usize, row: impl Fn(&T) -> Row) {
        let first = if first > 0 && items.len() == first + 1 { items.len() } else { first.min(items.len()) };
        self.rows.extend(items[..first].iter().map(&row));
        if let rest @ [_, ..] = &items[first..] {
            let text = if first == 0 {
                format!("{} · {about}", rest.len())
            } else {
                format!("{} more", rest.len())
            };
            self.rows.push(self.fold_row(name, name, text, about));
            self.rows.extend(rest.iter().filter(|_| self.unfolded.contains(name)).map(row));
        }
    }

    fn add_findings(&mut self, data: &Data) {
        let all = data
            .fleet
            .findings
            .ranked(|finding| !finding.is_hidden() && data.filter.matches(&finding.resource));
        let (advice, trouble): (Vec<&Finding>, Vec<&Finding>) =
            all.into_iter().partition(|finding| finding.is_advice());
        let of = |severity| trouble.iter().filter(|finding| finding.severity == severity).count();
        let unsure = Some(of(Severity::Unknown))
            .filter(|n| *n > 0)
            .map(|n| format!(", {n} can't tell"))
            .unwrap_or_default();
        self.heading(match (trouble.is_empty(), data.fleet.snapshot.is_partial()) {
            (true, true) => "No findings in what has been read".into(),
            (true, false) => "No findings".into(),
            _ => format!(
                "Findings: {} critical, {}{unsure}",
                of(Severity::Critical),
                count(of(Severity::Warning), "warning")
            ),
        });
        for group in trouble.chunk_by(|a, b| a.is_grouped_with(b)) {
            self.group(group[0].rule.id, group[0].rule.about, group, FOLD_AFTER, |finding| {
                finding_row(finding)
            });
        }
        if !advice.is_empty() {
            self.rows.push(self.fold_row(
                ADVICE,
                ADVICE,
                format!("{} on hygiene", count(advice.len(), "point")),
                "Worth doing, but not urgent.",
            ));
        }
        if self.unfolded.contains(ADVICE) {
            for group in advice.chunk_by(|a, b| a.is_grouped_with(b)) {
                self.group(group[0].rule.id, group[0].rule.about, group, 0, |finding| finding_row(finding));
            }
        }
    }

    fn add_projects(&mut self, data: &Data) {
        let troubled: Vec<_> = data
            .fleet
            .snapshot
            .projects
            .values()
            .filter(|project| project.problems().next().is_some())
            .collect();
        if !troubled.is_empty() || !data.fleet.snapshot.gaps.is_empty() {
            self.heading("Not read in full".into());
        }
        let gaps = data.fleet.snapshot.gaps.iter().map(|gap| {
            event_row(gap.message.clone(), Tone::Bad.of("✖"), gap.cause.to_string(), None, gap.to_string())
        });
        self.rows.extend(gaps);
        self.group(
            "projects",
            "Projects that could not be read in full.",
            &troubled,
            FOLD_AFTER,
            |project| Row {
                key: project.id.to_string(),
                mark: if project.is_unreadable() { Tone::Bad.of("✖") } else { Tone::Warn.of("▲") },
                kind: Cell::plain(text::join(project.problems().take(1).map(|problem| problem.cause), "")),
                place: project.id.to_string(),
                text: Cell::plain(text::join(project.problems(), " ")),
                target: Target::Project(project.id.to_string()),
                about: (project.id.to_string(), projects::problems(project)),
            },
        );
    }

    fn add_activity(&mut self, data: &Data) {
        let (running, ended): (Vec<_>, Vec<_>) = OperationRow::all(&data.fleet.snapshot, &data.filter)
            .into_iter()
            .map(|row| row.operation)
            .partition(|op| op.is_active());
        if !running.is_empty() {
            self.heading("Running".into());
        }
        self.group("running", "Operations under way.", &running, FOLD_AFTER, |op| {
            event_row(
                op.id.to_string(),
                Tone::Busy.of("◐"),
                op.kind.in_words(),
                op.target.as_ref(),
                activity::operation_progress(op, data.now),
            )
        });

        let ended = ended.iter().filter_map(|op| {
            let how = op.failure().map_or(op.state.to_string(), |failure| format!("{}. {failure}", op.state));
            Some((
                op.ended.filter(|at| data.now.duration_since(*at) < Trail::RECENT)?,
                op.target.as_ref()?,
                format!("{} {how}", op.kind.in_words()),
            ))
        });
        let sightings = data.fleet.snapshot.projects.values().flat_map(|project| &project.trail.sightings);
        let seen = sightings.filter(|seen| {
            data.filter.matches_target(&data.fleet.snapshot, Some(&seen.resource), &seen.what)
        });
        let mut recent: Vec<(Timestamp, &ResourceId, String)> =
            ended.chain(seen.map(|seen| (seen.at, &seen.resource, seen.what.clone()))).collect();
        recent.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
        if !recent.is_empty() {
            self.heading("Changed in the last hour".into());
        }
        self.group(
            "changes",
            "Operations that ended, and what was seen to change.",
            &recent,
            FOLD_AFTER,
            |(at, on, what)| {
                event_row(
                    format!("{at} {on} {what}"),
                    Tone::Dim.of("·"),
                    text::ago(*at, data.now),
                    Some(on),
                    what.clone(),
                )
            },
        );
    }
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

impl Pane for Overview {
    fn arrange(&self) -> Work {
        let mut outline = Outline { rows: Vec::new(), unfolded: self.unfolded.clone() };
        Box::new(move |data| {
            if data.fleet.snapshot.resources().any(|resource| data.filter.matches(&resource)) {
                outline.add_findings(data);
                outline.add_projects(data);
                outline.add_activity(data);
            }
            Box::new(outline.rows)
        })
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
                let wanted = motion.apply(self.cursor, self.rows.len(), self.page);
                self.settle(wanted, wanted < self.cursor);
                false
            }
            (Action::Open, Some(Target::Fold(name))) => {
                self.unfolded.remove(name) || self.unfolded.insert(name.clone())
            }
            _ => false,
        }
    }

    fn selection(&self) -> Selection {
        match self.rows.get(self.cursor).map(|row| row.target.clone()).unwrap_or_default() {
            Target::Resource(id) => Selection { resource: Some(id), ..Selection::default() },
            Target::Finding(id, rule, fix) => Selection {
                resource: Some(id),
                rule: Some(rule),
                fix: Some(fix.map(Form::from)),
                ..Selection::default()
            },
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
            3,
            self.rows.get(self.cursor).filter(|row| !row.key.is_empty()).map(|row| row.about.clone()),
        );
        self.page = area.height.into();
        // A heading comes into view with the first row under it.
        self.offset = paint::scrolled(
            self.offset.min(self.cursor.saturating_sub(1)),
            self.cursor,
            self.rows.len(),
            self.page,
        );
        let visible = || self.rows.iter().enumerate().skip(self.offset).take(self.page);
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
            let slot = |x: usize, width: usize| {
                Rect { x: line.x.saturating_add(x as u16), width: width as u16, ..line }.intersection(line)
            };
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

    fn hints(&self) -> Vec<Hint> {
        let fix = matches!(self.selection().fix, Some(Some(_))).then_some(Action::Fix);
        [Action::Open]
            .into_iter()
            .chain(fix)
            .chain([Action::Edit, Action::Filter, Action::Show(View::Pools), Action::Refresh])
            .map(keymap::hint)
            .collect()
    }

    fn count(&self) -> Option<(usize, usize)> {
        None
    }
}

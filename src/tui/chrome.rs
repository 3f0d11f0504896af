//! The header and the tabs.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::keymap::{self, Action};
use super::paint;
use super::views::{Data, View};
use crate::fleet::Snapshot;
use crate::report::{Cell, Line, Tone};
use crate::text::{self, count};

/// The fleet's totals, worked out once for each snapshot.
#[derive(Clone, Default)]
pub struct Totals {
    /// Clusters, pools and operations: a measure of what arranging a view costs.
    pub rows: usize,
    counts: Vec<String>,
    trouble: Vec<Cell>,
    /// The oldest read among the projects that are readable.
    oldest: Option<jiff::Timestamp>,
}

impl Totals {
    pub fn of(snapshot: &Snapshot) -> Self {
        let projects = || snapshot.projects.values().filter(|project| !project.has_no_gke());
        let clusters = || projects().flat_map(|project| &project.clusters);
        let nodes: u64 = clusters().filter_map(|cluster| cluster.nodes()).map(u64::from).sum();
        // A sum that leaves something out says so.
        let at_least =
            if !snapshot.lists_every_cluster() || clusters().any(|cluster| cluster.nodes().is_none()) {
                "≥"
            } else {
                ""
            };
        let counts = vec![
            count(projects().count(), "project"),
            count(clusters().count(), "cluster"),
            count(clusters().map(|cluster| cluster.pools.len()).sum::<usize>(), "pool"),
            format!("{at_least}{}", count(nodes, "node")),
        ];
        let in_state =
            |states: &[&str]| projects().filter(|project| states.contains(&project.state())).count();
        let states = [
            (in_state(&["unreadable", "stale"]), "unreadable", Tone::Bad),
            (in_state(&["partial"]) + snapshot.gaps.len(), "partial", Tone::Warn),
            (in_state(&["cached"]), "stale, from the cache", Tone::Warn),
            (in_state(&["loading"]), "loading", Tone::Busy),
        ];
        let trouble = states
            .into_iter()
            .filter(|(n, ..)| *n > 0)
            .map(|(n, state, tone)| tone.of(format!("{n} {state}")));
        let trouble =
            trouble.chain(snapshot.discovering.then(|| Tone::Busy.of("finding projects"))).collect();
        Self {
            rows: clusters()
                .map(|cluster| 1 + cluster.pools.len())
                .chain(projects().map(|p| p.operations().len()))
                .sum(),
            counts,
            trouble,
            oldest: projects()
                .filter(|project| project.failure.is_none())
                .filter_map(|project| project.read_at)
                .min(),
        }
    }
}

pub fn header(buffer: &mut Buffer, area: Rect, label: Option<&str>, read_only: bool, data: &Data) {
    let totals = &data.fleet.totals;
    let mut left = vec![Tone::Strong.of(" fleetglass ")];
    left.extend(label.map(|label| Tone::Busy.of(format!(" {label} "))));
    left.extend(read_only.then(|| Tone::Warn.of(" READ-ONLY ")));
    let age = totals.oldest.map(|at| Tone::Dim.of(text::coarsely_ago(at, data.now)));
    let right: Line = totals
        .trouble
        .iter()
        .cloned()
        .chain(age)
        .flat_map(|cell| [Cell::plain(" "), cell, Cell::plain(" ")])
        .collect();
    let room = usize::from(area.width).saturating_sub(paint::width(&left) + paint::width(&right));
    let mut forms = (0..totals.counts.len())
        .map(|skipped| Tone::Plain.of(format!(" {}", totals.counts[skipped..].join(" · "))));
    left.extend(forms.find(|form| form.width() < room));
    paint::line(buffer, area, &left);
    paint::line_right(buffer, area, &right);
}

/// Where the names don't all fit, the later ones give way to their keys.
pub fn tabs(buffer: &mut Buffer, area: Rect, current: View) {
    let tabs = |named: usize| -> Line {
        let tab = |(i, view): (usize, &View)| match keymap::hint(Action::Show(*view)).0 {
            key if *view == current => Tone::Strong.of(format!("[{key} {view}] ")),
            key if i < named => {
                Tone::Dim.of(format!("{}{key} {view} ", if area.width < 100 { "" } else { " " }))
            }
            key => Tone::Dim.of(format!("{key} ")),
        };
        View::TABS.iter().enumerate().map(tab).collect()
    };
    let fitting = (0..=View::TABS.len()).rev().map(tabs).find(|line| paint::width(line) <= area.width.into());
    paint::line(buffer, area, &fitting.unwrap_or_else(|| tabs(0)));
}

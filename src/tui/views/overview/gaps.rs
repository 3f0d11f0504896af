//! This module builds the Overview's sections on projects, workloads and optional data sources that could not be read.
//! A failed login is shown as a banner, so it gets no row.

use std::sync::Arc;

use indexmap::IndexMap;

use super::outline::{FOLD_AFTER, Outline, Row, Target};
use crate::fleet::{Cause, Problem, Project, Resource};
use crate::report::{self, Cell, Tone};
use crate::text;
use crate::tui::views::{Data, projects};

/// At least this many projects with the same cause are collapsed into one row.
const MANY: usize = 3;

fn is_news(problem: &Problem, data: &Data) -> bool {
    problem.cause != Cause::Login || data.fleet.totals.failed_login.is_none()
}

fn problems<'a>(cluster: &'a Resource, data: &Data) -> Vec<&'a Problem> {
    cluster
        .workloads()
        .into_iter()
        .flat_map(|all| all.problems())
        .filter(|problem| is_news(problem, data))
        .collect()
}

/// Returns the clusters whose workloads can't be read in full. A stale cluster is skipped, because its project is reported.
pub fn unseen(clusters: &[Resource], data: &Data) -> Vec<Resource> {
    clusters
        .iter()
        .filter(|cluster| !cluster.is_stale() && !problems(cluster, data).is_empty())
        .cloned()
        .collect()
}

fn project_row(project: &Arc<Project>, cause: Cause) -> Row {
    Row {
        key: project.id.to_string(),
        mark: if project.is_unreadable() { Tone::Bad } else { Tone::Warn }.mark(),
        kind: Cell::plain(cause),
        place: project.id.to_string(),
        text: Cell::plain(text::join(project.problems(), " ")),
        target: Target::Project(project.id.to_string()),
        about: (project.id.to_string(), projects::problems(project)),
    }
}

impl Outline {
    pub fn add_projects(&mut self, data: &Data) {
        let mut by_cause = IndexMap::<Cause, Vec<&Arc<Project>>>::new();
        for project in data.fleet.snapshot.projects.values() {
            if let Some(problem) = project.problems().find(|problem| is_news(problem, data)) {
                by_cause.entry(problem.cause).or_default().push(project);
            }
        }
        let gaps: Vec<&Problem> = data.fleet.snapshot.gaps.iter().filter(|gap| is_news(gap, data)).collect();
        if !by_cause.is_empty() || !gaps.is_empty() {
            self.heading("Not read in full");
        }
        let row = |gap: &Problem| {
            Row::event(gap.message.clone(), Tone::Bad.mark(), gap.cause.to_string(), None, gap.to_string())
        };
        self.rows.extend(gaps.into_iter().map(row));
        for (cause, projects) in by_cause {
            let about = format!("Projects, such as: {}", text::join(projects[0].problems().take(1), ""));
            let first = if projects.len() < MANY { MANY } else { 0 };
            self.group(&cause.to_string(), &about, &projects, first, |project| project_row(project, cause));
        }
    }

    /// Adds the clusters with unreadable workloads. Many clusters are private, so the rows are dim, and collapsed after the first few.
    pub fn add_unseen(&mut self, unseen: &[Resource], data: &Data) {
        if !unseen.is_empty() {
            self.heading("Workloads not seen");
        }
        self.group(
            "unseen",
            "Clusters whose nodes, Pods or budgets can't be read.",
            unseen,
            FOLD_AFTER,
            |cluster| {
                let (id, problems) = (cluster.id(), problems(cluster, data));
                let cause = text::join(problems.first().map(|problem| problem.cause), "");
                Row::event(
                    format!("unseen {id}"),
                    Tone::Dim.of("?"),
                    cause,
                    Some(&id),
                    text::join(problems, " "),
                )
            },
        );
    }

    pub fn add_unread_sources(&mut self, data: &Data) {
        let unread = report::cloud::unread(&data.fleet.snapshot);
        if unread.is_empty() || data.fleet.totals.failed_login.is_some() {
            return;
        }
        self.heading("Optional sources not read");
        let row = |(source, why)| {
            Row::event(format!("source {source}"), Tone::Dim.of("?"), format!("{source}"), None, why)
        };
        self.rows.extend(unread.into_iter().map(row));
    }
}

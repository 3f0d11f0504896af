//! This module records pool sizes and pending Pod counts over time. Periods that were not observed stay unknown.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Project, ProjectId, Resource, ResourceId, Snapshot};

pub const RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);
/// The most samples in one series. Above this, every second sample of the older half is dropped.
const MAX_SAMPLES: usize = 96;

/// Holds timestamped counts, oldest first. Each count applies until the next sample, and `None` means unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Series(Vec<(Timestamp, Option<u32>)>);

/// Holds one project's series: the node count of each pool and the pending Pod count of each cluster.
pub type ProjectSeries = BTreeMap<ResourceId, Series>;

/// Holds the size and pending Pod history of every project.
#[derive(Clone, Debug, Default)]
pub struct SizeHistory {
    /// Each project's history, with a pointer to the `Project` last recorded so that an unchanged one is skipped.
    projects: BTreeMap<ProjectId, (Weak<Project>, Arc<ProjectSeries>)>,
}

impl Series {
    /// Adds a sample unless the value is unchanged. If the last sample is not older than `at`, it is replaced.
    pub fn push(&mut self, at: Timestamp, value: Option<u32>) {
        self.0.pop_if(|(last, _)| *last >= at);
        if self.last() == value {
            return;
        }
        self.0.push((at, value));
        let expired =
            self.0.iter().skip(1).take_while(|(next, _)| at.duration_since(*next) > RETENTION).count();
        self.0.drain(..expired);
        if self.0.len() > MAX_SAMPLES {
            let mut index = 0;
            self.0.retain(|(_, value)| {
                index += 1;
                index % 2 == 1 || index > MAX_SAMPLES / 2 || value.is_none()
            });
            self.0.drain(..self.0.len().saturating_sub(MAX_SAMPLES));
        }
    }

    fn last(&self) -> Option<u32> {
        self.0.last()?.1
    }

    pub fn since(&self) -> Option<Timestamp> {
        Some(self.0.first()?.0)
    }

    fn at(&self, time: Timestamp) -> Option<u32> {
        self.0.iter().rfind(|(since, _)| *since <= time)?.1
    }

    pub fn sample(&self, times: &[Timestamp]) -> Vec<Option<u32>> {
        times.iter().map(|time| self.at(*time)).collect()
    }

    /// Sums the series at each of `times`, which must be sorted. A sum is unknown only if every series is unknown then.
    /// During a gap a series counts as its last known value (or its first), so that the sum doesn't dip.
    pub fn sum<'a>(all: impl IntoIterator<Item = &'a Self>, times: &[Timestamp]) -> Vec<Option<u32>> {
        // For each time, the change in the sum and the change in the number of known series.
        let mut steps = vec![(0i64, 0i64); times.len() + 1];
        for Self(samples) in all {
            let mut counted = samples.iter().find_map(|(_, value)| *value).map_or(0, i64::from);
            let mut known = 0;
            steps[0].0 += counted;
            for (since, value) in samples {
                let now = (value.map_or(counted, i64::from), i64::from(value.is_some()));
                let step = &mut steps[times.partition_point(|time| time < since)];
                *step = (step.0 + now.0 - counted, step.1 + now.1 - known);
                (counted, known) = now;
            }
        }
        let add = |(sum, known): &mut (i64, i64), step: &(i64, i64)| {
            (*sum, *known) = (*sum + step.0, *known + step.1);
            Some((*known > 0).then(|| (*sum).try_into().unwrap_or(u32::MAX)))
        };
        steps[..times.len()].iter().scan((0, 0), add).collect()
    }

    /// Returns `count` evenly spaced times over the `span` that ends at `now`.
    pub fn sample_times(now: Timestamp, span: SignedDuration, count: usize) -> Vec<Timestamp> {
        let steps = count.saturating_sub(1).max(1) as i32;
        (0..count as i32).rev().map(|back| now - span * back / steps).collect()
    }
}

fn measure(resource: &Resource) -> Option<u32> {
    match &resource.pool {
        _ if resource.is_stale() => None,
        Some(_) => resource.nodes(),
        None => resource.workloads()?.pending.as_ref().current()?.len().try_into().ok(),
    }
}

impl FromIterator<(ResourceId, Series)> for SizeHistory {
    fn from_iter<I: IntoIterator<Item = (ResourceId, Series)>>(all: I) -> Self {
        let mut history = Self::default();
        for (id, series) in all {
            Arc::make_mut(&mut history.projects.entry(id.cluster.project.clone()).or_default().1)
                .insert(id, series);
        }
        history
    }
}

impl SizeHistory {
    pub fn series(&self, id: &ResourceId) -> Option<&Series> {
        self.projects.get(&id.cluster.project)?.1.get(id)
    }

    /// Returns the series of a cluster and of its pools, including deleted pools.
    pub fn cluster_series<'a>(
        &'a self,
        cluster: &'a ResourceId,
    ) -> impl Iterator<Item = (&'a ResourceId, &'a Series)> {
        let project_series = self.projects.get(&cluster.cluster.project).into_iter();
        project_series.flat_map(move |(_, all)| all.range(cluster..)).take_while(|(id, _)| cluster.covers(id))
    }

    pub fn by_project(&self) -> impl Iterator<Item = (&ProjectId, &Arc<ProjectSeries>)> {
        self.projects.iter().map(|(id, (_, project_series))| (id, project_series))
    }

    /// Adds samples from a snapshot. `recall` loads a project's stored history when the project is first seen.
    pub fn record(
        &mut self,
        snapshot: &Snapshot,
        now: Timestamp,
        recall: impl Fn(&ProjectId) -> ProjectSeries,
    ) {
        self.projects.retain(|id, _| snapshot.discovering || snapshot.projects.contains_key(id));
        for (id, project) in snapshot.projects.iter().filter(|(_, project)| !project.clusters.is_empty()) {
            let (last, project_series) =
                self.projects.entry(id.clone()).or_insert_with(|| (Weak::new(), recall(id).into()));
            if last.as_ptr() != Arc::as_ptr(project) {
                record(project_series, project, now);
                *last = Arc::downgrade(project);
            }
        }
    }
}

fn record(project_series: &mut Arc<ProjectSeries>, project: &Arc<Project>, now: Timestamp) {
    let mut values: BTreeMap<ResourceId, Option<u32>> =
        project.resources().map(|one| (one.id(), measure(&one))).collect();
    let was_watched = project_series.values().any(|series| series.last().is_some());
    let is_gone = |id: &ResourceId| !values.contains_key(id);
    let gone: Vec<ResourceId> = project_series.keys().filter(|id| is_gone(id)).cloned().collect();
    for id in gone {
        if project_series[&id].0.last().is_none_or(|(at, _)| now.duration_since(*at) > RETENTION) {
            Arc::make_mut(project_series).remove(&id);
        } else {
            values.insert(id, project.lists_every_cluster().then_some(0));
        }
    }
    for (id, value) in values {
        if project_series.get(&id).map(Series::last) == Some(value) {
            continue;
        }
        let is_new_pool =
            was_watched && id.pool.is_some() && !project_series.contains_key(&id) && value.is_some();
        let series = Arc::make_mut(project_series).entry(id).or_default();
        if is_new_pool {
            series.push(now - SignedDuration::from_secs(1), Some(0));
        }
        series.push(now, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::start_time;

    fn minute(number: i64) -> Timestamp {
        start_time() + SignedDuration::from_mins(number)
    }

    fn series(samples: &[(i64, Option<u32>)]) -> Series {
        let mut series = Series::default();
        samples.iter().for_each(|(at, value)| series.push(minute(*at), *value));
        series
    }

    #[test]
    fn a_time_that_nobody_saw_is_unknown_and_does_not_dent_a_sum() {
        let times = [0, 10, 20, 30, 40].map(minute);
        let (broken, steady) = (series(&[(5, Some(3)), (15, None), (25, Some(5))]), series(&[(5, Some(10))]));
        assert_eq!(broken.sample(&times), [None, Some(3), None, Some(5), Some(5)]);
        assert_eq!(Series::sum([&broken, &steady], &times), [None, Some(13), Some(13), Some(15), Some(15)]);
    }

    #[test]
    fn a_series_keeps_to_its_limits_and_keeps_the_latest_whole() {
        let restless = series(&(0..5000).map(|at| (at, Some(at as u32 % 7))).collect::<Vec<_>>());
        assert!(restless.0.len() <= MAX_SAMPLES);
        assert_eq!(restless.sample(&[4980, 4999].map(minute)), [Some(4980 % 7), Some(4999 % 7)]);
        let week = RETENTION.as_mins();
        let old = series(&[(0, Some(1)), (1, Some(2)), (2, Some(3)), (week + 10, Some(4))]);
        assert_eq!((old.0.len(), old.at(minute(20))), (2, Some(3)));
    }
}

//! This module chooses the interval between reads of a project: shorter while it is busy or viewed, and longer when rate-limited.

use std::time::Duration;

use crate::fleet::{Cause, Operation, Project};

/// The interval while an operation runs.
const BUSY_INTERVAL: Duration = Duration::from_secs(3);

/// Holds what decides a project's poll interval, besides the project's own state.
#[derive(Clone, Copy)]
pub struct PollState {
    pub refresh: Duration,
    /// The user's selection is in this project.
    pub watched: bool,
    /// The number of consecutive reads that failed or were rate-limited.
    pub consecutive_failures: u32,
}

pub fn until_next_poll(
    project: &Project,
    PollState { refresh, watched, consecutive_failures }: PollState,
) -> Duration {
    match project.failure.as_ref().map(|problem| problem.cause) {
        Some(Cause::ApiOff) => refresh * 20,
        _ if project.is_rate_limited() => refresh * (1 << consecutive_failures.clamp(1, 5)) / 2,
        Some(_) => refresh.min(BUSY_INTERVAL * consecutive_failures),
        None if project.operations().iter().any(Operation::is_active) => refresh.min(BUSY_INTERVAL),
        None if watched => refresh.min(BUSY_INTERVAL.max(refresh / 3)),
        None => refresh,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::Problem;

    const USUAL: PollState =
        PollState { refresh: Duration::from_secs(30), watched: false, consecutive_failures: 0 };

    fn project() -> Project {
        Project::new("p".parse().unwrap())
    }

    #[test]
    fn attention_makes_a_project_faster() {
        let running = Operation::new(&project().id, json!({"name": "operation-1", "status": "RUNNING"}));
        let busy = Project {
            operations: crate::fleet::Observed::known([running.unwrap()].into(), Default::default()),
            ..project()
        };
        let seconds =
            |project: &Project, watched| until_next_poll(project, PollState { watched, ..USUAL }).as_secs();
        assert_eq!(
            [seconds(&project(), false), seconds(&project(), true), seconds(&busy, false)],
            [30, 10, 3]
        );
    }

    #[test]
    fn each_kind_of_trouble_has_its_own_backoff() {
        let failed = |cause| Project { failure: Some(Problem::new(cause, "", "")), ..project() };
        let seconds = |project: Project| {
            [1, 2, 3, 100].map(|consecutive_failures| {
                until_next_poll(&project, PollState { consecutive_failures, ..USUAL }).as_secs()
            })
        };
        assert_eq!(seconds(failed(Cause::ApiOff)), [600; 4]);
        assert_eq!(seconds(failed(Cause::Unreachable)), [3, 6, 9, 30]);
        assert_eq!(seconds(failed(Cause::Permission)), [3, 6, 9, 30]);
        assert_eq!(seconds(failed(Cause::RateLimit)), [30, 60, 120, 480]);
        let on_sizes = Project { gaps: vec![Problem::new(Cause::RateLimit, "", "")], ..project() };
        assert_eq!(seconds(on_sizes), [30, 60, 120, 480]);
    }
}

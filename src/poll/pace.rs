//! How long a project rests between reads: it depends on how much attention it needs.

use std::time::Duration;

use crate::fleet::{Cause, Operation, Project};

/// While an operation runs.
const BUSY: Duration = Duration::from_secs(3);
/// Up to this many projects are each read once a refresh interval. A larger fleet is read more
/// slowly, since decoding its replies is most of what an idle dashboard costs.
const SMALL_FLEET: f64 = 25.0;
const SLOWEST: f64 = 8.0;

#[derive(Clone, Copy)]
pub struct Situation {
    pub refresh: Duration,
    /// The user's selection is in this project.
    pub watched: bool,
    /// How many reads in a row have failed or met a rate limit.
    pub setbacks: u32,
    /// How many projects use GKE.
    pub fleet: usize,
}

pub fn pause(project: &Project, Situation { refresh, watched, setbacks, fleet }: Situation) -> Duration {
    let quiet = refresh.mul_f64((fleet as f64 / SMALL_FLEET).clamp(1.0, SLOWEST));
    match project.failure.as_ref().map(|problem| problem.cause) {
        Some(Cause::ApiOff) => refresh * 20,
        _ if project.is_rate_limited() => refresh * (1 << setbacks.clamp(1, 5)) / 2,
        // These end for every project at once, and someone is waiting for that.
        Some(Cause::Login | Cause::Unreachable) => refresh.min(BUSY * setbacks),
        Some(_) => if watched { refresh } else { quiet }.min(BUSY * setbacks),
        None if project.operations().iter().any(Operation::is_active) => refresh.min(BUSY),
        None if watched => refresh.min(BUSY.max(refresh / 3)),
        None => quiet,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::Problem;

    const USUAL: Situation =
        Situation { refresh: Duration::from_secs(30), watched: false, setbacks: 0, fleet: 10 };

    fn project() -> Project {
        Project::new("p".parse().unwrap())
    }

    #[test]
    fn attention_makes_a_project_faster_and_a_large_fleet_makes_the_rest_slower() {
        let running = Operation::new(&project().id, json!({"name": "operation-1", "status": "RUNNING"}));
        let busy = Project {
            operations: crate::fleet::Observed::known([running.unwrap()].into(), Default::default()),
            ..project()
        };
        let seconds = |project: &Project, watched, fleet| {
            pause(project, Situation { watched, fleet, ..USUAL }).as_secs()
        };
        assert_eq!([10, 100, 2000].map(|fleet| seconds(&project(), false, fleet)), [30, 120, 240]);
        assert_eq!((seconds(&project(), true, 2000), seconds(&busy, false, 2000)), (10, 3));
    }

    #[test]
    fn each_kind_of_trouble_has_its_own_backoff() {
        let failed = |cause| Project { failure: Some(Problem::new(cause, "", "")), ..project() };
        let seconds = |project: Project| {
            [1, 2, 3, 100]
                .map(|setbacks| pause(&project, Situation { setbacks, fleet: 200, ..USUAL }).as_secs())
        };
        assert_eq!(seconds(failed(Cause::ApiOff)), [600; 4]);
        assert_eq!(seconds(failed(Cause::Unreachable)), [3, 6, 9, 30]);
        assert_eq!(seconds(failed(Cause::Permission)), [3, 6, 9, 240]);
        assert_eq!(seconds(failed(Cause::RateLimit)), [30, 60, 120, 480]);
        let on_sizes = Project { gaps: vec![Problem::new(Cause::RateLimit, "", "")], ..project() };
        assert_eq!(seconds(on_sizes), [30, 60, 120, 480]);
    }
}

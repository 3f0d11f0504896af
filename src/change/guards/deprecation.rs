//! The guard on what GKE has seen a cluster use that a later minor takes away.

use super::Case;
use crate::change::step::Effect;
use crate::change::{Guard, Level, Verdict};
use crate::fleet::Observed;
use crate::fleet::cloud::Insight;

pub(super) fn judge(case: &Case) -> Vec<Verdict> {
    let (Effect::PoolVersion(to) | Effect::ControlPlaneVersion(to)) = case.step.effect else {
        return Vec::new();
    };
    let note = |verdict| Verdict { level: Level::Note, ..verdict };
    let from = case.subject.version().map(|version| version.minor());
    let of_insight = |insight: &Insight| {
        let verdict = Guard::Deprecation.says(insight.sentence(), "Move off it first.");
        let is_taken_away = insight.gone_in().is_none_or(|gone| from < Some(gone) && gone <= to.minor());
        if is_taken_away && from < Some(to.minor()) {
            verdict
        } else {
            note(Verdict { remedy: String::new(), ..verdict })
        }
    };
    match case.subject.view.insights() {
        Observed::NotAsked => Vec::new(),
        Observed::Failed(problem) => vec![note(Guard::Deprecation.says(&problem.message, &problem.remedy))],
        Observed::Known { value, .. } => value.into_iter().map(of_insight).collect(),
    }
}

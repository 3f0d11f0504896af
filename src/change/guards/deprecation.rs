//! This guard warns when a cluster still uses an API or feature that the target minor version removes.

use super::Case;
use crate::change::step::Effect;
use crate::change::{Guard, Level, Verdict};
use crate::fleet::cloud::Insight;
use crate::fleet::workloads::DeprecatedApi;
use crate::fleet::{Minor, Observed, Problem};
use crate::text;

const REMEDY: &str = "Move off it first.";

pub(super) fn judge(case: &Case) -> Vec<Verdict> {
    let (Effect::PoolVersion(to) | Effect::ControlPlaneVersion(to)) = case.step.effect else {
        return Vec::new();
    };
    let (from, to) = (case.subject.version().map(|version| version.minor()), to.minor());
    let is_removed = |gone: Minor| from < Some(gone) && gone <= to;
    let insights = case.subject.view.insights();
    let mut verdicts = Vec::new();
    for insight in insights.clone().latest().into_iter().flatten() {
        let is_in_the_way = from < Some(to) && insight.gone_in().is_none_or(is_removed);
        verdicts.push(of_insight(insight, is_in_the_way));
    }
    if !case.step.required.deprecations {
        return verdicts;
    }

    let is_control_plane = case.subject.pool.is_none();
    let apis = case.subject.view.workloads().map_or(Observed::NotAsked, |all| all.deprecated.as_ref());
    for api in apis.clone().latest().into_iter().flat_map(|all| all.iter()) {
        if is_control_plane && api.removed_in.is_some_and(is_removed) {
            verdicts.push(of_api(api));
        }
    }

    let is_checked = insights.clone().latest().is_some() || apis.clone().latest().is_some();
    if is_control_plane && !is_checked {
        verdicts.push(unchecked(to, [insights.problem(), apis.problem()]));
    } else if let Some(problem) = insights.problem() {
        verdicts.push(note(Guard::Deprecation.says(&problem.message, &problem.remedy)));
    }
    verdicts
}

fn note(verdict: Verdict) -> Verdict {
    Verdict { level: Level::Note, ..verdict }
}

fn of_insight(insight: &Insight, is_in_the_way: bool) -> Verdict {
    if is_in_the_way {
        Guard::Deprecation.says(insight.sentence(), REMEDY).about([insight.subtype()])
    } else {
        note(Guard::Deprecation.says(insight.sentence(), ""))
    }
}

fn of_api(DeprecatedApi { api, removed_in }: &DeprecatedApi) -> Verdict {
    let reason = format!("Something still calls {api}, which {} removes.", text::join(removed_in, ""));
    Guard::Deprecation.says(reason, REMEDY).about([api])
}

/// A control plane can't go back to an older minor, so missing deprecation data is a risk.
fn unchecked(to: Minor, problems: [Option<&Problem>; 2]) -> Verdict {
    let reason =
        format!("Nothing shows whether the cluster uses what {to} removes, and there is no way back.");
    Guard::Deprecation.says(reason, text::join(problems.into_iter().flatten(), " ")).about(["unchecked"])
}

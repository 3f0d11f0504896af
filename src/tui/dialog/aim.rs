//! What one job is to do to all that are marked, and the fields that say how.

use std::sync::Arc;

use jiff::Timestamp;

use super::answers::{Answers, NoOffer};
use super::field::{Field, Name};
use super::fields::exclusion_fields;
use super::form::{IN_WINDOWS, ON_APPROVAL};
use crate::change::{Assignment, Change, Draining};
use crate::job::Pace;
use crate::job::rollout::Goal;
use crate::report;

const LIMITS: [(&str, &str); 4] = [
    ("min", "Minimum per zone"),
    ("max", "Maximum per zone"),
    ("total-min", "Minimum in total"),
    ("total-max", "Maximum in total"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Aim {
    /// Any goal, as it is typed. With one that would suit the selection, which is only a hint.
    Typed(Option<String>),
    Freeze,
    /// With the exclusions that the clusters have.
    Thaw(Vec<String>),
    Upgrade,
    Resize,
    Autoscale,
    Set,
    Replace,
    /// A name, and a goal with nothing to fill in.
    Fixed(&'static str, Arc<Goal>),
}

impl Aim {
    pub fn apply(name: &'static str, change: Change) -> Self {
        Self::Fixed(name, Goal::Apply(change).into())
    }

    pub fn drain() -> Self {
        Self::apply("Drain the pools", Change::Drain(Draining::default()))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Typed(_) => "Roll out",
            Self::Freeze => "Freeze: hold back upgrades",
            Self::Thaw(_) => "Thaw: lift an exclusion",
            Self::Upgrade => "Upgrade",
            Self::Resize => "Resize the pools",
            Self::Autoscale => "Autoscaling limits",
            Self::Set => "Change any settings",
            Self::Replace => "Replace the pools",
            Self::Fixed(name, _) => name,
        }
    }

    pub fn is_about_exclusions(&self) -> bool {
        matches!(self, Self::Freeze | Self::Thaw(_))
    }

    pub fn fields(&self) -> Vec<Field> {
        let limit = |(alias, label)| {
            Field::text(Name::Setting(alias), "", "a number, or such as +3; empty leaves it")
                .for_setting(label, String::new())
        };
        let own = match self {
            Self::Freeze => return exclusion_fields(),
            Self::Thaw(names) if names.is_empty() => return Vec::new(),
            Self::Thaw(names) => return vec![Field::choice(Name::Exclusion, names, "freeze")],
            Self::Typed(None) => {
                vec![Field::text(Name::Goal, "", "upgrade [VERSION], close-port or PATH=VALUE")]
            }
            Self::Typed(Some(goal)) => vec![Field::text(Name::Goal, "", format!("the fix is {goal}"))],
            Self::Upgrade => {
                vec![Field::text(Name::Version, "", "such as 1.35; else the next step for each")]
            }
            Self::Resize => vec![Field::text(Name::PerZone, "", "a number, or such as +3, -2 or +50%")],
            Self::Autoscale => LIMITS.map(limit).into(),
            Self::Set | Self::Replace => {
                vec![Field::text(Name::Goal, "", "PATH=VALUE, such as machine-type=n2-standard-8")]
            }
            Self::Fixed(..) => Vec::new(),
        };
        [own, pace_fields()].concat()
    }

    pub(super) fn goal(&self, answers: &Answers, now: Timestamp) -> Result<Goal, NoOffer> {
        let typed = || {
            answers
                .text(Name::Goal)
                .split_whitespace()
                .map(str::parse)
                .collect::<Result<Vec<Assignment>, _>>()
        };
        let settings = || Some(typed()?).filter(|all| !all.is_empty()).ok_or(NoOffer::Unchanged);
        Ok(match self {
            Self::Typed(_) => answers.text(Name::Goal).parse()?,
            Self::Freeze => Goal::Apply(answers.exclusion(now)?),
            Self::Thaw(_) => Goal::Apply(answers.lifted_exclusion()?),
            Self::Upgrade => Goal::Upgrade(
                answers.get(Name::Version).filter(|to| !to.is_empty()).map(str::parse).transpose()?,
            ),
            Self::Resize => Goal::Apply(Change::Resize(answers.per_zone()?)),
            Self::Autoscale => Goal::Limits(answers.some_edits()?),
            Self::Set => Goal::Apply(Change::Set(settings()?)),
            Self::Replace => Goal::Replace(settings()?),
            Self::Fixed(_, goal) => Goal::clone(goal),
        })
    }

    pub(super) fn pace(&self, answers: &Answers) -> Result<Pace, NoOffer> {
        if self.is_about_exclusions() {
            return Ok(Pace::default());
        }
        Ok(Pace {
            max_parallel: answers.text(Name::AtOnce).parse().map_err(|_| NoOffer::NotAtOnce)?,
            soak_seconds: answers.seconds(Name::Soak).ok_or(NoOffer::NotASoak)?,
            in_window: answers.text(Name::StepStart) == IN_WINDOWS,
            approve_waves: answers.text(Name::WaveStart) == ON_APPROVAL,
            max_failures: answers.text(Name::Failures).parse().map_err(|_| NoOffer::NotFailures)?,
            gate_command: None,
        })
    }
}

fn pace_fields() -> Vec<Field> {
    vec![
        Field::text(Name::AtOnce, &Pace::default().max_parallel.to_string(), ""),
        Field::text(Name::Soak, &report::job::length(Pace::DEFAULT_SOAK_SECONDS), "between waves"),
        Field::choice(Name::StepStart, ["at any time", IN_WINDOWS], ""),
        Field::choice(Name::WaveStart, ["once the gate passes", ON_APPROVAL], ""),
        Field::text(Name::Failures, "0", "without stopping the rest"),
    ]
}

//! This module reads maintenance windows and exclusions. They restrict only GKE's automatic maintenance, never a manual change.

use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Span, Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{Cluster, Document, Pool};
use crate::text;

pub const EXCLUSIONS: &str = "maintenancePolicy.window.maintenanceExclusions";

/// Selects which upgrades a maintenance exclusion blocks.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::Display,
    strum::VariantNames,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[expect(clippy::enum_variant_names, reason = "these are the API's names")]
pub enum ExclusionScope {
    #[default]
    NoUpgrades,
    NoMinorUpgrades,
    NoMinorOrNodeUpgrades,
}

impl ExclusionScope {
    /// Describes what happens to an exclusion of this scope when the version's support ends.
    pub fn end_of_support_note(self) -> &'static str {
        match self {
            Self::NoUpgrades => {
                "It holds the forced upgrade off for at most 90 more days, without security patches."
            }
            _ => "It stops holding on that day, and GKE upgrades the cluster.",
        }
    }
}

/// An `Exclusion` is a period in which GKE must not run some or all automatic upgrades.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exclusion {
    pub name: String,
    pub start: Option<Timestamp>,
    /// `None` means that the exclusion lasts until the end of support.
    pub end: Option<Timestamp>,
    pub scope: ExclusionScope,
}

/// Reports text that is neither a time nor a duration from now.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "{typed:?} is not a time: expected 2027-01-31, 2027-01-31T18:00 (UTC), or a length from now such as 14d."
)]
pub struct InvalidTime {
    typed: String,
}

/// Parses a timestamp with an offset, or a date or date and time in UTC.
pub fn parse_timestamp(typed: &str) -> Option<Timestamp> {
    let in_utc = || Some(typed.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp());
    typed.parse().ok().or_else(in_utc)
}

/// Parses a time as [`parse_timestamp`] does, or a duration from now.
fn parse_time_or_offset(typed: &str, now: Timestamp) -> Result<Timestamp, InvalidTime> {
    let typed = typed.trim();
    let from_now = || {
        let minute = Timestamp::from_second(now.as_second() / 60 * 60).ok()?;
        Some(
            minute
                .to_zoned_datetime(TimeZone::UTC)
                .checked_add(typed.parse::<Span>().ok()?)
                .ok()?
                .timestamp(),
        )
    };
    parse_timestamp(typed).or_else(from_now).ok_or_else(|| InvalidTime { typed: typed.into() })
}

impl Exclusion {
    /// Builds an exclusion from user input. `until` may be `end-of-support`.
    pub fn from_input(
        name: String,
        start: Option<&str>,
        until: &str,
        scope: ExclusionScope,
        now: Timestamp,
    ) -> Result<Self, InvalidTime> {
        let end =
            if until.trim() == "end-of-support" { None } else { Some(parse_time_or_offset(until, now)?) };
        Ok(Self { name, start: start.map(|start| parse_time_or_offset(start, now)).transpose()?, end, scope })
    }

    /// Returns the cluster's exclusions. A missing or unknown scope is treated as the widest, `NoUpgrades`.
    pub fn all(cluster: &Cluster) -> Vec<Self> {
        let read = |(name, value): (&str, serde_json::Value)| {
            let entry = Document::new(value);
            let until_support =
                entry.text("maintenanceExclusionOptions.endTimeBehavior") == Some("UNTIL_END_OF_SUPPORT");
            Self {
                name: name.into(),
                start: entry.parse("startTime"),
                end: entry.parse("endTime").filter(|_| !until_support),
                scope: entry.parse("maintenanceExclusionOptions.scope").unwrap_or_default(),
            }
        };
        cluster.document.entries(EXCLUSIONS).map(read).collect()
    }

    pub fn exists(cluster: &Cluster, name: &str) -> bool {
        cluster.document.keys(EXCLUSIONS).any(|own| own == name)
    }

    /// Returns the exclusions that are active at `now`, including the pool's own.
    pub fn active(cluster: &Cluster, pool: Option<&Pool>, now: Timestamp) -> Vec<Self> {
        let own = pool.map(|pool| pool.document.subdocument("maintenancePolicy.exclusionUntilEndOfSupport"));
        let own = own.filter(|own| own.flag("enabled")).map(|own| Self {
            name: "of the pool".into(),
            start: own.parse("startTime"),
            end: own.parse("endTime"),
            scope: ExclusionScope::NoMinorOrNodeUpgrades,
        });
        let current =
            |e: &Self| e.start.is_none_or(|start| start <= now) && e.end.is_none_or(|end| now < end);
        Self::all(cluster).into_iter().chain(own).filter(current).collect()
    }

    pub fn length(&self) -> Option<SignedDuration> {
        Some(self.end?.duration_since(self.start?))
    }

    /// Describes the scope and the end, such as `no upgrades until 2027-01-04 00:00 UTC`.
    pub fn describe(&self) -> String {
        let end = self.end.map_or("the end of support".into(), text::utc_minute);
        format!("{} until {end}", text::humanise(&self.scope.to_string()))
    }
}

/// Describes a recurring maintenance window, in UTC.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    first: Timestamp,
    pub length: SignedDuration,
    /// An RFC 5545 recurrence rule.
    pub rule: String,
}

impl Window {
    pub fn for_cluster(cluster: &Cluster, now: Timestamp) -> Option<Self> {
        let window = cluster.document.subdocument("maintenancePolicy.window");
        let at = |date: Date, time: Time| {
            Some(date.to_datetime(time).to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
        };
        let last_week =
            now.checked_sub(SignedDuration::from_hours(7 * 24)).ok()?.to_zoned_datetime(TimeZone::UTC).date();
        if let Some(start) = window.parse("dailyMaintenanceWindow.startTime") {
            let length =
                window.parse("dailyMaintenanceWindow.duration").unwrap_or(SignedDuration::from_hours(4));
            Some(Self { first: at(last_week, start)?, length, rule: "FREQ=DAILY".into() })
        } else if let Some(rule) = window.text("recurringWindow.recurrence") {
            let first: Timestamp = window.parse("recurringWindow.window.startTime")?;
            let length = window.parse::<Timestamp>("recurringWindow.window.endTime")?.duration_since(first);
            Some(Self { first, length, rule: rule.into() })
        } else {
            let window = window.subdocument("recurringMaintenanceWindow");
            let part = |path| window.count(path).unwrap_or(0);
            let start =
                Time::new(part("windowStartTime.hours") as i8, part("windowStartTime.minutes") as i8, 0, 0)
                    .ok()?;
            let delay = Date::new(
                part("delayUntil.year") as i16,
                part("delayUntil.month") as i8,
                part("delayUntil.day") as i8,
            );
            Some(Self {
                first: at(delay.ok().filter(|_| window.has("delayUntil")).unwrap_or(last_week), start)?,
                length: super::parse_go_duration(window.text("windowDuration")?)?,
                rule: window.text("recurrence")?.into(),
            })
        }
    }

    /// Returns the start of the window that is open now, or else of the next one. Returns `None` if the rule can't be parsed.
    pub fn next(&self, now: Timestamp) -> Option<Timestamp> {
        self.starts(now).next()
    }

    /// Returns the start of the current or next window, and of each later one.
    pub fn starts(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> + use<> {
        let rule = self.rule.trim_start_matches("RRULE:");
        // A rule that repeats every week can be expanded from last week instead of from its first start, which may be years ago.
        let is_weekly = rule
            .split(';')
            .all(|part| ["FREQ=DAILY", "FREQ=WEEKLY"].contains(&part) || part.starts_with("BYDAY="));
        let weeks = (now.duration_since(self.first) - self.length).as_hours() / (7 * 24);
        let first =
            self.first + SignedDuration::from_hours(7 * 24 * if is_weekly { weeks.max(0) } else { 0 });
        let set =
            format!("DTSTART:{}\nRRULE:{rule}", first.strftime("%Y%m%dT%H%M%SZ")).parse::<rrule::RRuleSet>();
        let starts = set.into_iter().flat_map(|set| set.limit().into_iter()).take(50_000);
        let length = self.length;
        starts
            .filter_map(|start| Timestamp::from_second(start.timestamp()).ok())
            .skip_while(move |start| now.duration_since(*start) >= length)
    }

    /// Describes the next window, such as `open now` or `Sat 2026-12-26 02:00 UTC`.
    pub fn describe_next(&self, now: Timestamp) -> String {
        match self.next(now) {
            Some(start) if start <= now => "open now".into(),
            Some(start) => format!("{} {}", start.strftime("%a"), text::utc_minute(start)),
            None => "can't tell".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Size;
    use serde_json::{Value, json};

    fn next(window: Value, now: &str) -> Option<String> {
        let document = json!({"name": "c", "location": "us-east1", "maintenancePolicy": {"window": window}});
        let cluster = Cluster::new("p".parse().unwrap(), &document, |_| Size::NotSaved).unwrap();
        let now = now.parse().unwrap();
        Window::for_cluster(&cluster, now).map(|window| window.describe_next(now))
    }

    #[test]
    fn a_daily_window_stays_open_past_midnight() {
        let daily = json!({"dailyMaintenanceWindow": {"startTime": "23:00", "duration": "PT4H0M0S"}});
        assert_eq!(next(daily.clone(), "2026-03-04T02:59:00Z").unwrap(), "open now");
        assert_eq!(next(daily, "2026-03-04T03:00:00Z").unwrap(), "Wed 2026-03-04 23:00 UTC");
    }

    #[test]
    fn both_recurring_forms_follow_their_rule() {
        let rule = "FREQ=WEEKLY;BYDAY=SA,SU";
        let first = json!({"startTime": "2020-01-01T02:00:00Z", "endTime": "2020-01-01T08:00:00Z"});
        let older = json!({"recurringWindow": {"window": first, "recurrence": rule}});
        let newer = json!({"recurringMaintenanceWindow": {"windowStartTime": {"hours": 2}, "windowDuration": "21600s", "recurrence": rule}});
        for window in [older, newer] {
            assert_eq!(next(window.clone(), "2026-03-04T03:00:00Z").unwrap(), "Sat 2026-03-07 02:00 UTC");
            assert_eq!(next(window, "2026-03-08T07:00:00Z").unwrap(), "open now");
        }
    }

    #[test]
    fn exclusions_alone_are_no_window() {
        assert_eq!(next(json!({"maintenanceExclusions": {"a": {}}}), "2026-03-04T03:00:00Z"), None);
    }
}

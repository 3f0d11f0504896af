//! This module normalises values, so that two ways of writing the same value compare as equal.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::paths;
use crate::fleet::parse_go_duration;

/// Fields that hold free text, which must match exactly.
const FREE_TEXT: [&str; 6] = ["key", "value", "values", "displayName", "description", "tags"];
const EVERY_DAY: &str = "FR,MO,SA,SU,TH,TU,WE";

/// Returns true if the declared and the live text mean the same value.
pub fn same_text(path: &str, declared: &str, live: &str) -> bool {
    let name = path.rsplit('.').next().unwrap_or_default();
    match name {
        _ if declared == live => true,
        _ if FREE_TEXT.contains(&name) => false,
        _ if paths::RESOURCE_LINKS.contains(&name) => same_link(declared, live),
        "serviceAccount" => same_account(declared, live),
        "recurrence" => normalise_recurrence(declared) == normalise_recurrence(live),
        // `/20` asks for any range of that size.
        _ if name.contains("Cidr") => declared.starts_with('/') && live.ends_with(declared),
        _ => normalise_enum(declared) == normalise_enum(live) || same_quantity(declared, live),
    }
}

fn normalise_enum(text: &str) -> String {
    match text.to_lowercase().replace('_', "").as_str() {
        "allobjectsencryptionenabled" => "encrypted".into(),
        "os2019" => "osversionltsc2019".into(),
        "os2022" => "osversionltsc2022".into(),
        other => other.into(),
    }
}

fn same_quantity(a: &str, b: &str) -> bool {
    fn same<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
        a.is_some() && a == b
    }
    let numbers = a.parse::<f64>().ok().zip(b.parse::<f64>().ok());
    numbers.is_some_and(|(a, b)| (a - b).abs() < 1e-6)
        || same(parse_go_duration(a), parse_go_duration(b))
        || same(a.parse::<Timestamp>().ok(), b.parse().ok())
        || same(time_of_day(a), time_of_day(b))
}

/// Parses a time such as `3:00` or `03:00`.
fn time_of_day(text: &str) -> Option<(u8, u8)> {
    let (hours, minutes) = text.split_once(':')?;
    Some((hours.parse().ok()?, minutes.parse().ok()?))
}

/// A service account may be an email address, a path that ends in one or, in a reference, the name before the `@`.
fn same_account(declared: &str, live: &str) -> bool {
    let (declared, live) = (last_segment(declared).to_lowercase(), last_segment(live).to_lowercase());
    declared == live || live.split('@').next() == Some(&declared)
}

fn last_segment(link: &str) -> &str {
    link.rsplit('/').next().unwrap_or_default()
}

/// Splits a resource link or path into its project and the rest.
pub fn split_project(link: &str) -> Option<(&str, &str)> {
    link.split_once("projects/")?.1.split_once('/')
}

/// A short name matches in any project. Two full paths must match entirely.
fn same_link(a: &str, b: &str) -> bool {
    let (Some((a_project, a_rest)), Some((b_project, b_rest))) = (split_project(a), split_project(b)) else {
        return last_segment(a) == last_segment(b);
    };
    // A project's number can't be checked against its id.
    let is_number = |project: &str| project.parse::<u64>().is_ok();
    a_rest == b_rest && (a_project == b_project || is_number(a_project) != is_number(b_project))
}

/// Normalises an RFC 5545 recurrence rule by sorting its parts and their lists, and dropping parts with no effect.
fn normalise_recurrence(rule: &str) -> BTreeMap<String, String> {
    let rule = rule.to_uppercase().replace(' ', "");
    let mut parts = BTreeMap::new();
    for part in rule.trim_start_matches("RRULE:").split(';').filter(|part| !part.is_empty()) {
        let (name, list) = part.split_once('=').unwrap_or((part, ""));
        let mut values: Vec<&str> = list.split(',').map(|value| value.trim_start_matches('+')).collect();
        values.sort_unstable();
        values.dedup();
        parts.insert(name.to_owned(), values.join(","));
    }
    if parts.get("INTERVAL").is_some_and(|interval| interval != "1") {
        return parts;
    }
    parts.remove("INTERVAL");
    parts.remove("WKST");
    if parts.get("FREQ").is_some_and(|frequency| frequency == "DAILY") {
        parts.insert("FREQ".into(), "WEEKLY".into());
        parts.entry("BYDAY".into()).or_insert(EVERY_DAY.into());
    }
    parts
}

//! This module parses, validates, compares and displays the values of settings.

use jiff::SignedDuration;
use serde_json::{Map, Value, json};

use super::taint::InvalidTaint;
use super::{SANDBOX_KEY_PREFIX, Taint, plain_text};
use crate::text;

/// Describes the type of a setting's value and its valid range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueKind {
    Bool,
    /// A boolean that is shown as `open` or `closed`.
    Port,
    Int(i64, i64),
    /// A 64-bit integer, which the API writes as a string.
    Int64(i64, i64),
    IntChoice(&'static [i64]),
    /// A number above 0 and at most 1.
    Fraction,
    Choice(&'static [&'static str]),
    /// A Go duration between two bounds.
    Duration(&'static str, &'static str),
    /// A duration up to a maximum, which the API accepts only in seconds.
    Seconds(&'static str),
    Bytes(&'static str, &'static str),
    Percent(u32, u32),
    Sysctls,
    /// A set of names.
    Names,
    Labels,
    Taints,
    Version,
    Text,
}

/// Explains why a value is not valid for a setting.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidValue {
    #[error("{typed:?} is not valid: expected {}", .kind.describe_range())]
    OutOfRange { typed: String, kind: ValueKind },
    #[error("{typed:?} is not KEY=VALUE")]
    MissingEquals { typed: String },
    #[error(transparent)]
    Taint(#[from] InvalidTaint),
    #[error("{key} is managed by GKE")]
    ManagedKey { key: String },
    #[error(
        "{key:?} is not a valid key: up to 63 letters, digits, '-', '_' and '.', after an optional prefix/"
    )]
    BadKey { key: String },
    #[error("{value:?} is not a valid value: up to 63 letters, digits, '-', '_' and '.'")]
    BadValue { value: String },
    #[error("the value of {key} can't hold a comma")]
    Comma { key: String },
}

const SYSCTL_GROUPS: [&str; 5] = ["kernel.shm*", "kernel.msg*", "kernel.sem", "fs.mqueue.*", "net.*"];

/// Parses a duration in Go's syntax, which the kubelet uses.
pub fn parse_go_duration(text: &str) -> Option<SignedDuration> {
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty());
    if !units.all(|unit| ["ns", "us", "µs", "ms", "s", "m", "h"].contains(&unit)) {
        return None;
    }
    crate::text::parse_duration(text)
}

pub fn parse_bytes(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let power = ["Ki", "Mi", "Gi"].iter().position(|known| *known == unit)?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * (power + 1)))
}

fn parse_percent(text: &str) -> Option<f64> {
    text.strip_suffix('%')?.parse().ok()
}

fn is_name(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

/// Checks a label's or taint's key and value by Kubernetes' rules.
fn validate_key_value(key: &str, value: &str) -> Result<(), InvalidValue> {
    let (prefix, name) = key.split_once('/').unwrap_or(("x", key));
    if key.starts_with(SANDBOX_KEY_PREFIX) {
        Err(InvalidValue::ManagedKey { key: key.into() })
    } else if !is_name(name) || !prefix.split('.').all(is_name) {
        Err(InvalidValue::BadKey { key: key.into() })
    } else if !value.is_empty() && !is_name(value) {
        Err(InvalidValue::BadValue { value: value.into() })
    } else {
        Ok(())
    }
}

impl ValueKind {
    /// Describes the valid values, in words that can follow "expected".
    pub fn describe_range(self) -> String {
        match self {
            Self::Bool => "true or false".into(),
            Self::Port => "closed or open".into(),
            Self::Int(min, max) | Self::Int64(min, max) => format!("{min} to {max}"),
            Self::IntChoice(values) => text::join(values, ", "),
            Self::Fraction => "above 0, up to 1".into(),
            Self::Choice(values) => values.join(", "),
            Self::Duration(min, max) | Self::Bytes(min, max) => format!("{min} to {max}"),
            Self::Seconds(max) => format!("0s to {max}"),
            Self::Percent(min, max) => format!("{min}% to {max}%"),
            Self::Sysctls => format!("names within {}", SYSCTL_GROUPS.join(", ")),
            Self::Names => "names with commas".into(),
            Self::Labels => "KEY=VALUE with commas".into(),
            Self::Taints => "KEY=VALUE:EFFECT with commas".into(),
            Self::Version => "a version".into(),
            Self::Text => "a name".into(),
        }
    }

    /// Validates user input and converts it to the API's JSON value.
    pub fn parse(self, typed: &str) -> Result<Value, InvalidValue> {
        let typed = typed.trim();
        let items = || typed.split(',').map(str::trim).filter(|item| !item.is_empty());
        let within = |min, max| typed.parse::<i64>().ok().filter(|n| (min..=max).contains(n));
        let as_typed = |valid: bool| valid.then(|| json!(typed));
        let value = match self {
            Self::Bool | Self::Port => match (&*typed.to_lowercase(), self) {
                ("true" | "on" | "yes", _) | ("open", Self::Port) => Some(json!(true)),
                ("false" | "off" | "no", _) | ("closed", Self::Port) => Some(json!(false)),
                _ => None,
            },
            Self::Int(min, max) => within(min, max).map(Value::from),
            Self::Int64(min, max) => within(min, max).map(|n| json!(n.to_string())),
            Self::IntChoice(values) => typed.parse().ok().filter(|n| values.contains(n)).map(Value::from),
            Self::Fraction => typed.parse().ok().filter(|n| *n > 0.0 && *n <= 1.0).map(|n: f64| json!(n)),
            Self::Choice(values) => {
                let fold = |text: &str| text.to_lowercase().replace('_', "-");
                values.iter().find(|value| fold(value) == fold(typed)).map(|value| json!(value))
            }
            Self::Duration(min, max) => as_typed(
                (parse_go_duration(min)..=parse_go_duration(max)).contains(&parse_go_duration(typed)),
            ),
            Self::Seconds(max) => parse_go_duration(typed)
                .filter(|d| Some(*d) <= parse_go_duration(max))
                .map(|d| json!(format!("{}s", d.as_secs_f64()))),
            Self::Bytes(min, max) => {
                as_typed((parse_bytes(min)..=parse_bytes(max)).contains(&parse_bytes(typed)))
            }
            Self::Percent(min, max) => {
                as_typed(parse_percent(typed).is_some_and(|p| (min.into()..=max.into()).contains(&p)))
            }
            Self::Sysctls => {
                let allowed =
                    |name| SYSCTL_GROUPS.iter().any(|group| wildmatch::WildMatch::new(group).matches(name));
                items().all(allowed).then(|| items().collect())
            }
            Self::Names => items().all(is_name).then(|| items().collect()),
            Self::Labels => {
                let mut labels = Map::new();
                for item in items() {
                    let (key, value) = item
                        .split_once('=')
                        .ok_or_else(|| InvalidValue::MissingEquals { typed: item.into() })?;
                    validate_key_value(key, value)?;
                    labels.insert(key.into(), value.into());
                }
                Some(labels.into())
            }
            Self::Taints => {
                let taints = items().map(str::parse).collect::<Result<Vec<Taint>, _>>()?;
                taints.iter().try_for_each(|taint| validate_key_value(&taint.key, &taint.value))?;
                Some(json!(taints))
            }
            Self::Version => as_typed(typed.parse::<super::VersionPrefix>().is_ok()),
            Self::Text => as_typed(is_name(typed)),
        };
        value.ok_or_else(|| InvalidValue::OutOfRange { typed: typed.into(), kind: self })
    }

    /// Converts a value to a number, for kinds whose values can be ordered.
    pub fn magnitude(self, text: &str) -> Option<f64> {
        match self {
            Self::Duration(..) | Self::Seconds(_) => parse_go_duration(text).map(|d| d.as_secs_f64()),
            Self::Bytes(..) => parse_bytes(text).map(|n| n as f64),
            Self::Percent(..) => parse_percent(text),
            _ => text.parse().ok().filter(|n: &f64| n.is_finite()),
        }
    }

    /// Formats a value as a user would type it. [`Self::parse`] accepts the result.
    pub fn show(self, value: &Value) -> String {
        match (self, value) {
            (Self::Port, Value::Bool(open)) => if *open { "open" } else { "closed" }.into(),
            (Self::Taints, _) => text::join(Taint::list(value), ","),
            _ => plain_text(value),
        }
    }

    /// Returns whether two displayed values mean the same, such as `2m` and `2m0s`, or one set in two orders.
    pub fn values_equal(self, a: &str, b: &str) -> bool {
        let set =
            |text: &'_ str| text.split(',').map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        match self {
            Self::Sysctls | Self::Names | Self::Labels | Self::Taints => set(a) == set(b),
            // The API keeps fractions in single precision.
            Self::Fraction => {
                a == b || self.magnitude(a).zip(self.magnitude(b)).is_some_and(|(a, b)| (a - b).abs() < 1e-6)
            }
            _ => a.eq_ignore_ascii_case(b) || self.magnitude(a).is_some_and(|a| Some(a) == self.magnitude(b)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_inclusive_and_units_are_checked() {
        for (kind, good, bad) in [
            (ValueKind::Int64(1024, 4_194_303), ["1024", "4194303"], ["1023", "4194304"]),
            (ValueKind::Duration("1ms", "1s"), ["1ms", "1000ms"], ["1001ms", "5 msec"]),
            (ValueKind::Bytes("10Mi", "500Mi"), ["10240Ki", "500Mi"], ["1Gi", "20MB"]),
            (ValueKind::Percent(10, 50), ["10%", "50%"], ["9%", "20"]),
            (
                ValueKind::Sysctls,
                ["net.core.somaxconn", "kernel.shm*,kernel.sem"],
                ["vm.swappiness", "kernel.*"],
            ),
            (ValueKind::Labels, ["a=b,example.com/c=", ""], ["a=b c", "sandbox.gke.io/runtime=gvisor"]),
            (ValueKind::Taints, ["a=b:NoSchedule", "a:NO_EXECUTE"], ["a=b", "=b:NoSchedule"]),
        ] {
            good.iter().for_each(|typed| assert!(kind.parse(typed).is_ok(), "{typed}"));
            bad.iter().for_each(|typed| assert!(kind.parse(typed).is_err(), "{typed}"));
        }
    }

    #[test]
    fn values_take_the_form_that_the_api_wants() {
        assert_eq!(ValueKind::Int64(1, 9000).parse("4096"), Ok(json!("4096")));
        assert_eq!(ValueKind::Seconds("168h").parse("1h30m"), Ok(json!("5400s")));
        assert_eq!(ValueKind::Choice(&["BLUE_GREEN"]).parse("blue-green"), Ok(json!("BLUE_GREEN")));
    }

    #[test]
    fn values_compare_by_meaning() {
        assert!(ValueKind::Duration("1s", "1h").values_equal("2m", "2m0s"));
        assert!(ValueKind::Bytes("1Ki", "1Gi").values_equal("1Mi", "1024Ki"));
        assert!(ValueKind::Names.values_equal("a,b", "b,a"));
        assert!(!ValueKind::Labels.values_equal("a=b", "a=B"));
        assert!(!ValueKind::Duration("1s", "1h").values_equal("2m", ""));
    }
}

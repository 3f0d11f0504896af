//! This module resolves a relative value, such as `+3` or `max=+50%`, to an absolute number for one pool.

use super::{Stop, Subject, assign, invalid, size};
use crate::change::{Amount, Assignment, Delta};
use crate::fleet::catalogue::Setting;
use crate::fleet::{Kind, Pool};
use crate::text::count;

const GIVE_A_NUMBER: &str = "Give the number itself.";
/// The aliases of each autoscaling limit, as `[per zone, total]`.
const LIMITS: [[&str; 2]; 2] = [["min", "total-min"], ["max", "total-max"]];

fn live_sizes(pool: &Pool) -> Result<Vec<u32>, Stop> {
    let unknown =
        || invalid("The pool's size can't be read, so there is nothing to count from.", GIVE_A_NUMBER);
    Ok(pool.per_zone().ok_or_else(unknown)?.into_iter().map(|(_, size)| size).collect())
}

fn applied(delta: Delta, live: u32) -> Result<u32, Stop> {
    let negative = |_| invalid(format!("{delta} on {live} gives less than zero."), GIVE_A_NUMBER);
    u32::try_from(delta.applied_to(live.into()).min(u32::MAX.into())).map_err(negative)
}

fn uneven(pool: &Pool, delta: Delta) -> Stop {
    let reason = format!(
        "The pool's zones differ in size ({}), and GKE takes one size for all, so {delta} has no one meaning.",
        size::current(pool)
    );
    invalid(reason, GIVE_A_NUMBER)
}

/// Growth counts from the largest zone, so that no zone loses a node.
pub fn per_zone(pool: &Pool, delta: Delta) -> Result<u32, Stop> {
    let sizes = live_sizes(pool)?;
    let fullest = sizes.iter().copied().max().unwrap_or(0);
    if !delta.is_growth() && sizes.iter().any(|size| *size != fullest) {
        return Err(uneven(pool, delta));
    }
    applied(delta, fullest)
}

/// A percentage is rounded up to a total that divides evenly over the zones.
pub fn total(pool: &Pool, delta: Delta) -> Result<u32, Stop> {
    let (sizes, zones) = (live_sizes(pool)?, pool.zone_count());
    let mut total = applied(delta, sizes.iter().sum())?;
    if matches!(delta, Delta::Percent(_)) {
        total = total.div_ceil(zones).saturating_mul(zones);
    }
    if delta.is_growth() && sizes.iter().any(|size| *size > total.div_ceil(zones)) {
        return Err(uneven(pool, delta));
    }
    Ok(total)
}

/// Returns the assignments with each relative value of an integer setting made absolute.
pub fn settle(subject: &Subject, assignments: &[Assignment]) -> Result<Vec<Assignment>, Stop> {
    let settle_one = |assignment: &Assignment| {
        let (setting, _) = assign::resolve(subject.settings(), &assignment.path)?;
        let is_number = matches!(setting.kind, Kind::Int(..) | Kind::Long(..) | Kind::IntOf(_));
        let Some(Ok(Amount::By(delta))) = assignment.value.as_deref().filter(|_| is_number).map(str::parse)
        else {
            return Ok(assignment.clone());
        };
        match subject.pool.zip(LIMITS.iter().find(|aliases| aliases.contains(&setting.alias))) {
            Some((pool, aliases)) => limit(pool, setting, aliases, delta),
            None => other_setting(subject, setting, delta),
        }
    };
    assignments.iter().map(settle_one).collect()
}

fn other_setting(subject: &Subject, setting: &Setting, delta: Delta) -> Result<Assignment, Stop> {
    let unset = |_| {
        invalid(format!("{} is not set, so there is nothing to count from.", setting.label), GIVE_A_NUMBER)
    };
    let live = setting.read(subject.document()).parse().map_err(unset)?;
    Ok(Assignment::new(setting.alias, applied(delta, live)?))
}

/// Keeps the pool's kind of limits, per zone or total, whichever kind the difference was given in.
fn limit(pool: &Pool, setting: &Setting, aliases: &[&str; 2], delta: Delta) -> Result<Assignment, Stop> {
    let fixed = || invalid("The pool doesn't autoscale, so it has no limit to count from.", GIVE_A_NUMBER);
    let (limits, zones) = (pool.limits().ok_or_else(fixed)?, pool.zone_count().max(1) as i32);
    let is_given_per_zone = setting.alias == aliases[0];
    let delta = match delta {
        Delta::Units(nodes) if is_given_per_zone && !limits.per_zone => {
            Delta::Units(nodes.saturating_mul(zones))
        }
        Delta::Units(nodes) if !is_given_per_zone && limits.per_zone => {
            if nodes % zones != 0 {
                let reason = format!(
                    "The pool's limits are per zone, and {delta} doesn't divide over {}.",
                    count(zones, "zone")
                );
                return Err(invalid(reason, format!("Give {} instead.", aliases[0])));
            }
            Delta::Units(nodes / zones)
        }
        _ => delta,
    };
    let live = if *aliases == LIMITS[0] { limits.min } else { limits.max };
    let alias = if limits.per_zone { aliases[0] } else { aliases[1] };
    Ok(Assignment::new(alias, applied(delta, live)?))
}

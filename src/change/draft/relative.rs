//! Turns a difference, such as `+3` or `max=+50%`, into the number that it gives on one pool.

use super::{Stop, Subject, assign, invalid, size};
use crate::change::{Amount, Assignment, Delta};
use crate::fleet::catalogue::Setting;
use crate::fleet::{Kind, Pool};
use crate::text::count;

const GIVE_A_NUMBER: &str = "Give the number itself.";
/// Each autoscaling limit's alias for each zone, and in total.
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

/// Growth counts from the fullest zone, so that no zone loses a node.
pub fn per_zone(pool: &Pool, delta: Delta) -> Result<u32, Stop> {
    let sizes = live_sizes(pool)?;
    let fullest = sizes.iter().copied().max().unwrap_or(0);
    if !delta.is_growth() && sizes.iter().any(|size| *size != fullest) {
        return Err(uneven(pool, delta));
    }
    applied(delta, fullest)
}

/// A percentage is rounded up to a total that divides over the zones.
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

/// Returns the assignments with each difference to a whole-number setting worked out.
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

/// The pool keeps its own kind of limits, whichever kind the difference was given in.
fn limit(pool: &Pool, setting: &Setting, aliases: &[&str; 2], delta: Delta) -> Result<Assignment, Stop> {
    let fixed = || invalid("The pool doesn't autoscale, so it has no limit to count from.", GIVE_A_NUMBER);
    let (limits, zones) = (pool.limits().ok_or_else(fixed)?, pool.zone_count().max(1) as i32);
    let delta = match (delta, setting.alias == aliases[0], limits.per_zone) {
        (Delta::Units(nodes), true, false) => Delta::Units(nodes.saturating_mul(zones)),
        (Delta::Units(nodes), false, true) if nodes % zones == 0 => Delta::Units(nodes / zones),
        (Delta::Units(_), false, true) => {
            let reason = format!(
                "The pool's limits are per zone, and {delta} doesn't divide over {}.",
                count(zones, "zone")
            );
            return Err(invalid(reason, format!("Give {} instead.", aliases[0])));
        }
        _ => delta,
    };
    let live = if *aliases == LIMITS[0] { limits.min } else { limits.max };
    Ok(Assignment::new(aliases[usize::from(!limits.per_zone)], applied(delta, live)?))
}

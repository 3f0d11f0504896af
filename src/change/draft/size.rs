//! This module drafts the step that resizes a pool.

use serde_json::json;

use super::{Draft, Misuse, Stop, Subject, gcloud, invalid, relative};
use crate::change::expect::Expect;
use crate::change::step::{Effect, Undo};
use crate::change::{Change, Count, Edit, Step};
use crate::fleet::{Group, GroupId, Pool, Size, Slice};
use crate::gcp::Call;
use crate::text::{self, count};

const MOST_PER_ZONE: u32 = 1000;

/// GKE takes one count for every zone, so a total has to divide evenly.
pub fn per_zone(pool: &Pool, wanted: Count) -> Result<u32, Stop> {
    let zones = pool.zone_count();
    if zones == 0 {
        return Err(invalid("The pool lists no zones.", "Wait until GKE has created it."));
    }
    let per_zone = match wanted {
        Count::PerZone(per_zone) => per_zone,
        Count::PerZoneBy(delta) => relative::per_zone(pool, delta)?,
        Count::TotalBy(delta) => per_zone(pool, Count::Total(relative::total(pool, delta)?))?,
        Count::Total(total) if total % zones == 0 => total / zones,
        Count::Total(total) => return Err(Stop::Usage(Misuse::UnevenTotal { total, zones })),
    };
    if per_zone > MOST_PER_ZONE {
        return Err(invalid(
            format!("A pool can have at most {MOST_PER_ZONE} nodes per zone, not {per_zone}."),
            "Use several pools.",
        ));
    }
    Ok(per_zone)
}

/// A multi-host TPU slice has all its nodes or none.
pub fn check_slice(pool: &Pool, nodes: u32) -> Result<(), Stop> {
    match pool.slice() {
        Some(Slice { topology, nodes: whole }) if nodes != 0 && nodes != whole => Err(invalid(
            format!("A {topology} TPU slice has {whole} nodes or none, not {nodes}."),
            "For more chips, add another pool.",
        )),
        _ => Ok(()),
    }
}

/// Formats a size as `4 per zone × 3 zones = 12 nodes`.
pub fn sum(per_zone: u32, zones: u32) -> String {
    format!("{per_zone} per zone × {} = {}", count(zones, "zone"), count(per_zone * zones, "node"))
}

pub fn current(pool: &Pool) -> String {
    match (pool.even_size(), pool.per_zone().zip(pool.size.total())) {
        (Some(per_zone), _) => sum(per_zone, pool.zone_count()),
        (_, Some((zones, total))) => {
            format!("{} = {}", text::join(zones.iter().map(|zone| zone.1), " + "), count(total, "node"))
        }
        _ => "unknown".into(),
    }
}

/// Returns the pool with `per_zone` nodes in every zone.
pub fn sized(pool: Pool, per_zone: u32) -> Pool {
    let group = |zone| {
        let id = GroupId { project: pool.id.cluster.project.clone(), zone, name: pool.id.name.clone() };
        Group { id, target: per_zone, pending: 0, stable: true, errors: Vec::new() }
    };
    Pool { size: Size::Live(pool.zones().into_iter().map(group).collect()), ..pool }
}

pub fn resize(subject: &Subject, wanted: Count) -> Draft {
    let pool = subject.need_pool("resize")?;
    let (to, zones) = (per_zone(pool, wanted)?, pool.zone_count());
    if pool.blue_green_phase().is_some() && !subject.view.active_operations().any(|op| op.is_on(subject.id)) {
        return Err(invalid(
            "A blue-green upgrade is half done, so the pool has two sets of nodes.",
            "Resume it or roll it back first.",
        ));
    }
    if pool.even_size() == Some(to) {
        return Ok(None);
    }
    check_slice(pool, to)?;
    let losing: Vec<_> = pool.per_zone().into_iter().flatten().filter(|(_, size)| *size > to).collect();
    let mut remarks = Vec::new();
    if !losing.is_empty() {
        let from = text::join(losing.iter().map(|(zone, size)| format!("{} in {zone}", size - to)), ", ");
        remarks.push(format!(
            "Removes nodes ({from}) without regard to load. Disruption budgets hold for up to an hour."
        ));
    }
    let request = subject.request(Call::SetSize, json!({"nodeCount": to}));
    let title = format!("Resize {} to {}", subject.id.short(), count(to * zones, "node"));
    Ok(Some(Step {
        edits: vec![Edit::new("nodeCount", "Nodes", current(pool), sum(to, zones))],
        remarks,
        gcloud: gcloud::clusters(subject.id, "resize", &["--num-nodes", &to.to_string()]),
        basis: vec![
            ("size", json!(current(pool))),
            ("zones", json!(pool.zones())),
            ("autoscaling", json!(pool.limits().map(|l| l.to_string()))),
        ],
        after: subject.with_pool(sized(pool.clone(), to)),
        expect: vec![Expect::PerZone(to)],
        undo: match pool.even_size() {
            Some(before) => subject.undo(Change::Resize(Count::PerZone(before))),
            None => Undo::Impossible(format!(
                "The size before was {}, which no resize can restore.",
                current(pool)
            )),
        },
        ..subject.step(
            Change::Resize(Count::PerZone(to)),
            title,
            request,
            Effect::Resize { total: to * zones },
        )
    }))
}

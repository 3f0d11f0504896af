//! This module presents a plan, as a page of text and as JSON.

use serde_json::{Value, json};

use super::{Block, Cell, Tone, impact};
use crate::change::{CapacityNeeds, Cost, Level, Plan, Step, UndoContext, Verdict};
use crate::fleet::cloud::{COST_DISCLAIMER, CostError, QuotaNeed};
use crate::text::{self, count, money};

pub fn verdict(verdict: &Verdict) -> Block {
    let (mark, tone) = match verdict.level {
        Level::Block => ("✖", Tone::Bad),
        Level::Risk => ("▲", Tone::Warn),
        Level::Note => ("·", Tone::Plain),
    };
    Block::Item(tone.of(mark), tone.of(verdict))
}

fn edits(step: &Step) -> impl Iterator<Item = Block> {
    step.edits.iter().flat_map(|edit| match edit.before.len() + edit.after.len() {
        ..32 => vec![Block::Field(
            edit.label.clone(),
            Tone::Strong.of(format!("{} → {}", edit.before, edit.after)),
        )],
        _ => vec![
            Block::Field(edit.label.clone(), Cell::plain(format!("  {}", edit.before))),
            Block::Field(String::new(), Tone::Strong.of(format!("→ {}", edit.after))),
        ],
    })
}

fn capacity_fields(capacity: &CapacityNeeds) -> Vec<Block> {
    let need = |need: &QuotaNeed| {
        let message = match need.left {
            None => Tone::Warn.of(format!("{}; what is left isn't known", need.needed)),
            Some(i64::MAX) => Cell::plain(format!("{}, with no limit", need.needed)),
            Some(left) => if need.is_unmet() { Tone::Bad } else { Tone::Plain }
                .of(format!("needs {}, of {left} left", need.needed)),
        };
        Block::Field(need.metric.clone(), message)
    };
    let range = capacity.pod_range_spare.map(|spare| match spare {
        ..0 => Tone::Bad.of(format!("{} short", count(-spare, "node"))),
        _ => Cell::plain(format!("room for {} more", count(spare, "node"))),
    });
    let nodes = Block::field(
        if capacity.is_potential { "At its maximum" } else { "At its height" },
        format!("{} more", count(capacity.nodes, "node")),
    );
    let mut blocks = Vec::new();
    if capacity.nodes > 0 {
        blocks.push(nodes);
    }
    blocks.extend(capacity.quota.iter().flatten().flatten().map(need));
    blocks.extend(range.map(|message| Block::Field("Pod range".into(), message)));
    blocks
}

fn cost(cost: &Result<Cost, CostError>) -> Vec<Block> {
    let Cost { currency, before, after, at_maximum } = match cost {
        Ok(cost) => cost,
        Err(why) => return vec![Block::Field("A month".into(), Tone::Dim.of(format!("unknown. {why}")))],
    };
    let change = |label: &str, [before, after]: [f64; 2]| {
        let [from, to, by] = [before, after, (after - before).abs()].map(|amount| money(amount, currency));
        let sign = if after < before { '-' } else { '+' };
        Block::field(
            label,
            if from == to { format!("{to}, unchanged") } else { format!("{from} → {to} ({sign}{by})") },
        )
    };
    let at_maximum = at_maximum.map(|both| change("At its maximum", both));
    [change("A month", [*before, *after])]
        .into_iter()
        .chain(at_maximum)
        .chain([Block::Text(Tone::Dim.of(COST_DISCLAIMER))])
        .collect()
}

/// Returns the blocking and risk verdicts of the plans, to show above the steps of a long preview.
pub fn key_warnings<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Vec<Block> {
    let mut serious: Vec<&Verdict> =
        plans.into_iter().flat_map(Plan::verdicts).filter(|one| one.level != Level::Note).collect();
    serious.sort_by_key(|one| (one.level, one.guard));
    serious.dedup();
    Block::section("Read this first", serious.into_iter().map(verdict))
}

/// Returns whose change an undo reverses, and which cordons it leaves.
fn undo_notes(plan: &Plan) -> Vec<Block> {
    let Some(UndoContext { change_id: of, author, at, .. }) = plan.undo_context() else { return Vec::new() };
    let made = format!(
        "Change {of} was made by {} as {}, at {}.",
        author.user,
        author.account,
        text::utc_minute(*at)
    );
    let mut page = vec![Block::Text(Cell::plain(made))];
    if !plan.others_cordons().is_empty() {
        let nodes = text::short_list(plan.others_cordons().iter());
        page.push(Block::Text(Tone::Warn.of(format!(
            "Someone else has cordoned or drained these since, so they stay cordoned: {nodes}."
        ))));
    }
    page
}

/// Returns the preview of a plan: each step's edits, the verdicts (worst first), the impact, the capacity and the cost.
pub fn page(plan: &Plan) -> Vec<Block> {
    let steps = plan.steps();
    let mut page = undo_notes(plan);
    for (number, step) in (1..).zip(steps) {
        page.push(Block::heading(if steps.len() > 1 {
            format!("Step {number}: {}", step.title)
        } else {
            step.title.clone()
        }));
        page.extend(edits(step));
        page.extend(step.sizing.iter().flat_map(impact::sizing));
    }
    let remarks = steps
        .iter()
        .flat_map(|step| &step.remarks)
        .map(|remark| Block::Item(Cell::plain("·"), Cell::plain(remark)));
    let guards: Vec<Block> = plan.verdicts().iter().map(verdict).chain(remarks).collect();
    if steps.is_empty() && !plan.is_blocked() {
        page.push(Block::Text(Cell::plain(if !plan.others_cordons().is_empty() {
            "Nothing to change."
        } else if plan.is_in_cluster() {
            "Nothing to change: it is already so."
        } else {
            "Nothing to change: that is already what GKE is set to."
        })));
        page.extend(plan.undoes().map(|id| {
            Block::Text(Cell::plain(format!(
                "That was to undo {id}. To undo another change, name it: the history lists them."
            )))
        }));
    } else {
        page.push(Block::heading(if plan.is_blocked() { "Blocked" } else { "Guards" }));
        page.extend(if guards.is_empty() {
            vec![Block::Item(Tone::Good.of("✔"), Cell::plain("No risks."))]
        } else {
            guards
        });
    }
    page.extend(plan.impact().into_iter().flat_map(impact::section));
    if let Some(amendment) = plan.amendment() {
        page.extend(Block::section(
            &format!("To make {} agree", amendment.tool),
            super::drift::amendment_blocks(amendment),
        ));
    }
    page.extend(Block::section("Room", plan.capacity().into_iter().flat_map(capacity_fields)));
    page.extend(Block::section("Cost", plan.cost().into_iter().flat_map(cost)));
    page
}

/// Returns the equivalent gcloud commands, but only if every step has one, because a subset would be a different change.
pub fn gcloud(plan: &Plan) -> Option<Vec<&str>> {
    plan.steps()
        .iter()
        .map(|step| step.gcloud.as_deref())
        .collect::<Option<Vec<_>>>()
        .filter(|all| !all.is_empty() && !plan.is_blocked())
}

/// Returns a step's request body. Node metadata, as in a request to create a pool, is redacted unless `show_secrets` is set.
fn body(step: &Step, show_secrets: bool) -> Value {
    let body = step.action.body();
    if show_secrets { body } else { crate::fleet::redact_metadata(&body) }
}

/// Returns the HTTP method, path and body of each request.
pub fn requests(plan: &Plan, show_secrets: bool) -> Vec<Block> {
    let lines = |step: &Step| {
        let body = Some(body(step, show_secrets))
            .filter(|body| !body.is_null())
            .map(|body| format!("{body:#}"))
            .unwrap_or_default();
        let first = format!("{} {}", step.action.method(), step.action.path());
        [first.as_str()]
            .into_iter()
            .chain(body.lines())
            .map(|line| Block::Verbatim(Cell::plain(line)))
            .collect::<Vec<_>>()
    };
    let title = if plan.steps().len() == 1 { "Request" } else { "Requests" };
    Block::section(title, plan.steps().iter().flat_map(lines))
}

fn capacity_json(capacity: &CapacityNeeds) -> Value {
    let quota = capacity.quota.as_ref().and_then(|needs| needs.as_ref().ok());
    json!({"nodes": capacity.nodes, "quota": quota, "pod_range_spare": capacity.pod_range_spare})
}

fn cost_json(cost: &Cost) -> Value {
    let [before, after] = [cost.before, cost.after].map(super::costs::round_to_cents);
    json!({"monthly_before": before, "monthly_after": after, "currency": cost.currency})
}

pub fn to_json(plan: &Plan, show_secrets: bool) -> Value {
    let step = |step: &Step| {
        let request = json!({"method": step.action.method(), "path": step.action.path(), "body": body(step, show_secrets)});
        json!({"title": step.title, "edits": step.edits, "remarks": step.remarks, "request": request, "gcloud": step.gcloud})
    };
    json!({
        "resource": plan.target(), "steps": plan.steps().iter().map(step).collect::<Vec<_>>(), "guards": plan.verdicts(),
        "reason": plan.reason(),
        "undoes": plan.undo_context().map(|it| json!({"id": it.change_id, "user": it.author.user, "account": it.author.account, "at": it.at})),
        "owner": plan.amendment(),
        "room": plan.capacity().map(capacity_json),
        "cost": plan.cost().and_then(|cost| cost.as_ref().ok()).map(cost_json),
        "impact": plan.impact().map(impact::to_json),
        "sizing": plan.steps().iter().find_map(|step| step.sizing).map(impact::sizing_json),
    })
}

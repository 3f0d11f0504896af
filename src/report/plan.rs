//! A plan, for people and for scripts.

use serde_json::{Value, json};

use super::{Block, Cell, Tone, impact};
use crate::change::{Level, Plan, Step, Verdict};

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

/// Before and after, the guards, worst first, and the impact.
pub fn page(plan: &Plan) -> Vec<Block> {
    let steps = plan.steps();
    let mut page = Vec::new();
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
        page.push(Block::Text(Cell::plain(if plan.is_on_nodes() {
            "Nothing to change: the nodes are already so."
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
    page
}

/// Only when every step has one: part of a plan is not the same plan.
pub fn gcloud(plan: &Plan) -> Option<Vec<&str>> {
    plan.steps()
        .iter()
        .map(|step| step.gcloud.as_deref())
        .collect::<Option<Vec<_>>>()
        .filter(|all| !all.is_empty() && !plan.is_blocked())
}

/// The method, path and body of each request.
pub fn requests(plan: &Plan) -> Vec<Block> {
    let lines = |step: &Step| {
        let body = Some(step.action.body())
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
    let heading = (!plan.steps().is_empty())
        .then(|| Block::heading(if plan.steps().len() == 1 { "Request" } else { "Requests" }));
    heading.into_iter().chain(plan.steps().iter().flat_map(lines)).collect()
}

pub fn data(plan: &Plan) -> Value {
    let step = |step: &Step| {
        let request =
            json!({"method": step.action.method(), "path": step.action.path(), "body": step.action.body()});
        json!({"title": step.title, "edits": step.edits, "remarks": step.remarks, "request": request, "gcloud": step.gcloud})
    };
    json!({
        "resource": plan.target(), "steps": plan.steps().iter().map(step).collect::<Vec<_>>(), "guards": plan.verdicts(),
        "impact": plan.impact().map(impact::data),
        "sizing": plan.steps().iter().find_map(|step| step.sizing).map(impact::sizing_data),
    })
}

//! This module prints what `doctor` has found.

use std::collections::BTreeSet;

use serde_json::json;

use super::exit::{CliError, CommandResult, Exit};
use super::options::Options;
use super::output::{self, Format};
use crate::report::{Block, Cell, Column, Tone};
use crate::session::{Diagnosis, DiagnosisStatus, diagnose};
use crate::text::count;

fn page(checks: &[Diagnosis]) -> Vec<Block> {
    let mut page = Vec::new();
    for group in checks.chunk_by(|a, b| a.subject == b.subject) {
        page.push(Block::heading(&group[0].subject));
        for check in group {
            let mark = match check.status {
                DiagnosisStatus::Ok => Tone::Good.of("✔"),
                DiagnosisStatus::Warning => Tone::Warn.of("▲"),
                DiagnosisStatus::Failed => Tone::Bad.of("✖"),
            };
            page.push(Block::Item(
                mark.tone.of(format!("{} {:13}", mark.text, check.name)),
                Cell::plain(&check.detail),
            ));
            if !check.fix.is_empty() {
                page.push(Block::Verbatim(Tone::Strong.of(format!("   Fix: {}", check.fix))));
            }
        }
    }
    page
}

pub async fn run(options: &Options) -> CommandResult {
    if !options.from.is_empty() {
        return Err(CliError::usage("A saved fleet needs no access, so there is nothing to check."));
    }
    let format = options.format();
    let session = options.open(options.for_session()?).await.map_err(|why| why.to_string());
    let checks = diagnose(session).await;
    let columns = [
        Column::new("subject", "SUBJECT", 0, |c: &Diagnosis| json!(c.subject)),
        Column::new("check", "CHECK", 0, |c: &Diagnosis| json!(c.name)),
        Column::new("status", "STATUS", 0, |c: &Diagnosis| json!(c.status.to_string())),
        Column::new("detail", "DETAIL", 0, |c: &Diagnosis| json!(c.detail)),
        Column::new("fix", "FIX", 0, |c: &Diagnosis| json!(Some(&c.fix).filter(|fix| !fix.is_empty()))),
    ];
    match format {
        Format::Table => output::page(&page(&checks))?,
        _ => output::rows(format, &columns, &checks, jiff::Timestamp::now())?,
    }
    let failing: BTreeSet<_> = checks
        .iter()
        .filter(|check| check.status == DiagnosisStatus::Failed)
        .map(|check| (&check.subject, &check.fix))
        .collect();
    output::info(match failing.len() {
        0 => "fleetglass can work here.".into(),
        n => format!("{} to mend.", count(n, "thing")),
    });
    Ok(if failing.is_empty() { Exit::Success } else { Exit::Failed })
}

//! `history` and `wait`: the journal, and the changes that it has left open.

use super::exit::{Done, Exit, Failure};
use super::output;
use super::progress::Meter;
use super::setup::Setup;
use crate::change::OutcomeKind;
use crate::fleet::Snapshot;
use crate::report::activity;
use crate::text;

pub async fn show(setup: &Setup) -> Done {
    if !setup.is_saved() {
        settle(setup).await;
    }
    let (mut history, filter) =
        (setup.records().history().await.map_err(Failure::failed)?, setup.filter.clone());
    if !history.skipped.is_empty() {
        let (path, lines) = (setup.records().journal_path(), text::join(&history.skipped, ", "));
        output::warn(format!(
            "{}: skipped what is torn or from a newer fleetglass, at line {lines}.",
            path.display()
        ));
    }
    if filter.compares() {
        return Err(Failure::usage("The journal can be filtered only by words."));
    }
    history.entries.retain(|entry| {
        filter.matches_target(&Snapshot::default(), Some(&entry.intent.resource), &entry.words())
    });
    history.entries.reverse();
    output::rows(setup.options.format(), &activity::history(), &history.entries, setup.clock.now())?;
    Ok(Exit::Done)
}

/// Records the end of every open change that has ended meanwhile. It needs a login only if there is one.
pub async fn settle(setup: &Setup) {
    if let Err(failure) = take_up(setup, false).await {
        output::warn(format!("The journal has open changes that could not be looked up. {failure}"));
    }
}

pub async fn wait(setup: &Setup) -> Done {
    if setup.is_saved() {
        return Err(Failure::usage("A saved fleet has no operations to wait for."));
    }
    let outcomes = take_up(setup, true).await?;
    if outcomes.is_empty() {
        output::say("No change is left to follow.");
    }
    Ok(if outcomes.iter().all(|kind| *kind == OutcomeKind::Succeeded) { Exit::Done } else { Exit::Failed })
}

async fn take_up(setup: &Setup, wait: bool) -> Result<Vec<OutcomeKind>, Failure> {
    if setup
        .records()
        .history()
        .await
        .map_err(Failure::failed)?
        .entries
        .iter()
        .all(|entry| entry.outcome.is_some())
    {
        return Ok(Vec::new());
    }
    let (connection, mut outcomes) = (setup.connection().await?, Vec::new());
    for orphan in connection.adopt().await.map_err(Failure::failed)? {
        let (what, meter) = (orphan.entry.intent.what.clone(), Meter::new(setup.clock.clone()));
        let outcome = connection
            .follow(orphan, wait, &|progress| {
                if wait {
                    meter.show(&progress)
                }
            })
            .await;
        meter.finish();
        if outcome.kind != OutcomeKind::Started {
            output::say(format!("{what}: {}. {}", outcome.kind, outcome.detail));
        }
        outcomes.push(outcome.kind);
    }
    Ok(outcomes)
}

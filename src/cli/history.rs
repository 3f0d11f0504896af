//! `history` and `wait`: the journal, and the changes that it has left open.

use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::change::seconds;
use super::exit::{Done, Exit, Failure};
use super::output;
use super::progress::Meter;
use super::setup::Setup;
use crate::change::{Entry, OutcomeKind};
use crate::fleet::Snapshot;
use crate::fleet::maintenance::instant;
use crate::report::activity;
use crate::text;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  fleetglass history --filter checkout-eu\n  fleetglass history --since 7d --filter 'project=shop-prod outcome!=succeeded' -o csv"
)]
pub struct Arguments {
    /// Only what began within so long, such as 7d, or since a day or time in UTC
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
}

#[derive(Clone, Copy, Debug)]
enum Since {
    Ago(SignedDuration),
    At(Timestamp),
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let ago =
            seconds(typed).ok().map(|ago| SignedDuration::from_secs(ago.try_into().unwrap_or(i64::MAX)));
        ago.map(Self::Ago)
            .or_else(|| instant(typed.trim()).map(Self::At))
            .ok_or("expected a length such as 24h or 7d, or a day such as 2026-11-04")
    }
}

impl Since {
    fn covers(self, at: Timestamp, now: Timestamp) -> bool {
        match self {
            Self::Ago(length) => now.duration_since(at) <= length,
            Self::At(start) => at >= start,
        }
    }
}

type Read = fn(&Entry) -> Value;

/// What a filter can compare.
const FIELDS: [(&str, Read); 11] = [
    ("id", |entry| json!(entry.id)),
    ("user", |entry| json!(entry.intent.user)),
    ("account", |entry| json!(entry.intent.account)),
    ("project", |entry| json!(entry.intent.resource.cluster.project)),
    ("location", |entry| json!(entry.intent.resource.cluster.location)),
    ("cluster", |entry| json!(entry.intent.resource.cluster.name)),
    ("pool", |entry| json!(text::join(&entry.intent.resource.pool, ""))),
    ("name", |entry| json!(entry.intent.resource.name())),
    ("accepted", |entry| json!(entry.intent.accepted)),
    ("outcome", |entry| json!(entry.state())),
    ("reason", |entry| json!(text::join(&entry.intent.reason, ""))),
];

pub async fn show(setup: &Setup, arguments: &Arguments) -> Done {
    let (words, comparisons) = (setup.filter.only_words(), setup.filter.without_words());
    comparisons.check_fields(FIELDS.map(|(name, _)| name.into()).into()).map_err(Failure::usage)?;
    if !setup.is_saved() {
        settle(setup).await;
    }
    let (mut history, now) = (setup.records().history().await.map_err(Failure::failed)?, setup.clock.now());
    if !history.skipped.is_empty() {
        let (path, lines) = (setup.records().journal_path(), text::join(&history.skipped, ", "));
        output::warn(format!(
            "{}: skipped what is torn or from a newer fleetglass, at line {lines}.",
            path.display()
        ));
    }
    history.entries.retain(|entry| {
        arguments.since.is_none_or(|since| since.covers(entry.at, now))
            && words.matches_target(&Snapshot::default(), Some(&entry.intent.resource), &entry.words())
            && comparisons.matches_fields(&FIELDS.map(|(name, read)| (name, read(entry))))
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

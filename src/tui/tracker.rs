//! The changes that this dashboard is following, and how they ended.

use jiff::{SignedDuration, Timestamp};

use crate::change::{ChangeId, Outcome, OutcomeKind, Phase, Progress};
use crate::report::{Block, Cell, Line, Tone, activity, lay_out};

/// Good news goes away by itself. Bad news waits for Esc.
const GOOD_NEWS_STAYS: SignedDuration = SignedDuration::from_secs(15);
const MOST_LINES: usize = 5;

struct Tracked {
    progress: Progress,
    ended: Option<(Outcome, Timestamp)>,
}

#[derive(Default)]
pub struct Tracker(Vec<Tracked>);

impl Tracker {
    pub fn advance(&mut self, progress: Progress) {
        match self.0.iter_mut().find(|tracked| tracked.progress.id == progress.id) {
            Some(tracked) => tracked.progress = progress,
            None => self.0.push(Tracked { progress, ended: None }),
        }
    }

    /// Gives the news in a line.
    pub fn finish(&mut self, id: &ChangeId, outcome: Outcome, now: Timestamp) -> Option<String> {
        let tracked = self.0.iter_mut().find(|tracked| tracked.progress.id == *id)?;
        let (outcome, _) = tracked.ended.insert((outcome, now));
        Some(format!("{}: {}", tracked.progress.title, outcome.kind))
    }

    pub fn expire(&mut self, now: Timestamp) {
        let is_old = |(outcome, at): &(Outcome, Timestamp)| {
            outcome.kind == OutcomeKind::Succeeded && now.duration_since(*at) > GOOD_NEWS_STAYS
        };
        self.0.retain(|tracked| !tracked.ended.as_ref().is_some_and(is_old));
    }

    /// Clears the results. Returns whether there were any.
    pub fn dismiss(&mut self) -> bool {
        self.0.extract_if(.., |tracked| tracked.ended.is_some()).count() > 0
    }

    fn running(&self) -> impl Iterator<Item = &Progress> {
        self.0.iter().filter(|tracked| tracked.ended.is_none()).map(|tracked| &tracked.progress)
    }

    /// Whether quitting now would leave part of a confirmed plan unsent.
    pub fn has_unsent(&self) -> bool {
        self.running().any(|progress| {
            progress.step.0 < progress.step.1 || matches!(progress.phase, Phase::Checking | Phase::Sending)
        })
    }

    pub fn farewell(&self) -> Vec<String> {
        let line = |progress: &Progress| match (&progress.phase, progress.step) {
            (Phase::Checking, _) => format!("{}: not sent.", progress.title),
            (_, (step, steps)) => {
                let rest = if step < steps { " The plan's later steps were not sent." } else { "" };
                format!(
                    "{}: goes on in GKE. The next start, or `fleetglass wait`, picks it up.{rest}",
                    progress.title
                )
            }
        };
        self.running().map(line).collect()
    }

    /// The newest come first, and failures before everything.
    pub fn lines(&self, width: usize, now: Timestamp) -> Vec<Line> {
        let mut order: Vec<&Tracked> = self.0.iter().rev().collect();
        order.sort_by_key(|tracked| {
            tracked.ended.as_ref().is_none_or(|(outcome, _)| outcome.kind == OutcomeKind::Succeeded)
        });
        let lines = |Tracked { progress, ended }: &Tracked| match ended {
            None => {
                let state = Tone::Busy.of(format!("  ◐ {}  ", activity::change_progress(progress, now)));
                vec![vec![state, Cell::plain(&progress.title)]]
            }
            Some((outcome, _)) if outcome.kind == OutcomeKind::Succeeded => {
                vec![vec![Tone::Good.of("  ✔ done  "), Cell::plain(&progress.title)]]
            }
            Some((outcome, _)) => {
                let tone = activity::outcome_tone(outcome.kind);
                lay_out(
                    &[Block::Item(
                        tone.of("✖"),
                        tone.of(format!("{}: {}. {}", progress.title, outcome.kind, outcome.detail)),
                    )],
                    width,
                )
            }
        };
        order.into_iter().flat_map(lines).take(MOST_LINES).collect()
    }
}

//! The changes that this dashboard is following, and how they ended.

use jiff::{SignedDuration, Timestamp};

use crate::change::{ChangeId, Phase, Progress};
use crate::report::{Block, Cell, Line, Tone, activity, lay_out};

/// Good news goes away by itself. Bad news waits for Esc.
const GOOD_NEWS_STAYS: SignedDuration = SignedDuration::from_secs(15);
const MOST_LINES: usize = 5;

/// Each list has its oldest first.
#[derive(Default)]
pub struct Tracker {
    running: Vec<Progress>,
    done: Vec<(String, Timestamp)>,
    failures: Vec<Cell>,
}

impl Tracker {
    pub fn advance(&mut self, progress: Progress) {
        match self.running.iter_mut().find(|known| known.id == progress.id) {
            Some(known) => *known = progress,
            None => self.running.push(progress),
        }
    }

    /// Gives the title of the step that it had got to, if it had begun one.
    pub fn finish(&mut self, id: &ChangeId) -> Option<String> {
        self.running.extract_if(.., |progress| progress.id == *id).last().map(|progress| progress.title)
    }

    pub fn succeed(&mut self, title: String, now: Timestamp) {
        self.done.push((title, now));
    }

    pub fn fail(&mut self, news: Cell) {
        self.failures.push(news);
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.done.retain(|(_, at)| now.duration_since(*at) <= GOOD_NEWS_STAYS);
    }

    /// Clears the results. Returns whether there were any.
    pub fn dismiss(&mut self) -> bool {
        self.done.drain(..).count() + self.failures.drain(..).count() > 0
    }

    /// Whether quitting now would leave part of a confirmed plan unsent.
    pub fn has_unsent(&self) -> bool {
        self.running.iter().any(|progress| {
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
        self.failures.iter().map(|news| news.text.clone()).chain(self.running.iter().map(line)).collect()
    }

    /// Failures come before everything, and of each kind the newest first.
    pub fn lines(&self, width: usize, now: Timestamp) -> Vec<Line> {
        let failures = self.failures.iter().rev();
        let failures =
            failures.flat_map(|news| lay_out(&[Block::Item(news.tone.of("✖"), news.clone())], width));
        let running = self.running.iter().rev().map(|progress| {
            let state = Tone::Busy.of(format!("  ◐ {}  ", activity::change_progress(progress, now)));
            vec![state, Cell::plain(&progress.title)]
        });
        let done =
            self.done.iter().rev().map(|(title, _)| vec![Tone::Good.of("  ✔ done  "), Cell::plain(title)]);
        failures.chain(running).chain(done).take(MOST_LINES).collect()
    }
}

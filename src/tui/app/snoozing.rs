//! Putting findings aside for a while.

use super::choices::Rejected;
use super::panes::Outdated;
use super::{App, Purpose};
use crate::checks::{Finding, LONGEST_SNOOZE, Snooze, Snoozes};
use crate::connection::SnoozeError;
use crate::report::Tone;
use crate::tui::actions::Action;
use crate::tui::event::Effect;
use crate::tui::view::View;
use crate::{fleet, text};

impl App {
    pub(super) fn snooze_or_wake(&mut self, findings: Vec<Finding>) {
        match findings.first() {
            None => {
                let overview = self.key(Action::Show(View::Overview));
                self.tell(format!("To snooze a finding, select it in the Overview: {overview}."));
            }
            Some(first) if self.data.snoozes.on(first, self.data.now).is_some() => {
                let ended = findings.iter().map(|finding| Snooze::new(finding, self.data.now, ""));
                self.effects.push(Effect::Snooze(ended.collect()))
            }
            Some(_) => self.prompt(Purpose::Snooze(findings), ""),
        }
    }

    /// `typed` is a length, and then any note.
    pub(super) fn snooze(&mut self, findings: &[Finding], typed: &str) -> Result<(), Rejected> {
        let (length, note) = typed.split_once(' ').unwrap_or((typed, ""));
        let length = fleet::length(length.trim_end_matches([',', ':'])).filter(|length| length.is_positive());
        let length = length.ok_or(Rejected::NotALength)?;
        if length > LONGEST_SNOOZE {
            return Err(Rejected::TooLong);
        }
        let until = self.data.now + length;
        self.effects
            .push(Effect::Snooze(findings.iter().map(|one| Snooze::new(one, until, note.trim())).collect()));
        self.notice =
            Some(Tone::Good.of(format!("Snoozing it until {}, unless it gets worse.", text::minute(until))));
        Ok(())
    }

    pub(super) fn take_snoozes(&mut self, read: Result<Snoozes, SnoozeError>) {
        self.snooze_failure = read.as_ref().err().map(ToString::to_string);
        let snoozes = read.unwrap_or_default();
        if snoozes != *self.data.snoozes {
            self.data.snoozes = snoozes.into();
            self.outdate(Outdated::ByData);
        }
    }
}

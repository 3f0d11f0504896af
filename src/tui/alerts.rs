//! Tells a critical finding that is new from those that were there all along.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::analysis::Analysis;
use crate::checks::Finding;
use crate::fleet::ResourceId;

/// What turns up this soon after the fleet is in was there before. Workloads are read later than pools.
const SETTLING: SignedDuration = SignedDuration::from_secs(30);
/// One that comes back sooner than this is flapping, and not new.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Alerts {
    loaded_at: Option<Timestamp>,
    /// By rule and resource: since when it has been gone, if it has.
    known: HashMap<(&'static str, ResourceId), Option<Timestamp>>,
}

impl Alerts {
    pub fn news<'a>(&mut self, fleet: &'a Analysis, now: Timestamp) -> Vec<&'a Finding> {
        self.loaded_at = self.loaded_at.or((!fleet.snapshot.is_loading()).then_some(now));
        let is_settled = self.loaded_at.is_some_and(|at| now.duration_since(at) >= SETTLING);
        self.known.retain(|_, gone| now.duration_since(*gone.get_or_insert(now)) < FORGOTTEN_AFTER);
        let is_new =
            |finding: &&Finding| self.known.insert((finding.rule.id, finding.resource.id()), None).is_none();
        fleet.critical.iter().filter(is_new).filter(|_| is_settled).collect()
    }
}

//! This module applies a filter to differences. A row is dropped only if a term is known to be false for it.

use super::Difference;
use crate::fleet::{Filter, Resource, ResourceId, Snapshot};

/// These filter fields can't be evaluated for a declaration that names no project.
const NEED_PROJECT: [&str; 3] = ["project", "id", "environment"];
/// Replaces the `?` project so that an id parses. Google reserves project ids that contain "null".
const NO_PROJECT: &str = "null";

impl Difference {
    /// `words` is the row's text, in which the filter's search words are also matched.
    pub fn matches_filter(&self, filter: &Filter, snapshot: &Snapshot, words: &str) -> bool {
        if filter.is_empty() || self.is_about_source() {
            return true;
        }
        let pools = self.pools.iter().map(|pool| format!("{}/{pool}", self.resource));
        [self.resource.clone()]
            .into_iter()
            .chain(pools)
            .any(|resource| may_match(filter, snapshot, &resource, words))
    }
}

fn may_match(filter: &Filter, snapshot: &Snapshot, resource: &str, words: &str) -> bool {
    let id: Option<ResourceId> = match resource.strip_prefix("?/") {
        Some(_) if NEED_PROJECT.iter().any(|field| filter.uses(field)) => None,
        Some(rest) => format!("{NO_PROJECT}/{rest}").parse().ok(),
        None => resource.parse().ok(),
    };
    let has_words =
        || filter.only_words().matches_target(snapshot, id.as_ref(), &format!("{words} {resource}"));
    let Some(id) = &id else { return has_words() };
    filter.matches_target(snapshot, Some(id), words)
        || snapshot.get(id).is_some_and(|live| is_inconclusive(filter, &live) && has_words())
}

/// Returns true if some comparison can't be evaluated for the resource, such as one on an unknown size, and the rest hold.
pub(super) fn is_inconclusive(filter: &Filter, resource: &Resource) -> bool {
    let unmet = filter.failed_comparisons(resource);
    !unmet.is_empty() && unmet.iter().all(|term| term.actual.is_none())
}

//! This module ranks the palette's entries by how well they match the search text.

use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::Arc;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use rayon::prelude::*;

use super::Entry;
use crate::fleet::{Project, ResourceId, Snapshot};

const LISTED: usize = 200;

/// Orders matches, best first: a name match before a description match, then the higher score, then the shorter name.
type Rank = (bool, Reverse<u32>, usize);

/// Holds the inputs of one palette search, so that it can run on another thread.
pub struct Search {
    pub typed: String,
    pub entries: Arc<[Entry]>,
    pub fleet: Arc<Snapshot>,
}

/// Holds a finished search and its entries, best first.
pub struct Matches {
    pub search: Search,
    pub found: Vec<Entry>,
}

struct Ranker {
    letters: Pattern,
    words: Pattern,
    matcher: Matcher,
    scratch: (String, Vec<char>),
}

impl Ranker {
    fn new(typed: &str) -> Self {
        let pattern = |kind| Pattern::new(typed, CaseMatching::Ignore, Normalization::Smart, kind);
        let (letters, words) = (pattern(AtomKind::Fuzzy), pattern(AtomKind::Substring));
        Self { letters, words, matcher: Matcher::new(Config::DEFAULT), scratch: Default::default() }
    }

    fn rank(&mut self, name: &str, about: impl std::fmt::Display) -> Option<Rank> {
        let (text, chars) = &mut self.scratch;
        if let Some(score) = self.letters.score(Utf32Str::new(name, chars), &mut self.matcher) {
            return Some((false, Reverse(score), name.len()));
        }
        text.clear();
        write!(text, "{about}").ok()?;
        Some((true, Reverse(self.words.score(Utf32Str::new(text, chars), &mut self.matcher)?), name.len()))
    }

    fn resources(&mut self, project: &Arc<Project>) -> Vec<(Rank, ResourceId)> {
        let ids = project.resources().map(|resource| resource.id());
        ids.filter_map(|id| Some((self.rank(&id.short(), &id)?, id))).collect()
    }
}

impl Search {
    pub fn run(self) -> Matches {
        // `q` and `ctx` are abbreviations, as in k9s.
        let sought = match self.typed.trim() {
            "" => return Matches { found: self.entries.to_vec(), search: self },
            "q" => "quit".into(),
            typed => typed.strip_prefix("ctx").map_or(typed.into(), |rest| format!("context{rest}")),
        };
        let mut ranker = Ranker::new(&sought);
        let mut of_entry =
            |entry: &Entry| ranker.rank(&entry.name, format_args!("{} {}", entry.name, entry.about));
        let mut ranked: Vec<_> =
            self.entries.iter().filter_map(|entry| Some((of_entry(entry)?, entry.clone()))).collect();

        let projects: Vec<_> = self.fleet.projects.values().collect();
        let each = projects
            .par_iter()
            .map_init(|| Ranker::new(&sought), |ranker, project| ranker.resources(project));
        let mut ids: Vec<_> = each.flatten_iter().collect();
        ids.sort_by_key(|(rank, _)| *rank);
        ranked.extend(ids.into_iter().take(LISTED).map(|(rank, id)| (rank, Entry::resource(id))));
        ranked.extend(
            self.fleet
                .projects
                .keys()
                .filter_map(|id| Some((ranker.rank(id.as_str(), "")?, Entry::project(id)))),
        );

        ranked.sort_by_key(|(rank, _)| *rank);
        Matches { search: self, found: ranked.into_iter().take(LISTED).map(|(_, entry)| entry).collect() }
    }
}

//! Terms that name a table's column by its header, and the names and values that a term can take.

use std::collections::BTreeSet;

use super::field::{Field, as_name};
use super::term::{FLAGS, Term, Test};
use super::{Filter, words};
use crate::fleet::{Resource, Snapshot, catalogue};

#[derive(Clone, Debug)]
pub struct Header {
    pub key: String,
    pub title: String,
}

impl Header {
    /// What a filter calls it.
    pub fn name(&self) -> String {
        as_name(&self.title)
    }

    /// The column that a typed name means. A field of the resource comes first, unless the rows are no resource's.
    pub fn named<'a>(headers: &'a [Self], typed: &str, are_rows_their_own: bool) -> Option<&'a Self> {
        let header = headers.iter().find(|header| header.name() == as_name(typed))?;
        if are_rows_their_own {
            return headers.iter().find(|header| header.key == as_name(typed)).or(Some(header));
        }
        Field::named(typed).is_unknown().then_some(header)
    }
}

impl Filter {
    /// Hands each term that names a header to that column.
    pub fn on_table(mut self, headers: &[Header], are_rows_their_own: bool) -> Self {
        for term in std::mem::take(&mut self.terms) {
            let header = match &term.test {
                Test::Compare { name, .. } => Header::named(headers, name, are_rows_their_own),
                Test::Word(_) => None,
            };
            match header {
                Some(header) => self.on_columns.push((header.key.clone(), term)),
                None => self.terms.push(term),
            }
        }
        self
    }

    /// `read` gives a column's value in each form that it has, and nothing if it is unknown.
    pub fn matches_columns(&self, read: impl Fn(&str) -> Vec<String>) -> bool {
        self.on_columns.iter().all(|(key, term)| {
            let forms = read(key);
            !forms.is_empty() && forms.iter().any(|form| term.test.accepts_as_typed(form)) != term.negated
        })
    }

    /// For another table, where those terms mean nothing.
    pub fn without_columns(&self) -> Self {
        if self.on_columns.is_empty() {
            return self.clone();
        }
        let stays = |word: &String| Term::parse(word).is_ok_and(|term| self.terms.contains(&term));
        let quoted = |word: String| {
            if word.contains([' ', '\'', '"']) { crate::text::command_line([word]) } else { word }
        };
        let source = crate::text::join(
            words(&self.full).unwrap_or_default().into_iter().filter(stays).map(quoted),
            " ",
        );
        Self { full: source.clone(), source, terms: self.terms.clone(), on_columns: Vec::new() }
    }

    /// The words that stand for a comparison.
    pub fn flags() -> impl Iterator<Item = &'static str> {
        FLAGS.iter().map(|(flag, _)| *flag)
    }

    /// The facts, the settings and the fleet's labels.
    pub fn names(snapshot: &Snapshot) -> BTreeSet<String> {
        let settings = catalogue::POOL.iter().chain(catalogue::CLUSTER).map(|setting| setting.alias);
        let mut names: BTreeSet<String> = Resource::fact_names().chain(settings).map(String::from).collect();
        for resource in snapshot.resources() {
            let labels = if resource.pool.is_some() { "config.labels" } else { "resourceLabels" };
            names.extend(resource.document().keys(labels).map(|key| format!("label.{key}")));
        }
        names
    }

    /// Those that a field has in the fleet.
    pub fn values(name: &str, snapshot: &Snapshot) -> BTreeSet<String> {
        let field = Field::named(name);
        snapshot.resources().filter_map(|resource| field.read(&resource)).flatten().collect()
    }
}

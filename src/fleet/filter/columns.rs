//! This module handles filter terms that name a table column, and lists the field names and values that a term can use.

use std::collections::BTreeSet;

use super::field::{Field, normalise_name};
use super::term::{FLAGS, Predicate, Term};
use super::{Filter, split_terms};
use crate::fleet::{Resource, Snapshot, catalogue};

/// Holds a table column's key and title, so that a filter can refer to the column.
#[derive(Clone, Debug)]
pub struct Header {
    pub key: String,
    pub title: String,
}

impl Header {
    /// Returns the column's name as it is written in a filter.
    pub fn name(&self) -> String {
        normalise_name(&self.title)
    }

    /// Finds the column that `typed` names. A resource field of that name takes precedence, unless the rows are not clusters or pools.
    pub fn find<'a>(headers: &'a [Self], typed: &str, are_rows_their_own: bool) -> Option<&'a Self> {
        let header = headers.iter().find(|header| header.name() == normalise_name(typed))?;
        if are_rows_their_own {
            return headers.iter().find(|header| header.key == normalise_name(typed)).or(Some(header));
        }
        Field::from_name(typed).is_unknown().then_some(header)
    }
}

impl Filter {
    /// Moves each term that names a column to `column_terms`.
    pub fn bind_columns(mut self, headers: &[Header], are_rows_their_own: bool) -> Self {
        for term in std::mem::take(&mut self.terms) {
            let header = match &term.predicate {
                Predicate::Compare { name, .. } => Header::find(headers, name, are_rows_their_own),
                Predicate::Word(_) => None,
            };
            match header {
                Some(header) => self.column_terms.push((header.key.clone(), term)),
                None => self.terms.push(term),
            }
        }
        self
    }

    /// Tests a row against the column terms. `read` returns every form of a column's value, or nothing if the value is unknown.
    pub fn matches_columns(&self, read: impl Fn(&str) -> Vec<String>) -> bool {
        self.column_terms.iter().all(|(key, term)| {
            let forms = read(key);
            !forms.is_empty()
                && forms.iter().any(|form| term.predicate.accepts_column_text(form)) != term.negated
        })
    }

    /// Removes the column terms, so that the filter can be used on another table.
    pub fn without_columns(&self) -> Self {
        if self.column_terms.is_empty() {
            return self.clone();
        }
        let stays = |word: &String| Term::parse(word).is_ok_and(|term| self.terms.contains(&term));
        let quoted = |word: String| {
            if word.contains([' ', '\'', '"']) { crate::text::command_line([word]) } else { word }
        };
        let source = crate::text::join(
            split_terms(&self.expanded_source).unwrap_or_default().into_iter().filter(stays).map(quoted),
            " ",
        );
        Self { expanded_source: source.clone(), source, terms: self.terms.clone(), column_terms: Vec::new() }
    }

    /// Returns the keywords that are shorthand for a comparison, such as `autopilot`.
    pub fn flags() -> impl Iterator<Item = &'static str> {
        FLAGS.iter().map(|(flag, _)| *flag)
    }

    /// Returns the field names that a filter can use: facts, setting aliases and the labels in the fleet.
    pub fn names(snapshot: &Snapshot) -> BTreeSet<String> {
        let settings = catalogue::POOL.iter().chain(catalogue::CLUSTER).map(|setting| setting.alias);
        let mut names: BTreeSet<String> = Resource::fact_names().chain(settings).map(String::from).collect();
        for resource in snapshot.resources() {
            let labels = if resource.pool.is_some() { "config.labels" } else { "resourceLabels" };
            names.extend(resource.document().keys(labels).map(|key| format!("label.{key}")));
        }
        names
    }

    /// Returns the distinct values that a field has in the fleet.
    pub fn values(name: &str, snapshot: &Snapshot) -> BTreeSet<String> {
        let field = Field::from_name(name);
        snapshot.resources().filter_map(|resource| field.read(&resource)).flatten().collect()
    }
}

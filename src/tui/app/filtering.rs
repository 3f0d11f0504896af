//! Reading the filter that is typed, and completing it.

use std::collections::BTreeSet;

use super::panes::Outdated;
use super::{App, Overlay};
use crate::fleet::{Filter, FilterError, Header, may_hold_secrets};
use crate::tui::completion::{Completion, Wanted};
use crate::tui::prompt::TextBox;
use crate::tui::views;

impl App {
    pub(super) fn set_filter(&mut self, filter: Filter) {
        if std::mem::replace(&mut self.data.filter, filter) != self.data.filter {
            self.outdate(Outdated::ByUser);
        }
    }

    fn headers(&mut self) -> Vec<Header> {
        self.pane()
            .0
            .columns()
            .into_iter()
            .map(|column| Header { key: column.key, title: column.title })
            .collect()
    }

    pub(super) fn read_filter(&mut self, typed: &str) -> Result<Filter, FilterError> {
        let own_fields = views::field_names(self.view);
        let filter = typed
            .parse::<Filter>()?
            .expand(&self.settings.filters)?
            .on_table(&self.headers(), own_fields.is_some());
        match (own_fields, filter.workload_field()) {
            (Some(known), _) => filter.check_fields(known)?,
            (None, Some(field)) if !self.data.reads_workloads => {
                return Err(FilterError::NeedsWorkloads { field });
            }
            (None, _) => filter.check(&self.data.fleet.snapshot)?,
        }
        Ok(filter)
    }

    fn options(&mut self, wanted: Wanted) -> BTreeSet<String> {
        let (headers, is_inside, now) =
            (self.headers(), views::field_names(self.view).is_some(), self.data.now);
        let of_headers = headers.iter().map(|header| header.name() + "=");
        match wanted {
            Wanted::Name if is_inside => of_headers.collect(),
            Wanted::Name => {
                let fields = Filter::names(&self.data.fleet.snapshot).into_iter().map(|name| name + "=");
                let saved = self.settings.filters.keys().map(|name| format!("@{name}"));
                of_headers.chain(fields).chain(saved).chain(Filter::flags().map(String::from)).collect()
            }
            Wanted::ValueOf(name) => match Header::named(&headers, name, is_inside) {
                Some(header) => self.pane().0.values(&header.key, now),
                None if may_hold_secrets(name) && !self.data.show_secrets => BTreeSet::new(),
                None => Filter::values(name, &self.data.fleet.snapshot),
            },
        }
    }

    /// `earlier` is the completion that the key before this one made.
    pub(super) fn complete_filter(&mut self, typed: &str, earlier: Option<Completion>) {
        let going_on = earlier.filter(|completion| !completion.is_settled());
        let mut completion =
            going_on.unwrap_or_else(|| Completion::new(typed, |wanted| self.options(wanted)));
        if let (Some(text), Some(Overlay::Prompt(_, input))) = (completion.next(), &mut self.overlay) {
            *input = TextBox::new(&text, false);
            self.apply_prompt();
        }
        (self.notice, self.completion) = (completion.listed(), Some(completion));
    }
}

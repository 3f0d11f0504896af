//! Lists that come a page at a time.

use std::collections::HashSet;

use google_cloud_gax::error::Error;
use google_cloud_gax::paginator::internal::PageableResponse;

use super::Reader;
use super::errors::Attempt;
use super::replies::Reply;
use super::retry::TimeLeft;
use crate::fleet::{Cause, Problem};

/// One listing, which `--timeout` bounds as a whole.
pub(super) struct Pages<'a> {
    reader: &'a Reader,
    attempt: Attempt,
    time: TimeLeft,
    /// `None` after the last page, and empty before the first.
    token: Option<String>,
    used: HashSet<String>,
}

impl Reader {
    pub(super) fn pages(&self, attempt: Attempt) -> Pages<'_> {
        Pages {
            reader: self,
            attempt,
            time: self.time_left(),
            token: Some(String::new()),
            used: HashSet::new(),
        }
    }
}

impl Pages<'_> {
    /// `send` is given the page's token, if it has one.
    pub async fn next<T, F>(&mut self, send: impl Fn(Option<String>) -> F) -> Result<Option<T>, Problem>
    where
        T: Reply + PageableResponse,
        F: Future<Output = Result<T, Error>>,
    {
        let Some(token) = self.token.take() else { return Ok(None) };
        if !self.used.insert(token.clone()) {
            return Err(self.attempt.problem(
                Cause::NoAnswer,
                "its pages go round in a circle",
                "Check any proxy.",
            ));
        }
        let token = Some(token).filter(|token| !token.is_empty());
        let page = self.reader.read_within(&mut self.time, &self.attempt, || send(token.clone())).await;
        let page = page.map_err(|problem| self.after_many_pages(problem))?;
        self.token = Some(page.next_page_token()).filter(|token| !token.is_empty());
        Ok(Some(page))
    }

    fn after_many_pages(&self, problem: Problem) -> Problem {
        match self.used.len() - 1 {
            0 | 1 => problem,
            read => Problem {
                message: format!("{} It had not ended after {read} pages.", problem.message),
                ..problem
            },
        }
    }
}

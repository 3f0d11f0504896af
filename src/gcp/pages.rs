//! This module iterates over paginated API responses.

use std::collections::HashSet;

use google_cloud_compute_v1::model as compute;
use google_cloud_gax::error::Error;
use google_cloud_resourcemanager_v3::model as manager;

use super::Reader;
use super::errors::Attempt;
use super::replies::Reply;
use super::retry::TimeLeft;
use crate::fleet::{Cause, Problem};

/// The page limit for a list within one project, which allows 100,000 instance groups.
pub(super) const MOST_IN_A_PROJECT: usize = 200;
/// The page limit for a list of projects, folders or assets. Google may return short pages for those.
pub(super) const MOST_IN_AN_ORGANIZATION: usize = 2000;

/// A `Page` is one response of a paginated list.
pub(super) trait Page {
    /// Returns the token of the next page, which is empty on the last page.
    fn next_token(&self) -> String;
}

macro_rules! pages {
    ($($page:ty,)*) => {
        $(impl Page for $page {
            fn next_token(&self) -> String {
                Option::from(self.next_page_token.clone()).unwrap_or_default()
            }
        })*
    };
}

pages! {
    compute::InstanceGroupManagerAggregatedList,
    compute::InstanceGroupManagersListErrorsResponse,
    compute::InstanceGroupManagersListManagedInstancesResponse,
    manager::ListProjectsResponse,
    manager::SearchProjectsResponse,
    manager::ListFoldersResponse,
    super::group_page::GroupPage,
    super::inventory::AssetPage,
}

/// Fetches the pages of one list. `--timeout` applies to all the pages together.
pub(super) struct Pages<'a> {
    reader: &'a Reader,
    attempt: &'a Attempt,
    time: TimeLeft,
    /// `None` after the last page, and empty before the first.
    token: Option<String>,
    used: HashSet<String>,
}

impl Reader {
    pub(super) fn pages<'a>(&'a self, attempt: &'a Attempt) -> Pages<'a> {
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
    /// Fetches the next page by calling `send` with its token, which is empty for the first page.
    pub async fn next<T, F>(&mut self, send: impl Fn(String) -> F) -> Result<Option<T>, Problem>
    where
        T: Reply + Page,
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
        let most = if self.attempt.project.is_some() { MOST_IN_A_PROJECT } else { MOST_IN_AN_ORGANIZATION };
        if self.used.len() > most {
            let why = format!("it has more than {most} pages");
            return Err(self.attempt.problem(Cause::Undecodable, &why, "Check any proxy."));
        }
        let page = self.reader.read_within(&mut self.time, self.attempt, || send(token.clone())).await;
        let page = page.map_err(|problem| self.after_many_pages(problem))?;
        self.token = Some(page.next_token()).filter(|token| !token.is_empty());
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

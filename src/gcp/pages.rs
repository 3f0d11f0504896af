//! This module iterates over paginated API responses.

use std::collections::HashSet;

use google_cloud_compute_v1::model as compute;
use google_cloud_gax::error::Error;
use google_cloud_resourcemanager_v3::model as manager;

use super::Reader;
use super::errors::CallContext;
use super::replies::Reply;
use super::retry::TimeLeft;
use crate::fleet::{Cause, Problem};

/// The page limit for a list within one project, which allows 100,000 instance groups.
pub(super) const MAX_PROJECT_PAGES: usize = 200;
/// The page limit for a list of projects, folders or assets. Google may return short pages for those.
pub(super) const MAX_ORGANIZATION_PAGES: usize = 2000;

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
pub(super) struct Paginator<'a> {
    reader: &'a Reader,
    context: &'a CallContext,
    time: TimeLeft,
    /// `None` after the last page, and empty before the first.
    token: Option<String>,
    seen_tokens: HashSet<String>,
}

impl Reader {
    pub(super) fn pages<'a>(&'a self, context: &'a CallContext) -> Paginator<'a> {
        Paginator {
            reader: self,
            context,
            time: self.time_left(),
            token: Some(String::new()),
            seen_tokens: HashSet::new(),
        }
    }
}

impl Paginator<'_> {
    /// Fetches the next page by calling `send` with its token, which is empty for the first page.
    pub async fn next<T, F>(&mut self, send: impl Fn(String) -> F) -> Result<Option<T>, Problem>
    where
        T: Reply + Page,
        F: Future<Output = Result<T, Error>>,
    {
        let Some(token) = self.token.take() else { return Ok(None) };
        if !self.seen_tokens.insert(token.clone()) {
            return Err(self.context.problem(
                Cause::NoAnswer,
                "its pages go round in a circle",
                "Check any proxy.",
            ));
        }
        let most = if self.context.project.is_some() { MAX_PROJECT_PAGES } else { MAX_ORGANIZATION_PAGES };
        if self.seen_tokens.len() > most {
            let why = format!("it has more than {most} pages");
            return Err(self.context.problem(Cause::Undecodable, &why, "Check any proxy."));
        }
        let page =
            self.reader.with_retries_within(&mut self.time, self.context, || send(token.clone())).await;
        let page = page.map_err(|problem| self.with_page_count(problem))?;
        self.token = Some(page.next_token()).filter(|token| !token.is_empty());
        Ok(Some(page))
    }

    fn with_page_count(&self, problem: Problem) -> Problem {
        match self.seen_tokens.len() - 1 {
            0 | 1 => problem,
            read => Problem {
                message: format!("{} It had not ended after {read} pages.", problem.message),
                ..problem
            },
        }
    }
}

//! This module reads data that changes slowly: quotas, machine types, prices and Recommender insights.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Reader;
use super::errors::{CallContext, Service};
use super::http_client::HttpRequest;
use crate::fleet::cloud::{Insight, MachineType, MachineTypes, Prices, Quotas, Sku};
use crate::fleet::{Cause, Location, Problem, ProjectId};

const COMPUTE_ENGINE: &str = "6F81-5844-456A";
const KUBERNETES_ENGINE: &str = "CCD8-9BF1-090E";
const MAX_PAGES: usize = 40;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(default = "Vec::new", alias = "skus", alias = "insights")]
    items: Vec<T>,
    #[serde(default)]
    next_page_token: String,
}

fn compute_context(project: &ProjectId, action: String, permission: &'static str) -> CallContext {
    CallContext {
        action,
        permission,
        role: "roles/compute.viewer",
        service: Service::ComputeCatalog,
        project: Some(project.clone()),
    }
}

fn billing_context() -> CallContext {
    CallContext {
        action: "read the Billing Catalog".into(),
        permission: "access to it",
        role: "a login with the cloud-platform scope",
        service: Service::CloudBilling,
        project: None,
    }
}

impl Reader {
    async fn for_each_item<T: DeserializeOwned + Send + 'static>(
        &self,
        context: &CallContext,
        (base, path): (&Url, &str),
        option: (&str, &str),
        mut take: impl FnMut(T),
    ) -> Result<(), Problem> {
        let (mut token, mut time) = (String::new(), self.time_left());
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self
                .fetch(&mut time, context, &HttpRequest::get(base, path, &[option, ("pageToken", &token)]))
                .await?;
            page.items.into_iter().for_each(&mut take);
            match page.next_page_token {
                next if next.is_empty() => return Ok(()),
                next if next == token => break,
                next => token = next,
            }
        }
        Err(context.problem(Cause::Incomplete, "its pages don't end", "Check any proxy."))
    }

    /// Reads the regional and project-wide quotas. If only the project-wide read fails, returns the regional quotas alone.
    pub async fn quotas(&self, project: &ProjectId, region: &Location) -> Result<Quotas, Problem> {
        let get = async |below: String, permission| {
            let context =
                compute_context(project, format!("read the quotas of {project} in {region}"), permission);
            let request = HttpRequest::get(
                &self.0.endpoints.compute,
                &format!("compute/v1/projects/{project}{below}"),
                &[],
            );
            self.fetch::<Value>(&mut self.time_left(), &context, &request).await
        };
        let of_project = async { Ok(get(String::new(), "compute.projects.get").await.unwrap_or_default()) };
        let (of_region, of_project) =
            tokio::try_join!(get(format!("/regions/{region}"), "compute.regions.get"), of_project)?;
        Ok(Quotas::new(&of_region, &of_project))
    }

    pub async fn machine_types(&self, project: &ProjectId, zone: &Location) -> Result<MachineTypes, Problem> {
        let context = compute_context(
            project,
            format!("list the machine types of {project}"),
            "compute.machineTypes.list",
        );
        let (path, mut all) =
            (format!("compute/v1/projects/{project}/zones/{zone}/machineTypes"), Vec::new());
        let take = |item: Value| all.extend(MachineType::parse(&item));
        self.for_each_item(&context, (&self.0.endpoints.compute, &path), ("maxResults", "500"), take).await?;
        // Every zone has machine types, and an empty list would make every machine type look unavailable.
        match all.is_empty() {
            true => Err(context.problem(Cause::Incomplete, &format!("none is listed for {zone}"), "")),
            false => Ok(MachineTypes(all)),
        }
    }

    /// Reads VM prices and GKE's fees. If only GKE's fees fail, with a permanent error, returns the VM prices alone.
    pub async fn prices(&self) -> Result<Prices, Problem> {
        let mut prices = Prices::default();
        let mut add = async |service| {
            let path = format!("v1/services/{service}/skus");
            self.for_each_item(
                &billing_context(),
                (&self.0.endpoints.billing, &path),
                ("pageSize", "5000"),
                |sku: Sku| prices.add(&sku),
            )
            .await
        };
        add(COMPUTE_ENGINE).await?;
        if let Err(problem) = add(KUBERNETES_ENGINE).await
            && problem.is_transient()
        {
            return Err(problem);
        }
        Ok(prices)
    }

    /// Checks access to the Billing Catalog by requesting one SKU, and returns the error if there is one.
    pub async fn prices_problem(&self) -> Option<Problem> {
        let request = HttpRequest::get(
            &self.0.endpoints.billing,
            &format!("v1/services/{KUBERNETES_ENGINE}/skus"),
            &[("pageSize", "1")],
        );
        self.fetch::<Page<Sku>>(&mut self.time_left(), &billing_context(), &request).await.err()
    }

    /// Reads the active deprecation insights. `location` must be the cluster's own zone or region.
    pub async fn insights(&self, project: &ProjectId, location: &Location) -> Result<Vec<Insight>, Problem> {
        let context = CallContext {
            action: format!("read GKE's deprecation insights in {project}"),
            permission: "recommender.containerDiagnosisInsights.list",
            role: "roles/recommender.containerDiagnosisViewer",
            service: Service::Recommender,
            project: Some(project.clone()),
        };
        let path = format!(
            "v1/projects/{project}/locations/{location}/insightTypes/google.container.DiagnosisInsight/insights"
        );
        let mut all = Vec::new();
        let take = |insight: Value| all.extend(Insight::parse_all(&insight));
        self.for_each_item(
            &context,
            (&self.0.endpoints.recommender, &path),
            ("filter", "stateInfo.state = ACTIVE"),
            take,
        )
        .await?;
        Ok(all)
    }
}

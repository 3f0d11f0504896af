//! Calls to the APIs of which only one or two are needed. Each SDK crate would cost minutes of build.

use std::time::Duration;

use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::errors::Attempt;
use super::retry::TimeLeft;
use super::{Reader, USER_AGENT};
use crate::files::off_thread;
use crate::fleet::Problem;

/// A page of 5,000 SKUs is about 6 MB.
const LARGEST_REPLY: usize = 64 << 20;

/// Made when it is first needed, since most commands never do.
#[derive(Default)]
pub struct Client(OnceCell<reqwest::Client>);

/// A reply's bytes. `None` if there were too many.
#[derive(serde::Serialize)]
pub(super) struct Body(pub Option<Vec<u8>>);

pub(super) struct Ask {
    pub url: Url,
    /// With one, it is a POST.
    pub body: Option<Value>,
}

impl Ask {
    /// `path` is made of ids, which hold nothing that could change a URL. An empty value is left out.
    pub fn get(base: &Url, path: &str, query: &[(&str, &str)]) -> Self {
        let mut url = base.clone();
        url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
        for (key, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
            url.query_pairs_mut().append_pair(key, value);
        }
        Self { url, body: None }
    }
}

fn transport(error: reqwest::Error) -> Error {
    if error.is_connect() { Error::connect(error) } else { Error::io(error) }
}

impl Reader {
    async fn send(&self, ask: &Ask) -> Result<Body, Error> {
        let build = || {
            let builder =
                reqwest::Client::builder().user_agent(USER_AGENT).redirect(reqwest::redirect::Policy::none());
            builder.pool_idle_timeout(Duration::from_secs(10)).build()
        };
        let client = self.0.plain.0.get_or_try_init(|| off_thread(build)).await.map_err(Error::connect)?;
        let request = match &ask.body {
            Some(body) => {
                client.post(ask.url.clone()).header("content-type", "application/json").body(body.to_string())
            }
            None => client.get(ask.url.clone()),
        };
        let headers = self.0.login.header_map().await.map_err(Error::io)?;
        let mut response = request.headers(headers).send().await.map_err(transport)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport)? {
            if bytes.len() + chunk.len() > LARGEST_REPLY {
                return Ok(Body(None));
            }
            bytes.extend(chunk);
        }
        if response.status().is_success() {
            return Ok(Body(Some(bytes)));
        }
        let (http, headers, bytes) = (response.status().as_u16(), response.headers().clone(), bytes.into());
        Err(match Status::try_from(&bytes) {
            Ok(status) => Error::service_with_http_metadata(status, Some(http), Some(headers)),
            Err(_) => Error::http(http, headers, bytes),
        })
    }

    pub(super) async fn fetch<T: DeserializeOwned + Send + 'static>(
        &self,
        time: &mut TimeLeft,
        attempt: &Attempt,
        ask: &Ask,
    ) -> Result<T, Problem> {
        let Body(bytes) = self.read_within(time, attempt, || self.send(ask)).await?;
        let bytes = bytes
            .ok_or_else(|| attempt.undecodable(format!("the reply is over {} MiB", LARGEST_REPLY >> 20)))?;
        // The decoder's message can quote the reply.
        off_thread(move || serde_json::from_slice(&bytes))
            .await
            .map_err(|_| attempt.undecodable("the reply is not valid"))
    }
}

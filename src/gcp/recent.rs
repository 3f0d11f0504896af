//! Recognises a reply that says what the last one did, without decoding it.

use std::sync::Arc;

use google_cloud_gax::error::Error;
use sha2::{Digest, Sha256};

use super::group_page::GroupPage;
use super::listing::ClusterList;
use super::pages::Page;
use super::plain::Body;
use super::replies::Reply;

/// What was made of a project's last replies.
#[derive(Default)]
pub struct Recent {
    pub(super) clusters: Option<Known<ClusterList>>,
    pub(super) groups: Vec<Known<GroupPage>>,
}

/// What a reply was decoded to, with a digest of its bytes.
pub(super) struct Known<T> {
    digest: [u8; 32],
    pub value: Arc<T>,
}

impl<T> Known<T> {
    pub fn recognise(
        body: &Body,
        last: Option<&Self>,
        decode: impl FnOnce(&Body) -> Result<T, Error>,
    ) -> Result<Self, Error> {
        let digest = Sha256::digest(&body.0).into();
        let same = last.filter(|last| last.digest == digest).map(|last| last.value.clone());
        Ok(Self { digest, value: same.map_or_else(|| decode(body).map(Arc::new), Ok)? })
    }
}

/// Its decoder has looked for an error already.
impl<T> Reply for Known<T> {}

impl<T: Page> Page for Known<T> {
    fn next_token(&self) -> String {
        self.value.next_token()
    }
}

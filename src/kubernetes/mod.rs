//! The only place that talks to a cluster. Replies become summaries at the door.

mod api;
mod extras;
mod lists;
mod pods;
mod routes;
mod summary;
mod trouble;
mod webhooks;

pub use api::Api;
pub use lists::Watched;
pub use routes::Dialler;

#[cfg(test)]
mod tests;

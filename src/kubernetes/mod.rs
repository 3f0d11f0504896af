//! This is the only module that talks to a cluster's Kubernetes API. It converts responses to compact model types.

mod api;
mod classes;
mod extras;
mod identity;
mod lists;
mod namespaces;
mod pods;
mod routes;
mod shapes;
mod summary;
mod trouble;
mod volumes;
mod webhooks;
mod writes;

pub use api::Api;
pub use lists::Watched;
pub use routes::Dialler;
pub use writes::{Eviction, Hands, Resident};

#[cfg(test)]
mod tests;

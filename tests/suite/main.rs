//! The real binary, against simulators that the tests start. It is one test program, because each
//! would link the whole SDK.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod adversity;
mod changing;
mod cloud;
mod corpus;
mod crashes;
mod credentials;
mod draining;
mod drift;
mod exports;
mod files;
mod first_run;
mod format_1;
mod gcloud;
mod habits;
mod handing_over;
mod harness;
mod kubebed;
mod reading;
mod readme;
mod replacing;
mod rollouts;
mod terminal;
mod terraform;
mod transport;
mod workloads;

//! Against a real Kubernetes control plane. The simulator stands in for GKE only.
//! `FLEETGLASS_KUBEBED` names the folder of the control plane's `up` and `down` scripts.

mod api;
mod bed;
mod comparison;
mod draining;
mod kubelets;
mod random;
mod reading;
mod scheduler;
mod stock;

//! This binary sets up the process, and passes its arguments to [`fleetglass::run`].

use std::env;
use std::process::ExitCode;

/// Decoding a large fleet spends most of its time allocating, so it gains from a faster allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    keep_loopback_off_proxies();
    fleetglass::run(env::args_os())
}

/// Adds the loopback addresses to `NO_PROXY`, since the SDK takes its proxy settings only from the environment.
/// Otherwise the demo's requests, and any token meant for a local server, would go through the user's proxy.
#[expect(unsafe_code)]
fn keep_loopback_off_proxies() {
    let others = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
    // The kube crate rejects an empty entry, and accepts `*` only as the whole value.
    let entries = ["localhost", "127.0.0.0/8", "::1"].into_iter().chain(others.split(',').map(str::trim));
    let entries: Vec<&str> = entries.filter(|entry| !entry.is_empty()).collect();
    let exempt = if entries.contains(&"*") { "*".into() } else { entries.join(",") };
    // SAFETY: no other thread has been started yet.
    unsafe { env::set_var("NO_PROXY", exempt) };
}

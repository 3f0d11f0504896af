use std::env;
use std::process::ExitCode;

/// Decoding a large fleet is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    keep_loopback_off_proxies();
    fleetglass::run(env::args_os())
}

/// The SDK takes its proxy from the environment and has no other setting for it. Without this, the
/// demo would go through the user's proxy, and a token meant for a local server with it.
#[expect(unsafe_code)]
fn keep_loopback_off_proxies() {
    let others = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
    // The kube crate refuses an empty entry, and takes `*` only by itself.
    let entries = ["localhost", "127.0.0.0/8", "::1"].into_iter().chain(others.split(',').map(str::trim));
    let entries: Vec<&str> = entries.filter(|entry| !entry.is_empty()).collect();
    let exempt = if entries.contains(&"*") { "*".into() } else { entries.join(",") };
    // SAFETY: no other thread has been started yet.
    unsafe { env::set_var("NO_PROXY", exempt) };
}

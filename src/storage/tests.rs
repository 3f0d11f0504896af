//! These tests share a simulated bucket between two stores, to check logs, conditional writes and locks.

use serde_json::json;

use super::*;
use crate::files::off_thread;
use crate::testing::{LEASE, Rig};

fn member(rig: &Rig) -> StateStore {
    StateStore::bucket(rig.storage(), "gs://team/a b+c".parse().unwrap(), LEASE)
}

async fn with_two(test: impl FnOnce(&Rig, StateStore, StateStore) + Send + 'static) {
    let rig = Rig::project(json!({})).await;
    let (one, other) = (member(&rig), member(&rig));
    off_thread(move || test(&rig, one, other)).await
}

#[tokio::test]
async fn lines_from_many_writers_are_all_kept_in_each_ones_order_across_segments() {
    with_two(|_, one, other| {
        let filler = "x".repeat(20_000);
        std::thread::scope(|scope| {
            for (writer, store) in [&one, &one, &other].into_iter().enumerate() {
                let filler = &filler;
                scope.spawn(move || {
                    (0..20).for_each(|n| store.append("log", &format!("{writer} {n} {filler}")).unwrap())
                });
            }
        });
        let log = String::from_utf8(other.read_log("log").unwrap()).unwrap();
        for writer in 0..3 {
            let own = log
                .lines()
                .filter_map(|line| line.strip_prefix(&format!("{writer} "))?.split(' ').next()?.parse().ok());
            assert_eq!(own.collect::<Vec<u32>>(), Vec::from_iter(0..20));
        }
        assert!(one.read_all("log", ".jsonl").unwrap().len() > 1);
    })
    .await
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_or_that_comes_too_fast_is_made_once() {
    with_two(|rig, one, _| {
        for (kind, times) in [("lose-reply", 1), ("unavailable-after", 1), ("rate-limit", 4)] {
            rig.set_faults("p", json!({"faults": [{"kind": kind, "on": "uploads", "times": times}]}));
            one.append("log", kind).unwrap();
        }
        assert_eq!(one.read_log("log").unwrap(), b"lose-reply\nunavailable-after\nrate-limit\n");
    })
    .await
}

#[tokio::test]
async fn a_stale_write_is_refused() {
    with_two(|_, one, other| {
        let first = one.replace("file", b"1".into(), Generation::ABSENT).unwrap().unwrap();
        assert_eq!(other.replace("file", b"1".into(), Generation::ABSENT).unwrap(), None);
        other.replace("file", b"2".into(), first).unwrap().unwrap();
        assert_eq!(one.replace("file", b"3".into(), first).unwrap(), None);
        assert_eq!(one.read("file").unwrap().unwrap().0, "2");
    })
    .await
}

#[tokio::test]
async fn a_lock_holds_until_it_is_dropped_or_its_lease_lapses_and_then_its_holder_finds_out() {
    with_two(|rig, one, other| {
        drop(one.try_lock("job").unwrap().unwrap());
        let held = one.try_lock("job").unwrap().unwrap();
        rig.advance(LEASE.as_secs() - 1);
        assert!(one.try_lock("job").unwrap().is_none(), "this renews the lease");
        rig.advance(LEASE.as_secs() - 1);
        assert!(other.try_lock("job").unwrap().is_none() && other.probe_lock("job").unwrap().is_none());

        rig.advance(2);
        assert!(other.probe_lock("job").unwrap().is_some());
        let _taken = other.try_lock("job").unwrap().unwrap();
        assert!(one.confirm_locks().is_err() && one.try_lock("another").is_err());
        drop(held);
        assert!(one.try_lock("another").unwrap().is_some() && one.try_lock("job").unwrap().is_none());
    })
    .await
}

#[tokio::test]
async fn a_lock_that_cant_be_read_is_not_taken_for_free() {
    with_two(|rig, one, other| {
        other.replace("odd", br#"{"version": 2}"#.into(), Generation::ABSENT).unwrap();
        assert!(one.try_lock("odd").err().unwrap().to_string().contains("version 2"));
        rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "objects"}]}));
        assert!(one.try_lock("job").is_err() && one.probe_lock("job").is_err());
    })
    .await
}

#[tokio::test]
async fn a_lock_that_was_written_though_that_seemed_to_fail_does_not_stay() {
    with_two(|rig, one, other| {
        let _lease = one.try_lock("first").unwrap();
        let faults = json!([{"kind": "lose-reply", "on": "uploads", "times": 1}, {"kind": "denied", "on": "uploads", "times": 1}]);
        rig.set_faults("p", json!({"faults": faults}));
        assert!(one.try_lock("job").is_err());
        assert!((0..10_000).any(|_| other.try_lock("job").unwrap().is_some()));
    })
    .await
}

#[tokio::test]
async fn a_lock_whose_deletion_is_refused_for_a_while_goes_in_the_end() {
    with_two(|rig, one, other| {
        let lock = one.try_lock("job").unwrap().unwrap();
        rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "uploads", "times": 4}]}));
        let deletions = || rig.requests().iter().filter(|request| request["method"] == "DELETE").count();
        drop(lock);
        let waited = (0..3000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            deletions() == 5
        });
        assert!(waited && (0..10_000).any(|_| other.try_lock("job").unwrap().is_some()));
    })
    .await
}

//! These seeded property tests cover the parsers for versions, ids and filters.

use fastrand::Rng;

use super::*;
use crate::testing::{demo_snapshot, seeds};

/// Returns random text made mostly of `pieces`, which the parser recognises, with occasional junk.
fn random_text(rng: &mut Rng, pieces: &[&str]) -> String {
    let odd = ["", " ", "\0", "\n", "é", "界", "\u{202e}", "%2F", "..", "-", "+", "99999999999999999999"];
    (0..rng.usize(1..9))
        .map(|_| *if rng.u8(..8) == 0 { rng.choice(&odd) } else { rng.choice(pieces) }.unwrap())
        .collect()
}

#[test]
fn versions_read_back_and_are_ordered_as_four_numbers() {
    for mut rng in seeds(4) {
        let mut parsed = 0;
        for _ in 0..2000 {
            let mut numbers = || [rng.u32(..3), rng.u32(8..12), rng.u32(..12), rng.u32(998..1002)];
            let (a, b) = (numbers(), numbers());
            let version = |[a, b, c, d]: [u32; 4]| format!("{a}.{b}.{c}-gke.{d}").parse::<Version>().unwrap();
            assert_eq!(version(a).cmp(&version(b)), a.cmp(&b));
            let minor: VersionPrefix = format!("{}.{}", b[0], b[1]).parse().unwrap();
            assert_eq!(minor.compare_version(version(a)), a[..2].cmp(&b[..2]));

            let text = random_text(&mut rng, &["1", "1.35", ".", ".8", "-gke.", "v", "007"]);
            if let Ok(prefix) = text.parse::<VersionPrefix>() {
                parsed += 1;
                assert_eq!(prefix.to_string().parse(), Ok(prefix.clone()), "{text:?}");
                assert!(text.parse().ok().is_none_or(|whole| prefix.matches(whole)), "{text:?}");
            }
        }
        assert!(parsed > 50, "only {parsed} were versions");
    }
}

#[test]
fn an_id_that_is_accepted_reads_back_is_found_by_its_tails_and_cannot_change_a_url() {
    for mut rng in seeds(4) {
        let mut parsed = 0;
        for _ in 0..4000 {
            let text = random_text(
                &mut rng,
                &["p/", "us-east1/", "example.com:p/", "c", "web", "/", "projects/", "?", "a/b/c"],
            );
            if let Ok(query) = text.parse::<IdQuery>() {
                assert_eq!(query.to_string().parse(), Ok(query), "{text:?}");
            }
            let Ok(id) = text.parse::<ResourceId>() else { continue };
            parsed += 1;
            assert_eq!(id.to_string().parse(), Ok(id.clone()));
            assert_eq!(ResourceId::from_link(&id.api_name()), Some(id.clone()), "{text:?}");
            let url = url::Url::parse(&format!("https://example.com/{}", id.api_name())).unwrap();
            assert_eq!(url.path()[1..], id.api_name());
            let segments = id.segments();
            assert!(
                (0..segments.len()).all(|from| segments[from..]
                    .join("/")
                    .parse::<IdQuery>()
                    .unwrap()
                    .matches(&id))
            );
        }
        assert!(parsed > 50, "only {parsed} were ids");
    }
}

#[tokio::test]
async fn filters_add_up_as_and_and_nothing_passes_both_a_term_and_its_negation() {
    let snapshot = demo_snapshot().await;
    let fields = [
        "nodes",
        "version",
        "label.env",
        "pids-limit",
        "config.taints.key",
        "sandbox",
        "web",
        "stale",
        "skewed",
    ];
    let rest = ["=", "!=", "<", ">=", "1.35", "6", "prod", "*", ",", "'", "\\", "!", " ", "4096"];
    for mut rng in seeds(2) {
        let mut selective = 0;
        for _ in 0..600 {
            let mut term = || {
                let (field, tail) = (rng.choice(fields).unwrap(), random_text(&mut rng, &rest));
                let plain = format!("{field}{}{}", rest[rng.usize(..4)], rest[rng.usize(4..8)]);
                [field.into(), plain, format!("{field}{tail}")][rng.usize(..3)].clone()
            };
            let (first, second): (String, String) = (term(), term());
            let (Ok(a), Ok(b)) = (first.parse::<Filter>(), second.parse::<Filter>()) else { continue };
            let negated =
                format!("!{first}").parse::<Filter>().ok().filter(|_| !first.contains(char::is_whitespace));
            let both = a.clone().and(b.clone());
            for resource in snapshot.resources() {
                assert_eq!(both.matches(&resource), a.matches(&resource) && b.matches(&resource));
                assert!(
                    !a.matches(&resource) || negated.iter().all(|not| !not.matches(&resource)),
                    "{first:?}"
                );
            }
            let passing = snapshot.resources().filter(|resource| a.matches(resource)).count();
            selective += usize::from(
                a.check(&snapshot).is_ok() && (1..snapshot.resources().count()).contains(&passing),
            );
        }
        assert!(selective > 30, "only {selective} selected part of the fleet");
    }
}

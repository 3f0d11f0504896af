//! Adding and removing maintenance exclusions.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Draft, Stop, Subject, gcloud, invalid};
use crate::change::expect::Expect;
use crate::change::step::Effect;
use crate::change::{Change, Edit, Step};
use crate::fleet::maintenance::{EXCLUSIONS, Exclusion, Scope};
use crate::fleet::put;
use crate::gcp::Call;
use crate::text;

const fn days(n: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * n)
}

pub fn add(subject: &Subject, wanted: &Exclusion) -> Draft {
    subject.need_cluster("An exclusion")?;
    let start = wanted
        .start
        .unwrap_or(Timestamp::from_second(subject.facts.now.as_second()).unwrap_or(subject.facts.now));
    let new = Exclusion { start: Some(start), ..wanted.clone() };
    let mut all = Exclusion::all(subject.cluster());
    match all.iter().find(|old| old.name == new.name) {
        Some(old)
            if (old.end, old.scope) == (new.end, new.scope)
                && wanted.start.is_none_or(|_| old.start == new.start) =>
        {
            return Ok(None);
        }
        Some(old) => {
            return Err(invalid(
                format!("The exclusion {} exists: {}.", old.name, old.terms()),
                "Remove it first, or use another name.",
            ));
        }
        None => all.push(new.clone()),
    }
    check(subject, &new, &all)?;

    let mut entry = json!({"startTime": start, "maintenanceExclusionOptions": {"scope": new.scope}});
    match new.end {
        Some(end) => entry["endTime"] = json!(end),
        None => entry["maintenanceExclusionOptions"]["endTimeBehavior"] = json!("UNTIL_END_OF_SUPPORT"),
    }
    let (from, scope) = (start.to_string(), new.scope.to_string().to_lowercase());
    let flags = new.end.map(|end| {
        let pairs = [("name", &new.name), ("start", &from), ("end", &end.to_string()), ("scope", &scope)];
        pairs
            .into_iter()
            .flat_map(|(flag, value)| [format!("--add-maintenance-exclusion-{flag}"), value.clone()])
            .collect::<Vec<_>>()
    });
    let title = format!("Add the exclusion {} to {}", new.name, subject.id.short());
    Ok(Some(Step {
        edits: vec![edit(&new, "none", &described(&new))],
        remarks: vec![
            "It holds back GKE's automatic upgrades, but not manual changes, repairs or urgent patches."
                .into(),
        ],
        gcloud: flags.and_then(|flags| {
            gcloud::clusters(subject.id, "update", &flags.iter().map(String::as_str).collect::<Vec<_>>())
        }),
        undo: subject.undo(Change::RemoveExclusion(new.name.clone())),
        ..with_entry(subject, Change::AddExclusion(new.clone()), title, &new.name, entry)
    }))
}

pub fn remove(subject: &Subject, name: &str) -> Draft {
    subject.need_cluster("An exclusion")?;
    let all = Exclusion::all(subject.cluster());
    let Some(old) = all.iter().find(|old| old.name == name) else {
        let known =
            if all.is_empty() { "none".into() } else { text::join(all.iter().map(|old| &old.name), ", ") };
        return Err(invalid(format!("There is no exclusion {name}."), format!("The cluster has: {known}.")));
    };
    let title = format!("Remove the exclusion {name} from {}", subject.id.short());
    Ok(Some(Step {
        edits: vec![edit(old, &described(old), "none")],
        remarks: vec!["Upgrades that it held back may start in the next maintenance window.".into()],
        gcloud: gcloud::clusters(subject.id, "update", &["--remove-maintenance-exclusion", name]),
        undo: subject.undo(Change::AddExclusion(old.clone())),
        ..with_entry(subject, Change::RemoveExclusion(name.into()), title, name, Value::Null)
    }))
}

fn described(exclusion: &Exclusion) -> String {
    format!("{}, from {}", exclusion.terms(), exclusion.start.map_or("any time".into(), text::minute))
}

fn edit(exclusion: &Exclusion, before: &str, after: &str) -> Edit {
    Edit::new(
        &format!("{EXCLUSIONS}.{}", exclusion.name),
        &format!("Exclusion {}", exclusion.name),
        before,
        after,
    )
}

/// Sends the whole policy back, with its `resourceVersion`, and one entry set or, with null, removed.
fn with_entry(subject: &Subject, change: Change, title: String, name: &str, entry: Value) -> Step {
    let (before, exists) = (subject.document(), !entry.is_null());
    let others = before
        .entries(EXCLUSIONS)
        .filter(|(key, _)| *key != name)
        .map(|(key, value)| (key.to_owned(), value));
    let mut after = before.value();
    put(&mut after, EXCLUSIONS, others.chain(exists.then(|| (name.to_owned(), entry))).collect());
    let request =
        subject.request(Call::SetMaintenancePolicy, json!({"maintenancePolicy": after["maintenancePolicy"]}));
    Step {
        basis: vec![("maintenance policy", before.copy("maintenancePolicy"))],
        after: subject.with_document(after),
        expect: vec![Expect::Exclusion { name: name.into(), exists }],
        ..subject.step(change, title, request, Effect::InPlace)
    }
}

fn check(subject: &Subject, new: &Exclusion, all: &[Exclusion]) -> Result<(), Stop> {
    let freezes = all.iter().filter(|exclusion| exclusion.scope == Scope::NoUpgrades);
    let mut freezes: Vec<(Timestamp, Timestamp)> =
        freezes.filter_map(|exclusion| exclusion.start.zip(exclusion.end)).collect();
    freezes.sort();
    // How much of the 92 days from `from` is frozen.
    let frozen = |from: Timestamp| {
        let stretches = freezes.iter().scan(SignedDuration::ZERO, |reached, (start, end)| {
            let (start, end) =
                (start.duration_since(from).max(*reached), end.duration_since(from).min(days(92)));
            *reached = end.max(*reached);
            Some((end - start).max(SignedDuration::ZERO))
        });
        stretches.sum::<SignedDuration>()
    };
    let longest = Exclusion::longest_freeze(subject.cluster().channel().is_some());

    let shorter = "Shorten it, or use a narrower scope.";
    let (reason, remedy) = if new.name.trim().is_empty() {
        ("An exclusion needs a name.".into(), "")
    } else if new.length().is_some_and(|length| !length.is_positive())
        || new.end.is_some_and(|end| end <= subject.facts.now)
    {
        ("An exclusion must end in the future, and after it starts.".into(), "")
    } else if all.len() > 20 {
        ("A cluster can have at most 20 exclusions.".into(), "Remove an old one.")
    } else if let Some(long) = all.iter().find(|exclusion| exclusion.freezes_longer_than(longest)) {
        (
            format!(
                "{} holds back all upgrades, which on this cluster can last at most {longest} days.",
                long.name
            ),
            shorter,
        )
    } else if freezes.len() > 3 {
        ("A cluster can have at most three exclusions of all upgrades.".into(), "Remove an old one.")
    } else if freezes.iter().any(|(start, _)| frozen(*start) > days(90)) {
        ("48 hours must stay open for maintenance in any 92 days.".into(), shorter)
    } else {
        return Ok(());
    };
    Err(invalid(reason, remedy))
}

//! The `owned` guard: whether Terraform or Config Connector will fight a change.

use super::Case;
use crate::change::step::Effect;
use crate::change::{Guard, Verdict};
use crate::drift::{Declared, Standing};
use crate::fleet::catalogue;

pub(super) fn owned(case: &Case) -> Option<Verdict> {
    if matches!(case.step.effect, Effect::Cancel(_) | Effect::EndSoak) {
        return None;
    }
    let sources = case.policy.sources.get();
    let owners: Vec<&Declared> = sources.owners(&case.cluster.id).collect();
    if owners.is_empty() { owned_by_label(case) } else { owned_by_declaration(case, &owners) }
}

/// Going back to what is declared is no risk.
fn owned_by_declaration(case: &Case, owners: &[&Declared]) -> Option<Verdict> {
    let its = owners.iter().filter(|one| one.place.pool.as_deref() == case.subject.id.pool.as_deref());
    let owner = its.min_by_key(|one| one.standing)?;
    let after = case.pool_after().map_or(&case.step.after.document, |pool| &pool.document);
    let harm = match case.step.effect {
        Effect::AddPool(_) => return None,
        Effect::DeletePool => "It will create the pool again.".into(),
        Effect::Resize { .. } => {
            let to = case.pool_after()?.even_size();
            let whole = if owner.standing == Standing::Own { "pool" } else { "cluster" };
            match owner.initial_node_count.filter(|initial| Some(*initial) != to) {
                Some(initial) => format!(
                    "A resize overwrites initial_node_count ({initial}). If the code sets that and ignore_changes doesn't cover it, the next apply destroys the {whole}."
                ),
                None => format!(
                    "It declares {} per zone, and will go back to that.",
                    owner.per_zone().filter(|size| Some(*size) != to)?
                ),
            }
        }
        _ => {
            let field = &case.step.edits.iter().find(|edit| owner.objects_to(&edit.field, after))?.field;
            format!("It declares another {field}, and will go back to that.")
        }
    };
    Some(Guard::Owned.says(
        format!("{} owns this ({}). {harm}", owner.tool, owner.source),
        "Make the change there instead.",
    ))
}

fn owned_by_label(case: &Case) -> Option<Verdict> {
    let ports = [catalogue::POOL_PORT, catalogue::DEFAULT_PORT, catalogue::AUTO_PORT];
    let only_the_port =
        !case.step.edits.is_empty() && case.step.edits.iter().all(|edit| ports.contains(&&*edit.field));
    let labelled = |key| case.cluster.label(key) == Some("true");
    // Config Connector has no field for the read-only port.
    let reason = if labelled("managed-by-cnrm") && !only_the_port {
        "Its labels say that Config Connector manages this cluster. It reverts fields that it declares."
    } else if !labelled("goog-terraform-provisioned") {
        return None;
    } else if matches!(case.step.effect, Effect::Resize { .. }) {
        "Its labels say that Terraform manages this cluster. A resize overwrites initial_node_count, which can make the next apply destroy the pool."
    } else {
        "Its labels say that Terraform manages this cluster. The next apply may revert this."
    };
    Some(Guard::Owned.says(reason, "Make the change there instead."))
}

//! Where a dialog that has nothing to send can lead.

use super::answers::Answers;
use super::form::Form;
use super::offer::Offered;
use crate::change::Guard;
use crate::fleet::catalogue::{self, Cost};
use crate::fleet::{ClusterView, ResourceId};

/// Another form, which Enter opens.
pub struct Onward {
    pub offer: &'static str,
    pub target: ResourceId,
    pub form: Form,
}

impl Onward {
    pub fn from(
        form: &Form,
        target: &ResourceId,
        view: &ClusterView,
        plan: &Offered,
        answers: &Answers,
    ) -> Option<Self> {
        let pool = view.cluster.pool(target.pool.as_ref()?)?;
        let needs_new_pool =
            |path: &str| catalogue::find(catalogue::POOL, path).is_some_and(|one| one.cost == Cost::NewPool);
        match form {
            Form::Upgrade
                if plan.is_empty() && !plan.is_blocked() && pool.version == view.cluster.version =>
            {
                Some(Self {
                    offer: "It is level with its control plane. Enter plans the upgrade of that.",
                    target: target.cluster.clone().into(),
                    form: Form::Upgrade,
                })
            }
            Form::Settings(..) if plan.blocks() == [Guard::Invalid].into() => {
                answers.edits().iter().any(|edit| needs_new_pool(&edit.path)).then(|| Self {
                    offer: "That takes a new pool. Enter plans to replace this one.",
                    target: target.clone(),
                    form: Form::Replace(answers.edits()),
                })
            }
            _ => None,
        }
    }
}

//! This module drafts the steps that cordon, drain and remove nodes.

use jiff::SignedDuration;
use serde_json::json;

use super::{Draft, Misuse, Stop, Subject, invalid, size};
use crate::change::action::DrainOrder;
use crate::change::step::{Effect, Undo};
use crate::change::{Action, Change, Draining, Edit, Guard, Level, Step, Verdict};
use crate::fleet::workloads::{Muster, NODES_AT_ONCE, Name, Node, Pod, Strength, Whole, Workloads};
use crate::fleet::{Group, Pool, Problem, Size};
use crate::gcp::VmDeletion;
use crate::text::{self, count};

/// These changes are impossible without the workloads, so this is a block rather than a risk that could be accepted.
fn unread(why: impl ToString) -> Stop {
    Stop::Blocked(Verdict { level: Level::Block, ..Guard::WorkloadsUnknown.says(why.to_string(), "") })
}

impl<'a> Subject<'a> {
    fn read<T>(&self, part: impl FnOnce(&'a Workloads) -> Result<T, Problem>) -> Result<T, Stop> {
        let workloads = self
            .view
            .workloads()
            .ok_or_else(|| unread("This needs the cluster's nodes, and workloads are not read."))?;
        part(workloads).map_err(unread)
    }

    pub(super) fn whole(&self) -> Result<Whole<'a>, Stop> {
        self.read(Workloads::whole)
    }

    fn own_nodes(&self) -> Result<Vec<&'a Node>, Stop> {
        let all = self.read(Workloads::fresh_nodes)?;
        Ok(all
            .iter()
            .map(|node| &**node)
            .filter(|node| self.id.pool.is_none() || node.pool == self.id.pool)
            .collect())
    }

    /// Returns the named nodes, or all of the pool's nodes if `names` is empty.
    fn chosen(&self, names: &[Name], verb: &'static str) -> Result<Vec<&'a Node>, Stop> {
        if names.is_empty() {
            let (pool, nodes) = (self.need_pool(verb)?, self.own_nodes()?);
            // An empty list would make the plan say that there is nothing to do.
            if nodes.is_empty() && pool.size.running() > Some(0) {
                return Err(unread(format!(
                    "The cluster lists no node of {}, though it has VMs.",
                    pool.id.name
                )));
            }
            return Ok(nodes);
        }
        let own = self.own_nodes()?;
        let is_missing = |name: &&Name| own.iter().all(|node| node.name != **name);
        if let Some(node) = names.iter().find(is_missing) {
            return Err(Stop::Usage(Misuse::NoSuchNode { owner: self.id.short(), node: node.clone() }));
        }
        Ok(own.into_iter().filter(|node| names.contains(&node.name)).collect())
    }

    fn still_there(&self, names: &[Name]) -> Result<Vec<&'a Node>, Stop> {
        Ok(self.own_nodes()?.into_iter().filter(|node| names.contains(&node.name)).collect())
    }

    /// Describes a single node by its name, and several by their count.
    fn naming(&self, nodes: &[Name]) -> String {
        let what = if let [only] = nodes { only.to_string() } else { count(nodes.len(), "node") };
        format!("{what} of {}", self.id.short())
    }
}

fn names<'n>(nodes: impl IntoIterator<Item = &'n &'n Node>) -> Vec<Name> {
    nodes.into_iter().map(|node| node.name.clone()).collect()
}

fn edit(nodes: &[Name], before: &str, after: &str) -> Edit {
    Edit::new(
        "spec.unschedulable",
        &count(nodes.len(), "node"),
        before,
        format!("{after}: {}", text::some_of(nodes.iter())),
    )
}

pub fn cordon(subject: &Subject, asked: &[Name]) -> Draft {
    Ok(switch(subject, &subject.chosen(asked, "cordon")?, true))
}

pub fn uncordon(subject: &Subject, asked: &[Name]) -> Draft {
    Ok(switch(subject, &subject.chosen(asked, "uncordon")?, false))
}

pub fn release(subject: &Subject, ours: &[Name]) -> Draft {
    let step = switch(subject, &subject.still_there(ours)?, false);
    Ok(step.map(|step| Step { change: Change::Release(ours.to_vec()), ..step }))
}

fn switch(subject: &Subject, chosen: &[&Node], is_cordoned: bool) -> Option<Step> {
    let nodes = names(chosen.iter().filter(|node| node.cordoned != is_cordoned));
    if nodes.is_empty() {
        return None;
    }
    let (verb, change, inverse, edit) = match is_cordoned {
        true => (
            "Cordon",
            Change::Cordon(nodes.clone()),
            Change::Release(nodes.clone()),
            edit(&nodes, "open", "cordoned"),
        ),
        false => (
            "Uncordon",
            Change::Uncordon(nodes.clone()),
            Change::Cordon(nodes.clone()),
            edit(&nodes, "cordoned", "open"),
        ),
    };
    let title = format!("{verb} {}", subject.naming(&nodes));
    Some(Step {
        edits: vec![edit],
        remarks: Vec::from_iter(
            is_cordoned.then(|| "Pods that are there stay, and no new ones come.".into()),
        ),
        basis: vec![("nodes", json!(nodes))],
        undo: subject.undo(inverse),
        ..subject.step_by(change, title, Action::Cordon { nodes, is_cordoned }, Effect::Cordon)
    })
}

fn lingering<'a>(whole: Whole<'a>, nodes: &[&Node]) -> Vec<&'a Pod> {
    let lingers =
        |pod: &&Pod| nodes.iter().any(|node| pod.node.as_ref() == Some(&node.name) && pod.lingers_on(node));
    whole.pods().filter(lingers).collect()
}

/// Returns the Ready counts to wait for: those that an earlier attempt recorded, plus current ones for other workloads on the nodes.
fn strengths(asked: &Draining, whole: Whole, nodes: &[&Node]) -> Vec<Strength> {
    // A Pod with a local volume can't move, and one with a topology spread may have to wait for its node to be deleted.
    let can_return = |pod: &&Pod| {
        !whole.has_local_volume(&pod.shape) && (!asked.is_removal || pod.shape.spread.is_empty())
    };
    let now = Muster::of(whole.pods());
    let moving = Muster::of(whole.evictable(nodes).into_iter().filter(can_return));
    let mut all = asked.strengths.clone();
    all.extend(moving.strengths().map(|part| Strength { ready: now.ready(&part), ..part }));
    crate::fleet::keep_first_of_each(&mut all, Strength::id);
    all
}

pub fn drain(subject: &Subject, asked: &Draining) -> Draft {
    let chosen = if asked.is_pinned {
        subject.still_there(&asked.nodes)?
    } else {
        subject.chosen(&asked.nodes, "drain")?
    };
    let whole = subject.whole()?;
    let (nodes, to_cordon) = (names(&chosen), names(chosen.iter().filter(|node| !node.cordoned)));
    let (strengths, now) = (strengths(asked, whole, &chosen), Muster::of(whole.pods()));
    let is_over = to_cordon.is_empty()
        && lingering(whole, &chosen).is_empty()
        && strengths.iter().all(|before| now.ready(before) >= before.ready);
    if is_over {
        return Ok(None);
    }
    let mut ours = [asked.ours.clone(), to_cordon.clone()].concat();
    ours.sort();
    ours.dedup();
    let give_up_after = asked
        .give_up_seconds
        .map(|seconds| SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX)));
    let patience = give_up_after.map_or("an hour in which no Pod has left".into(), text::span);
    let pace = match nodes.len() > NODES_AT_ONCE {
        true => format!("All are cordoned, and then emptied {NODES_AT_ONCE} at a time. "),
        false => String::new(),
    };
    let remark = format!(
        "{pace}A workload keeps one Ready Pod until another is Ready. DaemonSet and mirror Pods stay. The drain gives up after {patience}."
    );
    let title = format!("Drain {}", subject.naming(&nodes));
    let order = DrainOrder {
        nodes: nodes.clone(),
        to_cordon: to_cordon.clone(),
        give_up_after,
        strengths: strengths.clone(),
    };
    let is_pinned = !asked.is_migration;
    let settled = Draining {
        nodes: if is_pinned { nodes.clone() } else { Vec::new() },
        is_pinned,
        ours: ours.clone(),
        strengths,
        ..asked.clone()
    };
    Ok(Some(Step {
        edits: vec![edit(&nodes, if to_cordon.is_empty() { "cordoned" } else { "open" }, "drained")],
        remarks: vec![remark],
        basis: vec![("nodes", json!(nodes)), ("cordons", json!(to_cordon))],
        undo: match ours.is_empty() {
            true => Undo::Impossible("It cordoned no node, and evicted Pods don't come back.".into()),
            false => subject.undo(Change::Release(ours)),
        },
        ..subject.step_by(Change::Drain(settled), title, Action::Drain(order), Effect::Drain(nodes))
    }))
}

pub fn split_removal(subject: &Subject, asked: &Draining) -> Result<Vec<Change>, Stop> {
    subject.need_pool("remove a node from")?;
    if asked.nodes.is_empty() {
        return Err(Stop::Usage(Misuse::NoNodes));
    }
    let deletions = names(&subject.chosen(&asked.nodes, "remove")?).into_iter().map(Change::DeleteVm);
    Ok([Change::Drain(Draining { is_removal: true, ..asked.clone() })].into_iter().chain(deletions).collect())
}

pub fn delete_vm(subject: &Subject, name: &Name) -> Draft {
    let pool = subject.need_pool("remove a node from")?;
    // The autoscaler may remove a drained node first.
    let [node] = subject.still_there(std::slice::from_ref(name))?[..] else { return Ok(None) };
    let left = lingering(subject.whole()?, &[node]).into_iter().filter(|pod| !pod.is_terminating).count();
    if left > 0 || !node.cordoned {
        return Err(invalid(format!("{name} is open to Pods, or still has some."), "Drain it again."));
    }
    let (groups, place) = group_of(pool, node)?;
    let deletion = VmDeletion { group: groups[place].id.clone(), vm: node.vm.to_string() };
    let smaller = with_one_less(pool, groups, place);
    let total = smaller.size.total().unwrap_or(0);
    size::check_slice(pool, total)?;
    let title = format!("Delete the VM {} of {}", node.vm, subject.id.short());
    Ok(Some(Step {
        edits: vec![Edit::new("nodeCount", "Nodes", size::current(pool), size::current(&smaller))],
        remarks: Vec::from_iter(pool.limits().map(|_| "The autoscaler may add another node.".into())),
        basis: vec![("node", json!([node.vm, node.created]))],
        after: subject.with_pool(smaller),
        undo: Undo::Impossible("Its VM is deleted. A resize gives the pool a new one.".into()),
        ..subject.step_by(
            Change::DeleteVm(name.clone()),
            title,
            Action::DeleteVm(deletion),
            Effect::DeleteVm { total },
        )
    }))
}

/// Returns the pool's instance groups, and the index of the one that holds the node.
fn group_of<'p>(pool: &'p Pool, node: &Node) -> Result<(&'p [Group], usize), Stop> {
    let unknown =
        || invalid("The pool's instance groups can't be read.", "Reading them needs roles/compute.viewer.");
    let groups = pool.size.groups().ok_or_else(unknown)?;
    let in_zone: Vec<usize> =
        (0..groups.len()).filter(|place| Some(groups[*place].id.zone.as_str()) == node.zone()).collect();
    match in_zone[..] {
        [place] => Ok((groups, place)),
        _ => Err(invalid(
            format!("It is not clear which group {} is in.", node.name),
            "Finish any blue-green upgrade first.",
        )),
    }
}

fn with_one_less(pool: &Pool, groups: &[Group], place: usize) -> Pool {
    let mut groups = groups.to_vec();
    groups[place].target = groups[place].target.saturating_sub(1);
    Pool { size: Size::Live(groups.into_iter().collect()), ..pool.clone() }
}

//! This module reduces a cluster to arrays of numbers, so that a trial is cheap: free capacity per node, and Pods in classes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::seats::{Seat, Seats, Standing};
use super::tallies::{self, Tally, Ties};
use super::{Loss, Scene};
use crate::fleet::workloads::resource_limits::ResourceLimits;
use crate::fleet::workloads::{
    ComputeClass, Disk, Name, Pod, Refusal, ResourceName, Role, Shape, Terms, Whole,
};

pub const CPU: usize = 0;
pub const MEMORY: usize = 1;

/// Names something of which a node has a limited amount: a resource or a host port.
#[derive(Clone, PartialEq)]
enum Room {
    For(ResourceName),
    OnPort(Name),
}

/// Holds the precomputed scheduling data for all Pods of one shape.
pub struct Class<'a> {
    pub shape: &'a Shape,
    /// The amount requested of each `NodeResource`, by its index.
    pub wants: Vec<(usize, i64)>,
    /// The indices of the nodes whose labels and taints admit these Pods.
    pub seats: Rc<[usize]>,
    pub ties: Ties<'a>,
    /// For Pods with a topology spread: the index of their PDB, and how many evictions it allows.
    pub budget: Option<(usize, u32)>,
    /// The Pods' ComputeClass would create a pool for them.
    pub may_get_pool: bool,
    /// The Pods are never reported as unschedulable: they are placeholders, or a local volume ties them to their node.
    pub is_exempt: bool,
}

/// Pairs a Pod with the index of its `PodClass`.
pub type Piece<'a> = (usize, &'a Pod);

/// Holds the part of the model that changes as a trial places Pods.
#[derive(Clone, Default)]
pub struct Position {
    /// The free amount of each resource on each node, in row-major order by node.
    free: Vec<i64>,
    rooms: usize,
    /// For each topology counter, the number of Pods in each domain.
    pub counts: Vec<Vec<u32>>,
}

/// Holds the nodes, Pod classes and initial state that all trials of a simulation share.
pub struct Board<'a> {
    pub seats: Vec<Seat<'a>>,
    pub seat_of: FxHashMap<&'a str, usize>,
    pub classes: Vec<Class<'a>>,
    pub tallies: Vec<Tally<'a>>,
    /// For each node, the Pods that draining it would evict.
    pub residents: Vec<Vec<Piece<'a>>>,
    /// The Pods that are already pending. They are placed before the evicted Pods.
    pub rivals: Vec<Piece<'a>>,
    pub start: Position,
    pub limits: ResourceLimits,
    ends_otherwise: bool,
    doubts: BTreeSet<String>,
    whole: Whole<'a>,
}

impl Position {
    pub fn free(&self, seat: usize, room: usize) -> i64 {
        self.free[seat * self.rooms + room]
    }

    /// Adds a Pod to a node if `by` is 1, or removes it if `by` is -1.
    pub fn shift(&mut self, class: &Class, seat: usize, by: i32, tallies: &[Tally]) {
        self.take_room(class, seat, by);
        for tally in &class.ties.counted_in {
            if let Some(domain) = tallies[*tally].domains.of[seat] {
                let count = &mut self.counts[*tally][domain as usize];
                *count = count.saturating_add_signed(by);
            }
        }
    }

    fn take_room(&mut self, class: &Class, seat: usize, by: i32) {
        for (room, amount) in &class.wants {
            self.free[seat * self.rooms + room] -= amount * i64::from(by);
        }
    }
}

impl<'a> Board<'a> {
    pub fn new(scene: Scene<'a>, loss: &Loss<'a>) -> Self {
        let (whole, Seats { all: seats, doubts, limits, ends_otherwise, .. }) =
            (scene.whole, Seats::new(scene, loss));
        // Every evicted Pod could preempt a Pod whose priority is below `preempts_below`.
        let moving = whole
            .evictable(&loss.candidates(whole.nodes()))
            .into_iter()
            .filter(|pod| !pod.shape.is_placeholder());
        let rank = |pod: &Pod| if pod.shape.never_preempts { i32::MIN } else { pod.shape.priority };
        let preempts_below = moving.map(rank).min().unwrap_or(0);
        let (mut class_of, mut shapes) = (FxHashMap::default(), Vec::new());
        for shape in whole.pods().map(|pod| &*pod.shape) {
            class_of.entry(std::ptr::from_ref(shape)).or_insert_with(|| {
                shapes.push(shape);
                shapes.len() - 1
            });
        }
        let (tallies, ties) = tallies::tie(&shapes, &seats);
        let (classes, rooms) = classes(whole, &shapes, ties, &seats, preempts_below);
        let named = seats.iter().enumerate().filter_map(|(place, seat)| Some((&*seat.node?.name, place)));
        let mut board = Self {
            seat_of: named.collect(),
            start: Position {
                free: seats.iter().flat_map(|seat| rooms.iter().map(|room| room.on(seat))).collect(),
                rooms: rooms.len(),
                counts: tallies.iter().map(|tally| vec![0; tally.domains.count]).collect(),
            },
            residents: vec![Vec::new(); seats.len()],
            rivals: Vec::new(),
            limits,
            ends_otherwise,
            doubts,
            seats,
            classes,
            tallies,
            whole,
        };
        board.seat_all(|shape| class_of[&std::ptr::from_ref(shape)]);
        board.rivals.retain(|(_, pod)| {
            let waits_for_claim = pod.unplaced.as_ref().is_some_and(|it| it.refusal == Some(Refusal::Claim));
            !(pod.shape.is_gated || waits_for_claim || pod.shape.priority < preempts_below)
        });
        board
    }

    /// Returns whether a trial simulates the upgrade's final state. Every other trial does if the new nodes differ from the old.
    pub fn is_of_the_end(&self, trial: u64) -> bool {
        self.ends_otherwise && trial.is_multiple_of(2)
    }

    /// Returns one Pod of each class that would be evicted from these nodes and recreated by its controller.
    fn displaced(&self, seats: &[usize]) -> impl Iterator<Item = (&Class<'a>, &'a Pod)> {
        let one_of_each: BTreeMap<usize, &Pod> =
            seats.iter().flat_map(|seat| &self.residents[*seat]).copied().collect();
        let all = one_of_each.into_iter().map(|(class, pod)| (&self.classes[class], pod));
        all.filter(|(class, pod)| pod.shape.role == Role::Replica && !class.is_exempt)
    }

    /// Returns the nodes that a class may be scheduled on, except those in `lost`, which must be sorted.
    fn seats_for(&self, class: &Class, lost: &[usize], with_spares: bool) -> Vec<&Seat<'a>> {
        let seats = class
            .seats
            .iter()
            .filter(|seat| lost.binary_search(seat).is_err())
            .map(|seat| &self.seats[*seat]);
        seats
            .filter(|seat| {
                seat.standing != Standing::Closed && (with_spares || seat.standing != Standing::Spare)
            })
            .collect()
    }

    pub fn unattachable(&self, lost: &[usize], with_spares: bool) -> BTreeMap<String, String> {
        let objection = |(class, pod): (&Class, &Pod)| {
            let mut disks = self.whole.volumes_of(class.shape).filter_map(|volume| match &volume.disk {
                Disk::OfType(disk) => Some(disk),
                Disk::None | Disk::OfUnknownType => None,
            });
            let why = disks.find_map(|disk| {
                let seats = self.seats_for(class, lost, with_spares);
                let machine = seats
                    .into_iter()
                    .filter_map(Seat::machine)
                    .find(|it| it.attaches(disk) == Some(false))?;
                Some(format!("{machine} can't attach its {disk} disk"))
            })?;
            Some((pod.workload_id(), why))
        };
        self.displaced(lost).filter_map(objection).collect()
    }

    /// Returns whether the Pod may move to another machine series that isn't known to support its disks.
    fn may_not_attach(&self, class: &Class, pod: &Pod, lost: &[usize]) -> bool {
        let home = pod.node.as_deref().and_then(|node| self.seats[*self.seat_of.get(node)?].machine());
        self.whole.volumes_of(class.shape).filter(|volume| volume.disk != Disk::None).any(|volume| {
            let machines = self.seats_for(class, lost, false).into_iter().filter_map(Seat::machine);
            machines.filter(|it| home.is_some_and(|home| home.series() != it.series())).any(
                |it| match &volume.disk {
                    Disk::OfType(disk) => it.attaches(disk).is_none(),
                    _ => it.attaches("pd-standard") != Some(true),
                },
            )
        })
    }

    fn seat_all(&mut self, class_of: impl Fn(&Shape) -> usize) {
        for (place, seat) in self.seats.iter().enumerate() {
            for daemon in &seat.daemons {
                self.start.take_room(&self.classes[class_of(daemon)], place, 1);
            }
        }
        for pod in self.whole.pods() {
            let class = class_of(&pod.shape);
            match pod.node.as_deref().map(|node| self.seat_of.get(node).copied()) {
                Some(Some(seat)) if pod.is_terminating => self.start.take_room(&self.classes[class], seat, 1),
                // The node's free capacity is unknown, so nothing more is scheduled on it.
                Some(Some(seat)) if pod.shape.unmodelled.contains(&Shape::ODD_REQUEST) => {
                    self.seats[seat].standing = Standing::Closed;
                    if pod.is_evictable() {
                        self.residents[seat].push((class, pod));
                    }
                }
                Some(Some(seat)) => {
                    self.start.shift(&self.classes[class], seat, 1, &self.tallies);
                    if pod.is_evictable() {
                        self.residents[seat].push((class, pod));
                    }
                }
                None if pod.is_evictable() => self.rivals.push((class, pod)),
                _ => {}
            }
        }
    }

    /// Describes the unmodelled constraints that could keep a Pod from these nodes from being rescheduled.
    pub fn doubts(&self, seats: &[usize]) -> BTreeSet<String> {
        let mut doubts = self.doubts.clone();
        for (class, pod) in self.displaced(seats) {
            let mut rules = pod.shape.unmodelled.clone();
            if self.whole.volumes_of(class.shape).count() < class.shape.claims.len() {
                rules.push("a volume that can't be read");
            }
            if self.may_not_attach(class, pod, seats) {
                rules.push("a disk that another machine series may not attach");
            }
            doubts.extend(rules.into_iter().map(|rule| format!("{} has {rule}", pod.workload_id())));
        }
        doubts
    }
}

impl Room {
    fn on(&self, seat: &Seat) -> i64 {
        match self {
            Self::For(resource) => {
                seat.room.as_ref().map_or(i64::MAX / 2, |room| bounded(room.get(resource)))
            }
            Self::OnPort(_) => 1,
        }
    }
}

/// Caps an amount far above any node's capacity, but low enough that sums don't overflow.
fn bounded(amount: u64) -> i64 {
    amount.min(1 << 50) as i64
}

fn classes<'a>(
    whole: Whole<'a>,
    shapes: &[&'a Shape],
    ties: Vec<Ties<'a>>,
    seats: &[Seat],
    preempts_below: i32,
) -> (Vec<Class<'a>>, Vec<Room>) {
    let mut rooms = vec![Room::For(ResourceName::Cpu), Room::For(ResourceName::Memory)];
    let mut suitable = BTreeMap::new();
    let class = |(shape, ties): (&&'a Shape, Ties<'a>)| {
        let requests = shape.requests.iter().chain([(ResourceName::named("pods"), 1)]);
        let wanted = requests.map(|(resource, amount)| (Room::For(resource), bounded(amount)));
        let wanted = wanted.chain(shape.ports.iter().map(|port| (Room::OnPort(port.clone()), 1)));
        let gives_way = shape.is_placeholder() && shape.priority < preempts_below;
        let wants = wanted
            .filter(|_| !gives_way)
            .map(|(room, amount)| (place_in(&mut rooms, room), amount))
            .collect();
        let volumes: Vec<&Terms> =
            whole.volumes_of(shape).filter_map(|volume| volume.place.as_ref()).collect();
        let lets_in = |seat: &Seat| {
            shape.needs.are_met_by(&seat.labels)
                && shape.needs.untolerated(&*seat.taints).is_none()
                && volumes.iter().all(|terms| terms.hold(&seat.labels))
        };
        let seats = suitable.entry((&shape.needs, volumes.clone())).or_insert_with(|| {
            (0..seats.len()).filter(|seat| lets_in(&seats[*seat])).collect::<Rc<[usize]>>()
        });
        let paces = |(place, budget): (usize, &crate::fleet::workloads::Budget)| {
            Some((place, budget.allowed().filter(|allowed| *allowed > 0 && budget.covers(shape))?))
        };
        Class {
            budget: if shape.spread.is_empty() {
                None
            } else {
                whole.budgets.iter().enumerate().find_map(paces)
            },
            may_get_pool: ComputeClass::creating_for(whole.classes, &shape.needs).is_some(),
            is_exempt: shape.is_placeholder() || whole.has_local_volume(shape),
            seats: seats.clone(),
            shape,
            wants,
            ties,
        }
    };
    (shapes.iter().zip(ties).map(class).collect(), rooms)
}

fn place_in(rooms: &mut Vec<Room>, room: Room) -> usize {
    rooms.iter().position(|known| *known == room).unwrap_or_else(|| {
        rooms.push(room);
        rooms.len() - 1
    })
}

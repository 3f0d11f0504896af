//! A cluster as numbers, so that a trial costs little: the room on each seat, and Pods in classes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::seats::{Seat, Seats, Standing};
use super::tallies::{self, Tally, Ties};
use super::{Loss, Scene};
use crate::fleet::workloads::resource_limits::ResourceLimits;
use crate::fleet::workloads::{ComputeClass, Disk, Name, Pod, Refusal, Role, Shape, Terms, Wanted, Whole};

pub const CPU: usize = 0;
pub const MEMORY: usize = 1;

/// Something of which a node has only so much.
#[derive(Clone, PartialEq)]
enum Room {
    For(Wanted),
    OnPort(Name),
}

/// The Pods of one shape.
pub struct Class<'a> {
    pub shape: &'a Shape,
    /// How much of each room.
    pub wants: Vec<(usize, i64)>,
    /// Those whose labels and taints let it in.
    pub seats: Rc<[usize]>,
    pub ties: Ties<'a>,
    /// For Pods with a topology spread: the place of their budget, and how many evictions it allows.
    pub budget: Option<(usize, u32)>,
    /// Its ComputeClass would create a pool for it.
    pub may_get_pool: bool,
    /// Room is not what matters to it: it is a placeholder, or is tied to its node by a local volume.
    pub is_exempt: bool,
}

/// A Pod, with the place of its class.
pub type Piece<'a> = (usize, &'a Pod);

/// What a trial changes.
#[derive(Clone, Default)]
pub struct Position {
    /// For each seat, each room.
    free: Vec<i64>,
    rooms: usize,
    /// For each tally, each domain.
    pub counts: Vec<Vec<u32>>,
}

pub struct Board<'a> {
    pub seats: Vec<Seat<'a>>,
    pub seat_of: FxHashMap<&'a str, usize>,
    pub classes: Vec<Class<'a>>,
    pub tallies: Vec<Tally<'a>>,
    /// For each seat, those that would be evicted.
    pub residents: Vec<Vec<Piece<'a>>>,
    /// Those that are already pending. They take what they can before any other.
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

    /// A Pod comes to a seat, with `by` 1, or leaves it, with -1.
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
        // Every displaced Pod would preempt one below this priority.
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

    /// Where an upgrade ends with other nodes than it began with, every other trial is of that end.
    pub fn is_of_the_end(&self, trial: u64) -> bool {
        self.ends_otherwise && trial.is_multiple_of(2)
    }

    /// Returns one of each kind of Pod on these seats that its controller would replace.
    fn displaced(&self, seats: &[usize]) -> impl Iterator<Item = (&Class<'a>, &'a Pod)> {
        let one_of_each: BTreeMap<usize, &Pod> =
            seats.iter().flat_map(|seat| &self.residents[*seat]).copied().collect();
        let all = one_of_each.into_iter().map(|(class, pod)| (&self.classes[class], pod));
        all.filter(|(class, pod)| pod.shape.role == Role::Replica && !class.is_exempt)
    }

    /// Returns the seats that a class may go to, other than the `lost` ones, which are sorted.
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

    /// Whether a Pod may go to another series of machine, of which it isn't known that it attaches the Pod's disks.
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
                // Nobody can tell how much room such a Pod leaves.
                Some(Some(seat)) if pod.shape.unmodelled.contains(&Shape::ODD_REQUEST) => {
                    self.seats[seat].standing = Standing::Closed;
                    self.residents[seat].extend(pod.is_evictable().then_some((class, pod)));
                }
                Some(Some(seat)) => {
                    self.start.shift(&self.classes[class], seat, 1, &self.tallies);
                    self.residents[seat].extend(pod.is_evictable().then_some((class, pod)));
                }
                None if pod.is_evictable() => self.rivals.push((class, pod)),
                _ => {}
            }
        }
    }

    /// What could strand a Pod of these seats, and is not modelled.
    pub fn doubts(&self, seats: &[usize]) -> BTreeSet<String> {
        let mut doubts = self.doubts.clone();
        for (class, pod) in self.displaced(seats) {
            let of_volumes = [
                (
                    self.whole.volumes_of(class.shape).count() < class.shape.claims.len(),
                    "a volume that can't be read",
                ),
                (self.may_not_attach(class, pod, seats), "a disk that another machine series may not attach"),
            ];
            let of_volumes = of_volumes.into_iter().filter_map(|(applies, rule)| applies.then_some(rule));
            let rules = pod.shape.unmodelled.iter().copied().chain(of_volumes);
            doubts.extend(rules.map(|rule| format!("{} has {rule}", pod.workload_id())));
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

/// Far more than any node has, and little enough that sums don't overflow.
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
    let mut rooms = vec![Room::For(Wanted::Cpu), Room::For(Wanted::Memory)];
    let mut suitable = BTreeMap::new();
    let class = |(shape, ties): (&&'a Shape, Ties<'a>)| {
        let requests = shape.requests.iter().chain([(Wanted::named("pods"), 1)]);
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
            budget: (!shape.spread.is_empty())
                .then(|| whole.budgets.iter().enumerate().find_map(paces))
                .flatten(),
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

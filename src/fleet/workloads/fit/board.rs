//! A cluster as numbers, so that a trial costs little: the room on each seat, and Pods in classes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Loss;
use super::seats::{Seat, Seats, changes_machines};
use super::tallies::{self, Tally, Ties};
use crate::fleet::workloads::{Name, Pod, Role, Shape, Terms, Wanted, Whole};
use crate::fleet::{Cluster, Pool};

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
    pub changes_machines: bool,
    unknown_pools: Vec<&'a Pool>,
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
    pub fn new(whole: Whole<'a>, after: &'a Cluster, loss: &Loss<'a>) -> Self {
        let Seats { all: seats, unknown, .. } = Seats::new(whole, after, loss);
        let (mut class_of, mut shapes) = (FxHashMap::default(), Vec::new());
        for shape in whole.pods().map(|pod| &*pod.shape) {
            class_of.entry(std::ptr::from_ref(shape)).or_insert_with(|| {
                shapes.push(shape);
                shapes.len() - 1
            });
        }
        let (tallies, ties) = tallies::tie(&shapes, &seats);
        let (classes, rooms) = classes(whole, &shapes, ties, &seats);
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
            changes_machines: matches!(loss, Loss::Recreation { pool, .. } if changes_machines(whole, pool)),
            unknown_pools: unknown,
            seats,
            classes,
            tallies,
            whole,
        };
        board.seat_all(|shape| class_of[&std::ptr::from_ref(shape)]);
        board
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
        let pieces = seats.iter().flat_map(|seat| &self.residents[*seat]);
        let one_of_each: BTreeMap<usize, &Pod> = pieces.copied().collect();
        let mut doubts = BTreeSet::new();
        for pod in one_of_each.into_values().filter(|pod| pod.shape.role == Role::Replica) {
            let is_unread = pod.shape.claims.iter().any(|claim| self.whole.place_of(claim).is_none());
            let rules = pod
                .shape
                .unmodelled
                .iter()
                .copied()
                .chain(is_unread.then_some("a volume that can't be read"));
            doubts.extend(rules.map(|rule| format!("{} has {rule}", pod.workload_id())));
        }
        let of_pool = |pool: &&Pool| format!("the size of a new node of {} isn't known", pool.id.name);
        doubts.extend(self.unknown_pools.iter().map(of_pool));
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
) -> (Vec<Class<'a>>, Vec<Room>) {
    let mut rooms = vec![Room::For(Wanted::Cpu), Room::For(Wanted::Memory)];
    let mut suitable = BTreeMap::new();
    let class = |(shape, ties): (&&'a Shape, Ties<'a>)| {
        let requests = shape.requests.iter().chain([(Wanted::named("pods"), 1)]);
        let wanted = requests.map(|(resource, amount)| (Room::For(resource), bounded(amount)));
        let wanted = wanted.chain(shape.ports.iter().map(|port| (Room::OnPort(port.clone()), 1)));
        let wants = wanted.map(|(room, amount)| (place_in(&mut rooms, room), amount)).collect();
        let volumes: Vec<&Terms> =
            shape.claims.iter().filter_map(|claim| whole.place_of(claim)?.as_ref()).collect();
        let lets_in = |seat: &Seat| {
            shape.needs.are_met_by(&seat.labels)
                && shape.needs.untolerated(&*seat.taints).is_none()
                && volumes.iter().all(|terms| terms.hold(&seat.labels))
        };
        let seats = suitable.entry((&shape.needs, volumes.clone())).or_insert_with(|| {
            (0..seats.len()).filter(|seat| lets_in(&seats[*seat])).collect::<Rc<[usize]>>()
        });
        Class { shape, wants, seats: seats.clone(), ties }
    };
    (shapes.iter().zip(ties).map(class).collect(), rooms)
}

fn place_in(rooms: &mut Vec<Room>, room: Room) -> usize {
    rooms.iter().position(|known| *known == room).unwrap_or_else(|| {
        rooms.push(room);
        rooms.len() - 1
    })
}

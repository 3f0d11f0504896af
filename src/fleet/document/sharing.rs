//! Makes nodes, and reuses an equal one that was made lately. What pools have in common recurs so
//! often that a small table catches nearly all of it, and such a table needs no lock and no cleaning.

use std::borrow::Cow;
use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHasher};

use super::node::{Keys, Node};

const SLOTS: usize = 8192;

/// A node, with a hash of all that is in it.
pub struct Made {
    pub node: Node,
    hash: u64,
}

pub type Entry<'a> = (Cow<'a, str>, Made);

struct Table<T>(Vec<Option<(u64, T)>>);

impl<T: Clone> Table<T> {
    fn new(slots: usize) -> Self {
        Self(vec![None; slots])
    }

    fn slot(&mut self, hash: u64) -> &mut Option<(u64, T)> {
        let place = hash as usize % self.0.len();
        &mut self.0[place]
    }

    fn find(&mut self, hash: u64, is_it: impl FnOnce(&T) -> bool) -> Option<T> {
        self.slot(hash).as_ref().filter(|(own, value)| *own == hash && is_it(value)).map(|(_, it)| it.clone())
    }

    fn keep(&mut self, hash: u64, value: T) -> T {
        self.slot(hash).insert((hash, value)).1.clone()
    }
}

pub struct Sharing {
    nodes: Table<Node>,
    keys: Table<Keys>,
}

fn hash_all(parts: impl Iterator<Item = impl Hash>) -> u64 {
    let mut hasher = FxHasher::with_seed(SLOTS);
    parts.for_each(|part| part.hash(&mut hasher));
    hasher.finish()
}

impl Made {
    /// For null, flags and numbers, which are held in place.
    pub fn small(node: Node) -> Self {
        Self { hash: FxBuildHasher.hash_one(&node), node }
    }
}

impl Sharing {
    pub fn on_this_thread<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local! {
            static OWN: RefCell<Sharing> =
                RefCell::new(Sharing { nodes: Table::new(SLOTS), keys: Table::new(SLOTS / 4) });
        }
        OWN.with_borrow_mut(work)
    }

    pub fn text(&mut self, text: &str) -> Made {
        let hash = FxBuildHasher.hash_one(text);
        let known = self.nodes.find(hash, |node| node.as_str() == Some(text));
        Made { hash, node: known.unwrap_or_else(|| self.nodes.keep(hash, Node::Text(text.into()))) }
    }

    /// Takes the nodes out of `items`, if it needs them.
    pub fn list(&mut self, items: &mut [Entry]) -> Made {
        let hash = hash_all(items.iter().map(|(_, made)| made.hash));
        let is_it = |node: &Node| {
            matches!(node, Node::List(_)) && node.items().iter().eq(items.iter().map(|(_, made)| &made.node))
        };
        let known = self.nodes.find(hash, is_it);
        Made { hash, node: known.unwrap_or_else(|| self.nodes.keep(hash, Node::list(take_nodes(items)))) }
    }

    pub fn keys<'k>(&mut self, names: impl Iterator<Item = &'k str> + Clone) -> Keys {
        let hash = hash_all(names.clone());
        let known = self.keys.find(hash, |keys| keys.iter().map(|key| &**key).eq(names.clone()));
        known.unwrap_or_else(|| self.keys.keep(hash, names.map(Box::from).collect()))
    }

    /// `fields` are sorted by key, and no key is there twice.
    pub fn object(&mut self, fields: &mut [Entry]) -> Made {
        let hash = hash_all(fields.iter().map(|(key, made)| (key, made.hash)));
        let is_it = |node: &Node| {
            matches!(node, Node::Object(_))
                && node.fields().eq(fields.iter().map(|(key, made)| (&**key, &made.node)))
        };
        let node = self.nodes.find(hash, is_it).unwrap_or_else(|| {
            let keys = self.keys(fields.iter().map(|(key, _)| &**key));
            self.nodes.keep(hash, Node::object(keys, take_nodes(fields)))
        });
        Made { hash, node }
    }
}

fn take_nodes(entries: &mut [Entry]) -> impl ExactSizeIterator<Item = Node> {
    entries.iter_mut().map(|(_, made)| std::mem::take(&mut made.node))
}

//! This module interns JSON nodes, reusing an equal node that was built recently. Pools repeat the same values so often
//! that a small fixed-size table per thread catches nearly all duplicates, and needs no lock or cleanup.

use std::borrow::Cow;
use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHasher};

use super::node::{Keys, Node};

const SLOTS: usize = 8192;

/// Holds a node and a hash of its whole contents.
pub struct HashedNode {
    pub node: Node,
    hash: u64,
}

/// Holds an object's key and value, or a list item with an empty key.
pub type Entry<'a> = (Cow<'a, str>, HashedNode);

struct Table<T>(Vec<Option<(u64, T)>>);

impl<T: Clone> Table<T> {
    fn new(slots: usize) -> Self {
        Self(vec![None; slots])
    }

    fn slot(&mut self, hash: u64) -> &mut Option<(u64, T)> {
        let index = hash as usize % self.0.len();
        &mut self.0[index]
    }

    fn find(&mut self, hash: u64, is_it: impl FnOnce(&T) -> bool) -> Option<T> {
        self.slot(hash).as_ref().filter(|(own, value)| *own == hash && is_it(value)).map(|(_, it)| it.clone())
    }

    fn insert(&mut self, hash: u64, value: T) -> T {
        self.slot(hash).insert((hash, value)).1.clone()
    }
}

/// Caches recently built nodes and key lists, so that equal ones share an allocation.
pub struct Interner {
    nodes: Table<Node>,
    keys: Table<Keys>,
}

fn hash_all(parts: impl Iterator<Item = impl Hash>) -> u64 {
    let mut hasher = FxHasher::with_seed(SLOTS);
    parts.for_each(|part| part.hash(&mut hasher));
    hasher.finish()
}

impl HashedNode {
    /// Wraps null, a boolean or a number, which are stored inline and need no interning.
    pub fn inline(node: Node) -> Self {
        Self { hash: FxBuildHasher.hash_one(&node), node }
    }
}

impl Interner {
    pub fn on_this_thread<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local! {
            static OWN: RefCell<Interner> =
                RefCell::new(Interner { nodes: Table::new(SLOTS), keys: Table::new(SLOTS / 4) });
        }
        OWN.with_borrow_mut(work)
    }

    pub fn text(&mut self, text: &str) -> HashedNode {
        let hash = FxBuildHasher.hash_one(text);
        let known = self.nodes.find(hash, |node| node.as_str() == Some(text));
        HashedNode { hash, node: known.unwrap_or_else(|| self.nodes.insert(hash, Node::Text(text.into()))) }
    }

    /// Interns a list. Unless an equal list is cached, the nodes are moved out of `items`.
    pub fn list(&mut self, items: &mut [Entry]) -> HashedNode {
        let hash = hash_all(items.iter().map(|(_, made)| made.hash));
        let is_it = |node: &Node| {
            matches!(node, Node::List(_)) && node.items().iter().eq(items.iter().map(|(_, made)| &made.node))
        };
        let known = self.nodes.find(hash, is_it);
        HashedNode {
            hash,
            node: known.unwrap_or_else(|| self.nodes.insert(hash, Node::list(take_nodes(items)))),
        }
    }

    pub fn keys<'k>(&mut self, names: impl Iterator<Item = &'k str> + Clone) -> Keys {
        let hash = hash_all(names.clone());
        let known = self.keys.find(hash, |keys| keys.iter().map(|key| &**key).eq(names.clone()));
        known.unwrap_or_else(|| self.keys.insert(hash, names.map(Box::from).collect()))
    }

    /// Interns an object. `fields` must be sorted by key, without duplicates.
    pub fn object(&mut self, fields: &mut [Entry]) -> HashedNode {
        let hash = hash_all(fields.iter().map(|(key, made)| (key, made.hash)));
        let is_it = |node: &Node| {
            matches!(node, Node::Object(_))
                && node.fields().eq(fields.iter().map(|(key, made)| (&**key, &made.node)))
        };
        let node = self.nodes.find(hash, is_it).unwrap_or_else(|| {
            let keys = self.keys(fields.iter().map(|(key, _)| &**key));
            self.nodes.insert(hash, Node::object(keys, take_nodes(fields)))
        });
        HashedNode { hash, node }
    }
}

fn take_nodes(entries: &mut [Entry]) -> impl ExactSizeIterator<Item = Node> {
    entries.iter_mut().map(|(_, made)| std::mem::take(&mut made.node))
}

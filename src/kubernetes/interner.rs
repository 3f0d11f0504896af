//! This module lets Kubernetes objects share their repeated values, to save memory.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::fleet::workloads::{Name, PodShape};

/// Deduplicates the strings and Pod shapes that many objects repeat.
#[derive(Default)]
pub struct Interner(HashSet<Name>, BTreeSet<Arc<PodShape>>);

impl Interner {
    pub fn intern(&mut self, text: &str) -> Name {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.0.insert(name.clone());
            name
        })
    }

    pub fn intern_shape(&mut self, shape: PodShape) -> Arc<PodShape> {
        self.1.get(&shape).cloned().unwrap_or_else(|| {
            let shape = Arc::new(shape);
            self.1.insert(shape.clone());
            shape
        })
    }
}

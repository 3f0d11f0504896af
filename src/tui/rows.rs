//! A table's rows in their order, ready to draw. Making them is the costly part of a view.

use std::cmp::Ordering;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use crate::fleet::{Version, plain};
use crate::report::{Column, DATA_ONLY};

/// A column's key, and whether the order is descending.
pub type Sort = Option<(String, bool)>;

pub struct Rows<R> {
    pub columns: Vec<Column<R>>,
    pub rows: Vec<R>,
    /// A hash of each row's key, so that the selection is found again without making the keys.
    hashes: Vec<u64>,
    key: fn(&R) -> String,
}

#[derive(PartialEq, PartialOrd)]
enum SortKey {
    Number(f64),
    Version(Version),
    Text(String),
}

fn sort_key(value: Value) -> Option<SortKey> {
    let text = Some(plain(&value)).filter(|text| !text.is_empty())?;
    let number = text.parse().ok().filter(|number: &f64| number.is_finite()).map(SortKey::Number);
    Some(number.or(text.parse().ok().map(SortKey::Version)).unwrap_or(SortKey::Text(text)))
}

fn hash(key: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

impl<R> Rows<R> {
    pub fn new(mut columns: Vec<Column<R>>, mut rows: Vec<R>, key: fn(&R) -> String, sort: Sort) -> Self {
        columns.retain(|column| column.rank != DATA_ONLY);
        if let Some((column, descending)) =
            sort.and_then(|(key, down)| Some((columns.iter().find(|c| c.key == key)?, down)))
        {
            let mut keyed: Vec<_> = rows.into_iter().map(|row| (sort_key(column.value(&row)), row)).collect();
            // Unknown values go last either way.
            keyed.sort_by(|(a, _), (b, _)| match (a, b) {
                (Some(a), Some(b)) => {
                    if descending { b.partial_cmp(a) } else { a.partial_cmp(b) }.unwrap_or(Ordering::Equal)
                }
                _ => a.is_none().cmp(&b.is_none()),
            });
            rows = keyed.into_iter().map(|(_, row)| row).collect();
        }
        Self { columns, hashes: rows.iter().map(|row| hash(&key(row))).collect(), rows, key }
    }

    pub fn key_at(&self, place: usize) -> Option<String> {
        self.rows.get(place).map(self.key)
    }

    pub fn find(&self, key: &str) -> Option<usize> {
        let wanted = hash(key);
        self.hashes.iter().zip(&self.rows).position(|(hash, row)| *hash == wanted && (self.key)(row) == key)
    }
}

//! A table's rows in their order, ready to draw. Making them is the costly part of a view.

use std::cmp::Ordering;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use crate::config::ColumnChoice;
use crate::fleet::{Version, plain};
use crate::report::{Column, DATA_ONLY};

/// A column's key, and whether the order is descending.
pub type Sort = Option<(String, bool)>;

pub struct Rows<R> {
    pub columns: Vec<Column<R>>,
    /// The key and the title of every column, hidden ones too.
    pub titles: Vec<(String, String)>,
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

pub fn sorted<R>(columns: &[Column<R>], rows: Vec<R>, sort: Sort) -> Vec<R> {
    let by = sort.and_then(|(key, down)| Some((columns.iter().find(|column| column.key == key)?, down)));
    let Some((column, descending)) = by else { return rows };
    let mut keyed: Vec<_> = rows.into_iter().map(|row| (sort_key(column.value(&row)), row)).collect();
    // Unknown values go last either way.
    keyed.sort_by(|(a, _), (b, _)| match (a, b) {
        (Some(a), Some(b)) => {
            if descending { b.partial_cmp(a) } else { a.partial_cmp(b) }.unwrap_or(Ordering::Equal)
        }
        _ => a.is_none().cmp(&b.is_none()),
    });
    keyed.into_iter().map(|(_, row)| row).collect()
}

impl<R> Rows<R> {
    pub fn new(
        mut columns: Vec<Column<R>>,
        rows: Vec<R>,
        key: fn(&R) -> String,
        sort: Sort,
        choice: Option<&ColumnChoice>,
    ) -> Self {
        let rows = sorted(&columns, rows, sort);
        columns.retain(|column| column.rank != DATA_ONLY);
        let titles = columns.iter().map(|column| (column.key.clone(), column.title.clone())).collect();
        columns.retain_mut(|column| {
            let chosen = choice.and_then(|choice| choice.get(&column.key)).copied();
            column.rank = if chosen == Some(true) { 0 } else { column.rank };
            chosen != Some(false)
        });
        Self { columns, titles, hashes: rows.iter().map(|row| hash(&key(row))).collect(), rows, key }
    }

    pub fn key_at(&self, place: usize) -> Option<String> {
        self.rows.get(place).map(self.key)
    }

    pub fn find(&self, key: &str) -> Option<usize> {
        let wanted = hash(key);
        self.hashes.iter().zip(&self.rows).position(|(hash, row)| *hash == wanted && (self.key)(row) == key)
    }
}

//! This module holds the helpers that the bucket, its leases and its logs share.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::fleet::Problem;

pub fn to_io_error(problem: Problem) -> io::Error {
    io::Error::other(problem.as_clause())
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

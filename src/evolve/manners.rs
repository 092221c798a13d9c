//! Lets a search share its cores with decisions.
//!
//! A low priority is not enough: a thread that wakes may still wait for the scheduler's next tick.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Each yield may cost a whole time slice, so yielding more often would starve a search on a busy machine.
const STINT: Duration = Duration::from_micros(250);

thread_local! {
    static LAST_YIELD: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// From now on, searches on this thread give way to other threads between candidates.
pub fn be_polite() {
    LAST_YIELD.set(Some(Instant::now()));
}

pub(super) fn give_way() {
    if LAST_YIELD.get().is_some_and(|last| last.elapsed() > STINT) {
        std::thread::yield_now();
        be_polite();
    }
}

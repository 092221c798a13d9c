//! Lets recent examples count for more, by leaving out a growing share of the older ones.

use itertools::Itertools;

use crate::policy::Example;

/// The newest `half_life` examples, half of the `half_life` before them, and so on.
///
/// `time` orders the examples. Those with one time are equally old. Which ones stay depends on their
/// places alone, so one that has dropped out never comes back as more arrive.
pub fn recent<T: Ord>(examples: &[Example], half_life: u32, time: impl Fn(usize) -> T) -> Vec<Example> {
    let newest_first =
        (0..examples.len()).sorted_by_key(|index| std::cmp::Reverse(time(*index))).collect_vec();
    let (mut kept, mut newer) = (Vec::new(), 0);
    for peers in newest_first.chunk_by(|one, other| time(*one) == time(*other)) {
        let share = libm::exp2(1.0 - newer as f64 / f64::from(half_life));
        let lot = |index: usize| {
            xxhash_rust::xxh3::xxh3_64(&examples[index].place.to_le_bytes()) as f64 / u64::MAX as f64
        };
        kept.extend(peers.iter().copied().filter(|index| lot(*index) < share));
        newer += peers.len();
    }
    kept.into_iter().sorted_unstable().map(|index| examples[index].clone()).collect()
}

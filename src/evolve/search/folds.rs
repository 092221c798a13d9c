//! Which examples are held out.

use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::evolve::Random;
use crate::evolve::data::{Data, Row, thinned};
use crate::evolve::familiar::Familiar;

const FOLDS: usize = 5;
/// Above this many examples, one fold says enough.
const MAX_CROSS_VALIDATED: usize = 50_000;
const MAX_TRAIN: usize = 200_000;
const MAX_HELD_OUT: usize = 100_000;

pub struct Fold {
    pub train: Vec<Row>,
    pub held_out: Vec<Row>,
    pub familiar: Familiar,
}

impl Fold {
    fn new(data: &Data, mut train: Vec<Row>, mut held_out: Vec<Row>) -> Self {
        train.sort_unstable();
        held_out.sort_unstable();
        Self {
            familiar: Familiar::new(data, &train),
            train: thinned(&train, MAX_TRAIN),
            held_out: thinned(&held_out, MAX_HELD_OUT),
        }
    }

    /// The folds, and a sentence that says how they were made.
    pub fn split(data: &Data, random: &mut Random) -> (Vec<Self>, String) {
        let mut rows = data.rows();
        rows.shuffle(random);
        let times = rows.iter().filter_map(|row| data.example(*row).time);
        if 2 * times.clone().count() >= rows.len() && !times.clone().all_equal() {
            rows.sort_by_key(|row| data.example(*row).time);
            let newest = rows.split_off(rows.len() - rows.len().div_ceil(FOLDS));
            return (vec![Self::new(data, rows, newest)], "the newest fifth of the examples".to_owned());
        }
        // Dealing the rows out band by band gives a rare band its share of every fold.
        rows.sort_by_key(|row| data.band(*row));
        let count = FOLDS.min(rows.len());
        let fold = |fold| {
            let (held_out, train) =
                rows.iter().enumerate().partition_map(|(place, row)| match place % count == fold {
                    true => itertools::Either::Left(*row),
                    false => itertools::Either::Right(*row),
                });
            Self::new(data, train, held_out)
        };
        match rows.len() > MAX_CROSS_VALIDATED {
            true => (vec![fold(0)], "a random fifth of the examples".to_owned()),
            false => ((0..count).map(fold).collect(), format!("every example in turn, in {count} folds")),
        }
    }
}

//! Names, each kept once and known by its number.

use indexmap::IndexSet;
use itertools::Itertools;

use crate::policy::{Text, choices, find_loosely, quote};

#[derive(Clone, Debug, Default)]
pub struct Names(IndexSet<Text, foldhash::fast::RandomState>);

impl<S: AsRef<str>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(|name| name.as_ref().into()).collect())
    }
}

impl std::ops::Index<u32> for Names {
    type Output = str;

    fn index(&self, number: u32) -> &str {
        &self.0[number as usize]
    }
}

impl Names {
    pub fn add(&mut self, name: &str) -> u32 {
        self.get(name).unwrap_or_else(|| self.0.insert_full(name.into()).0 as u32)
    }

    pub fn get(&self, name: &str) -> Option<u32> {
        self.0.get_index_of(name).map(|number| number as u32)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(Text::as_str)
    }

    /// The numbers of names that a person typed, in any letter case. `kind` says what they name.
    pub fn find_all(&self, names: &[String], kind: &str) -> Result<Vec<u32>, String> {
        let find = |name: &String| {
            let found =
                self.get(name).or_else(|| find_loosely(self.iter(), name).map(|number| number as u32));
            found.ok_or_else(|| {
                format!("there is no {kind} {}; there are {}", quote(name), choices(self.iter()))
            })
        };
        names.iter().map(find).process_results(|numbers| numbers.unique().collect())
    }

    /// Each of `others` as one of these: the same name or, failing that, the only one in another letter case.
    pub fn translate(&self, others: &Self) -> Vec<Option<u32>> {
        let folded = std::cell::LazyCell::new(|| {
            let pairs = self.iter().map(str::to_lowercase).zip((0..).map(Some));
            pairs.into_grouping_map().reduce(|_, _, _| None)
        });
        others.iter().map(|name| self.get(name).or_else(|| *folded.get(&name.to_lowercase())?)).collect()
    }
}

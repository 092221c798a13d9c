//! Many short lists of indices in one array, and graphs in that form.

use std::ops::Index;

#[derive(Debug, Default)]
pub struct Lists {
    ends: Vec<u32>,
    items: Vec<u32>,
}

impl Index<u32> for Lists {
    type Output = [u32];

    fn index(&self, list: u32) -> &[u32] {
        let start = list.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.items[start as usize..self.ends[list as usize] as usize]
    }
}

impl Lists {
    /// Puts each item into the list that its key names, keeping their order.
    pub fn group(count: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let (mut ends, mut total) = (vec![0u32; count], 0);
        pairs.clone().for_each(|(key, _)| ends[key as usize] += 1);
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut items = vec![0; total as usize];
        pairs.for_each(|(key, item)| {
            items[ends[key as usize] as usize] = item;
            ends[key as usize] += 1;
        });
        Self { ends, items }
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u32]> + Clone {
        (0..self.count() as u32).map(|list| &self[list])
    }

    /// Taking list `n` as the nodes that `n` points to: the strongly connected components that
    /// `roots` reach, each after all that it points to.
    ///
    /// This is Tarjan's search with a stack of its own, since a path may be a million nodes long.
    pub fn components(&self, roots: impl IntoIterator<Item = u32>) -> Self {
        const DONE: u32 = u32::MAX;
        // For each node, 0 or the lowest place in `open` that it reaches, counting from 1.
        let (mut lows, mut open, mut found) = (vec![0; self.count()], Vec::new(), Self::default());
        let mut path: Vec<(u32, u32, std::slice::Iter<u32>)> = Vec::new();
        for root in roots {
            let mut fresh = (lows[root as usize] == 0).then_some(root);
            loop {
                if let Some(node) = fresh {
                    open.push(node);
                    lows[node as usize] = open.len() as u32;
                    path.push((node, open.len() as u32, self[node].iter()));
                }
                let Some((node, place, rest)) = path.last_mut() else { break };
                let mut low = lows[*node as usize];
                fresh = rest.copied().find(|next| match lows[*next as usize] {
                    0 => true,
                    reached => {
                        low = low.min(reached);
                        false
                    }
                });
                lows[*node as usize] = low;
                if fresh.is_some() {
                    continue;
                }
                let is_root = low == *place;
                path.pop();
                if is_root {
                    found
                        .items
                        .extend(open.drain(low as usize - 1..).inspect(|node| lows[*node as usize] = DONE));
                    found.ends.push(found.items.len() as u32);
                } else if let Some((parent, ..)) = path.last() {
                    lows[*parent as usize] = lows[*parent as usize].min(low);
                }
            }
        }
        found
    }
}

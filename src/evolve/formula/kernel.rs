//! Evaluates a formula over columns, and its slopes in every constant by one sweep back.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::genes::{Op, Tree};
use crate::evolve::lanes::{Lanes, Vector, WIDTH, exp, ln, vectorised};
use crate::evolve::score::newton::Tunable;
use crate::policy::syntax::{Binary, Unary};

/// Buffers that one thread reuses for every candidate.
#[derive(Default)]
pub struct Scratch {
    values: Vec<Lanes>,
    slopes: Vec<Lanes>,
    scores: Vec<Lanes>,
    centred: Vec<Lanes>,
}

#[derive(Clone, Copy)]
struct Node {
    op: Op,
    second: usize,
    /// It has a constant in it, so its value changes while tuning.
    tuned: bool,
}

/// The score `sharpness * (formula - centre)`. Its constants are the formula's, then the sharpness.
pub struct Kernel<'a> {
    nodes: Vec<Node>,
    constants: Vec<usize>,
    columns: &'a [Vec<Lanes>],
    scratch: &'a mut Scratch,
    sharpness: f32,
    pub centre: f32,
    /// The parts without constants have been evaluated.
    primed: bool,
    /// How many nodes were evaluated, forwards or backwards, for every row.
    pub work: usize,
}

impl<'a> Kernel<'a> {
    pub fn new(tree: &Tree, columns: &'a [Vec<Lanes>], scratch: &'a mut Scratch) -> Self {
        let constants: Vec<_> = tree.constants().collect();
        let node = |(index, op): (usize, Op)| Node {
            op,
            second: if matches!(op, Op::Binary(_)) { tree.second(index) } else { index + 1 },
            tuned: constants.iter().any(|constant| tree.steps[index].codons.contains(constant)),
        };
        let (nodes, blocks): (Vec<_>, _) = (tree.ops().enumerate().map(node).collect(), columns[0].len());
        for (buffer, count) in [
            (&mut scratch.values, nodes.len()),
            (&mut scratch.slopes, nodes.len()),
            (&mut scratch.scores, 1),
            (&mut scratch.centred, 1),
        ] {
            buffer.resize(buffer.len().max(count * blocks), Lanes::default());
        }
        for (node, gene) in tree.genes.iter().enumerate().filter(|(_, gene)| gene.settled) {
            scratch.values[node * blocks..][..blocks].fill(Lanes([gene.number; WIDTH]));
        }
        Self { nodes, constants, columns, scratch, sharpness: 1.0, centre: 0.0, primed: false, work: 0 }
    }

    /// The formula's own value for every row, as last scored.
    pub fn values(&self) -> &[Lanes] {
        operand(&self.nodes, self.columns, &self.scratch.values, 0, 0)
    }
}

/// A node's values, in a buffer that begins at the node `first`. Variables are read in place.
#[inline(always)]
fn operand<'v>(
    nodes: &[Node],
    columns: &'v [Vec<Lanes>],
    values: &'v [Lanes],
    first: usize,
    node: usize,
) -> &'v [Lanes] {
    match nodes[node].op {
        Op::Variable(index) => &columns[index][..columns[0].len()],
        _ => &values[(node - first) * columns[0].len()..][..columns[0].len()],
    }
}

/// Sets each row of `out` from the same row of the inputs.
macro_rules! fill {
    ($simd:ident, $out:ident, $($input:ident),+ => $value:expr) => {
        for (block, out) in $out.iter_mut().enumerate() {
            $(let $input = $input[block].load($simd);)+
            out.store($value);
        }
    };
}

#[simd]
fn forward<S: Simd>(simd: S, kernel: &mut Kernel, constants: &[f32]) {
    let (nodes, columns, blocks) = (&kernel.nodes, kernel.columns, kernel.columns[0].len());
    for (node, value) in kernel.constants.iter().zip(constants) {
        kernel.scratch.values[node * blocks..][..blocks]
            .iter_mut()
            .for_each(|out| out.store(Vector::splat(simd, *value)));
    }
    kernel.work += usize::from(!kernel.primed || nodes[0].tuned);
    for (index, node) in nodes.iter().enumerate().rev() {
        if matches!(node.op, Op::Constant | Op::Variable(_)) || (kernel.primed && !node.tuned) {
            continue;
        }
        let (out, later) = kernel.scratch.values[index * blocks..].split_at_mut(blocks);
        let (x, y) = (
            operand(nodes, columns, later, index + 1, index + 1),
            operand(nodes, columns, later, index + 1, node.second),
        );
        kernel.work += 1 + usize::from(matches!(node.op, Op::Binary(_)));
        match node.op {
            Op::Binary(Binary::Add) => fill!(simd, out, x, y => x + y),
            Op::Binary(Binary::Minus) => fill!(simd, out, x, y => x - y),
            Op::Binary(Binary::Multiply) => fill!(simd, out, x, y => x * y),
            Op::Binary(Binary::Divide) => fill!(simd, out, x, y => x / y),
            Op::Binary(Binary::Min) => fill!(simd, out, x, y => x.min(y)),
            Op::Binary(_) => fill!(simd, out, x, y => x.max(y)),
            Op::Unary(Unary::Exp) => fill!(simd, out, x => exp(x, 70.0)),
            Op::Unary(Unary::Log) => fill!(simd, out, x => ln(x)),
            Op::Unary(Unary::Sqrt) => fill!(simd, out, x => x.sqrt()),
            _ => fill!(simd, out, x => x.abs()),
        }
    }
    let Scratch { values, scores, centred, .. } = &mut *kernel.scratch;
    let (value, scores, centred) =
        (operand(nodes, columns, values, 0, 0), &mut scores[..blocks], &mut centred[..blocks]);
    fill!(simd, centred, value => value - kernel.centre);
    fill!(simd, scores, centred => centred * kernel.sharpness);
}

#[simd]
fn backward<S: Simd>(simd: S, kernel: &mut Kernel) {
    let (nodes, columns, blocks) = (&kernel.nodes, kernel.columns, kernel.columns[0].len());
    let Scratch { values, slopes, .. } = &mut *kernel.scratch;
    slopes[..blocks].iter_mut().for_each(|out| out.store(Vector::splat(simd, kernel.sharpness)));
    let zero = Vector::splat(simd, 0.0);
    for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.tuned && node.op != Op::Constant) {
        let (own, later) = slopes[index * blocks..].split_at_mut(blocks);
        for (child, sibling, first) in [(index + 1, node.second, true), (node.second, index + 1, false)] {
            if !nodes[child].tuned || (!first && child == sibling) {
                continue;
            }
            let out = &mut later[(child - index - 1) * blocks..][..blocks];
            let [x, y, result] = [child, sibling, index].map(|node| operand(nodes, columns, values, 0, node));
            kernel.work += 1;
            match node.op {
                Op::Binary(Binary::Minus) if !first => fill!(simd, out, own => -own),
                Op::Binary(Binary::Add | Binary::Minus) => fill!(simd, out, own => own),
                Op::Binary(Binary::Multiply) => fill!(simd, out, own, y => own * y),
                Op::Binary(Binary::Divide) if first => fill!(simd, out, own, y => own / y),
                Op::Binary(Binary::Divide) => fill!(simd, out, own, x, result => -own * result / x),
                Op::Binary(_) => fill!(simd, out, own, x, result => x.simd_eq(result).select(own, zero)),
                Op::Unary(Unary::Exp) => fill!(simd, out, own, result => own * result),
                Op::Unary(Unary::Log) => fill!(simd, out, own, x => own / x),
                Op::Unary(Unary::Sqrt) => fill!(simd, out, own, result => own / (result * 2.0 + 1e-6)),
                _ => fill!(simd, out, own, x => x.simd_lt(zero).select(-own, own)),
            }
        }
    }
}

impl Tunable for Kernel<'_> {
    fn scores(&mut self, constants: &[f32]) -> &[Lanes] {
        self.sharpness = constants[self.constants.len()];
        vectorised!(forward(self, constants));
        self.primed = true;
        &self.scratch.scores[..self.columns[0].len()]
    }

    fn slopes(&mut self) -> Vec<&[Lanes]> {
        vectorised!(backward(self));
        let blocks = self.columns[0].len();
        let slopes = self.constants.iter().map(|node| &self.scratch.slopes[node * blocks..][..blocks]);
        slopes.chain([&self.scratch.centred[..blocks]]).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::super::bounds::{Domain, Interval};
    use super::super::genes::Genetics;
    use super::*;
    use crate::evolve::Random;
    use crate::policy::Value;
    use crate::policy::syntax::Formula;

    #[test]
    fn values_and_slopes_agree_with_the_serving_evaluator_and_lie_within_their_bounds() {
        let random = &mut Random::seed_from_u64(1);
        let genetics = Genetics::new(Domain(vec![(Interval(0.5, 3.0), None); 2])).unwrap();
        let columns = [(); 2].map(|()| vec![Lanes(std::array::from_fn(|_| random.random_range(0.5..3.0)))]);
        let (mut slopes, mut wrong_slopes) = (0, 0);
        for _ in 0..3_000 {
            let tree = genetics.derive(genetics.grow(5, random)).unwrap();
            let Some(range) = genetics
                .domain
                .range(&tree.formula(0, &Formula::Attribute))
                .filter(|range| range.0 > -50.0 && range.1 < 50.0)
            else {
                continue;
            };
            let exact = |tree: &Tree, lane: usize| {
                let values = columns.each_ref().map(|column| Value::Number(column[0].0[lane].into()));
                tree.formula(0, &Formula::Attribute).compute(&values).unwrap()
            };
            let constants: Vec<_> =
                tree.constants().map(|node| tree.genes[node].number).chain([1.0]).collect();
            let mut scratch = Scratch::default();
            let mut kernel = Kernel::new(&tree, &columns, &mut scratch);
            for (lane, score) in kernel.scores(&constants)[0].0.into_iter().enumerate() {
                assert!((f64::from(score) - exact(&tree, lane)).abs() < 0.01, "{tree:?}");
                assert!((range.0 - 1e-9..=range.1 + 1e-9).contains(&exact(&tree, lane)), "{tree:?}");
            }
            for (node, slope) in tree.constants().zip(kernel.slopes()) {
                let mut moved = tree.clone();
                moved.genes[node].number += 1e-5;
                let expected = (exact(&moved, 0) - exact(&tree, 0))
                    / f64::from(moved.genes[node].number - tree.genes[node].number);
                slopes += 1;
                wrong_slopes +=
                    usize::from((f64::from(slope[0].0[0]) - expected).abs() > 0.01 * (1.0 + expected.abs()));
            }
        }
        // A slope is undefined at the kink of a min, max or abs.
        assert!(slopes > 500 && wrong_slopes * 200 < slopes, "{wrong_slopes} of {slopes}");
    }
}

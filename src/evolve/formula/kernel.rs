//! Evaluates a formula over columns, and its slopes in every constant by one sweep back.

use super::genes::{Op, Tree};
use crate::evolve::score::lanes::{self, Lanes, flat, flat_mut, vectorised};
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
        Self { nodes, constants, columns, scratch, sharpness: 1.0, centre: 0.0, primed: false, work: 0 }
    }

    /// The formula's own value for every row.
    pub fn values(&mut self, constants: &[f32]) -> &[Lanes] {
        forward(self, constants);
        self.primed = true;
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
        Op::Variable(index) => &columns[index],
        _ => &values[(node - first) * columns[0].len()..][..columns[0].len()],
    }
}

/// Sets each row of `out` from the same row of the three inputs.
#[inline(always)]
fn fill(out: &mut [Lanes], [a, b, c]: [&[Lanes]; 3], value: impl Fn(f32, f32, f32) -> f32) {
    for (out, (a, (b, c))) in out.iter_mut().zip(a.iter().zip(b.iter().zip(c))) {
        let mut result = Lanes::default();
        for lane in 0..lanes::WIDTH {
            result.0[lane] = value(a.0[lane], b.0[lane], c.0[lane]);
        }
        *out = result;
    }
}

vectorised! {
    fn forward(kernel: &mut Kernel, constants: &[f32]) {
        let (nodes, columns, blocks) = (&kernel.nodes, kernel.columns, kernel.columns[0].len());
        for (node, value) in kernel.constants.iter().zip(constants) {
            kernel.scratch.values[node * blocks..][..blocks].fill(Lanes::all(*value));
        }
        kernel.work += usize::from(!kernel.primed || nodes[0].tuned);
        for (index, node) in nodes.iter().enumerate().rev() {
            if matches!(node.op, Op::Constant | Op::Variable(_)) || (kernel.primed && !node.tuned) {
                continue;
            }
            let (out, later) = kernel.scratch.values[index * blocks..].split_at_mut(blocks);
            let (x, y) = (operand(nodes, columns, later, index + 1, index + 1), operand(nodes, columns, later, index + 1, node.second));
            kernel.work += 1 + usize::from(matches!(node.op, Op::Binary(_)));
            match node.op {
                Op::Binary(Binary::Add) => fill(out, [x, y, x], |x, y, _| x + y),
                Op::Binary(Binary::Minus) => fill(out, [x, y, x], |x, y, _| x - y),
                Op::Binary(Binary::Multiply) => fill(out, [x, y, x], |x, y, _| x * y),
                Op::Binary(Binary::Divide) => fill(out, [x, y, x], |x, y, _| x / y),
                Op::Binary(Binary::Min) => fill(out, [x, y, x], |x, y, _| lanes::least(x, y)),
                Op::Binary(_) => fill(out, [x, y, x], |x, y, _| lanes::most(x, y)),
                Op::Unary(Unary::Exp) => fill(out, [x; 3], |x, _, _| lanes::exp(x, 70.0)),
                Op::Unary(Unary::Log) => fill(out, [x; 3], |x, _, _| lanes::ln(x)),
                Op::Unary(Unary::Sqrt) => fill(out, [x; 3], |x, _, _| x.sqrt()),
                _ => fill(out, [x; 3], |x, _, _| x.abs()),
            }
        }
    }
}

vectorised! {
    fn backward(kernel: &mut Kernel) {
        let (nodes, columns, blocks) = (&kernel.nodes, kernel.columns, kernel.columns[0].len());
        let Scratch { values, slopes, .. } = &mut *kernel.scratch;
        slopes[..blocks].fill(Lanes::all(kernel.sharpness));
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.tuned && node.op != Op::Constant) {
            let (own, later) = slopes[index * blocks..].split_at_mut(blocks);
            let value = |node| operand(nodes, columns, values, 0, node);
            let sides = [(index + 1, node.second, true), (node.second, index + 1, false)];
            for (child, sibling, first) in sides.into_iter().filter(|(child, sibling, first)| nodes[*child].tuned && (*first || child != sibling)) {
                let (out, own) = (&mut later[(child - index - 1) * blocks..][..blocks], &*own);
                let (x, y, result) = (value(child), value(sibling), value(index));
                kernel.work += 1;
                match node.op {
                    Op::Binary(Binary::Minus) if !first => fill(out, [own; 3], |own, _, _| -own),
                    Op::Binary(Binary::Add | Binary::Minus) => out.copy_from_slice(own),
                    Op::Binary(Binary::Multiply) => fill(out, [own, y, y], |own, y, _| own * y),
                    Op::Binary(Binary::Divide) if first => fill(out, [own, y, y], |own, y, _| own / y),
                    Op::Binary(Binary::Divide) => fill(out, [own, x, result], |own, x, result| -own * result / x),
                    Op::Binary(_) => fill(out, [own, x, result], |own, x, result| if x == result { own } else { 0.0 }),
                    Op::Unary(Unary::Exp) => fill(out, [own, result, x], |own, result, _| own * result),
                    Op::Unary(Unary::Log) => fill(out, [own, x, x], |own, x, _| own / x),
                    Op::Unary(Unary::Sqrt) => fill(out, [own, result, x], |own, result, _| own / (2.0 * result + 1e-6)),
                    _ => fill(out, [own, x, x], |own, x, _| if x < 0.0 { -own } else { own }),
                }
            }
        }
    }
}

vectorised! {
    fn finish(kernel: &mut Kernel) {
        let Scratch { values, scores, centred, .. } = &mut *kernel.scratch;
        let values = flat(operand(&kernel.nodes, kernel.columns, values, 0, 0));
        for ((score, centred), value) in flat_mut(scores).iter_mut().zip(flat_mut(centred)).zip(values) {
            *centred = value - kernel.centre;
            *score = *centred * kernel.sharpness;
        }
    }
}

impl Tunable for Kernel<'_> {
    fn scores(&mut self, constants: &[f32]) -> &[Lanes] {
        self.values(constants);
        self.sharpness = constants[self.constants.len()];
        finish(self);
        &self.scratch.scores[..self.columns[0].len()]
    }

    fn slopes(&mut self) -> Vec<&[Lanes]> {
        backward(self);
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

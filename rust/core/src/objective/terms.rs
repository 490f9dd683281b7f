//! Splits a block of rows into the terms of its log-likelihood: exact, censored and truncated.

use crate::data::{BLOCK, Extent, Operand, Walk};
use crate::family::{Calculus, Event, Kernel, Query, Seed, Taylor};
use crate::linalg::repeated;
use crate::parallel;
use crate::simd::slices::{look_up, small_index, weighted_sum};
use smallvec::SmallVec;

/// At most `BLOCK` rows, unless all of them are exact.
pub struct Block<'b> {
    pub x: &'b [f64],
    /// With censoring, row i lies between `x[i]` and `upper[i]`.
    pub upper: Option<&'b [f64]>,
    pub weights: Option<&'b [f64]>,
    pub params: SmallVec<Operand<'b>, 4>,
    pub window: Option<[Operand<'b>; 2]>,
    /// Whether `x` may hold NaN, which adds no term.
    pub has_missing: bool,
}

/// The rows that a term belongs to.
#[derive(Clone, Copy)]
enum Subset<'a> {
    All,
    Listed(&'a [u16]),
    /// The query has one row, which stands for each row of the block.
    Each,
}

type Short = SmallVec<f64, 64>;
type Visit<'a> = &'a mut dyn FnMut(&Query, f64, Subset);

/// Lists the rows that pass a test, without branching on it.
#[inline(always)]
fn filter<'a>(
    low: &[f64],
    high: &[f64],
    rows: &'a mut [u16; BLOCK],
    test: impl Fn(f64, f64) -> bool,
) -> &'a [u16] {
    let mut count = 0;
    for (row, (&low, &high)) in low.iter().zip(high).enumerate() {
        rows[count % BLOCK] = row as u16;
        count += usize::from(test(low, high));
    }
    &rows[..count]
}

impl Block<'_> {
    fn visit(&self, is_discrete: bool, visit: Visit) {
        let len = self.x.len();
        let clipped = |side: usize, of: &[f64]| -> Vec<f64> {
            let bound = |row| self.window.map_or(f64::NAN, |window| window[side].get(row));
            let outside = |x: f64, row| if side == 0 { x < bound(row) } else { x > bound(row) };
            of.iter().enumerate().map(|(row, &x)| if outside(x, row) { bound(row) } else { x }).collect()
        };
        match (self.upper, self.window) {
            (None, _) if !self.has_missing => {
                visit(
                    &Query { event: Event::Equal, x: Operand::Rows(self.x), params: &self.params, len },
                    1.0,
                    Subset::All,
                );
            }
            (Some(upper), Some(_)) => {
                self.intervals(&clipped(0, self.x), &clipped(1, upper), is_discrete, 1.0, visit)
            }
            (upper, _) => self.intervals(self.x, upper.unwrap_or(self.x), is_discrete, 1.0, visit),
        }
        let Some([low, high]) = self.window else { return };
        if !self.has_missing && self.params.iter().chain([&low, &high]).all(|operand| operand.is_shared()) {
            let mut for_each_row = |query: &Query, sign, _: Subset| visit(query, sign, Subset::Each);
            return self.intervals(&[low.get(0)], &[high.get(0)], is_discrete, -1.0, &mut for_each_row);
        }
        let present = |bound: Operand| {
            (0..len)
                .map(|row| if self.x[row].is_nan() { f64::NAN } else { bound.get(row) })
                .collect::<Vec<_>>()
        };
        self.intervals(&present(low), &present(high), is_discrete, -1.0, visit);
    }

    /// Visits the terms ln P(low ≤ X ≤ high), with a density where the two are equal.
    fn intervals(&self, low: &[f64], high: &[f64], is_discrete: bool, sign: f64, visit: Visit) {
        const INF: f64 = f64::INFINITY;
        let (mut rows, mut left) = ([0; BLOCK], low.len());
        let (mut x, mut end) = (Vec::new(), Vec::new());
        let mut scratch: SmallVec<Vec<f64>, 4> = self.params.iter().map(|_| Vec::new()).collect();
        for case in 0..4 {
            let rows = match case {
                _ if left == 0 => break,
                0 => filter(low, high, &mut rows, |low, high| low == high),
                1 => filter(low, high, &mut rows, |low, high| (low > -INF) & (high == INF)),
                2 => filter(low, high, &mut rows, |low, high| (low == -INF) & (high < INF)),
                _ => filter(low, high, &mut rows, |low, high| (low > -INF) & (low < high) & (high < INF)),
            };
            if rows.is_empty() {
                continue;
            }
            left -= rows.len();
            Operand::Rows(if case == 2 { high } else { low }).take(rows, &mut x);
            let event = match case {
                0 => Event::Equal,
                1 => Event::Above,
                2 => Event::AtMost,
                _ => Event::Between(Operand::Rows(high).take(rows, &mut end)),
            };
            if is_discrete && case % 2 == 1 {
                // The lower bound is inclusive.
                x.iter_mut().for_each(|x| *x = x.ceil() - 1.0);
            }
            let params: SmallVec<Operand, 4> = self
                .params
                .iter()
                .zip(&mut scratch)
                .map(|(param, scratch)| param.take(rows, scratch))
                .collect();
            visit(
                &Query { event, x: Operand::Rows(&x), params: &params, len: rows.len() },
                sign,
                Subset::Listed(rows),
            );
        }
    }

    /// Writes each row's log-likelihood.
    pub fn log_likelihoods(&self, kernel: &dyn Kernel, out: &mut [f64]) {
        let mut terms = Vec::new();
        if self.upper.is_some() || self.has_missing {
            out.fill(0.0);
        }
        self.visit(kernel.spec().support.is_discrete(), &mut |query, sign, subset| {
            if let Subset::All = subset {
                return evaluate(kernel, query, out);
            }
            terms.resize(query.len, 0.0);
            evaluate(kernel, query, &mut terms);
            // An impossible row stays impossible when its window is too.
            let add = |sum: &mut f64, term: f64| {
                *sum = if *sum == f64::NEG_INFINITY { *sum } else { *sum + sign * term }
            };
            match subset {
                Subset::Listed(rows) => {
                    rows.iter().zip(&terms).for_each(|(&row, &term)| add(&mut out[row as usize], term))
                }
                _ => out.iter_mut().for_each(|sum| add(sum, terms[0])),
            }
        });
        // A mixture's rows need not lie within each component's window.
        if let Some([low, high]) = self.window {
            for (row, (log, (&x, &upper))) in
                out.iter_mut().zip(self.x.iter().zip(self.upper.unwrap_or(self.x))).enumerate()
            {
                *log = if x > high.get(row) || upper < low.get(row) { f64::NEG_INFINITY } else { *log };
            }
        }
    }

    /// Adds each row's weighted jet to `parts`, laid out as in `Calculus::by_row`. Some parameter varies by
    /// row.
    pub fn add_by_row(&self, calculus: &dyn Calculus, is_discrete: bool, seeds: &[Seed], parts: &mut [f64]) {
        let (stride, mut taken, mut own) = (parts.len() / 10, Vec::new(), Vec::new());
        self.visit(is_discrete, &mut |query, sign, subset| {
            let Subset::Listed(rows) = subset else {
                return calculus.by_row(query, seeds, self.weights, parts);
            };
            if let Some(weights) = self.weights {
                Operand::Rows(weights).take(rows, &mut taken);
            }
            own.clear();
            own.resize(parts.len(), 0.0);
            calculus.by_row(query, seeds, self.weights.and(Some(&taken)), &mut own);
            for (part, own) in parts.chunks_exact_mut(stride).zip(own.chunks_exact(stride)) {
                rows.iter().zip(own).for_each(|(&row, term)| part[row as usize] += sign * term);
            }
        });
    }

    pub fn add_taylor(&self, calculus: &dyn Calculus, is_discrete: bool, seeds: &[Seed], sum: &mut Taylor) {
        let mut taken = Vec::new();
        self.visit(is_discrete, &mut |query, mut factor, subset| {
            let weights = match (subset, self.weights) {
                (Subset::Each, weights) => {
                    factor *= weights.map_or(self.x.len() as f64, |weights| weighted_sum(weights, None));
                    None
                }
                (Subset::Listed(rows), Some(weights)) => {
                    Operand::Rows(weights).take(rows, &mut taken);
                    Some(&taken[..])
                }
                (_, weights) => weights,
            };
            sum.add(factor, &expand(calculus, is_discrete, query, seeds, weights));
        });
    }
}

/// The rows of a query, the first of a short run of whole steps that covers them, and that run. There is one
/// for counts within a narrow range, and for rows that are all censored at one value.
fn few_values<'q>(is_discrete: bool, query: &Query<'q>) -> Option<(&'q [f64], f64, Short)> {
    let (Event::Equal | Event::AtMost | Event::Above, Operand::Rows(x)) = (query.event, query.x) else {
        return None;
    };
    let may_repeat = is_discrete || !matches!(query.event, Event::Equal) && x.first() == x.last();
    if !(query.len >= 16 && may_repeat && query.params.iter().all(|param| param.is_shared())) {
        return None;
    }
    let extent = Extent::of_slice(x, true);
    let range = extent.max - extent.min;
    (!extent.has_nan && (range == 0.0 || !extent.has_fraction) && range < (query.len / 2) as f64)
        .then(|| (x, extent.min, (0..=range as u32).map(|step| extent.min + f64::from(step)).collect()))
}

/// `Kernel::values`, through a table where that is shorter.
fn evaluate(kernel: &dyn Kernel, query: &Query, out: &mut [f64]) {
    let support = kernel.spec().support;
    // Two outcomes are faster to compute than to look up.
    let Some((x, first, values)) = few_values(support.is_discrete() && support.ends()[1] > 1.0, query) else {
        return kernel.values(query, out);
    };
    let mut table = values.clone();
    kernel.values(&Query { x: Operand::Rows(&values), len: values.len(), ..*query }, &mut table);
    look_up(&table, x, first, out);
}

/// `Calculus::taylor`, on a histogram where that is shorter.
fn expand(
    calculus: &dyn Calculus,
    is_discrete: bool,
    query: &Query,
    seeds: &[Seed],
    weights: Option<&[f64]>,
) -> Taylor {
    let Some((x, first, values)) = few_values(is_discrete, query) else {
        return calculus.taylor(query, seeds, weights);
    };
    let mut totals: Short = repeated(0.0, values.len());
    match &mut totals[..] {
        [only] => *only = weights.map_or(x.len() as f64, |weights| weighted_sum(weights, None)),
        totals => x.iter().enumerate().for_each(|(row, x)| {
            totals[small_index(x - first)] += weights.map_or(1.0, |weights| weights[row])
        }),
    }
    calculus.taylor(&Query { x: Operand::Rows(&values), len: values.len(), ..*query }, seeds, Some(&totals))
}

/// Evaluates a distribution over broadcast arrays. With `end`, the event is x < X ≤ end. `finish` then
/// changes each block in place.
pub fn log_probabilities(
    kernel: &dyn Kernel,
    event: Event,
    x: &Walk,
    end: Option<&Walk>,
    params: &[Walk],
    finish: fn(&mut [f64]),
    out: &mut [f64],
) {
    let cost = if matches!(event, Event::Equal) { 2 } else { 40 };
    parallel::fill(
        out,
        if kernel.calls_user() { usize::MAX } else { parallel::span(cost, BLOCK) },
        |start, out| {
            let (mut x_scratch, mut end_scratch, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
            for (out, start) in out.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
                let len = out.len();
                let params = Walk::operands(params, start, len, &mut scratch);
                let event =
                    end.map_or(event, |end| Event::Between(end.operand(start, len, &mut end_scratch)));
                evaluate(
                    kernel,
                    &Query { event, x: x.operand(start, len, &mut x_scratch), params: &params, len },
                    out,
                );
                finish(out);
            }
        },
    );
}

//! logsumexp, softmax and log_softmax over any axes of a strided array.

mod partial;
mod reduce;
mod rows;

use crate::data::{BLOCK, Buffer, Table, Walk};
use crate::parallel;
use crate::simd::{Lanes, MAX_WIDTH, Mask, Real, exp_normal, with_lanes, with_pairs};
use partial::{NORMAL_RANGE, Partial};
use reduce::Reduction;

/// Writes ln |Σ b eᵃ| over the `reduced` axes for each remaining index, in row-major order. With `signs`,
/// each result is followed by its sign; without, a negative sum gives NaN.
pub fn logsumexp(a: &Table, b: Option<&Table>, reduced: &[usize], signs: bool, out: &mut [f64]) {
    Reduction::new(a, b, reduced).run(1 + usize::from(signs), out, |sums, out| {
        with_pairs!(V => {
            for at in (0..sums.len()).step_by(V::WIDTH) {
                let (log, sign) = sums.load::<V>(at).log_and_sign();
                if signs {
                    store_pairs(log, sign, out, at);
                } else {
                    log.except(sign.below(0.0), f64::NAN).store_at(out, at);
                }
            }
        })
    });
}

/// `logsumexp` of a short slice, without the machinery for axes.
pub fn logsumexp_of(values: &[f64]) -> f64 {
    let Partial { max, top, rest } = Partial::of(values, None);
    max + if top == 1.0 { rest.ln_1p() } else { (top + rest).ln() }
}

#[inline(always)]
fn store_pairs<V: Lanes>(first: V, second: V, out: &mut [f64], at: usize) {
    let mut lanes = [[0.0; MAX_WIDTH]; 2];
    first.store(&mut lanes[0]);
    second.store(&mut lanes[1]);
    for (lane, pair) in out[2 * at..].as_chunks_mut::<2>().0.iter_mut().take(V::WIDTH).enumerate() {
        pair.copy_from_slice(&[lanes[0][lane], lanes[1][lane]]);
    }
}

/// Writes eᵃ / Σ eᵃ over the `reduced` axes, or its logarithm, in row-major order. `narrow` gives each its
/// type.
pub fn softmax<T: Send>(
    a: &Table,
    reduced: &[usize],
    log: bool,
    out: &mut [T],
    narrow: impl Fn(f64) -> T + Sync,
) {
    if out.is_empty() {
        return;
    }
    let (values, len) = (a.walk(), reduced.iter().map(|&axis| a.axes[axis].0).product());
    let is_by_row = reduced.iter().all(|&axis| axis >= a.axes.len() - reduced.len());
    if !log && is_by_row && rows::LENGTHS.contains(&len) {
        return parallel::fill(out, parallel::span(2, len), |start, out| {
            let mut row = vec![0.0; len];
            for (out, start) in out.chunks_mut(len).zip((start..).step_by(len)) {
                values.copy_to(0, start, &mut row);
                let factor = rows::exponentiate(&mut row);
                with_lanes!(V => out.iter_mut().zip(&row).for_each(|(out, value)| *out = narrow(value * factor)));
            }
        });
    }
    let reduction = Reduction::new(a, None, reduced);
    let mut norms = vec![0.0; 2 * reduction.outputs()];
    reduction.run(2, &mut norms, |sums, out| {
        with_pairs!(V => {
            for at in (0..sums.len()).step_by(V::WIDTH) {
                let sum = sums.load::<V>(at);
                let inverse = (sum.top + sum.rest).recip().except(!sum.max.is_finite(), f64::NAN);
                store_pairs(sum.max, if log { sum.log_over_max() } else { inverse }, out, at);
            }
        })
    });
    let (mut axes, mut stride) = (a.axes.clone(), 2);
    for (index, axis) in axes.iter_mut().enumerate().rev() {
        axis.1 = if reduced.contains(&index) { 0 } else { stride };
        stride *= if axis.1 == 0 { 1 } else { axis.0 as isize };
    }
    let [maxima, norms] = [0, 1].map(|origin| Walk::new(Buffer::F64(&norms), origin, axes.iter().copied()));
    parallel::fill(out, parallel::span(2, BLOCK), |start, out| {
        let [mut x_scratch, mut max_scratch, mut norm_scratch] = [const { Vec::new() }; 3];
        let mut wide = vec![0.0; out.len().min(BLOCK)];
        for (out, start) in out.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
            let x = values.read(0, start, out.len(), &mut x_scratch);
            let max = maxima.operand(start, out.len(), &mut max_scratch);
            let norm = norms.operand(start, out.len(), &mut norm_scratch);
            with_pairs!(V => {
                for at in (0..out.len()).step_by(V::WIDTH) {
                    let (shifted, norm) = (V::load_or(x, at, 0.0) - max.load::<V>(at), norm.load::<V>(at));
                    let value = match log {
                        true => shifted - norm,
                        false if shifted.above(-NORMAL_RANGE).all() => exp_normal::<V, true>(shifted) * norm,
                        false => shifted.exp() * norm,
                    };
                    value.store_at(&mut wide, at);
                }
                out.iter_mut().zip(&wide).for_each(|(out, &value)| *out = narrow(value));
            });
        }
    });
}

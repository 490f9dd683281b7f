//! Least squares from a summary: one pass gives the Gram matrix, and the solver never reads the rows again.

use super::design::{Basis, Design};
use super::pass::{Question, Sums, Task, pass};
use super::{Data, Regression};
use crate::data::Lines;
use crate::linalg::apply;
use crate::simd::with_lanes;
use crate::special::HALF_LN_TAU;

/// −½ Σ w r², its gradient and the Gram matrix about γ = 0, in the basis's unit.
#[derive(Clone)]
pub struct Squares {
    sums: Sums,
    /// The raw coefficients at γ = 0.
    pub origin: Vec<f64>,
}

impl Squares {
    pub fn about(regression: &Regression, data: &Data, basis: &Basis, gamma: &[f64]) -> Self {
        let (bases, active) = (std::slice::from_ref(basis).into(), (0..gamma.len()).collect());
        let mut origin = vec![0.0; gamma.len()];
        basis.add_raw(gamma, &mut origin);
        Self {
            sums: pass(
                regression,
                data,
                &Question { bases, gamma: gamma.into(), active, task: Task::Squares },
            ),
            origin,
        }
    }

    /// Moves the origin to `raw`, with residuals in twice the precision: a step of iterative refinement.
    pub fn refine(&mut self, regression: &Regression, data: &Data, basis: &Basis, raw: Vec<f64>) {
        let plain = basis.plain();
        let question = Question {
            gamma: plain.gamma_of(&raw).into(),
            bases: vec![plain].into(),
            active: Vec::new().into(),
            task: Task::Residuals,
        };
        let Sums { value, gradient: high, information: low } = pass(regression, data, &question);
        let centred = |line: usize| {
            let shift = basis.centres[line] * basis.scales[line];
            (-shift).mul_add(high[0], high[line]) + (low[line] - shift * low[0])
        };
        let mut gradient: Vec<f64> = (0..raw.len()).map(centred).collect();
        basis.whiten_gradient(&mut gradient);
        (self.sums.value, self.sums.gradient, self.origin) = (value, gradient, raw);
    }

    /// Σ w r² at the origin.
    pub fn at_origin(&self) -> f64 {
        -2.0 * self.sums.value
    }

    /// Σ w r², and Σ w r z.
    pub fn residuals(&self, gamma: &[f64]) -> (f64, Vec<f64>) {
        let mut pull = gamma.to_vec();
        apply(&self.sums.information, gamma, &mut pull);
        pull.iter_mut().zip(&self.sums.gradient).for_each(|(pull, slope)| *pull = slope - *pull);
        let explained: f64 = gamma
            .iter()
            .zip(pull.iter().zip(&self.sums.gradient))
            .map(|(gamma, (a, b))| gamma * (a + b))
            .sum();
        ((self.at_origin() - explained).max(0.0), pull)
    }

    /// The least share of a line's variance that the others leave, which bounds the digits lost.
    pub fn is_well_conditioned(&self) -> bool {
        crate::linalg::cholesky(&mut self.sums.information.clone(), self.origin.len(), 1e-3)
    }

    /// What a pass would give for Normal rows with this `sigma`, in the basis's `unit`. If the width is free,
    /// it is the last coordinate, and moves as `power` · ln σ.
    pub fn sums(
        &self,
        gamma: &[f64],
        [sigma, unit, weight]: [f64; 3],
        power: Option<f64>,
        active: &[usize],
    ) -> Sums {
        let ((squares, mut gradient), count, precision) =
            (self.residuals(gamma), gamma.len(), (unit / sigma).powi(2));
        gradient.iter_mut().for_each(|slope| *slope *= precision);
        let scale = 1.0 / power.unwrap_or(1.0);
        let entry = |i: usize, j: usize| match (i.max(j) == count, i.min(j) == count) {
            (false, _) => self.sums.information[i * count + j] * precision,
            (true, false) => 2.0 * scale * gradient[i.min(j)],
            (true, true) => 2.0 * scale * scale * squares * precision,
        };
        let mut information = Vec::with_capacity(active.len().pow(2));
        active.iter().for_each(|&i| information.extend(active.iter().map(|&j| entry(i, j))));
        gradient.extend(power.map(|_| scale * (squares * precision - weight)));
        Sums {
            value: -0.5 * squares * precision - weight * (sigma.ln() + HALF_LN_TAU),
            gradient,
            information,
        }
    }
}

/// a + b and its rounding error (Knuth).
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let taken = sum - a;
    (sum, (a - (sum - taken)) + (b - taken))
}

/// Adds a · b to a sum that is held as two doubles (Ogita, Rump and Oishi, 2005).
#[inline(always)]
fn add_product(high: &mut f64, low: &mut f64, a: f64, b: f64) {
    let product = a * b;
    let (sum, error) = two_sum(*high, product);
    (*high, *low) = (sum, *low + (error + a.mul_add(b, -product)));
}

/// Moves the high parts of `part` into `all`, and leaves the rest to plain addition.
pub fn merge_exactly(all: &mut Sums, part: &mut Sums) {
    for ((high, low), other) in all.gradient.iter_mut().zip(&mut all.information).zip(&mut part.gradient) {
        add_product(high, low, std::mem::take(other), 1.0);
    }
}

/// The first line of `work` holds y. The high parts of Σ w r z go to the gradient, and the low to the
/// information.
pub fn add_residuals(design: &Design, basis: &Basis, gamma: &[f64], work: &mut Lines, sums: &mut Sums) {
    let (weights, lines, stride, inverse) =
        (&design.weights, &design.lines[0], work.stride, 1.0 / basis.unit);
    let (high, low) = work.flat_mut().split_at_mut(stride);
    let (high, low) = (&mut high[..weights.len()], &mut low[..weights.len()]);
    with_lanes!(V => {
        for row in 0..weights.len() {
            (high[row], low[row]) = if weights[row] > 0.0 { two_sum(high[row] * inverse, -design.offsets[0][row] * inverse) } else { (0.0, 0.0) };
        }
        for (line, &coefficient) in gamma.iter().enumerate() {
            for ((high, low), &z) in high.iter_mut().zip(low.iter_mut()).zip(&lines[line]) {
                add_product(high, low, -coefficient, z);
            }
        }
        for ((high, low), &weight) in high.iter_mut().zip(low.iter_mut()).zip(weights) {
            let (residual, rest) = two_sum(*high, *low);
            (*high, *low) = (0.0, weight * rest);
            add_product(high, low, weight, residual);
            sums.value -= 0.5 * *high * residual;
        }
        for line in 0..gamma.len() {
            let (mut highs, mut lows) = ([0.0; 8], [0.0; 8]);
            for ((high, low), z) in high.as_chunks::<8>().0.iter().zip(low.as_chunks::<8>().0).zip(lines[line].as_chunks::<8>().0) {
                for lane in 0..8 {
                    add_product(&mut highs[lane], &mut lows[lane], high[lane], z[lane]);
                    lows[lane] += low[lane] * z[lane];
                }
            }
            sums.information[line] += lows.iter().sum::<f64>();
            highs.iter().for_each(|&part| add_product(&mut sums.gradient[line], &mut sums.information[line], part, 1.0));
        }
    })
}

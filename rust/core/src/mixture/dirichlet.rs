//! The Dirichlet's M-step, from the weighted sums of the cells' logarithms.

use crate::family::Kind;
use crate::objective::{Chart, Prior};
use crate::special::ln_gammas;
use std::f64::consts::EULER_GAMMA;
use std::sync::Arc;

/// The Dirichlet objective from Σ w ln x and, last, Σ w. Its Hessian is `diagonal` plus `common` in every
/// entry.
pub struct Expansion {
    value: f64,
    pub gradient: Vec<f64>,
    diagonal: Vec<f64>,
    common: f64,
}

pub fn expand(alpha: &[f64], sums: &[f64], prior: Option<&Arc<Prior>>) -> Expansion {
    let (weight, total) = (sums[alpha.len()], ln_gammas(&[alpha.iter().sum()])[0]);
    let mut out = Expansion {
        value: weight * total[0],
        gradient: Vec::new(),
        diagonal: Vec::new(),
        common: weight * total[2],
    };
    for ((own, &alpha), sum) in ln_gammas(alpha).into_iter().zip(alpha).zip(sums) {
        let prior =
            prior.map_or([0.0; 3], |prior| prior.along(alpha, &Chart::new(Kind::Location, alpha, || 1.0)));
        out.value += (alpha - 1.0) * sum - weight * own[0] + prior[0];
        out.gradient.push(weight * (total[1] - own[1]) + sum + prior[1]);
        out.diagonal.push(prior[2].min(0.0) - weight * own[2]);
    }
    out
}

/// Newton's method in O(d) a step, from Minka's (2000) approximation.
pub fn dirichlet_mode(sums: &[f64], prior: Option<&Arc<Prior>>) -> Option<Vec<f64>> {
    let (logs, weight) = (&sums[..sums.len() - 1], sums[sums.len() - 1]);
    let gap = -logs.iter().map(|sum| (sum / weight).exp()).sum::<f64>().ln();
    if !(gap > 1e-13) && prior.is_none() {
        return None;
    }
    let level =
        ln_gammas(&[(logs.len() - 1) as f64 / (2.0 * gap.max(if prior.is_some() { 1e-3 } else { 0.0 }))])[0]
            [1];
    let inverse_digamma = |y: f64| if y > -2.22 { y.exp() + 0.5 } else { -1.0 / (y + EULER_GAMMA) };
    let mut alpha: Vec<f64> =
        logs.iter().map(|sum| inverse_digamma(level.max(-1.0) + sum / weight)).collect();
    for _ in 0..500 {
        let at = expand(&alpha, sums, prior);
        let over_diagonal =
            |top: &dyn Fn(usize) -> f64| (0..alpha.len()).map(|j| top(j) / at.diagonal[j]).sum::<f64>();
        let shared = over_diagonal(&|j| at.gradient[j]) / (1.0 / at.common + over_diagonal(&|_| 1.0));
        let step: Vec<f64> = (0..alpha.len()).map(|j| (shared - at.gradient[j]) / at.diagonal[j]).collect();
        let total: f64 = alpha.iter().sum();
        let noise = 4e-15 * (at.value.abs() + weight * (1.0 + total) * (2.0 + total.ln().abs()));
        let moved = |reach: f64| {
            alpha.iter().zip(&step).map(|(alpha, step)| alpha + reach * step).collect::<Vec<f64>>()
        };
        let gains = |next: &Vec<f64>| {
            next.iter().all(|&alpha| alpha > 0.0) && expand(next, sums, prior).value >= at.value - noise
        };
        let is_last =
            step.iter().zip(&alpha).all(|(step, alpha)| step.abs() < 1e-7_f64.max(1e-14 * total) * alpha);
        alpha = (0..60).map(|halvings| moved(0.5_f64.powi(halvings))).find(gains)?;
        if is_last {
            return Some(alpha);
        }
    }
    None
}

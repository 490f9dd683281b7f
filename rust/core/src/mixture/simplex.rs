//! Probability vectors: a mixture's weights, and the `probs` of Categorical and Multinomial.

use super::group::{Direction, Slot};
use crate::family::Kind;
use crate::special::ln_gammas;

#[derive(Clone)]
pub struct DirichletPrior {
    alpha: Vec<f64>,
    log_norm: f64,
}

impl DirichletPrior {
    pub fn new(alpha: Vec<f64>) -> Self {
        Self { log_norm: log_norm(&alpha), alpha }
    }
}

/// ln Γ(Σ α) − Σ ln Γ(α).
pub fn log_norm(alpha: &[f64]) -> f64 {
    ln_gammas(&[alpha.iter().sum()])[0][0] - ln_gammas(alpha).iter().map(|term| term[0]).sum::<f64>()
}

impl Slot<DirichletPrior> {
    fn extra(&self, index: usize) -> f64 {
        self.prior().map_or(0.0, |prior| prior.alpha[index] - 1.0)
    }

    /// An entry that a prior with α < 1 holds at zero adds an infinite constant, which is left out.
    pub fn log_prior(&self, probs: &[f64]) -> f64 {
        let term = |(index, &p): (usize, &f64)| {
            if p == 0.0 && self.extra(index) <= 0.0 { 0.0 } else { self.extra(index) * p.ln() }
        };
        self.prior().map_or(0.0, |prior| prior.log_norm + probs.iter().enumerate().map(term).sum::<f64>())
    }

    /// The mode given `counts`. With nothing to go on, `probs` stays as it is.
    pub fn maximise(&self, counts: &[f64], probs: &mut [f64]) {
        let mass = |index: usize| (counts[index] + self.extra(index)).max(0.0);
        let total: f64 = (0..counts.len()).map(mass).sum();
        if self.is_free() && total > 0.0 {
            probs.iter_mut().enumerate().for_each(|(index, p)| *p = mass(index) / total);
        }
    }

    /// The slopes less their common part, which no move within the simplex feels.
    pub fn score(&self, counts: &[f64], probs: &[f64], gradient: &mut [f64]) {
        let inside = || (0..probs.len()).filter(|&index| self.is_free() && probs[index] > 0.0);
        let total: f64 = inside().map(|index| counts[index] + self.extra(index)).sum();
        inside()
            .for_each(|index| gradient[index] = (counts[index] + self.extra(index)) / probs[index] - total);
    }

    /// Each entry trades against the largest, in every copy of the vector at `offsets`.
    pub fn directions(&self, theta: &[f64], offsets: &[usize], len: usize, out: &mut Vec<Direction>) {
        let probs = &theta[offsets[0]..][..len];
        let largest = (0..len).max_by(|&a, &b| probs[a].total_cmp(&probs[b])).unwrap_or(0);
        for index in (0..len).filter(|&index| self.is_free() && index != largest) {
            let entries =
                offsets.iter().flat_map(|offset| [(offset + index, 1.0), (offset + largest, -1.0)]).collect();
            out.push(Direction { entries, kind: Kind::Probability, unit: probs[index] });
        }
    }

    /// Half a count in each cell.
    pub fn regularized(&self, len: usize) -> Self {
        match self {
            Self::Free(None) => Self::Free(Some(DirichletPrior::new(vec![1.5; len]))),
            other => other.clone(),
        }
    }
}

//! A mixture of known continuous distributions, as one family without parameters.

use super::{Event, Glance, Kernel, Known, Query, Spec, Starts, Support, Theta};
use crate::data::Operand;
use crate::simd::{Lanes, Real, with_lanes};
use smallvec::SmallVec;
use std::sync::Arc;

pub struct Blend {
    spec: Spec,
    /// Each component's kernel, parameters and positive weight.
    parts: Vec<(Arc<dyn Kernel>, Theta, f64)>,
}

impl Blend {
    pub fn new(parts: Vec<(Arc<dyn Kernel>, Theta, f64)>) -> Self {
        let is_positive = parts.iter().all(|part| part.0.spec().support == Support::Positive);
        let support = if is_positive { Support::Positive } else { Support::Real };
        Self {
            spec: Spec {
                name: "Mixture".into(),
                params: Vec::new(),
                support,
                statistic: None,
                redescending: false,
            },
            parts,
        }
    }
}

impl Kernel for Blend {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn values(&self, query: &Query, out: &mut [f64]) {
        let mut terms = vec![0.0; self.parts.len() * query.len];
        for ((kernel, theta, _), terms) in self.parts.iter().zip(terms.chunks_mut(query.len.max(1))) {
            let params: SmallVec<Operand, 4> = theta.iter().map(|&value| Operand::Shared(value)).collect();
            kernel.values(&Query { params: &params, ..*query }, terms);
        }
        // The weights' sum is rounded as the terms' is, so a certain event gets exactly zero.
        let total = self.parts.iter().fold(0.0, |sum, part| sum + part.2);
        let most = if matches!(query.event, Event::Equal) { f64::INFINITY } else { 0.0 };
        with_lanes!(V => for at in (0..query.len).step_by(V::WIDTH) {
            let (mut max, mut sum) = (V::splat(f64::NEG_INFINITY), V::splat(0.0));
            for terms in terms.chunks_exact(query.len) {
                max = max.max(V::load_or(terms, at, 0.0));
            }
            for (terms, part) in terms.chunks_exact(query.len).zip(&self.parts) {
                sum = sum + (V::load_or(terms, at, 0.0) - max).exp() * part.2;
            }
            let log = V::select(max.is_finite(), max + (sum / V::splat(total)).ln(), max);
            V::splat(most).min(log).store_at(&mut out[..query.len], at);
        });
    }

    fn starts(&self, _data: &Glance, _known: &Known) -> Starts {
        Starts::exact(&[])
    }

    fn calls_user(&self) -> bool {
        false
    }
}

//! Closed forms of up to four operands, applied to broadcast arrays.

mod divergences;
mod links;
mod moments;

use crate::data::{BLOCK, Operand, Walk};
use crate::parallel;
use crate::simd::{Lanes, Real, with_pairs};

/// Writes a formula's value for each row of a block.
pub type Formula = fn([Operand; 4], &mut [f64]);

/// Each module's formulas, and the least value that they can have but for rounding.
macro_rules! by_name {
    ($name:expr; $($module:ident from $least:expr => $($formula:ident)*;)*) => {
        match $name {
            $($(stringify!($formula) => Some((|[a, b, c, d], out| {
                with_pairs!(V => for at in (0..out.len()).step_by(V::WIDTH) {
                    let value = $module::$formula::<V>([a.load(at), b.load(at), c.load(at), d.load(at)]);
                    V::splat($least).max(value).store_at(out, at);
                })
            }) as Formula),)*)*
            _ => None,
        }
    };
}

pub fn named(name: &str) -> Option<Formula> {
    by_name! {
        name;
        links from 0.0 => exp logistic;
        moments from f64::NEG_INFINITY => bernoulli_entropy gamma_entropy gev_mean gev_variance von_mises_entropy weibull_mean;
        divergences from 0.0 => betas binomials cauchys exponentials gammas geometrics gumbels laplaces normals paretos
            poissons uniforms von_mises weibulls;
    }
}

pub fn apply(formula: Formula, operands: &[Walk], out: &mut [f64]) {
    parallel::fill(out, parallel::span(16, BLOCK), |start, out| {
        let mut scratch = Vec::new();
        for (out, start) in out.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
            let given = Walk::operands(operands, start, out.len(), &mut scratch);
            formula(std::array::from_fn(|i| given.get(i).copied().unwrap_or(Operand::Shared(1.0))), out);
        }
    });
}

//! MAP estimates in closed form, under the priors that smooth counts and keep a Normal from collapsing.

use super::family_starts;
use crate::family::{Kind, Theta};
use crate::objective::{PriorTerm, Sample};

/// The one term of a prior, if it is a whole built-in family.
fn whole_term<'s>(sample: &'s Sample, index: usize) -> Option<&'s PriorTerm> {
    let [term] = &sample.model.slots[index].prior()?.terms[..] else { return None };
    let [low, high] = term.kernel.spec().support.ends();
    (term.kernel.calculus().is_some() && term.ends[0] <= low && high <= term.ends[1]).then_some(term)
}

/// The posterior's only mode, if it has a formula and lies inside the parameter's range.
pub fn mode(sample: &Sample) -> Option<Theta> {
    let (model, weight) = (&sample.model, sample.weight);
    let mut with_priors = (0..model.slots.len()).filter(|&index| model.slots[index].prior().is_some());
    let (Some(index), None) = (with_priors.next(), with_priors.next()) else { return None };
    let term =
        whole_term(sample, index).filter(|_| sample.is_plain() && model.kernel.calculus().is_some())?;
    let (spec, prior, &[a, b]) = (model.spec(), term.kernel.spec(), &term.theta[..]) else { return None };
    let pair = (&spec.name[..], spec.params[index].kind, &prior.name[..], prior.params[1].kind);
    // Each formula takes the maximum-likelihood estimate, and the known parameter beside it.
    let formula: fn([f64; 5]) -> f64 = match pair {
        ("Bernoulli" | "Binomial", _, "Beta", _) if a.min(b) >= 1.0 => {
            |[p, trials, weight, a, b]| (p * trials * weight + (a - 1.0)) / (trials * weight + (a + b - 2.0))
        }
        ("Poisson", _, "Gamma", Kind::Rate) if a >= 1.0 => {
            |[rate, exposure, weight, a, b]| (rate * exposure * weight + (a - 1.0)) / (exposure * weight + b)
        }
        // The root of (n + a + 1) σ² − b σ − n s² = 0.
        ("Normal", Kind::Deviation, "InverseGamma", _) => |[sd, _, weight, a, b]| {
            let half = 0.5 * b / (weight + a + 1.0);
            half + half.hypot(sd * (weight / (weight + a + 1.0)).sqrt())
        },
        _ => return None,
    };
    let mut theta = family_starts(model, &sample.glance(), &model.known()).list.swap_remove(0);
    theta[index] = formula([theta[index], theta.get(1).copied().unwrap_or(1.0), weight, a, b]);
    let [low, high] = spec.params[index].kind.domain().ends;
    (theta[index].is_normal() && low < theta[index] && theta[index] < high * (1.0 - 1e-6)).then_some(theta)
}

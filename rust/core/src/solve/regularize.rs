//! Weak priors that keep every estimate finite, scaled to the data.

use super::{Problem, Unknown, family_starts, repaired};
use crate::data::Statistic;
use crate::family::{Kind, Theta};
use crate::objective::{Model, Prior, Sample, Slot};

/// The family's first start, which is not finite if the rows have no spread.
pub fn rough_estimate(sample: &Sample) -> Theta {
    family_starts(&sample.model, &sample.glance(), &sample.model.known()).list.swap_remove(0)
}

/// The same, moved to where the likelihood is finite and smooth.
pub fn inner_estimate(sample: &Sample) -> Theta {
    let problem = Problem { likelihood: sample, unknowns: Unknown::of_sample(sample, false) };
    repaired(&problem, &rough_estimate(sample), false)
}

/// The sample's model with a weak prior on each empty slot that could run away.
///
/// Each prior's mode is a rough estimate. Given those of several `clusters`, it is the one that pulls least:
/// the priors on widths hold them up from zero, and the others hold their parameters down from infinity.
pub fn regularized<'a>(sample: &Sample<'a>, clusters: &[Theta]) -> Model<'a> {
    let problem = Problem { likelihood: sample, unknowns: Unknown::of_sample(sample, false) };
    let (spec, mut rough) = (sample.model.spec(), rough_estimate(sample));
    if spec.params.iter().zip(&rough).any(|(param, &at)| {
        !at.is_finite() && param.kind != Kind::Limit || at == 0.0 && param.kind.is_width()
    }) {
        // Rows without spread leave the parameters that have no units to a default, and those fix the rest.
        let is_unitless = |kind: Kind| {
            kind == Kind::Shape || kind.is_width() && spec.statistic == Some(Statistic::LogSquares)
        };
        let known: Vec<_> = sample
            .model
            .known()
            .iter()
            .zip(&spec.params)
            .map(|(known, param)| known.or(is_unitless(param.kind).then_some(1.0)))
            .collect();
        rough = family_starts(&sample.model, &sample.glance(), &known).list.swap_remove(0);
    }
    let mut rough = repaired(&problem, &rough, false);
    for (index, unknown) in
        problem.unknowns.iter().enumerate().filter(|(_, unknown)| unknown.kind.domain().ends[0] == 0.0)
    {
        let usable = clusters.iter().map(|cluster| cluster[index]).filter(|at| at.is_normal());
        rough[index] = usable.fold(rough[index], if unknown.kind.is_width() { f64::min } else { f64::max });
    }
    let mut model = sample.model.clone();
    let is_partly_seen = sample.observed.upper.is_some() || model.window.is_some();
    for (index, slot) in
        model.slots.iter_mut().enumerate().filter(|(_, slot)| matches!(slot, Slot::Free(None)))
    {
        let (at, unit) = (rough[index], || problem.likelihood.unit(&rough, index));
        let gamma = |power: f64, mode: f64| Prior::builtin("Gamma", &[1.0 + power, power / mode], mode);
        let prior = match problem.unknowns[index].kind {
            // Two clusters leave a Cauchy a flat arc, whose top is the rough scale. Above it there is one
            // maximum.
            Kind::Scale if spec.redescending => Prior::builtin("InverseGamma", &[0.1, 1.5 * at], at),
            Kind::Scale | Kind::Deviation | Kind::Variance => {
                Prior::builtin("InverseGamma", &[0.1, 1.1 * at], at)
            }
            Kind::Rate | Kind::Shape | Kind::Bounded(0.0, f64::INFINITY) => gamma(1.0, at),
            Kind::Intensity => gamma(0.5, at),
            Kind::Concentration => gamma(1.0, at.max(1.0)),
            Kind::Limit => gamma(1.0, if at.is_finite() { at.max(10.0) } else { 10.0 / unit() }),
            Kind::Probability | Kind::Chance => Prior::builtin("Beta", &[1.5, 1.5], 0.5),
            // The likelihood is unbounded at both ends of the range, faster than any smooth prior falls.
            Kind::TailIndex => Prior::builtin_within("Normal", &[0.0, 0.7], 0.0, [-0.9, (3.0 * at).max(1.0)]),
            Kind::LowerEnd | Kind::UpperEnd if sample.extent.min == sample.extent.max => {
                let side = if problem.unknowns[index].kind == Kind::LowerEnd { -1.0 } else { 1.0 };
                let margin = side * if at == 0.0 { 1.0 } else { at.abs() } / (sample.weight + 1.0);
                let ends = [(at + margin).min(at + 2.0 * margin), (at + margin).max(at + 2.0 * margin)];
                Prior::builtin_within("Uniform", &ends, at + 1.5 * margin, ends)
            }
            Kind::Location | Kind::Cusp if is_partly_seen => {
                Prior::builtin("Normal", &[at, 10.0 * unit()], at)
            }
            Kind::Bounded(..) => Prior::builtin("Normal", &[at, 10.0 * unit().max(at.abs())], at),
            _ => continue,
        };
        *slot = Slot::Free(Some(prior));
    }
    model
}

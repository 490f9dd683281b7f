//! The M-step of a one-dimensional family, which is an ordinary weighted fit.

use super::{Scalars, Step};
use crate::data::Source;
use crate::family::{Kind, Theta};
use crate::mixture::group::{Effort, Expectation, Failure, Group, Member};
use crate::objective::{Joint, Model, Sample, Slot};
use crate::solve::{
    self, Halt, Options, Problem, Unknown, among_corners, attempt, best_of, family_starts, rivals_of,
    rough_estimate, with_rivals,
};

impl Scalars {
    /// A width at the resolution of its location is a spike on tied rows.
    fn accept(&self, member: &Member<Model>, estimate: &[f64], theta: &mut [f64]) -> Step {
        let spec = self.spec();
        let location =
            spec.position(|kind| matches!(kind, Kind::Location | Kind::Cusp | Kind::Angle | Kind::LowerEnd));
        let has_no_width = spec
            .position(Kind::is_width)
            .is_some_and(|at| member.model.slots[at].is_free() && estimate[at] < f64::MIN_POSITIVE);
        let is_spike =
            has_no_width || location.is_some_and(|at| spec.unit(estimate, at) < 1e-15 * estimate[at].abs());
        let is_valid = spec.params.iter().zip(estimate).all(|(param, &at)| param.kind.domain().contains(at));
        theta[member.offset..][..estimate.len()].copy_from_slice(estimate);
        if is_valid && !is_spike { Ok(()) } else { Err(Failure::Ties(self.column)) }
    }

    fn climb(
        &self,
        of: &Expectation,
        problem: &Problem,
        start: &[f64],
        effort: Effort,
    ) -> std::result::Result<Theta, Failure> {
        // An expansion can be trusted for one step.
        let partial = (effort == Effort::Partial && self.needs_rows()).then_some(2);
        let options =
            Options { max_iter: if of.stats.expansions.is_empty() { partial } else { Some(1) }, tol: None };
        let climb = attempt(problem, start, &options);
        // Tails take long to sum at such shapes, which only a collapse reaches.
        let is_vast = self.needs_rows()
            && problem
                .unknowns
                .iter()
                .zip(&climb.theta)
                .any(|(unknown, &at)| unknown.kind == Kind::Shape && unknown.is_free() && at > 1e10);
        let is_regular =
            matches!(climb.halt, Halt::Maximum | Halt::Stopped) && climb.value().is_finite() && !is_vast;
        if is_regular { Ok(climb.theta) } else { Err(Failure::Runaway(self.column)) }
    }

    pub(super) fn maximise_one(
        &self,
        of: &Expectation,
        position: usize,
        effort: Effort,
        theta: &mut [f64],
    ) -> Step {
        let (member, sample) = (&self.members[position], self.share(of, position));
        let mut start = Theta::from(self.own(member, of.theta));
        let is_idle = |row: usize| {
            sample.observed.x.get(row).is_nan()
                || sample.weights.as_ref().is_some_and(|weights| weights.get(row) == 0.0)
        };
        let has_no_cells = sample.extent.has_nan
            && match of.stats.expansions.get(position) {
                Some((_, taylor)) => taylor.hessian.iter().all(|&entry| entry == 0.0),
                None => (0..sample.observed.x.len).all(is_idle),
            };
        if !(sample.weight > 0.0) || has_no_cells {
            return Ok(());
        }
        if let Some(mode) = solve::conjugate::mode(&sample) {
            return self.accept(member, &mode, theta);
        }
        let may_be_exact =
            sample.summary.is_some() || self.spec().position(|kind| kind == Kind::Cusp).is_some();
        if effort == Effort::Fresh || may_be_exact {
            let mut starts = family_starts(&sample.model, &sample.glance(), &sample.model.known());
            if may_be_exact && starts.exact && sample.is_plain() && !sample.model.has_priors() {
                return self.accept(member, &starts.list[0], theta);
            }
            start = if effort == Effort::Fresh { starts.list.swap_remove(0) } else { start };
        }
        // A prior can hold a second mode, and rows that are all one member's get no other search.
        let is_alone = of.rows.classes.is_some() || self.members.len() == 1 && !self.has_rivals;
        if effort == Effort::Fresh
            && (is_alone && sample.stand_in.is_none()
                || sample.summary.is_some() && sample.model.has_priors())
            && let Ok(best) = solve::fit(&sample, None, &Options::default())
        {
            start = if best.loglik.is_finite() { best.theta } else { start };
        }
        self.accept(member, &self.climb(of, &Problem::of_sample(&sample), &start, effort)?, theta)
    }

    /// One member's estimate, with the tied parameters held at their values in `shared`.
    fn given(&self, of: &Expectation, position: usize, shared: &[f64]) -> Theta {
        let mut sample = self.share(of, position);
        let is_valid = self.spec().params.iter().zip(shared).all(|(param, &at)| {
            let [low, high] = param.kind.domain().ends;
            low < at && (at < high || param.kind == Kind::Limit)
        });
        if !(is_valid && sample.weight > 0.0) {
            return self.own(&self.members[position], of.theta).into();
        }
        for index in (0..shared.len()).filter(|&index| self.tied[index]) {
            sample.model.slots[index] = Slot::Known(Source::Shared(shared[index]));
        }
        solve::fit(&sample, None, &Options::default())
            .map_or_else(|_| rough_estimate(&sample), |found| found.theta)
    }

    /// The best start for classes that share parameters.
    fn searched(&self, of: &Expectation, joint: &Joint, problem: &Problem, mut start: Theta) -> Theta {
        let (spec, options) = (self.spec(), Options::default());
        let refitted = |shared: &[f64]| joint.gather(|position| self.given(of, position, shared));
        let has_rows = self.needs_rows() && of.stats.expansions.is_empty();
        if let Some(index) =
            (0..self.tied.len()).find(|&index| self.tied[index] && spec.has_rivals_when_tied(index))
        {
            let present = joint.samples.iter().filter(|sample| sample.weight > 0.0);
            let rivals = rivals_of(problem, index, &present.map(rough_estimate).collect::<Vec<_>>());
            let mut starts = with_rivals(problem, &start, index, &rivals, 32);
            if has_rows {
                let all = self.sample(&self.members[0].model, of.rows, of.rows.weights.clone());
                let pooled = solve::fit(&all, None, &options).ok().map(|found| found.theta);
                for shared in rivals.iter().step_by(rivals.len().div_ceil(10).max(1)).chain(&pooled) {
                    starts = starts.and(&refitted(shared));
                }
            }
            start = best_of(problem, &starts, &options).theta;
            start = among_corners(problem, &start, index, &options).map_or(start, |climb| climb.theta);
        }
        // Tails and priors give a class several optima of its own, which only a whole fit tells apart.
        let has_modes = spec.redescending
            || spec.position(Kind::moves_support).is_some()
            || self.members[0].model.has_priors();
        if has_modes && of.stats.expansions.is_empty() {
            let mut best = attempt(problem, &start, &options);
            while let next = attempt(problem, &refitted(&joint.own(0, &best.theta)), &options)
                && next.halt == Halt::Maximum
                && (best.halt != Halt::Maximum
                    || next.value() > best.value() + 1e3 * problem.noise(best.value()))
            {
                best = next;
            }
            start = best.theta;
        }
        start
    }

    pub(super) fn maximise_tied(&self, of: &Expectation, effort: Effort, theta: &mut [f64]) -> Step {
        let samples: Vec<Sample> = (0..self.members.len()).map(|position| self.share(of, position)).collect();
        let joint = Joint::new(&samples, &self.tied);
        let mut start = joint.gather(|position| match effort {
            Effort::Fresh if samples[position].weight > 0.0 => rough_estimate(&samples[position]),
            _ => self.own(&self.members[position], of.theta).into(),
        });
        let problem = Problem { likelihood: &joint, unknowns: Unknown::of_joint(&joint, &start) };
        // A mixture has its own search over starts, and classes have only this one.
        let is_search = effort == Effort::Fresh && of.rows.classes.is_some();
        if is_search {
            start = self.searched(of, &joint, &problem, start);
        }
        start = self.climb(of, &problem, &start, effort)?;
        if is_search {
            problem.wrap_angles(&mut start);
        }
        self.members
            .iter()
            .enumerate()
            .try_for_each(|(position, member)| self.accept(member, &joint.own(position, &start), theta))
    }
}

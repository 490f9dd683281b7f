//! Any one-dimensional family as a factor.

mod update;
mod weak;

use super::Rows;
use super::block::Block;
use super::group::{Direction, Effort, Expectation, Failure, Group, Held, Member, SLIVER, Stats, sharing};
use super::weak::Cluster;
use crate::data::{Column, Extent, Statistic, Summary};
use crate::error::Result;
use crate::family::{Kind, Spec, Support, Taylor};
use crate::objective::{Charts, Likelihood, Model, Observed, Sample, Slot, StandIn};
use crate::simd::slices::{Elementary, add_scaled, map};
use crate::solve::{Problem, Unknown, inner_estimate};
use std::sync::Arc;

type Step = std::result::Result<(), Failure>;

#[derive(Clone)]
pub struct Scalars {
    pub column: usize,
    /// The column of upper bounds, if the rows are censored.
    pub upper: Option<usize>,
    /// All of one family.
    pub members: Vec<Member<Model<'static>>>,
    /// Whether each parameter is shared by the members.
    pub tied: Vec<bool>,
    /// The values on which another component has a point mass, so that no density competes for them.
    pub atoms: Vec<f64>,
    /// Whether the column has other families too, which may explain rows that this one cannot.
    pub has_rivals: bool,
}

impl Scalars {
    fn spec(&self) -> &Spec {
        self.members[0].model.spec()
    }

    fn own<'t>(&self, member: &Member<Model>, theta: &'t [f64]) -> &'t [f64] {
        &theta[member.offset..][..self.tied.len()]
    }

    fn statistic(&self) -> Option<Statistic> {
        self.members
            .iter()
            .map(|member| member.model.statistic(self.upper.is_some()))
            .reduce(|a, b| a.and(b))
            .flatten()
    }

    fn has_free(model: &Model) -> bool {
        model.slots.iter().any(Slot::is_free)
    }

    fn observed<'r>(&self, rows: &Rows<'r>) -> Observed<'r> {
        Observed {
            x: rows.columns[self.column].clone(),
            upper: self.upper.map(|upper| rows.columns[upper].clone()),
        }
    }

    fn sample<'r>(
        &'r self,
        model: &'r Model<'static>,
        rows: &'r Rows,
        weights: Option<Column<'r>>,
    ) -> Sample<'r> {
        let extent = match self.upper {
            None => rows.extent(self.column),
            Some(upper) => Extent::of_bounds(rows.extent(self.column), rows.extent(upper)),
        };
        Sample::new(model.clone(), self.observed(rows), weights, extent)
    }

    /// The rows, or their summary, weighted by one member's responsibilities.
    fn share<'r>(&'r self, of: &'r Expectation, position: usize) -> Sample<'r> {
        let member = &self.members[position];
        match of.stats.summaries.get(position) {
            Some(&summary) => Sample::of_summary(
                member.model.clone(),
                summary,
                Extent { has_nan: false, ..of.rows.extent(self.column) },
            ),
            None if let Some(classes) = of.classes.filter(|_| of.stats.expansions.is_empty()) => {
                self.of_class(&member.model, of.rows, &classes[member.component])
            }
            None => {
                let mut sample =
                    self.sample(&member.model, of.rows, of.responsibilities.get(member.component).cloned());
                if let Some((weight, taylor)) = of.stats.expansions.get(position) {
                    let expansion = (Self::charts(&sample, self.own(member, of.theta)), taylor.clone());
                    (sample.weight, sample.stand_in) =
                        (*weight, Some(StandIn::Expansion(Box::new(expansion))));
                }
                sample
            }
        }
    }

    fn of_cluster<'r>(&self, all: &Sample<'r>, Cluster { rows, weights }: &Cluster) -> Sample<'r> {
        Sample::new(all.model.take(rows), all.observed.take(rows), weights.clone(), all.extent)
    }

    /// As `of_cluster`, with an extent of its own, on which the ends of a support depend.
    fn of_class<'r>(&'r self, model: &'r Model<'static>, rows: &'r Rows, class: &Cluster) -> Sample<'r> {
        let mut own = self.of_cluster(&self.sample(model, rows, None), class);
        let extent = own.observed.extent(self.spec().support.is_discrete());
        own.extent = Extent { has_nan: own.extent.has_nan, ..extent };
        own
    }

    fn charts(sample: &Sample, theta: &[f64]) -> Charts {
        Problem { likelihood: sample, unknowns: Unknown::of_sample(sample, false) }.charts(theta)
    }

    /// The sample with no weight on the rows which only a rival can explain.
    fn admitted<'r>(&self, sample: Sample<'r>) -> Sample<'r> {
        if !self.has_rivals {
            return sample;
        }
        let Sample { model, observed, weights, extent, .. } = sample;
        let mut weights = weights.map_or_else(|| vec![1.0; observed.x.len], |weights| weights.to_vec());
        for (weight, x) in weights.iter_mut().zip(observed.x.to_vec()) {
            let admits = self.upper.is_some() || self.spec().support.admits(x) && !self.atoms.contains(&x);
            *weight = if admits { *weight } else { 0.0 };
        }
        Sample::new(model, observed, Some(weights.into()), extent)
    }

    /// `work` on each member's sample of all rows. Members with the same model share the result.
    fn of_each_model<T: Clone>(&self, rows: &Rows, work: impl Fn(&Model<'static>, &Sample) -> T) -> Vec<T> {
        let of_run = |run: &[Member<Model<'static>>]| {
            let model = &run[0].model;
            vec![work(model, &self.admitted(self.sample(model, rows, rows.weights.clone()))); run.len()]
        };
        self.members.chunk_by(|a, b| a.model.is_like(&b.model)).flat_map(of_run).collect()
    }

    /// A density that is infinite at an end of the support, or beside a point mass, gets no row there.
    fn exclude(&self, block: &mut Block, component: usize) {
        let ends: &[f64] = match self.spec().support {
            Support::Positive => &[0.0],
            Support::UnitInterval => &[0.0, 1.0],
            _ => &[],
        };
        for &value in ends.iter().filter(|_| self.has_rivals).chain(&self.atoms) {
            let cells = block.cells[self.column].iter().zip(&block.cells[self.upper.unwrap_or(self.column)]);
            block.logs[component].iter_mut().zip(cells).for_each(|(log, (&low, &high))| {
                *log = if low == value && high == value { f64::NEG_INFINITY } else { *log }
            });
        }
    }

    fn add_member(&self, member: &Member<Model>, theta: &[f64], block: &mut Block, is_support_only: bool) {
        let (x, upper) = (
            &block.cells[self.column][..block.len],
            self.upper.map(|upper| &block.cells[upper][..block.len]),
        );
        block.work.reshape(1, block.len);
        let mut rows = member.model.block(x, upper, block.start, self.own(member, theta), &mut block.scratch);
        rows.has_missing = block.has_nan[self.column];
        rows.log_likelihoods(&*member.model.kernel, &mut block.work[0]);
        drop(rows);
        if is_support_only {
            block.work[0].iter_mut().filter(|log| **log > f64::NEG_INFINITY).for_each(|log| *log = 0.0);
        }
        add_scaled(&mut block.logs[member.component], 1.0, &block.work[0]);
        self.exclude(block, member.component);
    }

    /// Whether this member's copy of the parameter carries its prior and its direction.
    fn leads(&self, position: usize, index: usize) -> bool {
        position == 0 || !self.tied[index]
    }
}

impl Group for Scalars {
    fn check(&self, rows: &Rows, omit_missing: bool) -> Result<()> {
        let (spec, observed) = (self.spec(), self.observed(rows));
        rows.with_intake(self.column, omit_missing, |intake| {
            if self.has_rivals {
                return observed.check(intake, Support::Real, "a mixture").map(drop);
            }
            let extent = observed.check(intake, spec.support, &spec.name)?;
            // A row of a mixture need only suit some component, and classes all have the same limits.
            match self.members.len() == 1 || rows.classes.is_some() {
                true => intake.check_limits(&self.members[0].model, &observed, &extent),
                false => Ok(()),
            }
        })
    }

    /// With every slot empty, squares that overflow or underflow fail the M-step too.
    fn exposes_bad_cells(&self) -> bool {
        let is_exact =
            |member: &Member<Model>| member.model.slots.iter().all(|slot| matches!(slot, Slot::Free(None)));
        self.statistic() == Some(Statistic::Squares)
            && !self.has_rivals
            && !self.tied.contains(&true)
            && self.members.iter().all(is_exact)
    }

    fn fills_gaps(&self) -> bool {
        false
    }

    fn features(&self) -> Vec<(usize, bool)> {
        vec![(self.column, false)]
    }

    fn levels(&self) -> Option<(usize, f64)> {
        let Support::Whole(low, high) = self.spec().support else { return None };
        let trials = self.spec().position(|kind| kind == Kind::Trials);
        let reach = |Member { model, .. }: &Member<Model>| {
            let bound = |side: usize| model.window.as_ref().and_then(|window| window[side].shared());
            let most = trials.and_then(|at| model.known()[at]).unwrap_or(high);
            [
                bound(0).map_or(low, |own| low.max(own.ceil())),
                bound(1).map_or(most, |own| most.min(own.floor())),
            ]
        };
        let [least, most] = self.members.iter().map(reach).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
        // A rival family may cover other values, so only the count from the lowest is sure to hold them all.
        let count = most - if self.has_rivals { 0.0 } else { least } + 1.0;
        (count.is_finite() && !self.members.iter().any(|member| member.model.varies()))
            .then_some((self.column, count))
    }

    fn cost(&self) -> usize {
        self.members.len() * if self.statistic().is_some() { 1 } else { 4 }
    }

    fn initialise(&self, rows: &Rows, _at_priors: bool, theta: &mut [f64]) {
        for (member, estimate) in
            self.members.iter().zip(self.of_each_model(rows, |_, all| inner_estimate(all)))
        {
            theta[member.offset..][..estimate.len()].copy_from_slice(&estimate);
        }
    }

    fn prepare(&self, theta: &[f64]) -> Option<Vec<f64>> {
        let is_valid = |member: &Member<Model>| {
            let mut params = self.spec().params.iter().zip(&member.model.slots).zip(self.own(member, theta));
            params.all(|((param, slot), &at)| !slot.is_free() || param.kind.domain().contains(at))
        };
        self.members.iter().all(is_valid).then(Vec::new)
    }

    fn add_log_densities(&self, theta: &[f64], _prepared: &[f64], block: &mut Block) {
        for member in &self.members {
            if block.wants(member.component) {
                self.add_member(member, theta, block, false);
            }
        }
    }

    fn add_support(&self, theta: &[f64], block: &mut Block) {
        // A family whose free parameters move its support can be made to cover any row.
        let is_movable = |model: &Model| {
            self.spec()
                .params
                .iter()
                .zip(&model.slots)
                .any(|(param, slot)| param.kind.moves_support() && slot.is_free())
        };
        self.members
            .iter()
            .filter(|member| self.has_rivals || !is_movable(&member.model))
            .for_each(|member| self.add_member(member, theta, block, true));
    }

    fn empty_stats(&self, rows: &Rows) -> Stats {
        let summaries = self
            .statistic()
            .map(|statistic| vec![Summary::empty(statistic, &rows.extent(self.column)); self.members.len()]);
        Stats { summaries: summaries.unwrap_or_default(), ..Stats::default() }
    }

    fn accumulate(&self, _centre: &[f64], _prepared: &[f64], block: &mut Block, stats: &mut Stats) {
        let x = &block.cells[self.column];
        let shares_logs = self.members.len() > 1
            && self.spec().statistic == Some(Statistic::Ratios)
            && !(stats.summaries.is_empty() || block.only.is_some() || block.has_nan[self.column]);
        if shares_logs {
            let inverse = 1.0 / x[0];
            block.work.reshape(1, block.len);
            block.work[0].iter_mut().zip(x).for_each(|(ratio, own)| {
                *ratio = Some(own * inverse).filter(|own| own.is_normal()).unwrap_or(0.0)
            });
            map(Elementary::Log, &mut block.work[0]);
        }
        for (member, summary) in
            self.members.iter().zip(&mut stats.summaries).filter(|(member, _)| Self::has_free(&member.model))
        {
            if !block.wants(member.component) {
                continue;
            }
            let mut shares = &block.logs[member.component];
            if shares_logs {
                summary.add_with_logs(&x[..block.len], (&block.work[0], x[0]), &shares[..block.len]);
                continue;
            }
            if block.has_nan[self.column] {
                block.work.reshape(1, block.padded);
                block.work[0]
                    .iter_mut()
                    .zip(x.iter().zip(shares))
                    .for_each(|(out, (x, &share))| *out = if x.is_nan() { 0.0 } else { share });
                shares = &block.work[0];
            }
            summary.add(x, Some(shares));
        }
    }

    fn needs_rows(&self) -> bool {
        self.statistic().is_none() && self.members.iter().any(|member| Self::has_free(&member.model))
    }

    fn expansions(&self, of: &Expectation) -> Vec<(f64, Taylor)> {
        let expand = |(position, member): (usize, &Member<Model>)| {
            let (sample, own) = (self.share(of, position), self.own(member, of.theta));
            (sample.weight, sample.taylor(own, &Self::charts(&sample, own)))
        };
        self.members.iter().enumerate().filter(|_| self.needs_rows()).map(expand).collect()
    }

    fn calls_user(&self) -> bool {
        self.members.iter().any(|member| member.model.calls_user())
    }

    fn maximise(&self, of: &Expectation, effort: Effort, theta: &mut [f64]) -> Step {
        let mut free =
            (0..self.members.len()).filter(|&position| Self::has_free(&self.members[position].model));
        if self.tied.contains(&true) && free.clone().next().is_some() {
            return self.maximise_tied(of, effort, theta);
        }
        free.try_for_each(|position| self.maximise_one(of, position, effort, theta))
    }

    fn score(&self, of: &Expectation, gradient: &mut [f64]) {
        for (position, member) in
            self.members.iter().enumerate().filter(|(_, member)| Self::has_free(&member.model))
        {
            let (sample, own) = (self.share(of, position), self.own(member, of.theta));
            let mut problem = Problem { likelihood: &sample, unknowns: Unknown::of_sample(&sample, false) };
            (0..own.len())
                .filter(|&index| !self.leads(position, index))
                .for_each(|index| problem.unknowns[index].prior = None);
            let charts = problem.charts(own);
            let taylor = problem.taylor(own, &charts);
            for (index, chart) in charts.iter().enumerate() {
                let slope = chart.map_or(0.0, |chart| taylor.gradient[index] / chart.kernel_seed().first);
                gradient[member.offset + index] =
                    if slope.is_finite() && sample.weight() > 0.0 { slope } else { 0.0 };
            }
        }
    }

    fn log_prior(&self, theta: &[f64]) -> f64 {
        let slots = self.members.iter().enumerate().flat_map(|(position, member)| {
            let led =
                member.model.slots.iter().enumerate().filter(move |&(index, _)| self.leads(position, index));
            led.filter_map(|(index, slot)| Some(slot.prior()?.log_density(theta[member.offset + index])))
        });
        slots.filter(|&log| log != f64::INFINITY).sum()
    }

    fn directions(&self, theta: &[f64], out: &mut Vec<Direction>) {
        for (position, member) in self.members.iter().enumerate() {
            let own = self.own(member, theta);
            for (index, slot) in member
                .model
                .slots
                .iter()
                .enumerate()
                .filter(|&(index, slot)| slot.is_free() && self.leads(position, index))
            {
                let (kind, at) = (self.spec().params[index].kind, own[index]);
                let copies = if self.tied[index] { &self.members[..] } else { std::slice::from_ref(member) };
                let [low, high] = kind.domain().ends;
                let is_pinned = slot
                    .prior()
                    .is_some_and(|prior| prior.ends().contains(&at) || prior.kinks().any(|kink| kink == at));
                let unit = match kind {
                    _ if is_pinned => 0.0,
                    Kind::LowerEnd | Kind::Threshold | Kind::UpperEnd => 0.0,
                    Kind::Limit => 1.0 / at,
                    Kind::Bounded(..) if !(low.is_finite() || high.is_finite()) => at.abs().max(1.0),
                    _ if low.is_finite() || high.is_finite() => (at - low).min(high - at),
                    _ => self.spec().unit(own, index),
                };
                out.push(Direction {
                    entries: copies.iter().map(|copy| (copy.offset + index, 1.0)).collect(),
                    kind,
                    unit,
                });
            }
        }
    }

    fn support_ends(&self) -> Vec<(Vec<usize>, usize)> {
        let ends = self.spec().params.iter().enumerate().filter(|(_, param)| param.kind.is_support_end());
        let sets = ends.flat_map(|(index, _)| {
            sharing(&self.members, self.tied[index]).map(move |(_, set)| (index, set))
        });
        sets.filter(|(index, set)| set[0].model.slots[*index].is_free())
            .map(|(index, set)| (set.iter().map(|member| member.offset + index).collect(), self.column))
            .collect()
    }

    fn is_thin(&self, theta: &[f64], held: &[Held]) -> bool {
        let can_spike = |member: &Member<Model>| {
            let unbound = member
                .model
                .slots
                .iter()
                .zip(&self.tied)
                .filter(|&(slot, &tied)| matches!(slot, Slot::Free(None)) && !tied);
            !self.spec().support.is_discrete() && unbound.count() >= 2
        };
        let location = self.spec().position(|kind| matches!(kind, Kind::Location | Kind::Cusp | Kind::Angle));
        let place =
            |member, at: usize| (self.own(member, theta)[at], self.spec().unit(self.own(member, theta), at));
        let is_sliver = |member| {
            let hides_it = |other| {
                location.map(|at| (place(member, at), place(other, at))).is_some_and(|(own, wide)| {
                    (own.0 - wide.0).abs() < 4.0 * wide.1 && own.1.powi(2) < SLIVER * wide.1.powi(2)
                })
            };
            self.members.iter().any(hides_it)
        };
        let distinct = |member: &Member<Model>| held[member.component].distinct;
        self.members.iter().any(|member| {
            can_spike(member) && (distinct(member) < 2.5 || distinct(member) < 8.0 && is_sliver(member))
        })
    }

    fn regularized(&self, rows: &Rows, clusters: &[Cluster], summaries: &[Summary]) -> Arc<dyn Group> {
        Arc::new(self.with_weak_priors(rows, clusters, summaries))
    }

    fn take(&self, rows: &[usize]) -> Option<Arc<dyn Group>> {
        let members =
            self.members.iter().map(|member| Member { model: member.model.take(rows), ..*member }).collect();
        Some(Arc::new(Self { members, ..self.clone() }))
    }
}

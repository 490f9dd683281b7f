//! Multinomial and Dirichlet factors. Both log-densities are linear in the cells, or in their logarithms.

use super::block::Block;
use super::categorical::Shares;
use super::group::{Direction, Effort, Expectation, Failure, Group, Held, Member, Slot, Stats, sharing};
use super::{Rows, simplex};
use crate::data::Column;
use crate::error::Result;
use crate::family::{Kind, Support};
use crate::objective::{Chart, Prior};
use crate::simd::slices::{Elementary, add_scaled, dot, map, weighted_sum};
use crate::simd::{Lanes, Real, with_lanes};
use crate::special::{ln_gamma, ln_gammas};
use std::sync::Arc;

/// A prior on a Dirichlet's `alpha` applies to each entry.
type Concentration = Member<Slot<Arc<Prior>>>;

pub enum Composition {
    Multinomial(Shares),
    Dirichlet { members: Vec<Concentration>, is_tied: bool },
}

pub struct Compositionals {
    pub columns: Vec<usize>,
    pub family: Composition,
}

impl Compositionals {
    fn components(&self) -> Vec<usize> {
        match &self.family {
            Composition::Multinomial(shares) => {
                shares.members.iter().map(|member| member.component).collect()
            }
            Composition::Dirichlet { members, .. } => members.iter().map(|member| member.component).collect(),
        }
    }

    /// Puts each column's statistic in `block.work`, and then the part of the density that has no parameter.
    fn load_statistics(&self, block: &mut Block, with_base: bool) {
        let d = self.columns.len();
        block.work.reshape(d + 1, block.padded);
        for (line, &column) in self.columns.iter().enumerate() {
            block.work[line].copy_from_slice(&block.cells[column]);
            if let Composition::Dirichlet { .. } = self.family {
                map(Elementary::Log, &mut block.work[line][..block.len]);
            }
        }
        block.work[d].fill(0.0);
        if with_base && let Composition::Multinomial(_) = self.family {
            with_lanes!(V => {
                for at in (0..block.len).step_by(V::WIDTH) {
                    let (mut total, mut base) = (V::splat(1.0), V::splat(0.0));
                    for line in 0..d {
                        let count = V::load(&block.work[line][at..]);
                        (total, base) = (total + count, base - ln_gamma(count + 1.0).except(count.below(1.5), 0.0));
                    }
                    (base + ln_gamma(total)).store(&mut block.work[d][at..]);
                }
            });
        }
    }

    /// The sets of Dirichlet members that share a free `alpha`, each with its summed statistics.
    fn concentrations<'s>(
        &'s self,
        stats: &'s Stats,
    ) -> impl Iterator<Item = (&'s [Concentration], Vec<f64>)> {
        let width = self.columns.len() + 1;
        self.free_sets().map(move |(first, set)| {
            let mut sums = vec![0.0; width];
            stats
                .sums
                .chunks(width)
                .skip(first)
                .take(set.len())
                .for_each(|own| add_scaled(&mut sums, 1.0, own));
            (set, sums)
        })
    }

    fn free_sets(&self) -> impl Iterator<Item = (usize, &[Concentration])> {
        let sets = match &self.family {
            Composition::Dirichlet { members, is_tied } => Some(sharing(members, *is_tied)),
            Composition::Multinomial(_) => None,
        };
        sets.into_iter().flatten().filter(|(_, set)| set[0].model.is_free())
    }
}

/// The Dirichlet objective from Σ w ln x and, last, Σ w. Its Hessian is `diagonal` plus `common` in every
/// entry.
struct Expansion {
    value: f64,
    gradient: Vec<f64>,
    diagonal: Vec<f64>,
    common: f64,
}

fn expand(alpha: &[f64], sums: &[f64], prior: Option<&Arc<Prior>>) -> Expansion {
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
fn dirichlet_mode(sums: &[f64], prior: Option<&Arc<Prior>>) -> Option<Vec<f64>> {
    let (logs, weight) = (&sums[..sums.len() - 1], sums[sums.len() - 1]);
    let gap = -logs.iter().map(|sum| (sum / weight).exp()).sum::<f64>().ln();
    if !(gap > 1e-13) && prior.is_none() {
        return None;
    }
    let level =
        ln_gammas(&[(logs.len() - 1) as f64 / (2.0 * gap.max(if prior.is_some() { 1e-3 } else { 0.0 }))])[0]
            [1];
    let inverse_digamma = |y: f64| if y > -2.22 { y.exp() + 0.5 } else { -1.0 / (y + 0.5772) };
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

impl Group for Compositionals {
    fn check(&self, rows: &Rows, omit_missing: bool) -> Result<()> {
        let (name, support) = match self.family {
            Composition::Multinomial(_) => ("Multinomial", Support::COUNTS),
            Composition::Dirichlet { .. } => ("Dirichlet", Support::Positive),
        };
        self.columns.iter().try_for_each(|&column| {
            rows.with_intake(column, omit_missing, |intake| {
                if intake.check(&rows.columns[column], support, name)?.has_nan {
                    let is_partly_missing =
                        |row, x: f64| x.is_nan() && rows.columns.iter().any(|other| !other.get(row).is_nan());
                    intake.refuse(&rows.columns[column], is_partly_missing, |_| {
                        format!("{name} can leave out whole rows only")
                    })?;
                }
                Ok(())
            })
        })
    }

    fn features(&self) -> Vec<(usize, bool)> {
        self.columns.iter().map(|&column| (column, false)).collect()
    }

    fn cost(&self) -> usize {
        self.columns.len() * (self.components().len() / 2 + 8)
    }

    fn initialise(&self, _rows: &Rows, _at_priors: bool, theta: &mut [f64]) {
        if let Composition::Multinomial(shares) = &self.family {
            shares.initialise(theta);
        }
        self.free_sets()
            .flat_map(|(_, set)| set)
            .for_each(|member| theta[member.offset..][..self.columns.len()].fill(1.0));
    }

    /// For each member, the coefficient of each statistic and then a constant.
    fn prepare(&self, theta: &[f64]) -> Option<Vec<f64>> {
        match &self.family {
            Composition::Multinomial(shares) => shares.prepare(theta),
            Composition::Dirichlet { members, .. } => {
                let alphas = || members.iter().map(|member| &theta[member.offset..][..self.columns.len()]);
                let terms = alphas().flat_map(|alpha| {
                    alpha.iter().map(|alpha| alpha - 1.0).chain([simplex::log_norm(alpha)])
                });
                alphas().flatten().all(|&alpha| alpha > 0.0).then(|| terms.collect())
            }
        }
    }

    fn add_log_densities(&self, _theta: &[f64], prepared: &[f64], block: &mut Block) {
        let d = self.columns.len();
        self.load_statistics(block, true);
        for (component, terms) in self.components().into_iter().zip(prepared.chunks(d + 1)) {
            let logs = &mut block.logs[component];
            logs.iter_mut().zip(&block.work[d]).for_each(|(log, base)| *log += base + terms[d]);
            for (line, &coefficient) in
                terms[..d].iter().enumerate().filter(|(_, coefficient)| **coefficient != 0.0)
            {
                if coefficient.is_finite() {
                    add_scaled(logs, coefficient, &block.work[line]);
                } else {
                    logs.iter_mut()
                        .zip(&block.work[line])
                        .filter(|(_, count)| **count != 0.0)
                        .for_each(|(log, _)| *log = coefficient);
                }
            }
        }
    }

    fn empty_stats(&self, _rows: &Rows) -> Stats {
        Stats::zeros(self.components().len() * (self.columns.len() + 1))
    }

    fn accumulate(&self, _centre: &[f64], _prepared: &[f64], block: &mut Block, stats: &mut Stats) {
        let d = self.columns.len();
        self.load_statistics(block, false);
        for (component, sums) in self.components().into_iter().zip(stats.sums.chunks_mut(d + 1)) {
            with_lanes!(V => {
                for line in 0..d {
                    sums[line] += dot::<V>(&block.logs[component], &block.work[line]);
                }
            });
            sums[d] += weighted_sum(&block.logs[component], None);
        }
    }

    fn maximise(
        &self,
        of: &Expectation,
        _effort: Effort,
        theta: &mut [f64],
    ) -> std::result::Result<(), Failure> {
        if let Composition::Multinomial(shares) = &self.family {
            shares.maximise(of.stats, theta);
        }
        for (set, sums) in self.concentrations(of.stats).filter(|(_, sums)| sums[self.columns.len()] > 0.0) {
            let alpha = dirichlet_mode(&sums, set[0].model.prior()).ok_or(Failure::Ties(self.columns[0]))?;
            set.iter().for_each(|member| theta[member.offset..][..alpha.len()].copy_from_slice(&alpha));
        }
        Ok(())
    }

    fn score(&self, of: &Expectation, gradient: &mut [f64]) {
        if let Composition::Multinomial(shares) = &self.family {
            shares.score(of, gradient);
        }
        for (set, sums) in self.concentrations(of.stats) {
            let entries = set[0].offset..set[0].offset + self.columns.len();
            gradient[entries.clone()]
                .copy_from_slice(&expand(&of.theta[entries], &sums, set[0].model.prior()).gradient);
        }
    }

    fn summarised_loglik(&self, of: &Expectation) -> Option<f64> {
        Some(weighted_sum(of.prepared, Some(&of.stats.sums)))
    }

    fn log_prior(&self, theta: &[f64]) -> f64 {
        if let Composition::Multinomial(shares) = &self.family {
            return shares.log_prior(theta);
        }
        let priors = self.free_sets().filter_map(|(_, set)| {
            Some((set[0].model.prior()?, &theta[set[0].offset..][..self.columns.len()]))
        });
        priors.flat_map(|(prior, alpha)| alpha.iter().map(|&alpha| prior.log_density(alpha))).sum()
    }

    fn directions(&self, theta: &[f64], out: &mut Vec<Direction>) {
        if let Composition::Multinomial(shares) = &self.family {
            shares.directions(theta, out);
        }
        for ((_, set), j) in self.free_sets().flat_map(|set| (0..self.columns.len()).map(move |j| (set, j))) {
            let entries = set.iter().map(|member| (member.offset + j, 1.0)).collect();
            out.push(Direction { entries, kind: Kind::Shape, unit: theta[set[0].offset + j] });
        }
    }

    fn is_thin(&self, _theta: &[f64], held: &[Held]) -> bool {
        self.free_sets().any(|(_, set)| {
            set.len() == 1 && set[0].model.prior().is_none() && held[set[0].component].distinct < 2.5
        })
    }

    fn regularized(&self, _rows: &Rows, _clusters: &[Column]) -> Arc<dyn Group> {
        let family = match &self.family {
            Composition::Multinomial(shares) => Composition::Multinomial(shares.regularized()),
            Composition::Dirichlet { members, is_tied } => {
                let weak = |member: &Concentration| match member.model {
                    Slot::Free(None) => Member {
                        model: Slot::Free(Some(Prior::builtin("Exponential", &[1e-3], 1.0))),
                        ..*member
                    },
                    _ => member.clone(),
                };
                Composition::Dirichlet { members: members.iter().map(weak).collect(), is_tied: *is_tied }
            }
        };
        Arc::new(Self { columns: self.columns.clone(), family })
    }
}

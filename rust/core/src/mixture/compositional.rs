//! Multinomial and Dirichlet factors. Both log-densities are linear in the cells, or in their logarithms.

use super::block::Block;
use super::categorical::Shares;
use super::dirichlet::{dirichlet_mode, expand};
use super::group::{Direction, Effort, Expectation, Failure, Group, Held, Member, Slot, Stats, sharing};
use super::weak::Cluster;
use super::{Rows, simplex};
use crate::data::Source;
use crate::data::Summary;
use crate::error::Result;
use crate::family::{Kind, Support};
use crate::objective::Prior;
use crate::simd::slices::{Elementary, add_scaled, dot, map, weighted_sum};
use crate::simd::{Lanes, Real, with_lanes};
use crate::special::{ln_gamma, ln_gammas};
use std::sync::Arc;

/// A prior on a Dirichlet's `alpha` applies to each entry.
type Concentration = Member<Slot<Arc<Prior>>>;

#[derive(Clone)]
pub enum Composition {
    Multinomial(Shares),
    Dirichlet { members: Vec<Concentration>, is_tied: bool },
}

/// A row with missing cells. Together they act as one more cell, which holds what the others leave of the
/// total.
struct Gap {
    row: usize,
    missing: Vec<usize>,
    left: f64,
}

#[derive(Clone)]
pub struct Compositionals {
    /// What each row sums to.
    pub total: Source<'static>,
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

    fn gaps(&self, block: &Block) -> Vec<Gap> {
        let has_nan = self.columns.iter().any(|&column| block.has_nan[column]);
        let gap = |row: usize| {
            let cell = |line: &usize| block.cells[self.columns[*line]][row];
            let (missing, present): (Vec<usize>, Vec<usize>) =
                (0..self.columns.len()).partition(|line| cell(line).is_nan());
            (!missing.is_empty()).then(|| Gap {
                row,
                missing,
                left: self.total.get(block.start + row) - present.iter().map(cell).sum::<f64>(),
            })
        };
        (0..if has_nan { block.len } else { 0 }).filter_map(gap).collect()
    }

    /// What a gap adds to the log-density of a member with these `terms`, and the expected statistic of each
    /// of its cells.
    fn lumped(&self, gap: &Gap, terms: &[f64]) -> (f64, Vec<f64>) {
        if let Composition::Multinomial(_) = self.family {
            let probs: Vec<f64> = gap.missing.iter().map(|&line| terms[line].exp()).collect();
            let share: f64 = probs.iter().sum();
            let log = if gap.left == 0.0 { 0.0 } else { gap.left * share.ln() };
            return (
                log,
                probs.iter().map(|p| if share > 0.0 { gap.left * p / share } else { 0.0 }).collect(),
            );
        }
        let alpha: Vec<f64> = gap.missing.iter().map(|&line| terms[line] + 1.0).collect();
        let (total, log_left) = (alpha.iter().sum::<f64>(), gap.left.ln());
        let level = ln_gammas(&[total])[0][1];
        (
            (total - 1.0) * log_left - simplex::log_norm(&alpha),
            ln_gammas(&alpha).iter().map(|own| log_left + own[1] - level).collect(),
        )
    }

    /// Puts each column's statistic in `block.work`, with zero in the gaps, and then the part of the density
    /// that has no parameter.
    fn load_statistics(&self, block: &mut Block, gaps: &[Gap], with_base: bool) {
        let d = self.columns.len();
        block.work.reshape(d + 1, block.padded);
        for (line, &column) in self.columns.iter().enumerate() {
            block.work[line].copy_from_slice(&block.cells[column]);
            if let Composition::Dirichlet { .. } = self.family {
                map(Elementary::Log, &mut block.work[line][..block.len]);
            }
        }
        block.work[d].fill(0.0);
        gaps.iter().for_each(|gap| gap.missing.iter().for_each(|&line| block.work[line][gap.row] = 0.0));
        if with_base && let Composition::Multinomial(_) = self.family {
            gaps.iter().for_each(|gap| block.work[d][gap.row] = gap.left);
            with_lanes!(V => {
                for at in (0..block.len).step_by(V::WIDTH) {
                    let (mut total, mut base) = (V::splat(1.0), V::splat(0.0));
                    for line in 0..=d {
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

impl Group for Compositionals {
    fn check(&self, rows: &Rows, omit_missing: bool) -> Result<()> {
        let (name, support) = match self.family {
            Composition::Multinomial(_) => ("Multinomial", Support::COUNTS),
            Composition::Dirichlet { .. } => ("Dirichlet", Support::Positive),
        };
        self.columns.iter().try_for_each(|&column| {
            rows.with_intake(column, omit_missing, |intake| {
                intake.check(&rows.columns[column], support, name).map(drop)
            })
        })
    }

    fn features(&self) -> Vec<(usize, bool)> {
        self.columns.iter().map(|&column| (column, false)).collect()
    }

    fn levels(&self) -> Option<(usize, f64)> {
        let trials = self.total.shared().filter(|_| matches!(self.family, Composition::Multinomial(_)))?;
        let ways =
            (1..self.columns.len()).fold(1.0, |ways, cell| ways * (trials + cell as f64) / cell as f64);
        Some((self.columns[0], ways))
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
        let gaps = self.gaps(block);
        self.load_statistics(block, &gaps, true);
        for (component, terms) in self.components().into_iter().zip(prepared.chunks(d + 1)) {
            let logs = &mut block.logs[component];
            logs.iter_mut().zip(&block.work[d]).for_each(|(log, base)| *log += base + terms[d]);
            gaps.iter().for_each(|gap| logs[gap.row] += self.lumped(gap, terms).0);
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

    fn accumulate(&self, _centre: &[f64], prepared: &[f64], block: &mut Block, stats: &mut Stats) {
        let d = self.columns.len();
        let gaps = self.gaps(block);
        self.load_statistics(block, &gaps, false);
        for ((component, sums), terms) in
            self.components().into_iter().zip(stats.sums.chunks_mut(d + 1)).zip(prepared.chunks(d + 1))
        {
            for gap in &gaps {
                gap.missing
                    .iter()
                    .zip(self.lumped(gap, terms).1)
                    .for_each(|(&line, expected)| sums[line] += block.logs[component][gap.row] * expected);
            }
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

    fn regularized(&self, _rows: &Rows, _clusters: &[Cluster], _summaries: &[Summary]) -> Arc<dyn Group> {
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
        Arc::new(Self { family, ..self.clone() })
    }

    fn take(&self, rows: &[usize]) -> Option<Arc<dyn Group>> {
        Some(Arc::new(Self { total: self.total.take(rows), ..self.clone() }))
    }
}

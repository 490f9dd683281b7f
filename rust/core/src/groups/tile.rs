//! Several small groups side by side, as the lockstep solver reads them.

use super::Job;
use crate::data::{Extent, Summary};
use crate::family::{Glance, Known, Starts};
use crate::objective::LARGEST;
use crate::simd::MAX_WIDTH;
use crate::solve::family_starts;

/// The rows of one group for each lane, interleaved.
#[derive(Default)]
pub struct Tile {
    pub x: Vec<f64>,
    pub weights: Vec<f64>,
    pub is_weighted: bool,
    /// If the family has a summary, each lane has one row: its point, with these spreads.
    pub spreads: Option<[[f64; MAX_WIDTH]; 2]>,
    /// Each lane's group, its summed weight and its starts.
    pub lanes: Vec<(usize, f64, Starts)>,
}

impl Tile {
    /// Loads the groups that are valid, and adds the others to `left`. Those `ahead` come next.
    pub fn load(
        &mut self,
        job: &Job,
        known: &Known,
        [groups, ahead]: [&[usize]; 2],
        width: usize,
        [x, weights, kept_x, kept_weights]: &mut [Vec<f64>; 4],
        left: &mut Vec<usize>,
    ) {
        let support = job.model.spec().support;
        let statistic = job.model.spec().statistic.filter(|_| !support.is_discrete());
        let len = if statistic.is_some() { 1 } else { job.partition.size(groups[groups.len() - 1]) };
        self.lanes.clear();
        self.x.resize(len * width, 0.0);
        self.is_weighted = false;
        for (place, &group) in groups.iter().enumerate() {
            ahead.get(place).inspect(|&&later| job.partition.prefetch(&job.observed.x, later));
            let mut x = job.partition.read(&job.observed.x, group, x);
            let mut weights = job.partition.read_weights(job.weights.as_ref(), group, weights);
            let mut extent = Extent::of_slice(x, support.is_discrete());
            let has_gaps =
                extent.has_nan && job.omit_missing || weights.is_some_and(|all| all.contains(&0.0));
            let has_bad_weight = weights.is_some_and(|all| all.iter().any(|w| !(0.0..=LARGEST).contains(w)));
            if has_gaps {
                let rows =
                    x.iter().enumerate().map(|(row, &x)| (x, weights.map_or(1.0, |weights| weights[row])));
                (*kept_x, *kept_weights) =
                    rows.filter(|&(x, w)| w > 0.0 && !(x.is_nan() && job.omit_missing)).unzip();
                (x, weights) = (&kept_x[..], weights.and(Some(&kept_weights[..])));
                extent = Extent::of_slice(x, support.is_discrete());
            }
            if has_bad_weight
                || extent.has_nan
                || extent.has_fraction
                || !(support.admits(extent.min)
                    && support.admits(extent.max)
                    && extent.max.max(-extent.min) <= 1e100)
            {
                left.push(group);
                continue;
            }
            let summary = statistic.map(|statistic| {
                let mut summary = Summary::empty(statistic, &extent);
                summary.add(x, weights);
                summary
            });
            let glance = Glance { x: x.into(), weights: weights.map(Into::into), extent, summary };
            let (lane, row) = (self.lanes.len(), summary.map(|own| [own.point(), own.weight]));
            if let (Some(summary), Some(row)) = (summary, &row) {
                (x, weights) = (&row[..1], Some(&row[1..]));
                let spreads = self.spreads.get_or_insert_default();
                spreads
                    .iter_mut()
                    .zip(summary.spread())
                    .for_each(|(lanes, spread)| lanes[lane..].fill(spread));
            }
            self.x.chunks_exact_mut(width).zip(x).for_each(|(row, &x)| row[lane] = x);
            if !self.is_weighted && (weights.is_some() || x.len() < len) {
                self.weights.clear();
                self.weights.resize(len * width, 1.0);
                self.is_weighted = true;
            }
            if self.is_weighted {
                for (row, (cells, shares)) in
                    self.x.chunks_exact_mut(width).zip(self.weights.chunks_exact_mut(width)).enumerate()
                {
                    (cells[lane], shares[lane]) =
                        x.get(row).map_or((x[0], 0.0), |&x| (x, weights.map_or(1.0, |all| all[row])));
                }
            }
            let weight = weights.map_or(x.len() as f64, |weights| weights.iter().sum());
            self.lanes.push((group, weight, family_starts(&job.model, &glance, known)));
        }
        // Idle lanes repeat the last one.
        if let count @ 1.. = self.lanes.len()
            && count < width
        {
            for row in self.x.chunks_exact_mut(width).chain(self.weights.chunks_exact_mut(width)) {
                let last = row[count - 1];
                row[count..].fill(last);
            }
        }
    }
}

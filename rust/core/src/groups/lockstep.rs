//! Newton steps for several small groups at once, with one group in each lane.
//!
//! For a few dozen rows, a solver's bookkeeping costs more than the density. This takes the family's own
//! starts and kernel, and the solver's own tests of a maximum, through the regular case only. It reports a
//! group only if every start ends at a well-determined maximum, and leaves any other to `solve::fit`.

use super::Job;
use super::record::{HEAD, write_head};
use super::tile::Tile;
use crate::data::Operand;
use crate::family::{Calculus, Event, Kind, Query, Seed, Support, jet_part};
use crate::objective::Model;
use crate::simd::{Lanes, MAX_WIDTH, Mask, with_pairs};
use crate::solve::{FINAL_STEP, Status, WEAK_CURVATURE, has_several_locations};
use smallvec::SmallVec;

/// Above this the bookkeeping no longer matters.
pub const MOST_ROWS: usize = 1024;
const MOST_STEPS: usize = 30;

/// How a parameter moves, as in `Chart`.
#[derive(Clone, Copy, PartialEq)]
enum Motion {
    Held,
    Linear,
    Log,
    /// The log of a shifted reciprocal.
    Limit,
}

pub struct Lockstep<'m> {
    model: &'m Model<'m>,
    calculus: &'m dyn Calculus,
    known: SmallVec<Option<f64>, 4>,
    motions: [Motion; 3],
}

/// The log-likelihood and its derivatives in local coordinates, where kernels take the parameters `phi`.
#[derive(Clone, Copy)]
struct Point<V> {
    phi: [V; 3],
    /// How fast each of `phi` changes with its coordinate.
    slope: [V; 3],
    value: V,
    gradient: [V; 3],
    /// Minus the Hessian's lower triangle.
    information: [[V; 3]; 3],
}

/// A Newton step from L D Lᵀ, in which a pivot that is not positive has been replaced.
struct Step<V: Lanes> {
    u: [V; 3],
    lower: [V; 3],
    inverse_pivots: [V; 3],
    is_regular: V::Mask,
    is_held: V::Mask,
}

/// Where a climb ended, in the lanes that `arrived`.
#[derive(Clone, Copy)]
struct Summit<V: Lanes> {
    phi: [V; 3],
    stderr: [V; 3],
    value: V,
    arrived: V::Mask,
}

#[inline(always)]
fn gathered<V: Lanes>(count: usize, value: impl Fn(usize) -> f64) -> V {
    let mut lanes = [0.0; MAX_WIDTH];
    for lane in 0..V::WIDTH {
        lanes[lane] = value(lane.min(count - 1));
    }
    V::load(&lanes)
}

#[inline(always)]
fn scattered<V: Lanes>(value: V) -> [f64; MAX_WIDTH] {
    let mut lanes = [0.0; MAX_WIDTH];
    value.store(&mut lanes);
    lanes
}

impl<'m> Lockstep<'m> {
    /// `None` for a model with anything that the regular case leaves out.
    pub fn new(model: &'m Model<'m>) -> Option<Self> {
        if model.has_priors() || model.varies() || model.window.is_some() || has_several_locations(model) {
            return None;
        }
        let mut motions = [Motion::Held; 3];
        for ((motion, param), slot) in motions.iter_mut().zip(&model.spec().params).zip(&model.slots) {
            *motion = match param.kind {
                _ if !slot.is_free() => Motion::Held,
                Kind::Location | Kind::TailIndex => Motion::Linear,
                Kind::Limit => Motion::Limit,
                Kind::Scale
                | Kind::Deviation
                | Kind::Variance
                | Kind::Rate
                | Kind::Shape
                | Kind::Intensity => Motion::Log,
                // These always have a closed form, so the coordinate serves only for the standard error.
                Kind::Probability | Kind::Chance => Motion::Log,
                _ => return None,
            };
        }
        let calculus = model.kernel.calculus().filter(|_| motions != [Motion::Held; 3])?;
        Some(Self { model, calculus, known: model.known(), motions })
    }

    /// Writes the records of `groups`, counted from group `first`, and returns the groups that it leaves.
    pub fn fit(&self, job: &Job, groups: &[usize], first: usize, out: &mut [f64]) -> Vec<usize> {
        let (mut left, mut tile, mut scratch) = (Vec::new(), Tile::default(), Default::default());
        let width = with_pairs!(V => V::WIDTH);
        for (index, groups_now) in groups.chunks(width).enumerate() {
            let ahead = groups.get((index + 1) * width..).unwrap_or_default();
            tile.load(job, &self.known, [groups_now, ahead], width, &mut scratch, &mut left);
            if !tile.lanes.is_empty() {
                with_pairs!(V => self.solve::<V>(&tile, first, job.width(), out, &mut left));
            }
        }
        left
    }

    #[inline(always)]
    fn solve<V: Lanes>(
        &self,
        tile: &Tile,
        first: usize,
        width: usize,
        out: &mut [f64],
        left: &mut Vec<usize>,
    ) {
        let (spec, count, size) = (self.model.spec(), tile.lanes.len(), self.known.len());
        let weight = gathered::<V>(count, |lane| tile.lanes[lane].1);
        let is_exact = gathered::<V>(count, |lane| f64::from(tile.lanes[lane].2.exact)).above(0.0);
        let mut best = None::<Summit<V>>;
        for attempt in 0..tile.lanes[0].2.always {
            let start = |lane: usize| &tile.lanes[lane].2.list[attempt][..];
            let (mut phi, mut units) = ([V::splat(1.0); 3], [V::splat(0.0); 3]);
            for i in 0..size {
                phi[i] = gathered::<V>(count, |lane| start(lane)[i]);
                if matches!(self.motions[i], Motion::Linear | Motion::Limit) {
                    units[i] = gathered::<V>(count, |lane| spec.unit(start(lane), i));
                }
                if self.motions[i] == Motion::Limit {
                    phi[i] = phi[i].recip();
                }
            }
            let next = self.climb(tile, phi, units, weight, is_exact, best.as_ref());
            let best = best.get_or_insert(next);
            let is_higher = (best.value + (best.value.magnitude() + weight) * 1e-12).lt(next.value);
            for i in 0..3 {
                best.phi[i] = V::select(is_higher, next.phi[i], best.phi[i]);
                best.stderr[i] = V::select(is_higher, next.stderr[i], best.stderr[i]);
            }
            (best.value, best.arrived) =
                (V::select(is_higher, next.value, best.value), best.arrived & next.arrived);
        }
        let Some(best) = best else { return };
        let values = scattered(best.value.except(!best.arrived, f64::NAN));
        let (phi, stderr) = (
            [scattered(best.phi[0]), scattered(best.phi[1]), scattered(best.phi[2])],
            [scattered(best.stderr[0]), scattered(best.stderr[1]), scattered(best.stderr[2])],
        );
        for (lane, &(group, weight, _)) in tile.lanes.iter().enumerate() {
            let record = &mut out[(group - first) * width..][..width];
            let at = |lines: &[[f64; MAX_WIDTH]; 3]| [lines[0][lane], lines[1][lane], lines[2][lane]];
            if !self.report(at(&phi), at(&stderr), values[lane], weight, record) {
                left.push(group);
            }
        }
    }

    /// Writes a record, unless the estimate is one that the full solver treats with suspicion.
    fn report(
        &self,
        mut theta: [f64; 3],
        mut stderr: [f64; 3],
        loglik: f64,
        weight: f64,
        record: &mut [f64],
    ) -> bool {
        let (spec, size, mut status) = (self.model.spec(), self.known.len(), Status::Converged);
        for i in (0..size).filter(|&i| self.motions[i] == Motion::Limit) {
            (theta[i], stderr[i]) = (1.0 / theta[i], stderr[i] / (theta[i] * theta[i]));
            if theta[i] == f64::INFINITY {
                (status, stderr[i]) = (Status::Boundary, f64::NAN);
            }
        }
        let is_ordinary = |i: usize| match spec.params[i].kind {
            _ if self.motions[i] == Motion::Held => true,
            Kind::Location => {
                stderr[i] > 1e-7 * theta[i].abs()
                    && stderr[i] > if spec.support == Support::Real { 1e-100 } else { 1e-7 }
            }
            Kind::TailIndex => (-0.6..1.5).contains(&theta[i]),
            Kind::Shape => theta[i] < 1e6,
            Kind::Probability | Kind::Chance => theta[i] < 1.0 - 1e-6,
            Kind::Limit => theta[i] == f64::INFINITY || theta[i] * spec.unit(&theta, i) < 1e5,
            _ => (1e-100..1e100).contains(&theta[i]),
        };
        write_head(record, status, loglik, 0.0, weight);
        for i in 0..size {
            record[HEAD + i] = theta[i];
            record[HEAD + size + i] = if self.motions[i] == Motion::Held { f64::NAN } else { stderr[i] };
        }
        loglik.is_finite() && (0..size).all(is_ordinary)
    }

    #[inline(always)]
    fn evaluate<V: Lanes>(&self, tile: &Tile, phi: [V; 3], units: [V; 3]) -> Point<V> {
        let (zeros, mut theta, mut seeds) = ([V::splat(0.0); 3], [[0.0; MAX_WIDTH]; 3], [Seed::default(); 3]);
        let (mut slope, mut bend) = (zeros, zeros);
        for i in 0..3 {
            if self.motions[i] == Motion::Limit { phi[i].recip() } else { phi[i] }.store(&mut theta[i]);
            seeds[i].first = f64::from(self.motions[i] != Motion::Held);
            (slope[i], bend[i]) = match self.motions[i] {
                Motion::Held | Motion::Linear => (units[i], zeros[i]),
                Motion::Log | Motion::Limit => (phi[i] + units[i], phi[i] + units[i]),
            };
        }
        let params = theta.each_ref().map(|lanes| Operand::Rows(lanes));
        let query = Query {
            event: tile
                .spreads
                .as_ref()
                .map_or(Event::Equal, |[a, b]| Event::Summarised([Operand::Rows(a), Operand::Rows(b)])),
            x: Operand::Rows(&tile.x),
            params: &params[..self.known.len()],
            len: tile.x.len(),
        };
        let mut parts = [[0.0; MAX_WIDTH]; 10];
        self.calculus.by_lane(
            &query,
            &seeds,
            tile.is_weighted.then_some(&tile.weights),
            parts.as_flattened_mut(),
        );
        let mut point =
            Point { phi, slope, value: V::load(&parts[0]), gradient: zeros, information: [zeros; 3] };
        for i in 0..3 {
            if self.motions[i] == Motion::Held {
                point.information[i][i] = V::splat(f64::MAX);
                continue;
            }
            let first = V::load(&parts[jet_part(i, None)]);
            point.gradient[i] = first * slope[i];
            for j in 0..i + 1 {
                if self.motions[j] != Motion::Held {
                    point.information[i][j] = -V::load(&parts[jet_part(i, Some(j))]) * slope[i] * slope[j];
                }
            }
            point.information[i][i] = point.information[i][i] - first * bend[i];
        }
        point
    }

    /// In the lanes of `is_held`, a limit stays where it is.
    #[inline(always)]
    fn step<V: Lanes>(&self, at: &Point<V>, weight: V, is_held: V::Mask) -> Step<V> {
        let (mut a, g) = (at.information, at.gradient);
        for i in 0..3 {
            if self.motions[i] == Motion::Limit {
                a[i][i] = a[i][i].except(is_held, f64::MAX);
            }
        }
        let (weak, mut is_regular) = (weight.min(V::splat(1.0)) * WEAK_CURVATURE, weight.above(0.0));
        let mut invert = {
            #[inline(always)]
            |pivot: V| {
                is_regular = is_regular & weak.lt(pivot);
                let inverse = V::select(weak.lt(pivot), pivot, pivot.magnitude().max(weight * 0.01)).recip();
                inverse.except(pivot.above(1e300), 0.0)
            }
        };
        let d0 = invert(a[0][0]);
        let (l10, l20) = (a[1][0] * d0, a[2][0] * d0);
        let (d1, cross) = (invert(a[1][1] - l10 * a[1][0]), a[2][1] - l20 * a[1][0]);
        let l21 = cross * d1;
        let d2 = invert(a[2][2] - l20 * a[2][0] - l21 * cross);
        let y1 = g[1] - l10 * g[0];
        let u2 = (g[2] - l20 * g[0] - l21 * y1) * d2;
        let u1 = y1 * d1 - l21 * u2;
        let u = [g[0] * d0 - l10 * u1 - l20 * u2, u1, u2];
        Step { u, lower: [l10, l20, l21], inverse_pivots: [d0, d1, d2], is_regular, is_held }
    }

    /// A step that does not push a limit past infinity.
    #[inline(always)]
    fn feasible_step<V: Lanes>(&self, at: &Point<V>, weight: V) -> Step<V> {
        let limit = self.motions.iter().position(|&motion| motion == Motion::Limit);
        let mut is_held =
            limit.map_or(weight.below(0.0), |i| at.phi[i].equals(0.0) & at.gradient[i].below(0.0));
        loop {
            let step = self.step(at, weight, is_held);
            let Some(i) = limit else { return step };
            let is_blocked = at.phi[i].equals(0.0) & step.u[i].below(0.0) & !step.is_held;
            if !is_blocked.any() {
                return step;
            }
            is_held = is_held | is_blocked;
        }
    }

    /// The parameters `reach` times along `u`, or where the way there meets a limit.
    #[inline(always)]
    fn moved<V: Lanes>(&self, from: &Point<V>, u: [V; 3], mut reach: V) -> [V; 3] {
        let (mut phi, mut meets_limit) = (from.phi, reach.below(0.0));
        for i in 0..3 {
            if self.motions[i] == Motion::Limit {
                let room = (-from.phi[i] / from.slope[i]).ln_1p() / u[i];
                meets_limit = u[i].below(0.0) & room.le(reach);
                reach = V::select(meets_limit, room, reach);
            }
        }
        for i in 0..3 {
            phi[i] = match self.motions[i] {
                Motion::Held => phi[i],
                Motion::Linear => from.slope[i].mul_add(reach * u[i], phi[i]),
                Motion::Log => phi[i] * (reach * u[i]).exp(),
                Motion::Limit => from.slope[i]
                    .mul_add((reach * u[i]).exp_m1(), phi[i])
                    .max(V::splat(0.0))
                    .except(meets_limit, 0.0),
            };
        }
        phi
    }

    /// A lane stops early once its next step would land on the `earlier` summit.
    #[inline(always)]
    fn climb<V: Lanes>(
        &self,
        tile: &Tile,
        start: [V; 3],
        units: [V; 3],
        weight: V,
        is_exact: V::Mask,
        earlier: Option<&Summit<V>>,
    ) -> Summit<V> {
        let (zero, one) = (V::splat(0.0), V::splat(1.0));
        let (mut here, mut radius, mut steps) = (self.evaluate(tile, start, units), one, 0);
        loop {
            let step = self.feasible_step(&here, weight);
            let (mut length, mut rise, mut miss) = (zero, zero, zero);
            for i in 0..3 {
                (length, rise) =
                    (step.u[i].magnitude().max(length), step.u[i].mul_add(here.gradient[i], rise));
                if let Some(earlier) = earlier.filter(|_| self.motions[i] != Motion::Held) {
                    miss = ((earlier.phi[i] - here.phi[i]) / here.slope[i] - step.u[i]).magnitude().max(miss);
                }
            }
            let is_known =
                step.is_regular & length.below(0.3) & miss.below(if earlier.is_some() { 0.1 } else { 0.0 });
            let arrived = step.is_regular & (is_exact | length.below(10.0 * FINAL_STEP));
            let mut is_live = !(arrived | is_known | is_exact)
                & here.value.is_finite()
                & rise.is_finite()
                & radius.above(1e-3);
            earlier.inspect(|earlier| is_live = is_live & earlier.arrived);
            if !is_live.any() || steps == MOST_STEPS {
                let ([l10, l20, l21], [d0, d1, d2]) = (step.lower, step.inverse_pivots);
                let far = l10 * l21 - l20;
                let variances = [d0 + l10 * l10 * d1 + far * far * d2, d1 + l21 * l21 * d2, d2];
                let (mut phi, mut stderr) =
                    (if is_exact.all() { start } else { self.moved(&here, step.u, one) }, variances);
                for i in 0..3 {
                    (phi[i], stderr[i]) =
                        (V::select(is_exact, start[i], phi[i]), variances[i].root() * here.slope[i]);
                }
                let value =
                    (here.value + (rise * 0.5).except(is_exact, 0.0)).except(is_known, f64::NEG_INFINITY);
                return Summit { phi, stderr, value, arrived: (arrived | is_known) & rise.is_finite() };
            }
            let reach = (radius / length).min(one);
            let mut trial = self.moved(&here, step.u, reach);
            for i in 0..3 {
                trial[i] = V::select(is_live, trial[i], here.phi[i]);
            }
            let next = self.evaluate(tile, trial, units);
            let gains = is_live & (here.value - (here.value.magnitude() + weight) * 1e-14).le(next.value);
            let resized = V::select(
                gains,
                (reach * length * 2.0).max(radius).min(V::splat(3.0)),
                reach * length * 0.25,
            );
            (radius, steps) = (V::select(is_live, resized, radius), steps + 1);
            here.value = V::select(gains, next.value, here.value);
            for i in 0..3 {
                here.phi[i] = V::select(gains, next.phi[i], here.phi[i]);
                here.slope[i] = V::select(gains, next.slope[i], here.slope[i]);
                here.gradient[i] = V::select(gains, next.gradient[i], here.gradient[i]);
                for j in 0..3 {
                    here.information[i][j] = V::select(gains, next.information[i][j], here.information[i][j]);
                }
            }
        }
    }
}

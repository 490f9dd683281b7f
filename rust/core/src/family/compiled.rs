//! Turns a family's formulas into loops over blocks of rows.

use super::{
    Algebraic, Calculus, Event, Family, Glance, Kernel, Kind, Known, Link, Param, Query, Seed, Spec, Starts,
    Taylor, TwoRows, jet_part,
};
use crate::data::Operand;
use crate::simd::{Jet, Lanes, MAX_WIDTH, Mask, Over, Real, Scalar, with_pairs};
use crate::special::log1mexp;
use std::sync::Arc;

struct Compiled<F, const N: usize> {
    family: F,
    spec: Spec,
    /// The parameter that kernels take as a reciprocal.
    limit: Option<usize>,
}

pub(super) fn compile<F: Family<N>, const N: usize>(family: F) -> Arc<dyn Kernel> {
    let params = family.params().into_iter().map(|(name, kind)| Param { name: name.into(), kind }).collect();
    let spec = Spec {
        name: F::NAME.into(),
        params,
        support: F::SUPPORT,
        statistic: F::STATISTIC,
        redescending: F::REDESCENDING,
    };
    Arc::new(Compiled { family, limit: spec.position(|kind| kind == Kind::Limit), spec })
}

/// The compiler files a method under the module of its `Self`. Loops that run inside this one belong to their
/// family's module, so that the families are optimised in parallel.
trait Home {
    #[inline(never)]
    fn host<R>(&self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

impl<F> Home for F {}

macro_rules! in_pairs {
    ($family:expr, $lanes:ident => $body:expr) => {
        $family.host(
            #[inline(always)]
            || with_pairs!($lanes => $body),
        )
    };
}

/// Where a loop's numbers come from and where its results go.
trait Sink<V: Lanes> {
    type Number: Over<V>;
    /// Whether the parameters' first vector serves for all rows.
    fn repeats_parameters(&self) -> bool {
        false
    }
    fn parameter(&self, index: usize, value: V) -> Self::Number;
    fn put(&mut self, at: usize, term: Self::Number);
}

impl<V: Lanes> Sink<V> for &mut [f64] {
    type Number = V;
    #[inline(always)]
    fn parameter(&self, _index: usize, value: V) -> V {
        value
    }
    #[inline(always)]
    fn put(&mut self, at: usize, term: V) {
        term.store_at(self, at);
    }
}

/// What becomes of the rows' jets.
enum Outlet<'a> {
    Sum(&'a mut Taylor),
    Lanes(&'a mut [f64]),
    Rows(&'a mut [f64]),
}

#[inline(always)]
fn store_parts<V: Lanes, const N: usize>(jet: Jet<V, N>, out: &mut [f64], at: usize) {
    let stride = out.len() / 10;
    jet.value.store(&mut out[at..]);
    for i in 0..N {
        jet.gradient[i].store(&mut out[jet_part(i, None) * stride + at..]);
        for j in 0..N {
            if j <= i {
                jet.hessian[i][j].store(&mut out[jet_part(i, Some(j)) * stride + at..]);
            }
        }
    }
}

struct Accumulator<'a, V, const N: usize> {
    sum: Jet<V, N>,
    outlet: Outlet<'a>,
    seeds: &'a [Seed],
    weights: Option<&'a [f64]>,
    len: usize,
}

impl<V: Lanes, const N: usize> Sink<V> for Accumulator<'_, V, N> {
    type Number = Jet<V, N>;
    #[inline(always)]
    fn repeats_parameters(&self) -> bool {
        matches!(self.outlet, Outlet::Lanes(_))
    }
    #[inline(always)]
    fn parameter(&self, index: usize, value: V) -> Jet<V, N> {
        if index >= N {
            return Jet::constant(value);
        }
        let Seed { first, second, link } = self.seeds[index];
        let (first, second) = match link {
            None => (V::splat(first), V::splat(second)),
            Some(Link::Log) => (value, value),
            Some(Link::NegativeLog) => (-value, value),
            Some(Link::Logit) => (value * (-value + 1.0), value * (-value + 1.0) * (value * -2.0 + 1.0)),
        };
        Jet::seeded(value, index, first, second)
    }
    #[inline(always)]
    fn put(&mut self, at: usize, term: Jet<V, N>) {
        let weight = match self.weights {
            Some(weights) => V::load_or(weights, at, 0.0),
            None if at + V::WIDTH <= self.len => V::splat(1.0),
            None => V::load_or(&[1.0; MAX_WIDTH][..self.len - at], 0, 0.0),
        };
        let absent = weight.equals(0.0);
        let term = if absent.any() { term.except(absent, 0.0) } else { term };
        self.sum = self.sum.plus_weighted(term, weight);
        if let Outlet::Rows(out) = &mut self.outlet {
            store_parts(term.scaled(weight), out, at);
        }
    }
}

impl<F: Family<N>, const N: usize> Compiled<F, N> {
    /// One copy of the loops serves every outlet, which halves the time to compile them.
    #[inline(never)]
    fn differentiate(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>, outlet: Outlet) {
        in_pairs!(self.family, V => {
            let mut sink = Accumulator { sum: Jet::<V, N>::splat(0.0), outlet, seeds, weights, len: query.len };
            self.run(query, &mut sink);
            match sink.outlet {
                Outlet::Sum(taylor) => *taylor = Taylor::of_jet(&sink.sum, self.spec.params.len()),
                Outlet::Lanes(out) => store_parts(sink.sum, out, 0),
                Outlet::Rows(_) => {}
            }
        });
    }

    /// Shared parameters are prepared once for the block, and per-row ones once for each vector.
    #[inline(always)]
    fn run<V: Lanes, S: Sink<V>>(&self, query: &Query, sink: &mut S) {
        let run = if sink.repeats_parameters() || query.params.iter().all(|param| param.is_shared()) {
            query.len.max(1)
        } else {
            V::WIDTH
        };
        for start in (0..query.len).step_by(run) {
            let mut theta = [S::Number::splat(1.0); 3];
            for index in 0..3 {
                if let Some(param) = query.params.get(index) {
                    let value = param.load::<V>(start);
                    theta[index] =
                        sink.parameter(index, if self.limit == Some(index) { value.recip() } else { value });
                }
            }
            let p = self.family.prepare(theta);
            let (mut at, end) = (start, query.len.min(start + run));
            match query.event {
                Event::Equal => {
                    let x = query.x;
                    while at < end {
                        sink.put(at, Self::density(&p, x.load::<V>(at)));
                        at += V::WIDTH;
                    }
                }
                Event::Summarised(spread) if F::STATISTIC.is_some() => {
                    let term = F::log_density(&p, query.x.load::<V>(start));
                    let cost = F::spread_cost(
                        &p,
                        query.x.load::<V>(start),
                        [spread[0].load(start), spread[1].load(start)],
                    );
                    let term = (term - cost).except(!cost.below(f64::INFINITY), f64::NEG_INFINITY);
                    (start..end).step_by(V::WIDTH).for_each(
                        #[inline(always)]
                        |at| sink.put(at, term),
                    );
                }
                _ => {
                    while at < end {
                        sink.put(at, Self::probability(&p, query.event, query.x.load::<V>(at), at));
                        at += V::WIDTH;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn density<X: Real, T: Over<X>>(p: &F::Prepared<T>, x: X) -> T {
        let (term, inside) = (F::log_density(p, x), F::SUPPORT.covers(x.value()));
        if inside.all() {
            term
        } else {
            term.except(!inside, f64::NEG_INFINITY).except(x.value().is_nan(), f64::NAN)
        }
    }

    #[inline(always)]
    fn tail<V: Lanes, T: Over<V>>(p: &F::Prepared<T>, x: V, upper: bool) -> T {
        let [low, high] = F::SUPPORT.ends();
        let (x, before) =
            if F::SUPPORT.is_discrete() { (x.floor(), x.below(low)) } else { (x, x.le(V::splat(low))) };
        let past = V::splat(high).le(x);
        let special = before | past | x.is_nan();
        let term = F::log_tail(p, x.except(special, if F::SUPPORT.is_discrete() { low } else { 0.5 }), upper);
        if !special.any() {
            return term;
        }
        let (empty, certain) = if upper { (past, before) } else { (before, past) };
        term.except(empty, f64::NEG_INFINITY).except(certain, 0.0).except(x.is_nan(), f64::NAN)
    }

    /// An interval is a difference of lower tails, or of upper tails where those are the small ones. One loop
    /// makes every call to `tail`, so that it is compiled once.
    #[inline(always)]
    fn probability<V: Lanes, T: Over<V>>(p: &F::Prepared<T>, event: Event, x: V, at: usize) -> T {
        let (mut upper, end) = match event {
            Event::Between(end) => (false, Some(end.load::<V>(at))),
            _ => (matches!(event, Event::Above), None),
        };
        let (mut inner, mut result) = (None::<T>, T::splat(0.0));
        let (mut in_upper_half, mut log_ratio) = (x.is_nan(), x);
        loop {
            let point = if upper == inner.is_some() { x } else { end.unwrap_or(x) };
            let tail = Self::tail(p, point, upper);
            if end.is_none() {
                return tail;
            }
            let Some(removed) = inner.take() else {
                inner = Some(tail);
                continue;
            };
            let difference = tail + log1mexp(removed - tail);
            let difference = T::select(removed.equals(f64::NEG_INFINITY), tail, difference);
            let gap = (tail - removed).value();
            if upper {
                (result, log_ratio) =
                    (T::select(in_upper_half, difference, result), V::select(in_upper_half, gap, log_ratio));
                break;
            }
            (result, log_ratio, in_upper_half, upper) =
                (difference, gap, in_upper_half | removed.above(-0.1), true);
            if !in_upper_half.any() {
                break;
            }
        }
        // Where the two tails nearly cancel, the density is level across the interval.
        let end = end.unwrap_or(x);
        let is_narrow = log_ratio.below(1e-6) & x.lt(end) & (end - x).is_finite();
        if F::SUPPORT.is_discrete() || N == 0 || !is_narrow.any() {
            return result;
        }
        T::select(is_narrow, Self::density::<V, T>(p, (x + end) * 0.5) + (end - x).ln(), result)
    }
}

impl<F: Family<N>, const N: usize> Kernel for Compiled<F, N> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn values(&self, query: &Query, out: &mut [f64]) {
        in_pairs!(self.family, V => self.run::<V, _>(query, &mut &mut out[..query.len]));
    }

    fn quantiles(&self, params: &[Operand], q: Operand, upper: bool, out: &mut [f64]) -> bool {
        let params: [Operand; 3] = std::array::from_fn(|i| *params.get(i).unwrap_or(&Operand::Shared(1.0)));
        in_pairs!(self.family, V => {
            for at in (0..out.len()).step_by(V::WIDTH) {
                let theta = [params[0].load::<V>(at), params[1].load(at), params[2].load(at)];
                let Some(x) = self.family.quantile(theta, q.load(at), upper) else { return false };
                x.store_at(out, at);
            }
            true
        })
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        self.family.starts(data, known)
    }

    fn two_rows(&self, data: &Glance) -> Option<TwoRows> {
        self.family.two_rows(data)
    }

    fn calculus(&self) -> Option<&dyn Calculus> {
        Some(self)
    }

    fn sum(&self, theta: &[f64], x: &[f64]) -> Option<f64> {
        self.family.sum(theta, x)
    }

    fn algebraic(&self, theta: &[f64]) -> Option<Algebraic> {
        self.family.algebraic(theta)
    }
}

impl<F: Family<N>, const N: usize> Calculus for Compiled<F, N> {
    fn taylor(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>) -> Taylor {
        let mut taylor = Taylor::zero(0);
        self.differentiate(query, seeds, weights, Outlet::Sum(&mut taylor));
        taylor
    }

    fn by_lane(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>, out: &mut [f64]) {
        self.differentiate(query, seeds, weights, Outlet::Lanes(out));
    }

    fn by_row(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>, out: &mut [f64]) {
        self.differentiate(query, seeds, weights, Outlet::Rows(out));
    }

    fn along_x(&self, theta: &[f64], x: f64, seed: Seed) -> [f64; 3] {
        let mut known = [Jet::<Scalar, 1>::splat(1.0); 3];
        for (index, &value) in theta.iter().enumerate() {
            known[index] = Jet::splat(if self.limit == Some(index) { 1.0 / value } else { value });
        }
        let x = Jet {
            value: Scalar::splat(x),
            gradient: [Scalar::splat(seed.first)],
            hessian: [[Scalar::splat(seed.second)]],
        };
        let jet = Self::density(&self.family.prepare(known), x);
        [jet.value, jet.gradient[0], jet.hessian[0][0]].map(Scalar::first)
    }
}

//! The boundary where generics stop: solvers call a `Kernel` once for each block of rows.

use super::{Family, Glance, Kind, Known, Param, Spec, Starts, Theta};
use crate::data::Operand;
use crate::simd::{Jet, Lanes, Mask, Over, Real, Scalar, with_lanes};
use crate::special::log1mexp;
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// What is known about each row.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// X = x.
    Equal,
    /// x is the point of a summary with this spread.
    Summarised([f64; 2]),
    /// X ≤ x.
    AtMost,
    /// X > x.
    Above,
    /// x < X ≤ the operand.
    Between(Operand<'a>),
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub event: Event<'a>,
    pub x: Operand<'a>,
    pub params: &'a [Operand<'a>],
    pub len: usize,
}

/// The first two derivatives of a parameter along its solver coordinate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seed {
    pub first: f64,
    pub second: f64,
}

/// A value with its gradient and its Hessian (square, row-major).
#[derive(Clone, Debug)]
pub struct Taylor {
    pub value: f64,
    pub gradient: Theta,
    pub hessian: SmallVec<[f64; 9]>,
}

impl Taylor {
    pub fn zero(size: usize) -> Self {
        Self { value: 0.0, gradient: smallvec![0.0; size], hessian: smallvec![0.0; size * size] }
    }

    pub fn add(&mut self, factor: f64, other: &Self) {
        self.value += factor * other.value;
        self.gradient.iter_mut().zip(&other.gradient).for_each(|(a, b)| *a += factor * b);
        self.hessian.iter_mut().zip(&other.hessian).for_each(|(a, b)| *a += factor * b);
    }
}

/// ln f(x) = ln f(loc) − power · ln(1 + ((x − loc) / width)²).
pub struct Algebraic {
    pub loc: f64,
    pub width: f64,
    pub power: f64,
}

pub trait Kernel: Send + Sync {
    fn spec(&self) -> &Spec;

    /// The log-density or log-probability of each row.
    fn values(&self, query: &Query, out: &mut [f64]);

    fn starts(&self, data: &Glance, known: &Known) -> Starts;

    /// The kernel's derivatives. Without them it is differenced numerically, and kept on the calling thread.
    fn calculus(&self) -> Option<&dyn Calculus> {
        None
    }

    fn algebraic(&self, _theta: &[f64]) -> Option<Algebraic> {
        None
    }
}

pub trait Calculus: Sync {
    /// The weighted sum of `values`, differentiated along `seeds`.
    fn taylor(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>) -> Taylor;

    /// The log-density and its two derivatives along a seed of x: the family as a prior.
    fn along_x(&self, theta: &[f64], x: f64, seed: Seed) -> [f64; 3];
}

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

/// Where a loop's numbers come from and where its results go.
trait Sink<V: Lanes> {
    type Number: Over<V>;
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

struct Accumulator<'a, V, const N: usize> {
    sum: Jet<V, N>,
    seeds: &'a [Seed],
    weights: Option<&'a [f64]>,
    len: usize,
}

impl<V: Lanes, const N: usize> Sink<V> for Accumulator<'_, V, N> {
    type Number = Jet<V, N>;
    #[inline(always)]
    fn parameter(&self, index: usize, value: V) -> Jet<V, N> {
        let mut jet = Jet::constant(value);
        if index < N {
            jet.gradient[index] = V::splat(self.seeds[index].first);
            jet.hessian[index][index] = V::splat(self.seeds[index].second);
        }
        jet
    }
    #[inline(always)]
    fn put(&mut self, at: usize, term: Jet<V, N>) {
        let weight = match self.weights {
            Some(weights) => V::load_or(weights, at, 0.0),
            None if at + V::WIDTH <= self.len => V::splat(1.0),
            None => V::load_or(&[1.0; 8][..self.len - at], 0, 0.0),
        };
        let absent = weight.equals(0.0);
        self.sum = self.sum.plus_weighted(if absent.any() { term.except(absent, 0.0) } else { term }, weight);
    }
}

impl<F: Family<N>, const N: usize> Compiled<F, N> {
    /// Shared parameters are prepared once for the block, and per-row ones once for each vector.
    #[inline(always)]
    fn run<V: Lanes, S: Sink<V>>(&self, query: &Query, sink: &mut S) {
        let run =
            if query.params.iter().all(|param| param.is_shared()) { query.len.max(1) } else { V::WIDTH };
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
                    while at < end {
                        sink.put(at, Self::density(&p, query.x.load::<V>(at)));
                        at += V::WIDTH;
                    }
                }
                Event::Summarised(spread) if F::STATISTIC.is_some() => {
                    let term = F::log_density(&p, query.x.load::<V>(start));
                    let cost = F::spread_cost(&p, query.x.load::<V>(start), spread);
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
        with_lanes!(V => self.run::<V, _>(query, &mut &mut out[..query.len]));
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        self.family.starts(data, known)
    }

    fn calculus(&self) -> Option<&dyn Calculus> {
        Some(self)
    }

    fn algebraic(&self, theta: &[f64]) -> Option<Algebraic> {
        self.family.algebraic(theta)
    }
}

impl<F: Family<N>, const N: usize> Calculus for Compiled<F, N> {
    fn taylor(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>) -> Taylor {
        let size = self.spec.params.len();
        let mut taylor = Taylor::zero(size);
        with_lanes!(V => {
            let mut sink = Accumulator { sum: Jet::<V, N>::splat(0.0), seeds, weights, len: query.len };
            self.run(query, &mut sink);
            taylor.value = sink.sum.value.sum();
            for i in 0..N {
                taylor.gradient[i] = sink.sum.gradient[i].sum();
                for j in 0..=i {
                    let entry = sink.sum.hessian[i][j].sum();
                    (taylor.hessian[i * size + j], taylor.hessian[j * size + i]) = (entry, entry);
                }
            }
        });
        taylor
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

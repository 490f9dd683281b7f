//! Loops over slices that several layers share.

use super::{Lanes, Real, prefetch, with_lanes};

/// The position of one vector in an unrolled loop. Vectors in a `WHOLE` group share one bounds check.
#[derive(Clone, Copy)]
pub struct At<const WHOLE: bool> {
    pub start: usize,
    pub way: usize,
}

impl<const WHOLE: bool> At<WHOLE> {
    #[inline(always)]
    pub fn load<V: Lanes>(self, from: &[f64], fill: f64) -> V {
        if WHOLE {
            V::load(&from[self.start..self.start + 4 * V::WIDTH][self.way * V::WIDTH..])
        } else {
            V::load_or(from, self.start, fill)
        }
    }

    #[inline(always)]
    pub fn store<V: Lanes>(self, value: V, to: &mut [f64]) {
        if WHOLE {
            value.store(&mut to[self.start..self.start + 4 * V::WIDTH][self.way * V::WIDTH..])
        } else {
            value.store_at(to, self.start)
        }
    }
}

/// Runs `$body` at each vector in `0..$len`, with `$way` cycling through `0..4` so that accumulators do not
/// wait for each other. The last vector may be partial.
macro_rules! unrolled {
    ($lanes:ty, $len:expr, |$at:ident, $way:ident| $body:expr) => {{
        let (len, mut start) = ($len, 0);
        while start + 4 * <$lanes>::WIDTH <= len {
            $crate::simd::slices::unrolled!(@each start, |$at, $way| $body, 0 1 2 3);
            start += 4 * <$lanes>::WIDTH;
        }
        while start < len {
            let ($at, $way) = ($crate::simd::slices::At::<false> { start, way: 0 }, 0);
            $body;
            start += <$lanes>::WIDTH;
        }
    }};
    (@each $start:ident, |$at:ident, $way:ident| $body:expr, $($index:literal)*) => {$({
        let ($at, $way) = ($crate::simd::slices::At::<true> { start: $start, way: $index }, $index);
        $body;
    })*};
}
pub(crate) use unrolled;

#[inline(always)]
pub fn total<V: Lanes>(parts: [V; 4]) -> f64 {
    ((parts[0] + parts[1]) + (parts[2] + parts[3])).sum()
}

/// Σ wᵢ vᵢ, in which a zero weight cancels an infinite or NaN value. No weights means ones.
pub fn weighted_sum(values: &[f64], weights: Option<&[f64]>) -> f64 {
    with_lanes!(V => {
        let mut sums = [V::splat(0.0); 4];
        match weights {
            None => unrolled!(V, values.len(), |at, way| sums[way] = sums[way] + at.load::<V>(values, 0.0)),
            Some(weights) => unrolled!(V, values.len(), |at, way| {
                let weight = at.load::<V>(&weights[..values.len()], 0.0);
                sums[way] = at.load::<V>(values, 0.0).except(weight.equals(0.0), 0.0).mul_add(weight, sums[way]);
            }),
        }
        total(sums)
    })
}

#[inline(always)]
pub fn dot<V: Lanes>(a: &[f64], b: &[f64]) -> f64 {
    let (b, mut sums) = (&b[..a.len()], [V::splat(0.0); 4]);
    unrolled!(V, a.len(), |at, way| {
        sums[way] = at.load::<V>(a, 0.0).mul_add(at.load::<V>(b, 0.0), sums[way]);
    });
    total(sums)
}

/// The lane-wise dot products of four lines with `J` lines, over `len` values.
#[inline(always)]
pub fn products<V: Lanes, const J: usize>(mut a: [&[f64]; 4], mut b: [&[f64]; J], len: usize) -> [[V; J]; 4] {
    (0..4).for_each(|i| a[i] = &a[i][..len]);
    (0..J).for_each(|j| b[j] = &b[j][..len]);
    let (mut sums, mut at) = ([[V::splat(0.0); J]; 4], 0);
    while at + V::WIDTH <= len {
        for i in 0..4 {
            for j in 0..J {
                sums[i][j] =
                    V::load(&a[i][at..at + V::WIDTH]).mul_add(V::load(&b[j][at..at + V::WIDTH]), sums[i][j]);
            }
        }
        at += V::WIDTH;
    }
    sums
}

/// `to += factor · from`.
pub fn add_scaled(to: &mut [f64], factor: f64, from: &[f64]) {
    with_lanes!(V => {
        for (sum, term) in to.iter_mut().zip(from) {
            *sum += factor * term;
        }
    })
}

/// Replaces each value of a slice with `$body`, in which `$x` holds lanes of type `$lanes`.
macro_rules! map_lanes {
    ($values:expr, |$x:ident: $lanes:ident| $body:expr) => {{
        let values: &mut [f64] = $values;
        $crate::simd::with_lanes!($lanes => {
            for at in (0..values.len()).step_by($lanes::WIDTH) {
                let $x = $lanes::load_or(values, at, 1.0);
                $body.store_at(values, at);
            }
        })
    }};
}
pub(crate) use map_lanes;

#[derive(Clone, Copy, Debug)]
pub enum Elementary {
    Exp,
    Log,
    Log1p,
    Expm1,
}

/// Replaces each value with `function` of it.
pub fn map(function: Elementary, values: &mut [f64]) {
    match function {
        Elementary::Exp => map_lanes!(values, |x: V| x.exp()),
        Elementary::Log => map_lanes!(values, |x: V| x.ln()),
        Elementary::Log1p => map_lanes!(values, |x: V| x.ln_1p()),
        Elementary::Expm1 => map_lanes!(values, |x: V| x.exp_m1()),
    }
}

/// `out[i] = table[keys[i] − first]`, for whole keys that lie within the table.
pub fn look_up(table: &[f64], keys: &[f64], first: f64, out: &mut [f64]) {
    with_lanes!(V => {
        for (entry, key) in out.iter_mut().zip(keys) {
            *entry = table[small_index(key - first).min(table.len() - 1)];
        }
    })
}

/// A whole number below 2³² as an index. Adding 2⁵² moves it to the low bits, which is faster than a cast.
#[inline(always)]
pub fn small_index(whole: f64) -> usize {
    (whole + (1u64 << 52) as f64).to_bits() as u32 as usize
}

/// Copies `rows` × `columns` values from lines `from_stride` apart into their transpose. `rows` is a multiple
/// of 8, and each is read up to a multiple of 8 columns.
pub fn transpose(
    from: &[f64],
    from_stride: usize,
    [rows, columns]: [usize; 2],
    to: &mut [f64],
    to_stride: usize,
) {
    // The processor's own prefetcher does not follow eight rows at once.
    let ahead = from.as_ptr().addr() + (64 * from_stride).max(4096);
    with_lanes!(V => {
        for top in (0..rows).step_by(V::WIDTH) {
            for left in (0..columns).step_by(V::WIDTH) {
                let mut lines = [V::splat(0.0); 8];
                for i in 0..V::WIDTH {
                    let at = (top + i) * from_stride + left;
                    lines[i] = V::load(&from[at..at + V::WIDTH]);
                    if left % 8 == 0 {
                        prefetch(ahead + 8 * at);
                    }
                }
                for _ in 0..V::WIDTH.ilog2() {
                    let before = lines;
                    for i in 0..V::WIDTH / 2 {
                        (lines[2 * i], lines[2 * i + 1]) = before[i].interleave(before[i + V::WIDTH / 2]);
                    }
                }
                for i in 0..V::WIDTH {
                    if left + i < columns {
                        let at = (left + i) * to_stride + top;
                        lines[i].store(&mut to[at..at + V::WIDTH]);
                    }
                }
            }
        }
    })
}

/// `out = matrix · factors + shift`, for a row-major matrix that may go on past these rows.
pub fn row_dots(matrix: &[f64], factors: &[f64], shift: f64, out: &mut [f64]) {
    let d = factors.len();
    with_lanes!(V => {
        // The last vector of a row reads on into the next one.
        let whole = (d - 1) / V::WIDTH * V::WIDTH;
        let (last, is_past) = (V::load_or(factors, whole, 0.0), V::load_or(&[1.0; 8][..d - whole], 0, 0.0).equals(0.0));
        let (span, mut padded) = ((V::WIDTH - 1) * d + whole + V::WIDTH, Vec::new());
        for top in (0..out.len()).step_by(V::WIDTH) {
            let rows = matrix.get(top * d..top * d + span).unwrap_or_else(|| {
                padded = matrix[top * d..].to_vec();
                padded.resize(span, 0.0);
                &padded
            });
            (0..span.min(512)).step_by(8).for_each(|at| prefetch(rows.as_ptr().addr() + 8 * (at + span.max(512))));
            let mut sums = [V::splat(0.0); 8];
            for i in 0..V::WIDTH {
                sums[i] = V::load(&rows[i * d + whole..]).except(is_past, 0.0) * last;
            }
            for left in (0..whole).step_by(V::WIDTH) {
                for i in 0..V::WIDTH {
                    sums[i] = V::load(&rows[i * d + left..]).mul_add(V::load(&factors[left..]), sums[i]);
                }
            }
            for half in [4, 2, 1] {
                for i in 0..if half < V::WIDTH { half } else { 0 } {
                    let (low, high) = sums[i].interleave(sums[i + half]);
                    sums[i] = low + high;
                }
            }
            (sums[0] + shift).store_at(out, top);
        }
    })
}

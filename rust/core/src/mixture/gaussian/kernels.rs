//! The Gaussian E-step and moments on one block, with rows across lanes and sums tiled into registers.

use crate::data::{Lines, rows_where};
use crate::mixture::block::TILE;
use crate::simd::slices::{products, total, unrolled, weighted_sum};
use crate::simd::{Lanes, Mask};

/// Row vectors, and outputs, that one register tile holds.
pub const WAYS: usize = 4;

/// Subtracts half of each squared distance from the logs. An infinite cell can give NaN, which counts as far.
#[inline(always)]
fn finish<V: Lanes, const R: usize>(squares: [V; R], log_norm: f64, logs: &mut [f64]) {
    for way in 0..R {
        let logs = &mut logs[way * V::WIDTH..];
        squares[way]
            .min(V::splat(f64::INFINITY))
            .mul_add(V::splat(-0.5), V::load(logs) + log_norm)
            .store(logs);
    }
}

/// Full covariance in a few dimensions, all in registers. `whitener` is as in `full_logs`.
#[inline(always)]
pub fn small_logs<V: Lanes, const D: usize>(
    x: [&[f64]; D],
    mean: &[f64],
    whitener: &[f64],
    log_norm: f64,
    logs: &mut [f64],
) {
    let (mut centre, mut factor) = ([V::splat(0.0); D], [[V::splat(0.0); D]; D]);
    for j in 0..D {
        centre[j] = V::splat(mean[j]);
        for i in 0..D {
            factor[j][i] = V::splat(whitener[(i / WAYS * D + j) * WAYS + i % WAYS]);
        }
    }
    for (at, logs) in (0..).step_by(V::WIDTH).zip(logs.chunks_exact_mut(V::WIDTH)) {
        let (mut centred, mut square) = (centre, V::splat(0.0));
        for i in 0..D {
            centred[i] = V::load(&x[i][at..]) - centre[i];
            let mut z = centred[0] * factor[0][i];
            for j in 1..D {
                z = if j <= i { centred[j].mul_add(factor[j][i], z) } else { z };
            }
            square = z.mul_add(z, square);
        }
        finish([square], log_norm, logs);
    }
}

/// Full covariance in any dimension. `whitener` holds L⁻ᵀ in panels of `WAYS` columns, each d rows long.
#[inline(always)]
pub fn full_logs<V: Lanes, const R: usize>(
    cells: &Lines,
    columns: &[usize],
    mean: &[f64],
    whitener: &[f64],
    log_norm: f64,
    work: &mut [f64],
    logs: &mut [f64],
) {
    let (d, rows) = (columns.len(), R * V::WIDTH);
    for (start, logs) in (0..).step_by(TILE).zip(logs.as_chunks_mut::<TILE>().0) {
        // Each `R` vectors of rows get their centred columns end to end.
        for (j, (&column, &mean)) in columns.iter().zip(mean).enumerate() {
            let (x, work) = (&cells[column][start..start + TILE], &mut work[j * rows..]);
            for part in 0..TILE / rows {
                let centred = &mut work[part * d * rows..][..rows];
                for at in (0..rows).step_by(V::WIDTH) {
                    (V::load(&x[part * rows + at..]) - mean).store(&mut centred[at..]);
                }
            }
        }
        for (work, logs) in work.chunks_exact(d * rows).zip(logs.chunks_exact_mut(rows)) {
            let mut squares = [V::splat(0.0); R];
            for (panel, factors) in whitener.chunks_exact(WAYS * d).enumerate() {
                let (mut z, above) = ([[V::splat(0.0); R]; WAYS], WAYS * panel);
                let ((factors, corner), (centred, last)) =
                    (factors.split_at(above * WAYS), work.split_at(above * rows));
                for (factors, centred) in factors.as_chunks::<WAYS>().0.iter().zip(centred.chunks_exact(rows))
                {
                    add_products(&mut z, 0, factors, centred);
                }
                for j in 0..WAYS {
                    if above + j < d {
                        add_products(&mut z, j, &corner[j * WAYS..][..WAYS], &last[j * rows..][..rows]);
                    }
                }
                for way in 0..R {
                    let [a, b, c, d] = [z[0][way], z[1][way], z[2][way], z[3][way]];
                    squares[way] = d.mul_add(d, c.mul_add(c, b.mul_add(b, a.mul_add(a, squares[way]))));
                }
            }
            finish(squares, log_norm, logs);
        }
    }
}

/// Adds one column's part to the outputs from `first` on. The earlier ones' factors are zero.
#[inline(always)]
fn add_products<V: Lanes, const R: usize>(
    z: &mut [[V; R]; WAYS],
    first: usize,
    factors: &[f64],
    centred: &[f64],
) {
    for output in first..WAYS {
        for way in 0..R {
            z[output][way] =
                V::load(&centred[way * V::WIDTH..]).mul_add(V::splat(factors[output]), z[output][way]);
        }
    }
}

/// Diagonal covariance, on the tile of rows from `start`. `terms` holds 1 / σ for each column and then
/// ln(2π σ²), which a missing cell does not pay.
#[inline(always)]
pub fn diagonal_logs<V: Lanes, const MISSING: bool>(
    tile: &[f64],
    mean: &[f64],
    terms: &[f64],
    log_norm: f64,
    logs: &mut [f64],
) {
    for part in (0..TILE).step_by(WAYS * V::WIDTH) {
        let mut squares = [V::splat(0.0); WAYS];
        for (((x, &mean), &inverse), &cost) in
            tile.as_chunks::<TILE>().0.iter().zip(mean).zip(terms).zip(&terms[mean.len()..])
        {
            for way in 0..WAYS {
                let x = V::load(&x[part + way * V::WIDTH..]);
                let z = (x - mean) * inverse;
                squares[way] = if MISSING {
                    V::select(x.is_nan(), squares[way], z.mul_add(z, squares[way] + cost))
                } else {
                    z.mul_add(z, squares[way])
                };
            }
        }
        finish(squares, if MISSING { 0.0 } else { log_norm }, &mut logs[part..]);
    }
}

/// One member's moments about a centre: each column's weight, Σ r c, and Σ r c cᵀ (lower triangle) or its
/// diagonal.
pub struct Moments<'a> {
    pub weights: &'a mut [f64],
    pub first: &'a mut [f64],
    pub second: &'a mut [f64],
}

/// Full covariance in a few dimensions, in as many sweeps as keep the sums in registers.
#[inline(always)]
pub fn small_moments<V: Lanes, const D: usize>(
    x: [&[f64]; D],
    centre: &[f64],
    shares: &[f64],
    mut out: Moments,
) {
    if V::WIDTH == 8 {
        sweep::<V, D, 0, 5>(x, centre, shares, &mut out);
        sweep::<V, D, 5, 7>(x, centre, shares, &mut out);
    } else {
        sweep::<V, D, 0, 3>(x, centre, shares, &mut out);
        sweep::<V, D, 3, 5>(x, centre, shares, &mut out);
        sweep::<V, D, 5, 6>(x, centre, shares, &mut out);
        sweep::<V, D, 6, 7>(x, centre, shares, &mut out);
    }
    sweep::<V, D, 7, 8>(x, centre, shares, &mut out);
}

/// The rows of the moments from `FROM` up to `TO`.
#[inline(always)]
fn sweep<V: Lanes, const D: usize, const FROM: usize, const TO: usize>(
    mut x: [&[f64]; D],
    centre: &[f64],
    shares: &[f64],
    out: &mut Moments,
) {
    let Some(last) = shares.len().checked_sub(V::WIDTH).filter(|_| FROM < D) else { return };
    let (mut weight, mut first, mut second) = (V::splat(0.0), [V::splat(0.0); D], [[V::splat(0.0); D]; D]);
    let (centre, end) = (&centre[..D], TO.min(D));
    for column in &mut x {
        *column = &column[..shares.len()];
    }
    let mut at = 0;
    while at <= last {
        let (share, mut centred, mut weighted) = (V::load(&shares[at..at + V::WIDTH]), first, first);
        weight = weight + share;
        for i in FROM..end {
            centred[i] = V::load(&x[i][at..at + V::WIDTH]) - centre[i];
            weighted[i] = centred[i] * share;
            first[i] = first[i] + weighted[i];
        }
        for j in 0..end {
            let other = if j < FROM { V::load(&x[j][at..at + V::WIDTH]) - centre[j] } else { centred[j] };
            for i in FROM..end {
                second[i][j] = if j <= i { weighted[i].mul_add(other, second[i][j]) } else { second[i][j] };
            }
        }
        at += V::WIDTH;
    }
    let second_sums = &mut out.second[..D * D];
    for i in FROM..end {
        out.first[i] += first[i].sum();
        for j in 0..end {
            if j <= i {
                second_sums[i * D + j] += second[i][j].sum();
            }
        }
    }
    if FROM == 0 {
        let weight = weight.sum();
        out.weights.iter_mut().for_each(|sum| *sum += weight);
    }
}

/// Scales the centred rows by √r into `work`, and multiplies that by its transpose. In many dimensions most
/// rows have no share worth counting in a given component, and are skipped.
#[inline(always)]
pub fn full_moments<V: Lanes, const J: usize>(
    cells: &Lines,
    columns: &[usize],
    centre: &[f64],
    shares: &[f64],
    work: &mut Lines,
    out: Moments,
) {
    let d = columns.len();
    let weight = weighted_sum(shares, None);
    let least = least_share::<V>(shares);
    let count = shares.iter().filter(|&&share| share > least).count();
    let is_sparse = count * (d + 24) < shares.len() * d;
    let kept = if is_sparse { rows_where(shares.len(), |row| shares[row] > least) } else { Vec::new() };
    let len = if is_sparse { count.next_multiple_of(V::WIDTH) } else { shares.len() };
    let roots = d.next_multiple_of(WAYS);
    work.reshape(roots + 1, len);
    (d..roots).for_each(|line| work[line].fill(0.0));
    let stride = work.stride;
    let (lines, roots) = work.flat_mut().split_at_mut(roots * stride);
    let copy = |from: &[f64], to: &mut [f64]| {
        to[count..len].fill(0.0);
        to.iter_mut().zip(&kept).for_each(|(to, &row)| *to = from[row]);
    };
    if is_sparse {
        copy(shares, roots)
    } else {
        roots[..len].copy_from_slice(shares)
    }
    for root in roots[..len].chunks_exact_mut(V::WIDTH) {
        V::load(root).root().store(root);
    }
    for (i, line) in lines.chunks_exact_mut(stride).take(d).enumerate() {
        let (x, line, mut first) = (&cells[columns[i]], &mut line[..len], [V::splat(0.0); 4]);
        if is_sparse {
            copy(x, line);
        }
        let (centre, roots) = (V::splat(centre[i]), &roots[..len]);
        unrolled!(V, len, |at, way| {
            let root = at.load::<V>(roots, 0.0);
            let scaled = (at.load::<V>(if is_sparse { line } else { x }, 0.0) - centre) * root;
            first[way] = scaled.mul_add(root, first[way]);
            at.store(scaled, line);
        });
        out.weights[i] += weight;
        out.first[i] += total(first);
    }
    for top in (0..d).step_by(WAYS) {
        for left in (0..d.min(top + WAYS)).step_by(J) {
            let sums = products::<V, J>(
                std::array::from_fn(|i| &lines[(top + i) * stride..]),
                std::array::from_fn(|j| &lines[(left + j) * stride..]),
                len,
            );
            for a in 0..WAYS {
                for b in 0..J {
                    if top + a < d && left + b <= top + a {
                        out.second[(top + a) * d + left + b] += sums[a][b].sum();
                    }
                }
            }
        }
    }
}

/// Appends the start of each vector of rows in which some share is worth counting.
#[inline(always)]
pub fn live_vectors<V: Lanes>(shares: &[f64], starts: &mut Vec<u16>) {
    let (least, first) = (least_share::<V>(shares), starts.len());
    starts.resize(first + shares.len() / V::WIDTH, 0);
    let mut count = first;
    for (at, shares) in (0..).step_by(V::WIDTH).zip(shares.chunks_exact(V::WIDTH)) {
        starts[count] = at;
        count += usize::from(V::load(shares).above(least).any());
    }
    starts.truncate(count);
}

/// A row with a share up to this adds less to a block's moments than their rounding.
#[inline(always)]
fn least_share<V: Lanes>(shares: &[f64]) -> f64 {
    let mut largest = [V::splat(0.0); 4];
    unrolled!(V, shares.len(), |at, way| largest[way] = at.load::<V>(shares, 0.0).max(largest[way]));
    1e-20 * largest[0].max(largest[1]).max(largest[2].max(largest[3])).largest()
}

/// The diagonal moments of the `C` columns from position `from`, over the `live_vectors`.
#[inline(always)]
pub fn diagonal_moments<V: Lanes, const C: usize, const MISSING: bool>(
    x: [&[f64]; C],
    from: usize,
    centre: &[f64],
    (shares, live): (&[f64], &[u16]),
    weight: f64,
    out: &mut Moments,
) {
    let (zeros, mut x) = ([V::splat(0.0); C], x);
    let mut centres = zeros;
    for i in 0..C {
        (centres[i], x[i]) = (V::splat(centre[from + i]), &x[i][..shares.len()]);
    }
    let (mut weights, mut first, mut second) = (zeros, zeros, zeros);
    // A bound that holds anyway lets the compiler drop each column's own check.
    let Some(last) = shares.len().checked_sub(V::WIDTH) else { return };
    for at in live.iter().map(|&at| usize::from(at).min(last)) {
        let shares = &shares[at..at + V::WIDTH];
        for i in 0..C {
            let (mut share, mut centred) = (V::load(shares), V::load(&x[i][at..at + V::WIDTH]) - centres[i]);
            if MISSING {
                (share, centred) =
                    (share.except(centred.is_nan(), 0.0), centred.except(centred.is_nan(), 0.0));
                weights[i] = weights[i] + share;
            }
            let weighted = centred * share;
            (first[i], second[i]) = (first[i] + weighted, weighted.mul_add(centred, second[i]));
        }
    }
    for i in 0..C {
        out.weights[from + i] += if MISSING { weights[i].sum() } else { weight };
        out.first[from + i] += first[i].sum();
        out.second[from + i] += second[i].sum();
    }
}

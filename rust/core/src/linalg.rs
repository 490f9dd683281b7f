//! Dense symmetric matrices, square and row-major.

use crate::simd::slices::{add_scaled, dot, products};
use crate::simd::{Lanes, with_lanes, with_tiles};
use smallvec::SmallVec;

#[inline]
pub fn repeated<const INLINE: usize>(value: f64, count: usize) -> SmallVec<f64, INLINE> {
    std::iter::repeat_n(value, count).collect()
}

#[inline(always)]
pub fn inner(a: &[f64], b: &[f64]) -> f64 {
    if a.len() < 24 { a.iter().zip(b).map(|(x, y)| x * y).sum() } else { long_inner(a, b) }
}

#[inline(never)]
fn long_inner(a: &[f64], b: &[f64]) -> f64 {
    with_lanes!(V => dot::<V>(a, b))
}

/// Overwrites the lower triangle with L, where L Lᵀ = A. Fails if a pivot is at most `least` times its
/// diagonal entry: a test of rank that does not depend on units.
pub fn cholesky(a: &mut [f64], size: usize, least: f64) -> bool {
    factorise(a, size, least, false)
}

/// As `cholesky`, but a row that fails the test counts as spanned by the earlier ones, and gets a column of
/// zeros.
pub fn semidefinite_cholesky(a: &mut [f64], size: usize, least: f64) {
    factorise(a, size, least, true);
}

/// Four columns at a time, whose products with the earlier columns share their loads.
fn factorise(a: &mut [f64], size: usize, least: f64, may_fail: bool) -> bool {
    for left in (0..size).step_by(4) {
        let width = 4.min(size - left);
        let floors: [f64; 4] =
            std::array::from_fn(|j| least * a[(left + j.min(width - 1)) * (size + 1)].abs());
        let done = left / 8 * 8;
        if done > 0 {
            with_tiles!(V, J => subtract_products::<V, J>(a, size, left, done));
        }
        for j in left..left + width {
            let (above, below) = a[..size * size].split_at_mut((j + 1) * size);
            let (own, pivot) = above[j * size + done..].split_at_mut(j - done);
            let square = pivot[0] - own.iter().map(|x| x * x).sum::<f64>();
            let is_regular = square > floors[j - left] && square.is_finite();
            if !(is_regular || may_fail) {
                return false;
            }
            pivot[0] = if is_regular { square.sqrt() } else { 0.0 };
            for row in below.chunks_exact_mut(size) {
                let rest = row[j] - row[done..j].iter().zip(&*own).map(|(x, y)| x * y).sum::<f64>();
                row[j] = if is_regular { rest / pivot[0] } else { 0.0 };
            }
        }
    }
    true
}

/// Takes what the first `done` columns of L account for out of four columns from `left`, on and below the
/// diagonal.
#[inline(always)]
fn subtract_products<V: Lanes, const J: usize>(a: &mut [f64], size: usize, left: usize, done: usize) {
    for top in (left..size).step_by(J) {
        let row = |index: usize| &a[index.min(size - 1) * size..];
        let sums = products::<V, J>(
            std::array::from_fn(|i| row(left + i)),
            std::array::from_fn(|j| row(top + j)),
            done,
        );
        for j in 0..J {
            for i in 0..4 {
                if top + j < size && left + i <= top + j {
                    a[(top + j) * size + left + i] -= sums[i][j].sum();
                }
            }
        }
    }
}

/// Overwrites `b` with A⁻¹ b, given A's Cholesky factor.
pub fn solve(factor: &[f64], b: &mut [f64]) {
    let size = b.len();
    for i in 0..size {
        b[i] = (b[i] - inner(&factor[i * size..][..i], &b[..i])) / factor[i * size + i];
    }
    for i in (0..size).rev() {
        b[i] /= factor[i * size + i];
        let (head, solved) = b.split_at_mut(i);
        head.iter_mut().zip(&factor[i * size..]).for_each(|(entry, l)| *entry -= l * solved[0]);
    }
}

/// Writes L⁻ᵀ, which is upper triangular, given the Cholesky factor L.
pub fn invert_factor(factor: &[f64], size: usize, out: &mut [f64]) {
    for (j, row) in out.chunks_exact_mut(size.max(1)).enumerate() {
        row[..j].fill(0.0);
        row[j] = 1.0 / factor[j * size + j];
        for i in j + 1..size {
            row[i] = -inner(&factor[i * size + j..i * size + i], &row[j..i]) / factor[i * size + i];
        }
    }
}

/// Writes U Uᵀ for an upper-triangular U. For U = L⁻ᵀ that is A⁻¹.
pub fn times_transpose(upper: &[f64], size: usize, out: &mut [f64]) {
    for i in 0..size {
        for j in 0..=i {
            let entry = inner(&upper[i * size + i..(i + 1) * size], &upper[j * size + i..(j + 1) * size]);
            (out[i * size + j], out[j * size + i]) = (entry, entry);
        }
    }
}

/// Overwrites a positive-definite matrix with its inverse, and returns the log-determinant it had.
pub fn invert(a: &mut [f64], size: usize, least: f64) -> Option<f64> {
    if !cholesky(a, size, least) {
        return None;
    }
    let log_determinant = (0..size).map(|i| 2.0 * a[i * size + i].ln()).sum();
    let mut upper: SmallVec<f64, 16> = repeated(0.0, size * size);
    invert_factor(a, size, &mut upper);
    times_transpose(&upper, size, a);
    Some(log_determinant)
}

/// The given rows and columns.
pub fn submatrix(a: &[f64], size: usize, places: &[usize]) -> Vec<f64> {
    let mut part = Vec::with_capacity(places.len().pow(2));
    places.iter().for_each(|&i| part.extend(places.iter().map(|&j| a[i * size + j])));
    part
}

/// `out = A b`.
pub fn apply(a: &[f64], b: &[f64], out: &mut [f64]) {
    out.iter_mut().zip(a.chunks_exact(b.len())).for_each(|(entry, row)| *entry = inner(row, b));
}

/// Writes A B A, for symmetric A and B.
pub fn sandwich(a: &[f64], b: &[f64], size: usize, out: &mut [f64]) {
    let mut half: SmallVec<f64, 16> = repeated(0.0, size);
    for (row, a_row) in out.chunks_exact_mut(size).zip(a.chunks_exact(size)) {
        apply(b, a_row, &mut half);
        apply(a, &half, row);
    }
}

/// Updates the triangle R of a QR factorisation with `len` more rows, by Householder reflections. The rows
/// are given as columns that lie `stride` apart, and are used up.
pub fn absorb_rows(triangle: &mut [f64], size: usize, columns: &mut [f64], stride: usize, len: usize) {
    for j in 0..size {
        let (own, later) = columns[j * stride..].split_at_mut(len);
        let (pivot, below) = (triangle[j * size + j], inner(own, own));
        if below == 0.0 {
            continue;
        }
        let norm = -(pivot * pivot + below).sqrt().copysign(pivot);
        let head = pivot - norm;
        for k in j + 1..size {
            let other = &mut later[(k - j) * stride - len..][..len];
            let share = (head * triangle[j * size + k] + inner(own, other)) / (norm * head);
            triangle[j * size + k] += share * head;
            add_scaled(other, share, own);
        }
        triangle[j * size + j] = norm;
    }
}

/// Jacobi's method, for small matrices. Leaves the eigenvalues on the diagonal of `a`, and the eigenvectors
/// in the rows of `vectors`.
pub fn eigen(a: &mut [f64], size: usize, vectors: &mut [f64]) {
    vectors.fill(0.0);
    (0..size).for_each(|i| vectors[i * size + i] = 1.0);
    for _sweep in 0..30 {
        let mut rotated = false;
        for (p, q) in (0..size).flat_map(|p| (0..p).map(move |q| (p, q))) {
            let (first, second, off) = (a[p * size + p], a[q * size + q], a[p * size + q]);
            if !(off.abs() > 1e-10 * first.abs().sqrt() * second.abs().sqrt()) {
                continue;
            }
            rotated = true;
            let cotangent = (second - first) / (2.0 * off);
            let tangent = cotangent.signum() / (cotangent.abs() + (cotangent * cotangent + 1.0).sqrt());
            let cos = 1.0 / (tangent * tangent + 1.0).sqrt();
            let rotate = |m: &mut [f64], i: usize, j: usize| {
                (m[i], m[j]) = (cos * (m[i] - tangent * m[j]), cos * (m[j] + tangent * m[i]))
            };
            (0..size).for_each(|k| rotate(a, k * size + p, k * size + q));
            (0..size).for_each(|k| rotate(a, p * size + k, q * size + k));
            (0..size).for_each(|k| rotate(vectors, p * size + k, q * size + k));
            (a[p * size + q], a[q * size + p]) = (0.0, 0.0);
        }
        if !rotated {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second-difference matrix: its determinant is 4 and its eigenvalues are 2 and 2 ± √2.
    const A: [f64; 9] = [2.0, -1.0, 0.0, -1.0, 2.0, -1.0, 0.0, -1.0, 2.0];

    #[test]
    fn inverts() {
        let mut a = A;
        assert!((invert(&mut a, 3, 0.0).unwrap() - 4f64.ln()).abs() < 1e-14);
        let want = [0.75, 0.5, 0.25, 0.5, 1.0, 0.5, 0.25, 0.5, 0.75];
        assert!(a.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-14));
    }

    #[test]
    fn finds_eigenvalues() {
        let (mut a, mut vectors) = (A, [0.0; 9]);
        eigen(&mut a, 3, &mut vectors);
        let mut values = [a[0], a[4], a[8]];
        values.sort_by(f64::total_cmp);
        let root = 2f64.sqrt();
        assert!(
            values.iter().zip([2.0 - root, 2.0, 2.0 + root]).all(|(got, want)| (got - want).abs() < 1e-12)
        );
    }
}

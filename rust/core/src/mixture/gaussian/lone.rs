//! The densities of a row or two in many columns, with lanes along the row. A tile would be nearly all padding.

use super::kernels::WAYS;
use super::{Gaussians, Prepared};
use crate::mixture::block::Block;
use crate::simd::slices::{total, unrolled};
use crate::simd::{Lanes, MAX_WIDTH, with_lanes};

const MOST_ROWS: usize = 3;
const FEWEST_COLUMNS: usize = 16;

#[inline(always)]
fn diagonal_square<V: Lanes>(x: &[f64], own: &Prepared) -> f64 {
    let (mean, inverse, mut sums) = (&own.mean[..x.len()], &own.whitener[..x.len()], [V::splat(0.0); 4]);
    unrolled!(V, x.len(), |at, way| {
        let z = (at.load::<V>(x, 0.0) - at.load::<V>(mean, 0.0)) * at.load::<V>(inverse, 0.0);
        sums[way] = z.mul_add(z, sums[way]);
    });
    total(sums)
}

/// `repeated` gets each centred cell once for each output of a panel, and so lies as the panels do.
#[inline(always)]
fn full_square<V: Lanes>(x: &[f64], own: &Prepared, repeated: &mut [f64]) -> f64 {
    for ((copies, x), mean) in repeated.as_chunks_mut::<WAYS>().0.iter_mut().zip(x).zip(own.mean) {
        *copies = [x - mean; WAYS];
    }
    let mut square = 0.0;
    for (panel, factors) in own.whitener.chunks_exact(WAYS * x.len()).enumerate() {
        let (len, mut sums) = (WAYS * x.len().min(WAYS * (panel + 1)), [V::splat(0.0); 4]);
        let (factors, repeated) = (&factors[..len], &repeated[..len]);
        let (factor_steps, cell_steps) =
            (factors.chunks_exact(4 * V::WIDTH), repeated.chunks_exact(4 * V::WIDTH));
        let rest = factor_steps.remainder().iter().zip(cell_steps.remainder());
        for (factors, cells) in factor_steps.zip(cell_steps) {
            for way in 0..4 {
                sums[way] =
                    V::load(&factors[way * V::WIDTH..]).mul_add(V::load(&cells[way * V::WIDTH..]), sums[way]);
            }
        }
        let mut lanes = [0.0; 4 * MAX_WIDTH];
        (0..4).for_each(|way| sums[way].store(&mut lanes[way * V::WIDTH..]));
        lanes.iter_mut().zip(rest).for_each(|(sum, (factor, cell))| *sum += factor * cell);
        for output in 0..WAYS {
            square += lanes[output..4 * V::WIDTH].iter().step_by(WAYS).sum::<f64>().powi(2);
        }
    }
    square
}

impl Gaussians {
    /// Adds the block's log-densities and returns true, if it has few enough rows and no gaps.
    pub(super) fn add_lone_logs(&self, prepared: &[f64], block: &mut Block) -> bool {
        let d = self.d();
        if block.len > MOST_ROWS
            || d < FEWEST_COLUMNS
            || self.columns.iter().any(|&column| block.has_nan[column])
        {
            return false;
        }
        block.work.reshape(1, (1 + WAYS) * d);
        let (x, repeated) = block.work[0].split_at_mut(d);
        for row in 0..block.len {
            x.iter_mut().zip(&self.columns).for_each(|(x, &column)| *x = block.cells[column][row]);
            for (member, own) in self.members.iter().zip(self.unpack(prepared)) {
                let square = with_lanes!(V => match self.is_full() {
                    true => full_square::<V>(x, &own, repeated),
                    false => diagonal_square::<V>(x, &own),
                });
                // An infinite cell can give NaN, which counts as far.
                block.logs[member.component][row] += own.log_norm - 0.5 * square.min(f64::INFINITY);
            }
        }
        true
    }
}

//! How often each count occurs.

use super::{BLOCK, Column};
use crate::parallel::{self, pieces};
use crate::simd::slices::{add_scaled, small_index};
use crate::simd::with_lanes;

/// The distinct values of a column and the weight of each, if all are among the `bins` whole numbers from
/// `first` on.
pub fn histogram(x: &Column, weights: Option<&Column>, first: f64, bins: usize) -> Option<[Vec<f64>; 2]> {
    // Equal neighbours would wait for each other's additions, so they take turns among four copies.
    let count = |rows| {
        let (mut sums, mut counts) = (vec![0.0; 4 * bins], vec![[0u32; 4]; bins]);
        let (mut places, mut x_scratch, mut weight_scratch) = ([0u32; BLOCK], Vec::new(), Vec::new());
        for block in pieces(rows, BLOCK) {
            let (x, places) = (x.read(block.clone(), &mut x_scratch), &mut places[..block.len()]);
            let fits = with_lanes!(V => places.iter_mut().zip(x).fold(true, #[inline(always)] |fits, (place, &x)| {
                *place = small_index(x - first) as u32;
                fits & (f64::from(*place as i32) == x - first) & (x >= first) & ((*place as usize) < bins)
            }));
            fits.then_some(())?;
            if let Some(weights) = weights {
                for (row, (&place, weight)) in
                    places.iter().zip(weights.read(block, &mut weight_scratch)).enumerate()
                {
                    sums[4 * place as usize + row % 4] += weight;
                }
                continue;
            }
            let (fours, rest) = places.as_chunks::<4>();
            fours.iter().for_each(|four| (0..4).for_each(|copy| counts[four[copy] as usize][copy] += 1));
            rest.iter().for_each(|&place| counts[place as usize][0] += 1);
        }
        let total = |(sums, counts): (&[f64; 4], [u32; 4])| {
            sums.iter().sum::<f64>() + f64::from(counts.iter().sum::<u32>())
        };
        Some(sums.as_chunks::<4>().0.iter().zip(counts).map(total).collect::<Vec<f64>>())
    };
    let totals = parallel::reduce(x.len, parallel::span(2, BLOCK).max(8 * bins), count, |all, part| {
        *all = all.take().zip(part).map(|(mut all, part)| {
            add_scaled(&mut all, 1.0, &part);
            all
        })
    })?;
    let bins = totals.into_iter().enumerate().map(|(bin, total)| (first + bin as f64, total));
    Some(bins.filter(|&(_, weight)| weight > 0.0).unzip::<_, _, Vec<_>, Vec<_>>().into())
}

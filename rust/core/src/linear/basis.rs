//! Chooses each predictor's basis, and finds the columns that the data cannot tell apart.

use super::design::Basis;
use super::pass::{Question, Sums, Task, pass};
use super::step::inner;
use super::{Data, Predictor, Regression};
use crate::data::Extent;
use crate::linalg::cholesky;
use crate::parallel;
use crate::simd::slices::weighted_sum;

/// Below this share of a column's variance given the others, a Gram matrix keeps too few digits.
const SAFE_PIVOT: f64 = 1e-7;
/// With more terms than this, only those without a prior are checked and whitened.
const MOST_WHITENED: usize = 256;

/// Terms of one predictor that no data could tell apart.
pub struct Collinear {
    pub predictor: usize,
    pub terms: Vec<usize>,
}

pub fn power_of_two(value: f64) -> f64 {
    if value.is_normal() { f64::from_bits(value.to_bits() & (0x7ff << 52)) } else { 1.0 }
}

impl Basis {
    /// The terms as they are.
    pub fn raw(terms: usize) -> Self {
        Self {
            order: (0..terms).collect(),
            centres: vec![0.0; terms],
            scales: vec![1.0; terms],
            unit: 1.0,
            leading: 0,
            factor: Vec::new(),
            metric: Vec::new(),
        }
    }

    /// Centred and scaled by the rows of `sample`, none of which is idle.
    pub fn standard(predictor: &Predictor, sample: &Data, count: f64) -> Self {
        let (intercept, terms) = (predictor.features.len(), &predictor.terms);
        let is_centred = terms[intercept].roughness() == 0 || predictor.pivot.is_some();
        let mut basis = Self::raw(terms.len());
        basis.order.sort_by_key(|&term| (!(is_centred && term == intercept), terms[term].roughness()));
        let is_narrow = terms.len() <= MOST_WHITENED && (terms.len() as f64) < count;
        basis.leading = basis
            .order
            .iter()
            .rposition(|&term| terms[term].roughness() <= usize::from(is_narrow))
            .map_or(0, |last| last + 1);
        let standardise = |line: usize| {
            let term = basis.order[line];
            let Some(feature) = predictor.features.get(term) else { return (0.0, 1.0) };
            let mut x = sample.columns[feature.column].to_vec();
            feature.level.inspect(|&level| x.iter_mut().for_each(|x| *x = f64::from(*x == level)));
            let extent = Extent::of_slice(&x, false);
            let mean = (weighted_sum(&x, None) / x.len() as f64).max(extent.min).min(extent.max);
            let centre =
                predictor.pivot.as_ref().map_or(if is_centred { mean } else { 0.0 }, |pivot| pivot[term]);
            let inverse = 1.0 / power_of_two((extent.max - centre).max(centre - extent.min));
            x.iter_mut().for_each(|x| *x = (*x - centre) * inverse);
            (centre, inverse / power_of_two((inner(&x, &x) / x.len() as f64).sqrt()))
        };
        let span = parallel::span(4 * sample.len(), 8);
        (basis.centres, basis.scales) = parallel::collect(terms.len(), span, standardise).into_iter().unzip();
        basis
    }
}

pub fn ask(regression: &Regression, data: &Data, bases: &[Basis], active: &[usize], task: Task) -> Sums {
    let gamma = vec![0.0; regression.starts().last().copied().unwrap_or(0)];
    pass(
        regression,
        data,
        &Question { bases: bases.into(), gamma: gamma.into(), active: active.into(), task },
    )
}

/// Sets a predictor's metric from these rows, and returns whether its Gram matrix is safe to solve with.
fn measure(regression: &Regression, data: &Data, bases: &mut [Basis], index: usize) -> bool {
    // The other lines need not be read.
    let leading =
        |basis: &Basis| Basis { order: basis.order[..basis.leading.max(1)].into(), ..basis.clone() };
    let (short, size): (Vec<Basis>, _) = (bases.iter().map(leading).collect(), bases[index].leading);
    let first: usize = short[..index].iter().map(|basis| basis.order.len()).sum();
    let mut gram =
        ask(regression, data, &short, &(first..first + size).collect::<Vec<_>>(), Task::Squares).information;
    gram.iter_mut().for_each(|entry| *entry /= data.weight);
    bases[index].metric = gram.clone();
    // A cell that is not finite makes the fit fail later, and is named then.
    gram.iter().any(|entry| !entry.is_finite()) || cholesky(&mut gram, size, SAFE_PIVOT)
}

/// Measures the bases on a sample, or if that leaves doubt on all rows, and whitens them by QR where needed.
pub fn condition(
    regression: &Regression,
    data: &Data,
    sample: Option<(&Regression, &Data)>,
    bases: &mut [Basis],
) -> Result<(), Collinear> {
    for (index, predictor) in regression.predictors.iter().enumerate() {
        let size = bases[index].leading;
        let flat = || (0..predictor.terms.len()).filter(|&term| predictor.terms[term].roughness() == 0);
        if flat().count() as f64 > data.count {
            return Err(Collinear { predictor: index, terms: flat().collect() });
        }
        if sample.is_some_and(|(regression, sample)| measure(regression, sample, bases, index))
            || measure(regression, data, bases, index)
        {
            continue;
        }
        let triangle = ask(regression, data, bases, &[], Task::Triangle(index)).information;
        let (basis, root) = (&mut bases[index], data.weight.sqrt());
        let mut factor: Vec<f64> =
            (0..size * size).map(|at| triangle[at % size * size + at / size] / root).collect();
        // Each cell's rounding is relative to its raw value, however much centring took away.
        let sizes: Vec<f64> = (0..size)
            .map(|line| {
                basis.metric[line * size + line].sqrt() + (basis.centres[line] * basis.scales[line]).abs()
            })
            .collect();
        for line in 0..size {
            let has_prior = predictor.terms[basis.order[line]].roughness() > 0;
            if has_prior {
                // Any triangle is a valid basis, and the prior settles what the data leave open.
                let pivot = &mut factor[line * size + line];
                *pivot = pivot.abs().max(1e-7).copysign(*pivot);
                continue;
            }
            let mut shares = factor[line * size..][..line].to_vec();
            for i in (0..line).rev() {
                shares[i] = (shares[i]
                    - (i + 1..line).map(|j| factor[j * size + i] * shares[j]).sum::<f64>())
                    / factor[i * size + i];
            }
            let reach =
                sizes[line] + shares.iter().zip(&sizes).map(|(share, size)| share.abs() * size).sum::<f64>();
            if !(factor[line * size + line].abs() > 2e-15 * reach * (1.0 + 0.1 * data.count.log2())) {
                let own = basis.metric[line * size + line].sqrt();
                let is_involved = |&other: &usize| {
                    shares[other].abs() * basis.metric[other * size + other].sqrt() > 1e-6 * own
                };
                let terms =
                    (0..line).filter(is_involved).chain([line]).map(|line| basis.order[line]).collect();
                return Err(Collinear { predictor: index, terms });
            }
        }
        basis.factor = factor;
        basis.metric = (0..size * size).map(|at| f64::from(at / size == at % size)).collect();
    }
    Ok(())
}

//! A start for wide problems, from an equivalent regression with only as many coefficients as rows.
//!
//! Under Normal priors the estimate lies in the span of the rows. With Z the columns in units of their priors
//! and Z Zᵀ = L Lᵀ, coefficients g on the columns of L under standard Normal priors give those of Z as Zᵀ L⁻ᵀ
//! g.

use super::design::{Basis, Design, PANEL, TILE};
use super::fit::{Settings, fit};
use super::objective::{Objective, Point};
use super::pass::{Question, Task, pass, predict};
use super::{Data, Feature, Predictor, Regression, Term};
use crate::data::{Column, Lines};
use crate::linalg::semidefinite_cholesky;
use crate::parallel::{self, pieces};
use crate::simd::slices::add_scaled;
use crate::simd::{Lanes, with_tiles};

/// Above this, factorising a matrix of rows by rows costs more than conjugate gradients.
const MOST_ROWS: usize = 2000;

/// Adds the lower triangle of Σ z zᵀ over the lines, in tiles of four rows by `J` vectors.
#[inline(always)]
fn add_outer_products<V: Lanes, const J: usize>(
    lines: &Lines,
    count: usize,
    [len, size]: [usize; 2],
    out: &mut [f64],
) {
    for left in (0..len).step_by(J * V::WIDTH) {
        for top in (left..len).step_by(4) {
            let mut sums = [[V::splat(0.0); J]; 4];
            for z in lines.flat().chunks_exact(lines.stride).take(count) {
                let (factors, z) = (&z[top..top + 4], &z[left..left + J * V::WIDTH]);
                for i in 0..4 {
                    for way in 0..J {
                        sums[i][way] =
                            V::load(&z[way * V::WIDTH..]).mul_add(V::splat(factors[i]), sums[i][way]);
                    }
                }
            }
            for i in 0..4 {
                for way in 0..J {
                    let out = &mut out[(top + i) * size + left + way * V::WIDTH..];
                    (V::load(out) + sums[i][way]).store(out);
                }
            }
        }
    }
}

/// L for the lines of `basis`, with rows `size` apart. A row that the earlier ones span gets a column of
/// zeros.
fn factor(regression: &Regression, data: &Data, basis: &Basis, size: usize) -> Vec<f64> {
    let sum = |range| {
        let (mut design, mut sums) = (Design::default(), vec![0.0; size * size]);
        for panel in pieces(range, PANEL) {
            let part = |values: &[f64]| values[panel.clone()].to_vec();
            let own = Basis {
                order: basis.order[panel.clone()].into(),
                centres: part(&basis.centres),
                scales: part(&basis.scales),
                ..Basis::raw(0)
            };
            design.load(regression, data, &[own], 0..data.len());
            with_tiles!(V, J => add_outer_products::<V, J>(&design.lines[0], panel.len(), [data.len(), size], &mut sums));
            parallel::poll();
        }
        sums
    };
    let span = basis.order.len().div_ceil(4).next_multiple_of(PANEL);
    let mut matrix = parallel::reduce(basis.order.len(), span, sum, |all, part| add_scaled(all, 1.0, &part));
    semidefinite_cholesky(&mut matrix, size, 1e-11);
    (0..size).for_each(|i| matrix[i * size..][i + 1..size].fill(0.0));
    matrix
}

/// `None` unless one predictor has far more coefficients under Normal priors than there are rows.
pub fn start(objective: &Objective) -> Option<Point> {
    let Objective { regression, data, bases, .. } = *objective;
    let ([predictor], len) = (&regression.predictors[..], data.len()) else { return None };
    let scale_of = |term: usize| match predictor.terms[term] {
        Term::Normal { scale, .. } if term < predictor.features.len() => Some(scale),
        _ => None,
    };
    let (order, centres): (Vec<usize>, Vec<f64>) =
        bases[0].order.iter().zip(&bases[0].centres).filter(|(term, _)| scale_of(**term).is_some()).unzip();
    (len <= MOST_ROWS && order.len() > 2 * len && data.remote.is_none() && predictor.pivot.is_none())
        .then_some(())?;
    let basis = Basis {
        scales: order.iter().filter_map(|&term| scale_of(term)).collect(),
        order,
        centres,
        ..Basis::raw(0)
    };
    let size = len.next_multiple_of(TILE);
    let lower = factor(regression, data, &basis, size);
    let spanning: Vec<usize> = (0..len).filter(|&row| lower[row * size + row] > 0.0).collect();

    // The priors' centres join the offset.
    let mut anchors: Vec<f64> = (0..predictor.terms.len())
        .map(|term| scale_of(term).map_or(0.0, |_| predictor.terms[term].anchor()))
        .collect();
    let (single, mut offset) = (Regression { classes: 1, ..regression.clone() }, vec![0.0; len]);
    if predictor.offset.is_some() || anchors.iter().any(|&anchor| anchor != 0.0) {
        predict(&single, data, &anchors, &mut offset);
    }
    let others: Vec<usize> = (0..predictor.features.len()).filter(|&term| scale_of(term).is_none()).collect();
    let column_of = |&j: &usize| Column::from((0..len).map(|row| lower[row * size + j]).collect::<Vec<_>>());
    let kept = others.iter().map(|&term| data.columns[predictor.features[term].column].clone());
    let columns: Vec<Column> = spanning.iter().map(column_of).chain(kept).chain([offset.into()]).collect();
    let levels =
        spanning.iter().map(|_| None).chain(others.iter().map(|&term| predictor.features[term].level));
    let given =
        others.iter().copied().chain([predictor.features.len()]).map(|term| predictor.terms[term].clone());
    let reduced = Predictor {
        features: levels.enumerate().map(|(column, level)| Feature { column, level }).collect(),
        terms: spanning.iter().map(|_| Term::Normal { centre: 0.0, scale: 1.0 }).chain(given).collect(),
        offset: Some(columns.len() - 1),
        ..predictor.clone()
    };
    let (count, rows) = (reduced.terms.len(), Data { columns, flat: None, ..data.clone() });
    let found =
        fit(&Regression { predictors: vec![reduced], ..regression.clone() }, &rows, &Settings::default())
            .ok()?;

    let mut raw = Vec::new();
    for own in found.raw.chunks_exact(count) {
        let mut alpha = vec![0.0; len];
        spanning.iter().zip(own).for_each(|(&row, &value)| alpha[row] = value);
        for &row in spanning.iter().rev() {
            alpha[row] /= lower[row * size + row];
            let (head, solved) = alpha.split_at_mut(row);
            add_scaled(head, -solved[0], &lower[row * size..]);
        }
        let question = Question {
            bases: bases.into(),
            gamma: Vec::new().into(),
            active: Vec::new().into(),
            task: Task::Given(&alpha, &[]),
        };
        let (sums, first) = (pass(&single, data, &question).gradient, raw.len());
        others
            .iter()
            .chain([&predictor.features.len()])
            .zip(&own[spanning.len()..])
            .for_each(|(&term, &value)| anchors[term] = value);
        raw.extend_from_slice(&anchors);
        for (line, &term) in bases[0].order.iter().enumerate() {
            let Some(scale) = scale_of(term) else { continue };
            let moved = sums[line] * (scale / bases[0].scales[line]) * scale;
            raw[first + term] += moved;
            raw[first + predictor.features.len()] -= moved * bases[0].centres[line];
        }
    }
    Some(Point { gamma: objective.gamma_of(&raw), theta: found.theta })
}

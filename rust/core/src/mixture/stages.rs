//! The search on many rows: it explores a small subsample, and ranks what it found on ever larger ones.

use super::edges::lifted;
use super::em::{Geometry, Start};
use super::fit::{Outcome, Settings, initial};
use super::group::Failure;
use super::search::{NO_DOUBT, Search};
use super::strata::Strata;
use super::{Mixture, Output, Rows};
use crate::random::spread_rows;
use std::cell::Cell;

/// Enough rows for the search to tell good optima from bad ones.
pub fn search_size(mixture: &Mixture, rows: &Rows) -> usize {
    (2048 + mixture.k * (100 + 8 * rows.columns.len())).min(rows.len())
}

pub fn subsample<'a>(mixture: &Mixture, rows: &Rows<'a>, count: usize) -> (Mixture, Rows<'a>) {
    standing_for_all(mixture, rows, spread_rows(rows.len(), count), &[])
}

/// The `chosen` rows, which stand for all of them, and the `extra` rows, which stand only for themselves.
fn standing_for_all<'a>(
    mixture: &Mixture,
    rows: &Rows<'a>,
    mut chosen: Vec<usize>,
    extra: &[usize],
) -> (Mixture, Rows<'a>) {
    chosen.retain(|row| extra.binary_search(row).is_err());
    let (drawn, factor) = (chosen.len(), (rows.len() - extra.len()) as f64 / chosen.len() as f64);
    chosen.extend(extra);
    (mixture.take(&chosen), rows.take(&chosen, |position| if position < drawn { factor } else { 1.0 }))
}

/// The worst-explained rows, if they are worse than a subsample of `count` could have foretold.
fn surprises(mixture: &Mixture, rows: &Rows, theta: &[f64], count: usize) -> Vec<usize> {
    let mut logs = vec![0.0; rows.len()];
    mixture.prepare(theta).inspect(|at| mixture.write(rows, at, Output::LogDensity, &mut logs));
    let mut seen: Vec<f64> = spread_rows(rows.len(), count).into_iter().map(|row| logs[row]).collect();
    let floor = *seen.select_nth_unstable_by(3, f64::total_cmp).1;
    let mut worst: Vec<usize> = (0..rows.len()).filter(|&row| logs[row] < floor - 3.0).collect();
    // In a light tail, the rows below the floor fall short of it by about one each.
    if worst.iter().map(|&row| floor - logs[row]).sum::<f64>() < 50.0 + 6.0 * (rows.len() / count) as f64 {
        return Vec::new();
    }
    worst.sort_by(|&a, &b| logs[a].total_cmp(&logs[b]));
    worst.truncate(count / 2);
    worst.sort_unstable();
    worst
}

/// The few optima that deserve a run on all rows, best first. `failure` hears why any start collapsed.
pub fn search(
    mixture: &Mixture,
    rows: &Rows,
    settings: &Settings,
    mut size: usize,
    failure: &Cell<Option<Failure>>,
) -> Outcome<Vec<Start>> {
    let count = rows.len() as f64;
    let on = |mixture: &Mixture, rows: &Rows, starts: &[Start], work: &mut dyn FnMut(&mut Search, &[f64])| {
        let mut search = Search::new(mixture, rows, count / rows.len() as f64);
        search.resume(starts);
        work(&mut search, &initial(mixture, rows, false));
        failure.set(search.failure.or(failure.get()));
        let found = search.contenders();
        if found.is_empty() { Err(search.failure.unwrap_or(Failure::Singular)) } else { Ok(found) }
    };
    let is_sampled = 2 * size < rows.len();
    let explore = &mut |search: &mut Search, initial: &[f64]| {
        search.explore(initial, settings.n_starts, settings.seed, settings.report);
        (0..if settings.n_starts.is_none() && is_sampled { 4 } else { 0 }).all(|_| search.resplit(initial));
    };
    if !is_sampled {
        return on(mixture, rows, &[], explore);
    }
    let strata = Strata::of(rows);
    let drawn = |size: usize, extra: &[usize]| {
        let chosen =
            strata.as_ref().map_or_else(|| spread_rows(rows.len(), size), |strata| strata.sample(size));
        standing_for_all(mixture, rows, chosen, extra)
    };
    let part = drawn(size, &[]);
    let Ok(mut found) = on(&part.0, &part.1, &[], explore) else {
        return search(mixture, rows, settings, 8 * size, failure);
    };
    let carry = |mixture: &Mixture, rows: &Rows, count: usize, found: &[Start]| {
        found.iter().map(|start| carried_over(mixture, rows, count, start.clone())).collect::<Vec<Start>>()
    };
    let extra = surprises(mixture, rows, &carry(mixture, rows, size, &found[..1])[0].theta, size);
    if !extra.is_empty() {
        let part = drawn(size, &extra);
        found = on(&part.0, &part.1, &carry(&part.0, &part.1, size, &found), explore).unwrap_or(found);
    }
    let mut may_split = true;
    while 12 * size < rows.len() {
        size *= 4;
        let part = drawn(size, &extra);
        // Optima that tie within sampling error have a component to spare. If this many even rows find no
        // better place for it, more would not.
        let split = &mut |search: &mut Search, initial: &[f64]| {
            if may_split && found.len() > 1 {
                may_split = search.resplit(initial) || strata.is_none() || size < 20_000;
            }
        };
        found = on(&part.0, &part.1, &carry(&part.0, &part.1, size / 4, &found), split).unwrap_or(found);
    }
    Ok(carry(mixture, rows, size, &found))
}

/// An optimum of `count` rows as a start for all of `rows`. If some are impossible under it, the components
/// start again from the rows that each explains best.
pub fn carried_over(mixture: &Mixture, rows: &Rows, count: usize, mut start: Start) -> Start {
    start.theta = lifted(mixture, count, &start.theta).unwrap_or(start.theta);
    let has_ends =
        Geometry::of(mixture, &start.theta).directions.iter().any(|direction| direction.kind.moves_support());
    let Some(at) =
        mixture.prepare(&start.theta).filter(|_| has_ends && !mixture.loglik(rows, &start.theta).is_finite())
    else {
        return start;
    };
    let (mut likeliest, first) = (vec![0.0; rows.len()], &rows.columns[0]);
    mixture.write(rows, &at, Output::Component, &mut likeliest);
    // An impossible row joins its nearest neighbour among the others.
    let mut explained: Vec<(f64, f64)> =
        (0..rows.len()).map(|row| (first.get(row), likeliest[row])).filter(|row| !row.1.is_nan()).collect();
    explained.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let nearest = |x: f64| {
        let after = explained.partition_point(|other| other.0 < x);
        explained
            .iter()
            .skip(after.saturating_sub(1))
            .take(2)
            .min_by(|a, b| (a.0 - x).abs().total_cmp(&(b.0 - x).abs()))
            .map_or(0.0, |other| other.1)
    };
    let labels: Vec<u32> = likeliest
        .iter()
        .enumerate()
        .map(|(row, &label)| if label.is_nan() { nearest(first.get(row)) } else { label } as u32)
        .collect();
    let fresh = initial(mixture, rows, false);
    let step = |at| mixture.first_step(rows, &at, &labels, NO_DOUBT).ok();
    mixture.prepare(&fresh).and_then(step).map_or(start.clone(), Start::from)
}

//! A mixture, or a family of vectors or labels, fitted to each group.

use super::Partition;
use super::record::{HEAD, write_failure, write_head};
use crate::error::Result;
use crate::mixture::{Mixture, Rows, Settings, fit, regularized, standard_errors};
use std::sync::Arc;

/// Each group takes tens of microseconds or more, so a task is a few of them.
const ROWS_PER_TASK: usize = 256;

fn of_group<'a>(rows: &Rows<'a>, partition: &'a Partition, group: usize) -> Rows<'a> {
    let columns = rows.columns.iter().map(|column| partition.select(column, group)).collect();
    Rows::new(columns, partition.select_weights(rows.weights.as_ref(), group), Arc::new(|_| String::new()))
}

/// Whether NaN is left out, and whether each group gets weak priors.
pub type Policy = (bool, bool);

fn bound<'a>(
    mixture: &Mixture,
    rows: &Rows<'a>,
    partition: &'a Partition,
    group: usize,
    (omit_missing, regularize): Policy,
) -> Result<(Mixture, Rows<'a>)> {
    let own = mixture.take(&partition.rows(group));
    let (own, rows) = of_group(rows, partition, group).checked(own, omit_missing)?;
    Ok((if regularize { regularized(&own, &rows) } else { own }, rows))
}

/// Writes each group's record, whose parameters are θ.
pub fn fit_mixtures<'a>(
    mixture: &Mixture,
    rows: &Rows<'a>,
    partition: &'a Partition,
    policy: Policy,
    start: Option<&[f64]>,
    settings: &Settings,
    out: &mut [f64],
) {
    let width = HEAD + mixture.template.len();
    partition.fill(ROWS_PER_TASK, width, out, |groups, out| {
        for (group, record) in groups.zip(out.chunks_exact_mut(width)) {
            let outcome = bound(mixture, rows, partition, group, policy).and_then(|(mixture, rows)| {
                let fitted = fit(&mixture, &rows, start.map(Vec::from), settings)?;
                write_head(
                    record,
                    fitted.status,
                    fitted.loglik,
                    mixture.log_prior(&fitted.theta),
                    rows.weight,
                );
                record[HEAD..].copy_from_slice(&fitted.theta);
                Ok(())
            });
            if let Err(error) = outcome {
                let own = of_group(rows, partition, group);
                write_failure(record, &error, &own.columns, own.weights.as_ref());
            }
        }
    });
}

/// Replaces each group's θ in `values` with its standard errors.
pub fn mixture_errors<'a>(
    mixture: &Mixture,
    rows: &Rows<'a>,
    partition: &'a Partition,
    policy: Policy,
    values: &mut [f64],
) {
    let width = mixture.template.len();
    partition.fill(ROWS_PER_TASK, width, values, |groups, values| {
        for (group, theta) in groups.zip(values.chunks_exact_mut(width)) {
            match bound(mixture, rows, partition, group, policy) {
                Ok((mixture, rows)) => standard_errors(&mixture, &rows, theta),
                Err(_) => theta.fill(f64::NAN),
            }
        }
    });
}

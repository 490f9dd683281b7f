//! One group's result as a row of numbers: its status, log-likelihood, log-prior and summed weight, and then
//! its parameters.

use crate::data::Column;
use crate::error::Error;
use crate::solve::{Estimate, Status};

/// The numbers before the parameters.
pub const HEAD: usize = 4;

pub fn write_head(record: &mut [f64], status: Status, loglik: f64, logprior: f64, weight: f64) {
    record[..HEAD].copy_from_slice(&[status as u8 as f64, loglik, logprior, weight]);
}

pub fn has_estimate(record: &[f64]) -> bool {
    record[0] <= Status::Stopped as u8 as f64
}

/// The standard errors follow the parameters.
pub fn write_estimate(record: &mut [f64], estimate: &Estimate) {
    write_head(record, estimate.status, estimate.loglik, estimate.logprior, estimate.weight);
    let (theta, stderr) = record[HEAD..].split_at_mut(estimate.theta.len());
    theta.copy_from_slice(&estimate.theta);
    stderr.copy_from_slice(&estimate.stderr);
}

/// The codes after those of `Status` mean no estimate, not converged and invalid data.
pub fn write_failure(record: &mut [f64], error: &Error, columns: &[Column], weights: Option<&Column>) {
    record.fill(f64::NAN);
    record[0] = match error {
        Error::NoEstimate(_) => 3.0,
        Error::Convergence { .. } => 4.0,
        Error::Data(_) | Error::NoRows(_) | Error::Invalid(_) => 5.0,
    };
    let present = (0..columns[0].len).filter(|&row| columns.iter().any(|column| !column.get(row).is_nan()));
    record[3] = present.fold(0.0, |sum, row| sum + weights.map_or(1.0, |weights| weights.get(row)));
}

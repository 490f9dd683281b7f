//! Groups that share some parameters. The groups' own are profiled out, and the usual solver finds the rest.

use super::Job;
use super::record::{HEAD, has_estimate};
use crate::data::{Source, quantiles};
use crate::error::{Error, Result};
use crate::family::{Kind, Starts, Taylor, Theta};
use crate::linalg::{cholesky, invert, repeated, solve};
use crate::objective::{Chart, Likelihood, Sample, Slot};
use crate::parallel;
use crate::solve::{
    self, Halt, Options, Problem, Unknown, among_corners, best_of, information, regularized, repaired,
    rivals_of, rough_estimate, with_rivals,
};

/// The log-posterior of the groups as a function of the tied parameters. The other entries of θ only set
/// units.
struct Profiled<'j, 'a> {
    job: &'j Job<'a>,
    pooled: &'j Sample<'a>,
    tied: Vec<usize>,
    /// The groups that have an estimate. No other counts.
    counted: Vec<usize>,
}

impl<'a> Profiled<'_, 'a> {
    fn given(&self, theta: &[f64]) -> Job<'a> {
        let mut job = self.job.clone();
        self.tied
            .iter()
            .for_each(|&index| job.model.slots[index] = Slot::Known(Source::Shared(theta[index])));
        job
    }

    fn records(&self, theta: &[f64]) -> Vec<f64> {
        let mut records = vec![0.0; self.job.partition.count() * self.job.width()];
        self.given(theta).separately(&mut records).expect("a failure is a group's status");
        // A tied location that all but meets a group's only value leaves a spike, which is no maximum.
        let (spec, slots) = (self.job.model.spec(), &self.job.model.slots);
        let is_own = |width: &usize| slots[*width].is_free() && !self.tied.contains(width);
        let location =
            self.tied.iter().find(|&&index| matches!(spec.params[index].kind, Kind::Location | Kind::Cusp));
        if let Some((&index, _)) = location.zip(spec.position(Kind::is_width).filter(is_own)) {
            let least = 1e-9 * spec.unit(theta, index).min(1e-3 * theta[index].abs());
            for record in records.chunks_exact_mut(self.job.width()) {
                record[1] = if spec.unit(&record[HEAD..], index) < least { f64::NAN } else { record[1] };
            }
        }
        records
    }

    /// Those of some groups that have a finite maximum, given the tied parameters.
    fn with_estimates(&self, theta: &[f64], groups: &[usize]) -> Vec<usize> {
        let (records, width) = (self.records(theta), self.job.width());
        groups.iter().copied().filter(|group| records[group * width + 1].is_finite()).collect()
    }

    fn is_beside_spike(&self, theta: &[f64]) -> bool {
        let (spec, records, width) = (self.job.model.spec(), self.records(theta), self.job.width());
        let is_narrow = |group: usize, index: usize| {
            spec.unit(&records[group * width + HEAD..], index) < 1e-6 * spec.unit(theta, index)
        };
        self.tied.iter().any(|&index| self.counted.iter().any(|&group| is_narrow(group, index)))
    }

    /// One group's profile, by the Schur complement; and for each of its own interior parameters, how that
    /// follows the coordinates of the tied ones.
    fn of_group(
        &self,
        job: &Job,
        group: usize,
        record: &[f64],
        charts: &[Option<Chart>],
    ) -> Option<(Taylor, Vec<(usize, Theta)>)> {
        let (size, sample) =
            (charts.len(), job.sample(group).ok().filter(|_| has_estimate(record) && !record[1].is_nan())?);
        let (theta, stderr) = record[HEAD..].split_at(size);
        let problem = Problem { likelihood: &sample, unknowns: Unknown::of_sample(&sample, false) };
        let mut all = problem.charts(theta);
        self.tied.iter().for_each(|&index| all[index] = charts[index]);
        let mut taylor = problem.taylor(theta, &all);
        let own: Vec<usize> =
            (0..size).filter(|&i| stderr[i].is_finite() && problem.unknowns[i].kind != Kind::Cusp).collect();
        let mut factor = information(&taylor, &own);
        cholesky(&mut factor, own.len(), 0.0).then_some(())?;
        let mut follows: Vec<(usize, Theta)> = own.iter().map(|&i| (i, repeated(0.0, size))).collect();
        for &a in &self.tied {
            let mut moves: Theta = own.iter().map(|&i| taylor.hessian[i * size + a]).collect();
            solve(&factor, &mut moves);
            for ((i, follows), moved) in follows.iter_mut().zip(moves) {
                follows[a] = moved * all[*i].map_or(0.0, |chart| chart.seed().first);
                self.tied
                    .iter()
                    .for_each(|&b| taylor.hessian[a * size + b] += moved * taylor.hessian[*i * size + b]);
            }
        }
        Some((taylor, follows))
    }
}

impl Likelihood for Profiled<'_, '_> {
    fn value(&self, theta: &[f64]) -> f64 {
        let (records, width) = (self.records(theta), self.job.width());
        let sum: f64 =
            self.counted.iter().map(|group| records[group * width + 1] + records[group * width + 2]).sum();
        if sum.is_nan() { f64::NEG_INFINITY } else { sum }
    }

    fn taylor(&self, theta: &[f64], charts: &[Option<Chart>]) -> Taylor {
        let (job, records, width) = (self.given(theta), self.records(theta), self.job.width());
        let sum = |range: std::ops::Range<usize>| {
            let mut sum = Taylor::zero(theta.len());
            for &group in &self.counted[range] {
                match self.of_group(&job, group, &records[group * width..][..width], charts) {
                    Some((own, _)) => sum.add(1.0, &own),
                    None => sum.value = f64::NEG_INFINITY,
                }
            }
            sum
        };
        let span = parallel::span(4000 + 12 * self.pooled.len() / self.counted.len(), 1);
        parallel::reduce(self.counted.len(), span, sum, |all, part| all.add(1.0, &part))
    }

    fn unit(&self, theta: &[f64], index: usize) -> f64 {
        self.pooled.unit(theta, index)
    }

    fn weight(&self) -> f64 {
        self.pooled.weight
    }

    fn precision(&self) -> f64 {
        self.pooled.precision().max(1e-12)
    }
}

/// The rows of every group whose data are valid.
fn pool<'a>(job: &Job<'a>) -> Result<(Sample<'a>, Vec<usize>)> {
    let is_valid = parallel::collect(job.partition.count(), 256, |group| job.sample(group).is_ok());
    let valid: Vec<usize> = (0..is_valid.len()).filter(|&group| is_valid[group]).collect();
    let rows: Vec<usize> = valid.iter().flat_map(|&group| job.partition.rows(group).into_owned()).collect();
    let weights = job.weights.as_ref().map(|weights| weights.take(&rows));
    let pooled =
        Sample::checked(job.model.take(&rows), job.observed.take(&rows), weights, "x", job.omit_missing);
    Ok((
        pooled.map_err(|_| {
            Error::Data("no group has valid data, so the tied parameters have no estimate".into())
        })?,
        valid,
    ))
}

/// Each parameter's median over some groups' `rough` estimates, or failing that its value for all rows
/// together.
fn typical(rough: &[Theta], pooled: &Sample) -> Theta {
    let median = |(index, overall): (usize, f64)| {
        let usable: Vec<f64> = rough.iter().map(|theta| theta[index]).filter(|at| at.is_normal()).collect();
        if usable.is_empty() { overall } else { quantiles(&usable, None, [0.5])[0] }
    };
    rough_estimate(pooled).into_iter().enumerate().map(median).collect()
}

pub fn fit(job: &Job, tied: &[bool], out: &mut [f64]) -> Result<()> {
    let (mut pooled, valid) = pool(job)?;
    let some = valid.iter().step_by(valid.len().div_ceil(500)).filter_map(|&group| job.sample(group).ok());
    let rough: Vec<Theta> = some.map(|sample| rough_estimate(&sample)).collect();
    let (size, width, usual) = (tied.len(), job.width(), typical(&rough, &pooled));
    let (start, mut job) = (job.start.map_or_else(|| usual.clone(), Theta::from), job.clone());
    if job.regularize {
        pooled.model = regularized(&pooled, std::slice::from_ref(&usual));
        let usual = repaired(&Problem::of_sample(&pooled), &usual, false);
        let anchored = (0..size).filter(|&i| tied[i] && !job.model.spec().params[i].kind.is_support_end());
        job.anchors = anchored.map(|index| (index, usual[index])).collect();
    }
    let job = &job;
    let has_own = (0..size).any(|index| job.model.slots[index].is_free() && !tied[index]);
    // With nothing of their own the groups are one sample, whose search knows about several modes.
    let alone =
        (!has_own && job.start.is_none()).then(|| solve::fit(&pooled, None, &Options::default()).ok());
    let start = alone.flatten().map_or(start, |estimate| estimate.theta);
    let whole = Problem::of_sample(&pooled);
    let mut start = repaired(&whole, &start, false);
    let tied: Vec<usize> = (0..size).filter(|&index| tied[index]).collect();
    let mut profiled = Profiled { job, pooled: &pooled, tied, counted: Vec::new() };
    profiled.counted = profiled.with_estimates(&start, &valid);
    // A typical width can be too narrow for the widest groups, which all rows together are not. Where the
    // support moves with the parameters, some group's own values may be the only ones that suit all.
    let is_bounded = job.model.spec().position(|kind| kind == Kind::TailIndex).is_some();
    let others = rough.iter().step_by(rough.len().div_ceil(8).max(1)).filter(|_| is_bounded).cloned();
    for other in std::iter::once_with(|| rough_estimate(&pooled)).chain(others) {
        if profiled.counted.len() == valid.len() || job.start.is_some() {
            break;
        }
        // A censored row can rule out the very end of the range.
        let other = repaired(&whole, &other, false);
        let other = if whole.value(&other).is_finite() { other } else { repaired(&whole, &other, true) };
        let more = profiled.with_estimates(&other, &valid);
        if more.len() > profiled.counted.len() {
            (start, profiled.counted) = (other, more);
        }
    }
    let names = profiled
        .tied
        .iter()
        .map(|&index| &job.model.spec().params[index].name[..])
        .collect::<Vec<_>>()
        .join(" and ");
    let no_estimate = |cause: &str| {
        Error::NoEstimate(format!(
            "the tied {names} has no estimate: {cause}. Give it a value or a prior, or pass regularize=True"
        ))
    };
    if profiled.counted.is_empty() {
        return Err(no_estimate("no group has a finite maximum"));
    }
    let mut unknowns = whole.unknowns;
    for index in (0..size).filter(|index| !profiled.tied.contains(index)) {
        unknowns[index].confine([start[index]; 2]);
        unknowns[index].prior = None;
    }
    let problem = Problem { likelihood: &profiled, unknowns: unknowns.clone() };
    let starts = match profiled.tied.iter().find(|&&index| job.model.spec().has_rivals_when_tied(index)) {
        Some(&index) if has_own && job.start.is_none() => {
            let cost = pooled.len() + 100 * profiled.counted.len();
            with_rivals(
                &problem,
                &start,
                index,
                &rivals_of(&problem, index, &rough),
                ((1 << 22) / cost).clamp(8, 500),
            )
        }
        _ => Starts::near(&start),
    };
    let mut climb = best_of(&problem, &starts, &job.options);
    if has_own && job.start.is_none() && climb.halt == Halt::Maximum {
        climb = among_corners(&problem, &climb.theta, profiled.tied[0], &job.options).unwrap_or(climb);
    }
    drop(problem);
    // Every group that gets an estimate must have had its say.
    while profiled.counted.len() < valid.len()
        && let more = profiled.with_estimates(&climb.theta, &valid)
        && more.len() > profiled.counted.len()
    {
        profiled.counted = more;
        let problem = Problem { likelihood: &profiled, unknowns: unknowns.clone() };
        climb = best_of(&problem, &Starts::near(&climb.theta), &job.options);
    }
    let problem = Problem { likelihood: &profiled, unknowns };
    problem.wrap_angles(&mut climb.theta);
    match climb.halt {
        Halt::Maximum | Halt::Stopped if climb.value().is_finite() => {}
        Halt::Stalled if profiled.is_beside_spike(&climb.theta) => {
            return Err(no_estimate(
                "it runs onto the only value of a group, whose own spread then vanishes",
            ));
        }
        Halt::Stalled => {
            return Err(Error::Convergence {
                message: format!("the search for the tied {names} stalled"),
                last: climb.theta.to_vec(),
            });
        }
        _ => return Err(no_estimate("the groups' own parameters leave it undetermined or let it run away")),
    }

    let (given, theta) = (profiled.given(&climb.theta), &climb.theta);
    given.separately(out)?;
    let charts = problem.charts(theta);
    let slope = |index: usize| charts[index].map_or(f64::NAN, |chart| chart.seed().first.abs());
    let mut taylor = problem.taylor(theta, &charts);
    if let Some(cusp) = pooled.model.spec().position(|kind| kind == Kind::Cusp) {
        taylor.hessian[cusp * size + cusp] = -pooled.cusp_information(theta, slope(cusp));
    }
    let interior: Vec<usize> =
        profiled.tied.iter().copied().filter(|&i| !problem.unknowns[i].bounds.contains(&theta[i])).collect();
    let mut covariance = information(&taylor, &interior);
    if invert(&mut covariance, interior.len(), 0.0).is_none() {
        covariance.fill(f64::NAN);
    }
    job.partition.fill(2048, width, out, |groups, out| {
        for (group, record) in
            groups.zip(out.chunks_exact_mut(width)).filter(|(_, record)| has_estimate(record))
        {
            let follows =
                profiled.of_group(&given, group, record, &charts).map_or(Vec::new(), |found| found.1);
            let stderr = &mut record[HEAD + size..];
            for (own, follows) in follows {
                let moves: Theta = interior.iter().map(|&a| follows[a] / stderr[own]).collect();
                let products = moves.iter().flat_map(|a| moves.iter().map(move |b| a * b));
                stderr[own] *=
                    products.zip(&covariance).fold(1.0, |sum, (product, cov)| sum + product * cov).sqrt();
            }
            for (at, &index) in interior.iter().enumerate() {
                stderr[index] = covariance[at * interior.len() + at].sqrt() * slope(index);
            }
            if climb.halt == Halt::Stopped || interior.len() < profiled.tied.len() {
                record[0] = record[0].max(1.0 + f64::from(climb.halt == Halt::Stopped));
            }
        }
    });
    Ok(())
}

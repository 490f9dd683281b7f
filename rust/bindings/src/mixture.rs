//! Models of several columns or components.

use crate::arrays::{Array, Output, filled, optional_column, table};
use crate::call::{DataError, attached, detached};
use crate::groups::PyPartition;
use crate::kernel::PyPrior;
use crate::remote::Chunks;
use crate::scalar::{PyModel, source};
use likeliest_core::data::Source;
use likeliest_core::error::Error;
use likeliest_core::groups::{HEAD, fit_mixtures, mixture_errors};
use likeliest_core::mixture::{
    self, Categoricals, Composition, Compositionals, CovariancePrior, Digest, DirichletPrior, Gaussian,
    Gaussians, Group, MeanPrior, Member, Mixture, Rows, Scalars, Settings, Shares, Slot, Structure, Terms,
};
use likeliest_core::remote::{Remote, decode, encode};
use likeliest_core::solve::Options;
use numpy::{PyArray1, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

/// Whether a parameter is free, and its prior.
type SlotOf<P> = (bool, Option<P>);
/// A component's index, its offset in θ, and its slots.
type MemberOf<T> = (usize, usize, T);

fn slot<P, Q>((is_free, prior): SlotOf<P>, convert: impl FnOnce(P) -> Option<Q>) -> PyResult<Slot<Q>> {
    let prior = prior.map(|prior| {
        convert(prior).ok_or_else(|| DataError::new_err("a prior's matrix must be positive definite"))
    });
    Ok(if is_free { Slot::Free(prior.transpose()?) } else { Slot::Known })
}

fn members<T, U>(members: Vec<MemberOf<T>>, convert: impl Fn(T) -> PyResult<U>) -> PyResult<Vec<Member<U>>> {
    members
        .into_iter()
        .map(|(component, offset, model)| Ok(Member { component, offset, model: convert(model)? }))
        .collect()
}

fn simplex(alpha: SlotOf<Vec<f64>>) -> PyResult<Slot<DirichletPrior>> {
    slot(alpha, |alpha| Some(DirichletPrior::new(alpha)))
}

#[pyclass(name = "Group", frozen)]
pub struct PyGroup(Arc<dyn Group>);

/// The mean's prior is a mean and a covariance; the covariance's is degrees of freedom and a scale.
type GaussianSlots = (SlotOf<(Vec<f64>, Vec<f64>)>, SlotOf<(f64, Vec<f64>)>);

#[pymethods]
impl PyGroup {
    #[staticmethod]
    fn scalars(
        columns: Vec<usize>,
        models: Vec<MemberOf<PyRef<'_, PyModel>>>,
        tied: Vec<bool>,
        atoms: Vec<f64>,
        has_rivals: bool,
    ) -> PyResult<Self> {
        let members = members(models, |model| Ok(model.0.clone()))?;
        Ok(Self(Arc::new(Scalars {
            column: columns[0],
            upper: columns.get(1).copied(),
            members,
            tied,
            atoms,
            has_rivals,
        })))
    }

    #[staticmethod]
    fn gaussians(
        columns: Vec<usize>,
        models: Vec<MemberOf<GaussianSlots>>,
        tied: [bool; 2],
        structure: &str,
        ridge: f64,
    ) -> PyResult<Self> {
        let structure = match structure {
            "full" => Structure::Full,
            "diag" => Structure::Diagonal,
            _ => Structure::Spherical,
        };
        let members = members(models, |(mean, cov)| {
            let mean = slot(mean, |(mean, cov)| MeanPrior::new(mean, cov).map(Arc::new))?;
            Ok(Gaussian {
                mean,
                cov: slot(cov, |(df, scale)| {
                    CovariancePrior::inverse_wishart(df, scale, columns.len(), structure).map(Arc::new)
                })?,
            })
        })?;
        Ok(Self(Arc::new(Gaussians {
            columns,
            structure,
            members,
            tied_mean: tied[0],
            tied_cov: tied[1],
            ridge,
        })))
    }

    #[staticmethod]
    fn categoricals(
        column: usize,
        models: Vec<MemberOf<SlotOf<Vec<f64>>>>,
        is_tied: bool,
        len: usize,
    ) -> PyResult<Self> {
        Ok(Self(Arc::new(Categoricals {
            column,
            shares: Shares { members: members(models, simplex)?, len, is_tied },
        })))
    }

    #[staticmethod]
    fn multinomials(
        columns: Vec<usize>,
        models: Vec<MemberOf<SlotOf<Vec<f64>>>>,
        is_tied: bool,
        total: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let shares = Shares { members: members(models, simplex)?, len: columns.len(), is_tied };
        Ok(Self(Arc::new(Compositionals {
            total: source(&total)?,
            columns,
            family: Composition::Multinomial(shares),
        })))
    }

    #[staticmethod]
    fn dirichlets(
        columns: Vec<usize>,
        models: Vec<MemberOf<SlotOf<PyRef<'_, PyPrior>>>>,
        is_tied: bool,
    ) -> PyResult<Self> {
        let members = members(models, |alpha| slot(alpha, |prior| Some(prior.0.clone())))?;
        Ok(Self(Arc::new(Compositionals {
            total: Source::Shared(1.0),
            columns,
            family: Composition::Dirichlet { members, is_tied },
        })))
    }
}

/// Vectors or matrices whose columns are the model's, the weights, a function from a column's index to its
/// name in messages, whether NaN is left out, each row's class if that is known, and the chunks that they are
/// a sample of.
#[derive(FromPyObject)]
struct Data<'py>(Vec<Array<'py>>, Option<Array<'py>>, Py<PyAny>, bool, Option<Array<'py>>, Chunks);

#[pyclass(name = "Mixture", frozen)]
pub struct PyMixture {
    mixture: Mixture,
    /// Whether weak priors, scaled to each call's rows, are added.
    regularize: bool,
    /// Those of the known parameters, which would otherwise outlast a prediction for a few rows.
    terms: OnceLock<Option<Terms>>,
}

/// A function that views the data as rows. It needs no GIL.
fn bound<'a>(data: &'a Data<'_>) -> PyResult<impl FnOnce() -> Rows<'a> + Send + use<'a>> {
    let (tables, len) = (data.0.iter().map(table).collect::<PyResult<Vec<_>>>()?, data.0[0].shape()[0]);
    let flat = if let [table] = &tables[..] { table.walk().as_column() } else { None };
    let (weights, classes, namer) = (optional_column(&data.1, len)?, optional_column(&data.4, len)?, &data.2);
    Ok(move || {
        let name =
            Arc::new(move |column: usize| attached(|py| namer.call1(py, (column,))?.extract::<String>(py)));
        let mut rows = Rows::new(tables.iter().flat_map(|table| table.columns()).collect(), weights, name)
            .with_flat(flat);
        rows.classes = classes;
        rows
    })
}

impl PyMixture {
    fn checked<'a, R>(
        &'a self,
        data: &'a Data<'_>,
        work: impl FnOnce(&Mixture, &Rows) -> Result<R, Error> + Send + 'a,
    ) -> PyResult<impl FnOnce() -> Result<R, Error> + Send + 'a> {
        let (rows, omit_missing, chunks) = (bound(data)?, data.3, data.5.as_ref());
        let run = move || {
            let digest = chunks.map(|chunks| decode::<Digest>(&chunks.0)).transpose()?;
            let (remote, whole) = (chunks.and_then(|chunks| chunks.1.as_ref()), self.mixture.clone());
            let (mixture, rows) = if digest.is_some() && remote.is_none() {
                (whole, rows())
            } else {
                rows().checked(whole, omit_missing)?
            };
            let rows = match &digest {
                Some(digest) => digest.rows(rows, remote.map(|remote| remote as &dyn Remote))?,
                None => rows,
            };
            work(&if self.regularize { mixture::regularized(&mixture, &rows) } else { mixture }, &rows)
        };
        Ok(move || self.mixture.confined(run))
    }
}

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Theta<'py> = PyReadonlyArray1<'py, f64>;
/// The most iterations, the tolerance, the number of starts, whether to accelerate, and the seed.
type SettingsOf = (Option<usize>, Option<f64>, Option<usize>, bool, u64);

fn settings_from(
    (max_iter, tol, n_starts, accelerate, seed): SettingsOf,
    report: &(dyn Fn(f64) + Sync),
) -> Settings<'_> {
    Settings { options: Options { max_iter, tol }, n_starts, accelerate, seed, report }
}

#[pymethods]
impl PyMixture {
    #[new]
    fn new(
        k: usize,
        weights: SlotOf<Vec<f64>>,
        groups: Vec<PyRef<'_, PyGroup>>,
        template: Theta<'_>,
        regularize: bool,
    ) -> PyResult<Self> {
        Ok(Self {
            regularize,
            terms: OnceLock::new(),
            mixture: Mixture {
                k,
                weights: simplex(weights)?,
                groups: groups.iter().map(|group| group.0.clone()).collect(),
                template: template.as_slice()?.to_vec(),
            },
        })
    }

    /// `model` for each component and each of `columns`. After the weights, θ holds the first component's
    /// parameters column by column, and then the next one's.
    #[staticmethod]
    fn of_columns(
        model: &PyModel,
        columns: usize,
        tied: Vec<bool>,
        template: Theta<'_>,
        regularize: bool,
    ) -> PyResult<Self> {
        let (template, size) = (template.as_slice()?.to_vec(), tied.len());
        let k = template.len() / (1 + columns * size);
        let group = |column: usize| -> Arc<dyn Group> {
            let member = |component: usize| Member {
                component,
                offset: k + (component * columns + column) * size,
                model: model.0.clone(),
            };
            let members = (0..k).map(member).collect();
            Arc::new(Scalars {
                column,
                upper: None,
                members,
                tied: tied.clone(),
                atoms: Vec::new(),
                has_rivals: false,
            })
        };
        let mixture =
            Mixture { k, weights: Slot::Known, groups: (0..columns).map(group).collect(), template };
        Ok(Self { mixture, regularize, terms: OnceLock::new() })
    }

    /// Returns θ, the trace, and the status, log-likelihood, log-prior and summed weight. `progress` hears
    /// the objective about ten times a second.
    #[allow(clippy::type_complexity)]
    fn fit<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        start: Option<Vec<f64>>,
        settings: SettingsOf,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Vector<'py>, Vector<'py>, (&'static str, f64, f64, f64))> {
        let last_report = Mutex::new(Instant::now());
        let report = |value: f64| {
            if let (Some(progress), Ok(mut last)) = (&progress, last_report.lock())
                && last.elapsed().as_millis() > 100
            {
                *last = Instant::now();
                attached(|py| progress.call1(py, (value,)).map(drop));
            }
        };
        let settings = settings_from(settings, &report);
        let is_plain = start.is_none() && data.5.is_none() && !self.regularize && self.mixture.k == 1;
        let fit = |mixture: &Mixture, rows: &Rows| {
            mixture::fit(mixture, rows, start, &settings)
                .map(|fitted| (mixture.log_prior(&fitted.theta), rows.weight, fitted))
        };
        let (unchecked, checked) = (bound(&data)?, self.checked(&data, fit)?);
        let hopeful = |rows: Rows| {
            mixture::fit_unchecked(&self.mixture, &rows, &settings).map(|fitted| (0.0, rows.weight, fitted))
        };
        let (logprior, weight, fitted) =
            detached(py, || is_plain.then(unchecked).and_then(hopeful).map_or_else(checked, Ok))?;
        Ok((
            PyArray1::from_vec(py, fitted.theta),
            PyArray1::from_vec(py, fitted.trace),
            (fitted.status.name(), fitted.loglik, logprior, weight),
        ))
    }

    /// θ for rows whose classes are known, and whether `max_iter` stopped its search.
    fn fit_classes<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        settings: SettingsOf,
    ) -> PyResult<(Vector<'py>, bool)> {
        let settings = settings_from(settings, &|_| ());
        let is_plain = !(data.3 || data.5.is_some() || self.regularize);
        let fit = |mixture: &Mixture, rows: &Rows| mixture::fit_classes(mixture, rows, &settings);
        let (unchecked, checked) = (bound(&data)?, self.checked(&data, fit)?);
        let hopeful = |rows: Rows| {
            mixture::fit_classes_unchecked(&self.mixture, &rows, &settings).map(|theta| (theta, false))
        };
        let (theta, is_stopped) =
            detached(py, || is_plain.then(unchecked).and_then(hopeful).map_or_else(checked, Ok))?;
        Ok((PyArray1::from_vec(py, theta), is_stopped))
    }

    /// `fit_classes` for each strip of one matrix's columns.
    fn fit_strips<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        starts: Vec<usize>,
        width: usize,
        settings: SettingsOf,
    ) -> PyResult<Vector<'py>> {
        let (rows, matrix, settings) = (bound(&data)?, table(&data.0[0])?, settings_from(settings, &|_| ()));
        let fit = || {
            mixture::fit_strips(
                &self.mixture,
                (&matrix, &rows()),
                (&starts, width),
                self.regularize,
                &settings,
            )
        };
        Ok(PyArray1::from_vec(py, detached(py, || self.mixture.confined(fit))?.concat()))
    }

    fn digest(&self, py: Python<'_>, data: Data<'_>, with_statistics: bool) -> PyResult<Vec<u8>> {
        detached(
            py,
            self.checked(&data, |mixture, rows| Ok(encode(&Digest::of(mixture, rows, with_statistics))))?,
        )
    }

    fn merge(&self, py: Python<'_>, first: &[u8], second: &[u8]) -> PyResult<Vec<u8>> {
        detached(py, || Ok(encode(&decode::<Digest>(first)?.merged(&decode(second)?, &self.mixture))))
    }

    fn answer(&self, py: Python<'_>, data: Data<'_>, question: &[u8]) -> PyResult<Vec<u8>> {
        detached(py, self.checked(&data, |mixture, rows| mixture::answer(mixture, rows, question))?)
    }

    /// One record for each group.
    fn fit_groups<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        partition: &PyPartition,
        start: Option<Vec<f64>>,
        settings: SettingsOf,
    ) -> PyResult<Output<'py>> {
        let (rows, partition, policy) =
            (bound(&data)?, partition.over(data.0[0].shape()[0])?, (data.3, self.regularize));
        let settings = settings_from(settings, &|_| ());
        filled(py, &[partition.count(), HEAD + self.mixture.template.len()], |out| {
            self.mixture.confined(|| {
                fit_mixtures(&self.mixture, &rows(), partition, policy, start.as_deref(), &settings, out)
            });
            Ok(())
        })
    }

    /// The standard errors of each group's θ, which are given end to end.
    fn group_errors<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        partition: &PyPartition,
        thetas: Theta<'py>,
    ) -> PyResult<Output<'py>> {
        let (rows, partition, policy) =
            (bound(&data)?, partition.over(data.0[0].shape()[0])?, (data.3, self.regularize));
        let thetas = thetas.as_slice()?;
        filled(py, &[partition.count(), self.mixture.template.len()], |out| {
            out.copy_from_slice(thetas);
            self.mixture.confined(|| mixture_errors(&self.mixture, &rows(), partition, policy, out));
            Ok(())
        })
    }

    fn em_step<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        theta: Theta<'py>,
    ) -> PyResult<(Vector<'py>, f64)> {
        let (theta, rows, omit_missing) = (theta.as_slice()?, bound(&data)?, data.3);
        let (next, loglik) = detached(py, || {
            self.mixture.confined(|| mixture::em_step(&self.mixture, rows(), omit_missing, theta))
        })?;
        Ok((PyArray1::from_vec(py, next), loglik))
    }

    /// The log-likelihood and the log-prior.
    fn evaluate(&self, py: Python<'_>, data: Data<'_>, theta: Theta<'_>) -> PyResult<(f64, f64)> {
        let theta = theta.as_slice()?;
        detached(
            py,
            self.checked(&data, |mixture, rows| Ok((mixture.loglik(rows, theta), mixture.log_prior(theta))))?,
        )
    }

    fn covariance(&self, py: Python<'_>, data: Data<'_>, theta: Theta<'_>) -> PyResult<mixture::Covariance> {
        let theta = theta.as_slice()?;
        detached(py, self.checked(&data, |mixture, rows| mixture::covariance(mixture, rows, theta))?)
    }

    fn grid<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        axes: Vec<(Vec<Vec<usize>>, Theta<'py>)>,
    ) -> PyResult<Output<'py>> {
        let axes = axes
            .iter()
            .map(|(copies, values)| Ok((copies.clone(), values.as_slice()?)))
            .collect::<PyResult<Vec<_>>>()?;
        let (rows, omit_missing) = (bound(&data)?, data.3);
        let shape: Vec<usize> = axes.iter().map(|(copies, values)| values.len() / copies[0].len()).collect();
        filled(py, &shape, |out| {
            self.mixture.confined(|| {
                rows()
                    .checked(self.mixture.clone(), omit_missing)
                    .map(|(mixture, rows)| mixture::grid(&mixture, &rows, &axes, out))
            })
        })
    }

    /// For each row under the known parameters: "density", "component", "responsibilities" or "joint".
    fn predict<'py>(&self, py: Python<'py>, data: Data<'py>, output: &str) -> PyResult<Output<'py>> {
        let (rows, len) = (bound(&data)?, data.0[0].shape()[0]);
        let (output, shape) = match output {
            "density" => (mixture::Output::LogDensity, vec![len]),
            "component" => (mixture::Output::Component, vec![len]),
            "responsibilities" => (mixture::Output::Responsibilities, vec![len, self.mixture.k]),
            _ => (mixture::Output::Joint, vec![len, self.mixture.k]),
        };
        filled(py, &shape, |out| {
            let terms = self.terms.get_or_init(|| self.mixture.terms(&self.mixture.template)).as_ref();
            let at = self
                .mixture
                .prepared(terms.ok_or_else(|| Error::Invalid("the distribution is degenerate".into()))?);
            self.mixture.confined(|| self.mixture.write(&rows(), &at, output, out));
            Ok(())
        })
    }
}

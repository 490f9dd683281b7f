//! A one-dimensional family and what is known about each of its parameters.

use super::Prior;
use crate::data::Source;
use crate::family::{Kernel, Spec};
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone)]
pub enum Slot<'a> {
    Known(Source<'a>),
    /// Estimated, under a prior if there is one.
    Free(Option<Arc<Prior>>),
}

impl Slot<'_> {
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Free(_))
    }

    pub fn prior(&self) -> Option<&Arc<Prior>> {
        if let Self::Free(prior) = self { prior.as_ref() } else { None }
    }
}

#[derive(Clone)]
pub struct Model<'a> {
    pub kernel: Arc<dyn Kernel>,
    pub slots: Vec<Slot<'a>>,
    /// Inclusive truncation bounds.
    pub window: Option<Box<[Source<'a>; 2]>>,
}

impl<'a> Model<'a> {
    pub fn spec(&self) -> &Spec {
        self.kernel.spec()
    }

    pub fn has_priors(&self) -> bool {
        self.slots.iter().any(|slot| slot.prior().is_some())
    }

    /// Whether anything is given row by row.
    pub fn varies(&self) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Known(Source::PerRow(_))))
            || self.window.iter().any(|window| window.iter().any(|bound| bound.shared().is_none()))
    }

    /// Whether the two are sure to be the same.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same = |(own, other): (&Slot, &Slot)| match (own, other) {
            (Slot::Known(own), Slot::Known(other)) => {
                own.shared().is_some() && own.shared() == other.shared()
            }
            (Slot::Free(own), Slot::Free(other)) => {
                own.as_ref().map(Arc::as_ptr) == other.as_ref().map(Arc::as_ptr)
            }
            _ => false,
        };
        Arc::ptr_eq(&self.kernel, &other.kernel)
            && self.window.is_none()
            && other.window.is_none()
            && self.slots.iter().zip(&other.slots).all(is_same)
    }

    /// Each known value; for one that varies by row, its mean.
    pub fn known(&self) -> SmallVec<Option<f64>, 4> {
        let typical = |source: &Source| match source {
            Source::Shared(value) => *value,
            Source::PerRow(column) => {
                let rows = crate::random::spread_rows(column.len, 64);
                rows.iter().map(|&row| column.get(row)).sum::<f64>() / rows.len() as f64
            }
        };
        self.slots
            .iter()
            .map(|slot| if let Slot::Known(source) = slot { Some(typical(source)) } else { None })
            .collect()
    }

    pub fn take<'b>(&self, rows: &[usize]) -> Model<'b> {
        let slots = self.slots.iter().map(|slot| match slot {
            Slot::Known(source) => Slot::Known(source.take(rows)),
            Slot::Free(prior) => Slot::Free(prior.clone()),
        });
        let window =
            self.window.as_ref().map(|window| Box::new(window.each_ref().map(|bound| bound.take(rows))));
        Model { kernel: self.kernel.clone(), slots: slots.collect(), window }
    }

    /// This model with the priors of another that has the same free parameters.
    pub fn with_priors_of(&self, other: &Model) -> Self {
        let slot = |(own, other): (&Slot<'a>, &Slot)| {
            if own.is_free() { Slot::Free(other.prior().cloned()) } else { own.clone() }
        };
        Self { slots: self.slots.iter().zip(&other.slots).map(slot).collect(), ..self.clone() }
    }

    /// Whether the family or a prior is a user's function.
    pub fn calls_user(&self) -> bool {
        let priors =
            self.slots.iter().filter_map(Slot::prior).flat_map(|prior| &prior.terms).map(|term| &term.kernel);
        priors.chain([&self.kernel]).any(|kernel| kernel.calls_user())
    }

    pub fn log_prior(&self, theta: &[f64]) -> f64 {
        self.slots
            .iter()
            .zip(theta)
            .filter_map(|(slot, &value)| Some(slot.prior()?.log_density(value)))
            .fold(0.0, |a, b| a + b)
    }
}

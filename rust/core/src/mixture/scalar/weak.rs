//! Weak priors for a one-dimensional factor.

use super::Scalars;
use crate::data::{Extent, Summary};
use crate::family::Kind;
use crate::mixture::Rows;
use crate::mixture::group::Member;
use crate::mixture::weak::Cluster;
use crate::objective::{Model, Sample, Slot};
use crate::solve::{regularized, rough_estimate};

impl Scalars {
    pub(super) fn with_weak_priors(&self, rows: &Rows, clusters: &[Cluster], summaries: &[Summary]) -> Self {
        let extent = rows.extent(self.column);
        let weakened = |model: &Model<'static>, all: &Sample| {
            if !model.slots.iter().any(|slot| matches!(slot, Slot::Free(None))) {
                return model.clone();
            }
            if summaries.is_empty() {
                let of_cluster = |cluster| rough_estimate(&self.admitted(self.of_cluster(all, cluster)));
                return model
                    .with_priors_of(&regularized(all, &clusters.iter().map(of_cluster).collect::<Vec<_>>()));
            }
            let mut sample =
                Sample::of_summary(model.clone(), summaries[0], Extent { has_nan: false, ..extent });
            let (mut pooled, mut estimates) = (summaries[0], Vec::with_capacity(summaries.len()));
            summaries[1..].iter().for_each(|&own| pooled.merge(own));
            for &own in summaries.iter().filter(|own| own.weight > 0.0) {
                sample.summary = Some(own);
                estimates.push(rough_estimate(&sample));
            }
            (sample.summary, sample.weight) = (Some(pooled), pooled.weight);
            regularized(&sample, &estimates)
        };
        let members = self.members.iter().zip(self.of_each_model(rows, weakened));
        let mut group = Self {
            members: members.map(|(member, model)| Member { model, ..*member }).collect(),
            tied: self.tied.clone(),
            atoms: self.atoms.clone(),
            ..*self
        };
        // Between two ends, a class without spread needs margins about its own value.
        if rows.classes.is_some()
            && clusters.len() == self.members.len()
            && extent.min < extent.max
            && !self.tied.contains(&true)
            && self.spec().position(|kind| kind == Kind::UpperEnd).is_some()
        {
            for ((member, given), class) in group.members.iter_mut().zip(&self.members).zip(clusters) {
                let own = self.of_class(&given.model, rows, class);
                if own.extent.min == own.extent.max {
                    member.model = given.model.with_priors_of(&regularized(&own, &[]));
                }
            }
        }
        // A constant column must look the same to every component, or it would favour the large ones.
        if extent.min == extent.max && self.upper.is_none() {
            group.tied.iter_mut().enumerate().for_each(|(index, tied)| {
                *tied = self.members.iter().all(|member| member.model.slots[index].is_free())
            });
        }
        group
    }
}

//! Weak priors for a mixture, scaled to the spread within its classes, or the clusters that k-means finds.

use super::seeding::Space;
use super::stages::{search_size, subsample};
use super::{Mixture, Rows};
use crate::data::Column;
use crate::parallel;
use crate::random::{Random, spread_rows};

/// The rows of one class, or a sample of those of one cluster.
pub struct Cluster {
    pub rows: Vec<usize>,
    pub weights: Option<Column<'static>>,
}

/// The rows with each of k labels, given as pairs of a row and its label.
fn labelled(rows: &Rows, k: usize, labels: impl Iterator<Item = (usize, usize)>) -> Vec<Cluster> {
    let mut members = vec![Vec::new(); k];
    labels.for_each(|(row, label)| members[label].push(row));
    let cluster = |own: Vec<usize>| Cluster {
        weights: rows.weights.as_ref().map(|weights| weights.take(&own)),
        rows: own,
    };
    members.into_iter().map(cluster).collect()
}

/// The rows of each of k classes, if those are known.
pub fn classes(rows: &Rows, k: usize) -> Option<Vec<Cluster>> {
    let classes = rows.classes.as_ref()?.to_vec();
    Some(labelled(rows, k, classes.into_iter().map(|class| class as usize).enumerate()))
}

fn clusters(mixture: &Mixture, rows: &Rows) -> Vec<Cluster> {
    let mut found = classes(rows, mixture.k).unwrap_or_else(|| {
        let count = search_size(mixture, rows);
        let (part, some) = subsample(mixture, rows, count);
        let space = Space::standardised(&part, &some);
        let labels = space.refined(mixture.k, space.seeded(mixture.k, 4, &mut Random::new(0, 0)));
        labelled(
            rows,
            mixture.k,
            spread_rows(rows.len(), count).into_iter().zip(labels.into_iter().map(|label| label as usize)),
        )
    });
    found.retain(|cluster| !cluster.rows.is_empty());
    found
}

pub fn regularized(mixture: &Mixture, rows: &Rows) -> Mixture {
    let k = mixture.k;
    let clusters = if k > 1 { clusters(mixture, rows) } else { Vec::new() };
    // Lazy scans must not start inside a task.
    rows.extent(0);
    let summaries = if rows.classes.is_some() && rows.beyond.is_none() {
        mixture.class_summaries(rows)
    } else {
        Vec::new()
    };
    let span = parallel::span(8 * rows.len(), 1);
    Mixture {
        groups: parallel::collect(mixture.groups.len(), span, |at| {
            mixture.groups[at].regularized(rows, &clusters, summaries.get(at).map_or(&[], Vec::as_slice))
        }),
        weights: if k > 1 { mixture.weights.regularized(k) } else { mixture.weights.clone() },
        ..mixture.clone()
    }
}

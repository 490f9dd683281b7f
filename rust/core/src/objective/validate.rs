//! Checks data against a model. Every refusal names the argument, the row, the value and the requirement.

use super::{Model, Slot};
use crate::data::{BLOCK, Column, Extent, Source};
use crate::error::{Error, Result, show};
use crate::family::{Kind, Support};
use crate::parallel::pieces;

/// Sums and differences of larger values could overflow.
pub const LARGEST: f64 = 1e300;

/// One column of observations. With `upper`, row i is only known to lie between `x[i]` and `upper[i]`.
#[derive(Clone)]
pub struct Observed<'a> {
    pub x: Column<'a>,
    pub upper: Option<Column<'a>>,
}

/// How to read a column: its name in messages, the rows' weights, and whether NaN marks a missing cell.
#[derive(Clone, Copy)]
pub struct Intake<'a> {
    pub name: &'a dyn Fn() -> String,
    pub weights: Option<&'a Column<'a>>,
    pub omit_missing: bool,
    /// The column's extent, if that is known already.
    pub extent: Option<Extent>,
}

/// Returns whether some weight is zero.
pub fn check_weights(weights: Option<&Column>) -> Result<bool> {
    let Some(weights) = weights else { return Ok(false) };
    let extent = Extent::of(weights, false);
    if (extent.has_nan || extent.min < 0.0 || extent.max > LARGEST)
        && let Some((row, weight)) = weights.find(|_, weight| !(0.0..=LARGEST).contains(&weight))
    {
        return Err(Error::bad_value("weights", row, weight, "weights must be finite and not negative"));
    }
    if extent.max == 0.0 {
        return Err(Error::NoRows(
            "weights are all 0, but a fit needs at least one row with a positive weight".into(),
        ));
    }
    if 0.0 < extent.max && extent.max < 1e-100 {
        return Err(Error::Data(format!(
            "the largest of the weights is {}, but it must be at least 1e-100; they count rows, so rescale them",
            show(extent.max)
        )));
    }
    Ok(extent.min == 0.0)
}

impl Intake<'_> {
    fn counts(&self, row: usize) -> bool {
        self.weights.is_none_or(|weights| weights.get(row) > 0.0)
    }

    /// Refuses the first row that counts and is `bad`.
    pub fn refuse(
        &self,
        x: &Column,
        bad: impl Fn(usize, f64) -> bool,
        requirement: impl Fn(usize) -> String,
    ) -> Result<()> {
        match x.find(|row, value| bad(row, value) && self.counts(row)) {
            Some((row, value)) => Err(Error::bad_value(&(self.name)(), row, value, &requirement(row))),
            None => Ok(()),
        }
    }

    /// Checks that each value is missing, where that is allowed, or lies in the support.
    pub fn check(&self, x: &Column, support: Support, family: &str) -> Result<Extent> {
        let extent = self.extent.unwrap_or_else(|| Extent::of(x, support.is_discrete()));
        if extent.has_nan && !self.omit_missing {
            self.refuse(x, |_, value| value.is_nan(), |_| "missing values need nan_policy=\"omit\"".into())?;
        }
        if extent.has_fraction && support.is_discrete()
            || !(support.admits(extent.min) && support.admits(extent.max))
        {
            self.refuse(
                x,
                |_, value| !value.is_nan() && !support.admits(value),
                |_| format!("{family} needs {}", support.describe()),
            )?;
        }
        if extent.max.max(-extent.min) > LARGEST {
            self.refuse(
                x,
                |_, value| value.abs() > LARGEST,
                |_| "magnitudes above 1e300 are not supported".into(),
            )?;
        }
        let size = extent.max.max(-extent.min);
        if size.is_subnormal() {
            return Err(Error::Data(format!(
                "all of {} is within 2e-308 of zero, where doubles lose their digits; change its units",
                (self.name)()
            )));
        }
        if 0.0 < size
            && size < 1e-200
            && self.weights.is_some_and(|weights| Extent::of(weights, false).max < (1e-305 / size).min(1e-5))
        {
            return Err(Error::Data(format!(
                "the weights times {} underflow; rescale one of them",
                (self.name)()
            )));
        }
        Ok(extent)
    }

    /// Checks that each row's interval holds some of the support.
    pub fn check_censored(
        &self,
        lower: &Column,
        upper: &Column,
        support: Support,
        family: &str,
    ) -> Result<Extent> {
        let (lows, highs) =
            (Extent::of(lower, support.is_discrete()), Extent::of(upper, support.is_discrete()));
        let has_nan = lows.has_nan || highs.has_nan;
        if has_nan && !self.omit_missing {
            self.refuse(
                lower,
                |row, low| low.is_nan() || upper.get(row).is_nan(),
                |_| "missing values need nan_policy=\"omit\"".into(),
            )?;
        }
        let [first, last] = support.ends();
        let impossible = |row, low: f64| match upper.get(row) {
            high if low == high => !support.admits(low),
            high if support.is_discrete() => low.ceil().max(first) > high.floor().min(last),
            high => low >= last || high <= first,
        };
        if lows.has_fraction || highs.has_fraction || !(support.admits(lows.max) && support.admits(highs.min))
        {
            let requirement = |row| {
                format!(
                    "with the upper bound {} it leaves {family} no room: it needs {}",
                    show(upper.get(row)),
                    support.describe()
                )
            };
            self.refuse(lower, |row, low| !low.is_nan() && impossible(row, low), requirement)?;
        }
        Ok(Extent::of_bounds(lows, highs))
    }

    /// Checks the rows against known ends of the support and against truncation bounds.
    pub fn check_limits(&self, model: &Model, observed: &Observed, extent: &Extent) -> Result<()> {
        let spec = model.spec();
        let known =
            spec.params.iter().zip(&model.slots).filter_map(|(param, slot)| match (param.kind, slot) {
                (Kind::LowerEnd | Kind::Threshold, Slot::Known(limit)) => {
                    Some((&param.name[..], limit, false))
                }
                (Kind::UpperEnd | Kind::Trials, Slot::Known(limit)) => Some((&param.name[..], limit, true)),
                _ => None,
            });
        let window = model.window.iter().flat_map(|window| {
            [("the truncation bound low", &window[0], false), ("the truncation bound high", &window[1], true)]
        });
        for (name, limit, is_upper) in known.chain(window) {
            let x = if is_upper { &observed.x } else { observed.upper.as_ref().unwrap_or(&observed.x) };
            let beyond = |value: f64, limit: f64| if is_upper { value > limit } else { value < limit };
            if let Source::Shared(limit) = limit
                && !beyond(if is_upper { extent.max } else { extent.min }, *limit)
            {
                continue;
            }
            let (mut scratch, mut limit_scratch) = (Vec::new(), Vec::new());
            let is_broken = pieces(0..x.len, BLOCK).any(|block| {
                let limits = limit.read(block.clone(), &mut limit_scratch);
                x.read(block, &mut scratch)
                    .iter()
                    .enumerate()
                    .fold(false, |any, (row, &x)| any | beyond(x, limits.get(row)))
            });
            if is_broken {
                let side = if is_upper { "above" } else { "below" };
                self.refuse(
                    x,
                    |row, value| beyond(value, limit.get(row)),
                    |row| format!("no value may be {side} {name} = {}", show(limit.get(row))),
                )?;
            }
        }
        Ok(())
    }
}

impl<'a> Observed<'a> {
    pub fn check(&self, intake: &Intake, support: Support, family: &str) -> Result<Extent> {
        match &self.upper {
            Some(upper) => intake.check_censored(&self.x, upper, support, family),
            None => intake.check(&self.x, support, family),
        }
    }

    /// The extent of rows that have been checked.
    pub fn extent(&self, find_fractions: bool) -> Extent {
        let lows = Extent::of(&self.x, find_fractions);
        self.upper.as_ref().map_or(lows, |upper| Extent::of_bounds(lows, Extent::of(upper, false)))
    }

    pub fn take(&self, rows: &[usize]) -> Observed<'static> {
        Observed { x: self.x.take(rows), upper: self.upper.as_ref().map(|upper| upper.take(rows)) }
    }
}

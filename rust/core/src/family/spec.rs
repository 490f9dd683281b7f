//! What solvers and validation need to know about a family: its support and the kind of each parameter.

use crate::data::{Extent, Statistic};
use crate::simd::Lanes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Location,
    /// A location at which the density has a corner.
    Cusp,
    Angle,
    /// The lower end of the support; `Threshold` is one that must be positive.
    LowerEnd,
    Threshold,
    UpperEnd,
    Scale,
    /// A scale, or its square, that leaves a point mass at zero.
    Deviation,
    Variance,
    /// A positive number in the data's units or their inverse.
    Rate,
    Shape,
    /// A mean count, which may be zero.
    Intensity,
    Probability,
    /// A probability that may not be zero.
    Chance,
    /// A positive number with a limiting family at infinity. Kernels work in its reciprocal.
    Limit,
    /// An extreme-value index. Below −1 the likelihood is unbounded, so estimates stay above that.
    TailIndex,
    Concentration,
    /// Never estimated.
    Trials,
    Exposure,
    Atom,
    /// A user's parameter between two bounds.
    Bounded(f64, f64),
}

/// The values that a parameter may take.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    pub ends: [f64; 2],
    pub closed: [bool; 2],
}

impl Domain {
    pub fn contains(&self, value: f64) -> bool {
        let [low, high] = self.ends;
        (low < value || self.closed[0] && low == value) && (value < high || self.closed[1] && value == high)
    }
}

impl Kind {
    pub fn domain(self) -> Domain {
        use Kind::*;
        const INF: f64 = f64::INFINITY;
        let (ends, closed) = match self {
            Location | Cusp | Angle | LowerEnd | UpperEnd | TailIndex | Atom => ([-INF, INF], [false, false]),
            Threshold | Scale | Rate | Shape => ([0.0, INF], [false, false]),
            Deviation | Variance | Intensity | Concentration | Trials | Exposure => {
                ([0.0, INF], [true, false])
            }
            Probability => ([0.0, 1.0], [true, true]),
            Chance => ([0.0, 1.0], [false, true]),
            Limit => ([0.0, INF], [false, true]),
            Bounded(low, high) => ([low, high], [low.is_finite(), high.is_finite()]),
        };
        Domain { ends, closed }
    }

    /// The values that an estimate may take, for rows that reach as far as `extent`.
    pub fn bounds(self, extent: &Extent) -> [f64; 2] {
        let [low, high] = self.domain().ends;
        match self {
            Self::TailIndex => [-1.0, high],
            Self::LowerEnd | Self::Threshold => [low, extent.min],
            Self::UpperEnd => [extent.max, high],
            _ => [low, high],
        }
    }

    pub fn is_estimable(self) -> bool {
        !matches!(self, Self::Trials | Self::Exposure | Self::Atom)
    }

    /// Whether the parameter is itself an end of the support.
    pub fn is_support_end(self) -> bool {
        matches!(self, Self::LowerEnd | Self::Threshold | Self::UpperEnd)
    }

    pub fn moves_support(self) -> bool {
        self.is_support_end() || self == Self::TailIndex
    }

    pub fn governs_tails(self) -> bool {
        matches!(self, Self::Limit | Self::TailIndex)
    }

    pub fn is_width(self) -> bool {
        matches!(self, Self::Scale | Self::Deviation | Self::Variance)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    Real,
    /// Angles, which have no ends.
    Circle,
    NonNegative,
    /// The density has a limit at zero, but a fit does not accept it.
    Positive,
    /// Likewise at zero and one.
    UnitInterval,
    /// Whole numbers between two ends.
    Whole(f64, f64),
}

impl Support {
    pub const COUNTS: Self = Self::Whole(0.0, f64::INFINITY);

    #[inline(always)]
    pub fn ends(self) -> [f64; 2] {
        match self {
            Self::Real | Self::Circle => [f64::NEG_INFINITY, f64::INFINITY],
            Self::NonNegative | Self::Positive => [0.0, f64::INFINITY],
            Self::UnitInterval => [0.0, 1.0],
            Self::Whole(low, high) => [low, high],
        }
    }

    #[inline(always)]
    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Whole(..))
    }

    /// Whether the density is defined at `x`.
    #[inline(always)]
    pub fn covers<V: Lanes>(self, x: V) -> V::Mask {
        let [low, high] = self.ends();
        if low == f64::NEG_INFINITY {
            return x.is_finite();
        }
        let inside = V::splat(low).le(x) & x.le(V::splat(high.min(f64::MAX)));
        if self.is_discrete() { inside & x.floor().eq(x) } else { inside }
    }

    /// Whether a fit accepts `x`.
    pub fn admits(self, x: f64) -> bool {
        let [low, high] = self.ends();
        match self {
            Self::NonNegative => low <= x && x < high,
            // Beyond this an angle is rounded to worse than a ten-thousandth of a radian.
            Self::Circle => x.abs() <= 1e12,
            Self::Whole(..) => low <= x && x <= high && x.fract() == 0.0,
            _ => low < x && x < high,
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Real => "finite values".into(),
            Self::Circle => "angles of at most 1e12 radians".into(),
            Self::NonNegative => "finite values of at least 0".into(),
            Self::Positive => "finite values above 0".into(),
            Self::UnitInterval => "values strictly between 0 and 1".into(),
            Self::Whole(low, f64::INFINITY) => format!("whole numbers of at least {low}"),
            Self::Whole(low, high) => format!("whole numbers from {low} to {high}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub params: Vec<Param>,
    pub support: Support,
    pub statistic: Option<Statistic>,
    pub redescending: bool,
}

impl Spec {
    pub fn position(&self, test: impl Fn(Kind) -> bool) -> Option<usize> {
        self.params.iter().position(|param| test(param.kind))
    }

    /// Whether samples that share parameter `index` can hold a maximum near each one's own estimate of it. The
    /// others then take up the misfit: a width that of a position, and a tail that of a width.
    pub fn has_rivals_when_tied(&self, index: usize) -> bool {
        let is_location = |kind| matches!(kind, Kind::Location | Kind::Cusp | Kind::Angle);
        match self.params[index].kind {
            Kind::Scale if self.position(Kind::governs_tails).is_some() => true,
            Kind::Scale | Kind::Intensity => self.position(is_location).is_none(),
            kind => is_location(kind),
        }
    }

    /// How far parameter `index` must move to change the density by a fair amount. For a `Limit`, the
    /// reciprocal below which the family is close to its limit.
    pub fn unit(&self, theta: &[f64], index: usize) -> f64 {
        let unit = match self.params[index].kind {
            Kind::Location | Kind::Cusp => match self.position(Kind::is_width) {
                Some(width) if self.params[width].kind == Kind::Variance => theta[width].sqrt(),
                Some(width) => theta[width],
                None => 1.0,
            },
            Kind::Angle => self
                .position(|kind| kind == Kind::Concentration)
                .map_or(1.0, |at| (1.0 + theta[at]).powf(-0.5)),
            Kind::LowerEnd | Kind::UpperEnd => theta[1] - theta[0],
            Kind::TailIndex => 0.3,
            Kind::Limit => {
                self.position(|kind| kind == Kind::Intensity).map_or(0.5, |at| 1.0 / (1.0 + theta[at]))
            }
            _ => 1.0,
        };
        if unit.is_normal() { unit.abs() } else { 1.0 }
    }
}

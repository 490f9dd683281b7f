//! Local coordinates about a parameter's value, in which a step of one is fair whatever the data's units.

use crate::family::{Kind, Seed};

#[derive(Clone, Copy, Debug)]
enum Shape {
    Linear {
        unit: f64,
    },
    /// The log of the distance from `origin`.
    Log {
        origin: f64,
    },
    Logit {
        low: f64,
        high: f64,
    },
    /// ln(1 / θ + shift), in which θ = ∞ is a finite point.
    Reciprocal {
        shift: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Chart {
    at: f64,
    shape: Shape,
}

impl Chart {
    pub fn new(kind: Kind, at: f64, unit: impl FnOnce() -> f64) -> Self {
        let [low, high] = kind.domain().ends;
        let shape = match (kind, low.is_finite(), high.is_finite()) {
            (Kind::Limit, ..) => Shape::Reciprocal { shift: unit() },
            (Kind::Concentration, ..) => Shape::Log { origin: -1.0 },

            (_, true, true) => Shape::Logit { low, high },
            (_, true, false) => Shape::Log { origin: low },
            (_, false, true) => Shape::Log { origin: high },
            (_, false, false) => Shape::Linear { unit: unit() },
        };
        Self { at, shape }
    }

    /// The same chart about another value.
    pub fn moved_to(&self, at: f64) -> Self {
        Self { at, ..*self }
    }

    /// The parameter at coordinate `u`.
    pub fn advance(&self, u: f64) -> f64 {
        if u == 0.0 {
            return self.at;
        }
        match self.shape {
            Shape::Linear { unit } => self.at + unit * u,
            Shape::Log { origin } if u < -0.5 => origin + (self.at - origin) * u.exp(),
            Shape::Log { origin } => self.at + (self.at - origin) * u.exp_m1(),
            Shape::Logit { low, high } => {
                low + (high - low) / (1.0 + (high - self.at) / (self.at - low) * (-u).exp())
            }
            Shape::Reciprocal { shift } => {
                1.0 / (1.0 / self.at + (1.0 / self.at + shift) * u.exp_m1()).max(0.0)
            }
        }
    }

    /// The coordinate of `target`: infinite for an end that the chart cannot reach.
    pub fn distance(&self, target: f64) -> f64 {
        match self.shape {
            _ if target == self.at => 0.0,
            Shape::Linear { unit } => (target - self.at) / unit,
            Shape::Log { origin } => ((target - self.at) / (self.at - origin)).ln_1p(),
            Shape::Logit { low, high } => {
                ((target - low) / (self.at - low) * ((high - self.at) / (high - target))).ln()
            }
            Shape::Reciprocal { shift } => ((1.0 / target - 1.0 / self.at) / (1.0 / self.at + shift)).ln_1p(),
        }
    }

    /// The derivatives of what kernels take: the parameter, or for a limit its reciprocal.
    pub fn kernel_seed(&self) -> Seed {
        let both = |slope| Seed::new(slope, slope);
        match self.shape {
            Shape::Linear { unit } => Seed::new(unit, 0.0),
            Shape::Log { origin } => both(self.at - origin),
            Shape::Logit { low, high } => {
                let first = (self.at - low) * ((high - self.at) / (high - low));
                Seed::new(first, first * (high + low - 2.0 * self.at) / (high - low))
            }
            Shape::Reciprocal { shift } => both(1.0 / self.at + shift),
        }
    }

    /// The derivatives of the parameter itself.
    pub fn seed(&self) -> Seed {
        let seed = self.kernel_seed();
        let Shape::Reciprocal { .. } = self.shape else { return seed };
        let relative = seed.first * self.at;
        Seed::new(-relative * self.at, (2.0 * relative - 1.0) * relative * self.at)
    }

    /// Whether the parameter grows with the coordinate.
    pub fn rises(&self) -> bool {
        self.seed().first > 0.0
    }

    /// Whether the value sits on an end from which the chart cannot move.
    pub fn is_stuck(&self) -> bool {
        let slope = self.kernel_seed().first;
        slope == 0.0 || !slope.is_finite() || self.at.is_nan()
    }
}

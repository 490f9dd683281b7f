//! Maximises over a parameter in which the objective has corners: a Laplace location or prior, for instance.
//!
//! The other parameters are profiled out, and the profile's one-sided slopes steer a search among the
//! corners.

use super::newton::newton;
use super::{Climb, Halt, Options, Problem};
use crate::family::{Kind, Theta};

/// The best point with the parameter held at one corner, and the slopes just before and just after it.
struct Corner {
    climb: Climb,
    slopes: [f64; 2],
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    options: &'a Options,
    index: usize,
    kinks: &'a [f64],
    /// The least distance from a corner. Next to zero, one ulp would make derivatives overflow.
    margin: f64,
}

/// One parameter with corners at a time, together with all the smooth ones. Searches within searches would take
/// time exponential in their number. Each corner lies in one parameter alone, so this too ends at a maximum.
fn in_turns(problem: &Problem, kinked: &[usize], mut theta: Theta, options: &Options) -> Climb {
    const MOST_ROUNDS: usize = 200;
    let (mut settled, mut value) = (0, f64::NEG_INFINITY);
    for (turn, &index) in kinked.iter().cycle().enumerate() {
        let mut own = problem.clone();
        for &other in kinked.iter().filter(|&&other| other != index) {
            own.unknowns[other].confine([theta[other]; 2]);
        }
        let mut last = climb(&own, theta, options);
        settled = if last.value() > value + 1e3 * problem.noise(last.value()) { 1 } else { settled + 1 };
        let is_spent = turn + 1 >= kinked.len() * if options.max_iter.is_some() { 1 } else { MOST_ROUNDS };
        if settled >= kinked.len() || !matches!(last.halt, Halt::Maximum | Halt::Stopped) {
            return last;
        }
        if is_spent {
            last.halt = if options.max_iter.is_some() { Halt::Stopped } else { Halt::Stalled };
            return last;
        }
        (value, theta) = (last.value(), last.theta);
    }
    unreachable!("the turns do not end")
}

pub fn climb(problem: &Problem, start: Theta, options: &Options) -> Climb {
    let with_kinks = || problem.unknowns.iter().enumerate().filter(|(_, unknown)| unknown.kinks.is_some());
    if with_kinks().map(|(_, unknown)| 1 + usize::from(unknown.is_jagged)).sum::<usize>() > 3 {
        return in_turns(problem, &with_kinks().map(|(index, _)| index).collect::<Vec<_>>(), start, options);
    }
    match with_kinks().find_map(|(index, unknown)| Some((index, unknown.kinks.as_ref()?))) {
        Some((index, kinks)) => Search {
            problem,
            options,
            index,
            kinks,
            margin: 1e-16 * problem.chart(&start, index).seed().first.abs().min(1e300),
        }
        .uphill_from(start),
        None => newton(problem, start, options),
    }
}

impl Search<'_> {
    /// Where samples of unlike widths share a location, a leap can land on a lower hill.
    fn uphill_from(&self, start: Theta) -> Climb {
        let may_leap = self.kinks.len() > 256 && self.problem.unknowns[self.index].kind == Kind::Cusp;
        let climb = self.from(start.clone(), if may_leap { 5 } else { 0 });
        let has_fallen = || self.problem.value(&start) > climb.value() + self.problem.noise(climb.value());
        if may_leap && has_fallen() { self.from(start, 0) } else { climb }
    }

    fn from(&self, start: Theta, mut leaps: usize) -> Climb {
        let count = self.kinks.len();
        let piece = self.kinks.partition_point(|&kink| kink < start[self.index]);
        let mut position = piece.min(count - 1);
        let mut theta = start.clone();
        // Only a prior can make a maximum between the corners of a Laplace likelihood.
        let unknown = &self.problem.unknowns[self.index];
        if self.kinks[position] != start[self.index]
            && (unknown.kind != Kind::Cusp || unknown.prior.is_some())
        {
            let (inside, ends) = (self.within(piece, start), self.ends(piece));
            match inside.halt {
                Halt::Maximum | Halt::Stopped if piece > 0 && inside.theta[self.index] == ends[0] => {
                    position = piece - 1
                }
                Halt::Maximum | Halt::Stopped if piece < count && inside.theta[self.index] == ends[1] => {}
                Halt::Maximum
                    if unknown.kind == Kind::Cusp && unknown.bounds.contains(&inside.theta[self.index]) => {}
                Halt::Ridge => {}
                _ => return inside,
            }
            theta = inside.theta;
        }

        // Gallop, then bisect, to the first corner after which the profile no longer rises.
        let (mut low, mut high, mut stride) = (0, count, 1);
        let mut found = None;
        while low < high {
            let corner = self.corner(position, theta);
            theta = corner.climb.theta.clone();
            let rises = corner.slopes[1] > 0.0;
            // Over many rows the corners blur into a curve, on which a step of Fisher scoring lands close.
            let likelihood = self.problem.likelihood;
            let target = theta[self.index]
                + likelihood.unit(&theta, self.index) * corner.slopes[1] / likelihood.weight();
            if rises {
                low = position + 1;
            } else {
                // A corner that the profile rises to ends the search at once.
                low = if corner.slopes[0] > 0.0 { position } else { low };
                (high, found) = (position, Some(corner));
            }
            let middle = low.midpoint(high);
            position = if rises {
                (position + stride).min(middle)
            } else {
                position.saturating_sub(stride).max(middle)
            };
            stride *= 2;
            if leaps > 0 && low < high {
                (position, stride, leaps) =
                    (self.kinks.partition_point(|&kink| kink < target).clamp(low, high - 1), 1, leaps - 1);
            }
        }
        match found {
            Some(corner) if corner.slopes[0] >= 0.0 => self.best_near(high, self.settle(high, corner)),
            _ => self.best_near(high, self.within(high, theta)),
        }
    }

    /// Tries the neighbouring corners of a jagged profile. Among very many rows they differ by too little to
    /// matter.
    fn best_near(&self, position: usize, best: Climb) -> Climb {
        if !self.problem.unknowns[self.index].is_jagged || self.kinks.len() > 1 << 13 {
            return best;
        }
        let start = best.theta.clone();
        let near = &self.kinks[position.saturating_sub(64)..self.kinks.len().min(position + 64)];
        let at = |&kink: &f64| {
            let mut theta = start.clone();
            theta[self.index] = kink;
            climb(&self.problem.confined(self.index, [kink; 2]), theta, self.options)
        };
        let beats = |other: &Climb, best: &Climb| {
            other.halt == Halt::Maximum
                && other.value() > best.value() + 1e3 * self.problem.noise(best.value())
        };
        near.iter().map(at).fold(best, |best, other| if beats(&other, &best) { other } else { best })
    }

    /// Takes the corner, or the midpoint of a flat stretch of a Laplace likelihood that it ends.
    fn settle(&self, position: usize, corner: Corner) -> Climb {
        let mut theta = corner.climb.theta.clone();
        let is_flat = |position| self.corner(position, theta.clone()).slopes[0] == 0.0;
        let bounds = self.problem.unknowns[self.index].bounds;
        let other_end = match self.kinks.get(position + 1) {
            _ if position == 0 && corner.slopes[0] == 0.0 => bounds[0],
            Some(&next) if corner.slopes[1] == 0.0 && is_flat(position + 1) => next,
            None if corner.slopes[1] == 0.0 => bounds[1],
            _ => f64::NAN,
        };
        if !other_end.is_finite() || self.problem.unknowns[self.index].kind != Kind::Cusp {
            return corner.climb;
        }
        theta[self.index] = self.kinks[position].midpoint(other_end);
        climb(&self.problem.confined(self.index, [theta[self.index]; 2]), theta, self.options)
    }

    fn beside(&self, kink: f64) -> [f64; 2] {
        [kink.next_down().min(kink - self.margin), kink.next_up().max(kink + self.margin)]
    }

    /// The ends of the smooth piece before corner `piece`, just inside the corners.
    fn ends(&self, piece: usize) -> [f64; 2] {
        let bounds = self.problem.unknowns[self.index].bounds;
        let low = piece.checked_sub(1).map_or(bounds[0], |before| self.beside(self.kinks[before])[1]);
        [low, self.kinks.get(piece).map_or(bounds[1], |&kink| self.beside(kink)[0]).max(low)]
    }

    fn within(&self, piece: usize, mut theta: Theta) -> Climb {
        let problem = self.problem.confined(self.index, self.ends(piece));
        theta[self.index] = problem.unknowns[self.index].clamp(theta[self.index]);
        climb(&problem, theta, self.options)
    }

    fn corner(&self, position: usize, mut theta: Theta) -> Corner {
        let (kink, came_from) = (self.kinks[position], theta[self.index]);
        theta[self.index] = kink;
        let climb = climb(&self.problem.confined(self.index, [kink; 2]), theta, self.options);
        let slopes =
            [(self.beside(kink)[0], 1.0), (self.beside(kink)[1], -1.0)].map(|(at, towards_corner)| {
                let mut theta = climb.theta.clone();
                theta[self.index] = at;
                let side = Climb::at(self.problem, theta, Halt::Stalled);
                let slope = side.taylor.gradient[self.index];
                if !climb.value().is_finite() {
                    came_from - kink
                } else if !(side.value()
                    > climb.value()
                        - 1e-3 * self.problem.likelihood.weight().min(1.0)
                        - 4.0
                            * slope.abs()
                            * side.charts[self.index].map_or(0.0, |chart| chart.distance(kink).abs()))
                {
                    // The objective steps down on this side.
                    towards_corner
                } else if slope.abs() < 1e-13 * self.problem.likelihood.weight() {
                    0.0
                } else {
                    slope
                }
            });
        Corner { climb, slopes }
    }
}

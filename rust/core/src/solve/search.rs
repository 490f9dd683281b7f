//! From starts to the best maximum: regular ones first, then edges.

use super::kinks::climb;
use super::starts::repaired;
use super::{Climb, Halt, Options, Problem, Unknown, direct};
use crate::family::{Kind, Starts, Theta};

/// Climbs from one start. If that runs towards an edge that is still a distribution, it goes all the way.
fn ascend(problem: &Problem, start: Theta, options: &Options) -> Climb {
    let mut last = climb(problem, start.clone(), options);
    let on = |kinds: &[Kind], value| {
        problem
            .unknowns
            .iter()
            .zip(&last.theta)
            .position(|(unknown, &at)| kinds.contains(&unknown.kind) && at == value)
    };
    match last.halt {
        // At a zero mean or concentration the other parameters have no effect.
        Halt::Ridge if on(&[Kind::Intensity, Kind::Concentration], 0.0).is_some() => {
            last.halt = Halt::Maximum
        }
        Halt::Runaway { .. } | Halt::Ridge | Halt::Stalled => last = to_edge(problem, &start, last, options),
        Halt::Maximum if (0..start.len()).any(|index| grazed(problem, &last.theta, index).is_some()) => {
            last = to_edge(problem, &last.theta.clone(), last, options)
        }
        _ => {}
    }
    if matches!(last.halt, Halt::Maximum | Halt::Stopped)
        && last.value().is_finite()
        && let Some(runaway) = stopped_by_rounding(problem, &last.theta)
    {
        last.halt = runaway;
    }
    if problem.is_numerical() {
        last = if matches!(last.halt, Halt::Stalled | Halt::Ridge) {
            direct::finish(problem, last, options)
        } else {
            last
        };
        last.halt = direct::adrift(problem, &start, &last).unwrap_or(last.halt);
    }
    last
}

/// A runaway that only rounding has ended: a spike as narrow as its location's resolution, or a shape so
/// large that it no longer has any effect. An index of −1 is one too, since the likelihood is unbounded past
/// it.
fn stopped_by_rounding(problem: &Problem, theta: &[f64]) -> Option<Halt> {
    let free = || problem.unknowns.iter().enumerate().filter(|(_, unknown)| unknown.is_free());
    let is_unresolved = |(index, unknown): (usize, &Unknown)| {
        matches!(unknown.kind, Kind::Location | Kind::Cusp)
            && problem.likelihood.unit(theta, index) < 4e-16 * theta[index].abs()
    };
    let spike = free()
        .find(|(_, unknown)| unknown.kind == Kind::Scale && unknown.prior.is_none())
        .filter(|_| problem.unknowns.iter().enumerate().any(is_unresolved));
    let endless = free().find(|&(index, unknown)| {
        unknown.kind == Kind::Shape && unknown.prior.is_none() && theta[index] > 1e15
    });
    let abrupt = free().find(|&(index, unknown)| unknown.kind == Kind::TailIndex && theta[index] == -1.0);
    spike
        .or(abrupt)
        .map(|(index, _)| Halt::Runaway { index, grows: false })
        .or(endless.map(|(index, _)| Halt::Runaway { index, grows: true }))
}

/// The bound from which only rounding keeps a parameter.
fn grazed(problem: &Problem, theta: &[f64], index: usize) -> Option<f64> {
    let (unknown, at) = (&problem.unknowns[index], theta[index]);
    let is_endless =
        unknown.kind == Kind::Limit && at > 1e5 && at * problem.likelihood.unit(theta, index) > 1e9;
    let is_near = |bound: f64| (bound - at).abs() < 1e-9 * at.abs() || is_endless && bound == f64::INFINITY;
    unknown.bounds.into_iter().find(|&bound| bound != at && is_near(bound))
}

fn to_edge(problem: &Problem, start: &[f64], mut last: Climb, options: &Options) -> Climb {
    for (index, unknown) in problem.unknowns.iter().enumerate() {
        let headed = (last.theta[index] != start[index])
            .then(|| unknown.bounds[usize::from(last.theta[index] > start[index])]);
        let Some(edge) = grazed(problem, &last.theta, index).or(headed) else { continue };
        if !unknown.is_free() || last.theta[index] == edge {
            continue;
        }
        if unknown.kind == Kind::TailIndex && edge == -1.0 {
            if last.theta[index] < -0.9 {
                last.halt = Halt::Runaway { index, grows: false };
            }
            continue;
        }
        let mut theta = last.theta.clone();
        theta[index] = edge;
        if unknown.kind.domain().contains(edge)
            && problem.value(&theta) >= last.value() - problem.noise(last.value())
        {
            let held = problem.confined(index, [edge; 2]);
            let on_edge = match problem.likelihood.value(&theta) {
                f64::INFINITY => Climb::at(&held, theta, Halt::Maximum),
                _ => ascend(&held, theta, options),
            };
            if on_edge.halt == Halt::Maximum {
                return on_edge.after(&last);
            }
        }
    }
    last
}

/// Higher is better: a finite maximum, then an infinite one on an edge, then a reason for having neither.
fn rank(problem: &Problem, climb: &Climb) -> u8 {
    let priors = || {
        problem
            .unknowns
            .iter()
            .zip(&climb.theta)
            .filter_map(|(unknown, &at)| Some(unknown.prior.as_ref()?.log_density(at)))
    };
    match climb.halt {
        Halt::Maximum | Halt::Stopped if (climb.value() + priors().sum::<f64>()).is_finite() => 5,
        Halt::Maximum | Halt::Stopped => 4,
        Halt::Runaway { .. } => 3,
        Halt::Ridge => 2,
        Halt::Stalled => 1,
        Halt::Infeasible => 0,
    }
}

/// Climbs in the other parameters, with some held at the given values.
pub fn settled(problem: &Problem, start: &[f64], held: impl IntoIterator<Item = (usize, f64)>) -> Theta {
    let mut confined = problem.clone();
    held.into_iter()
        .for_each(|(index, at)| confined = confined.confined(index, [problem.unknowns[index].clamp(at); 2]));
    attempt(&confined, start, &Options::default()).theta
}

/// `ascend` from a start that may first need repair.
pub fn attempt(problem: &Problem, start: &[f64], options: &Options) -> Climb {
    let climb = ascend(problem, repaired(problem, start, false), options);
    if climb.halt == Halt::Infeasible {
        ascend(problem, repaired(problem, start, true), options)
    } else {
        climb
    }
}

/// With each sample's own width profiled out, the likelihood of a shared median sags between its corners, so
/// that neighbouring ones can each be a maximum. This tries those near `theta`.
pub fn among_corners(problem: &Problem, theta: &[f64], index: usize, options: &Options) -> Option<Climb> {
    let mut jagged = (problem.unknowns[index].kind == Kind::Cusp).then(|| problem.clone())?;
    jagged.unknowns[index].is_jagged = true;
    Some(attempt(&jagged, theta, options)).filter(|climb| climb.halt == Halt::Maximum)
}

/// Starts along the profile of the parameter that governs the tails. A regular maximum can lie in a narrow
/// valley between a spike and an edge.
fn along_tails<'p>(problem: &'p Problem, start: &'p [f64]) -> impl Iterator<Item = Theta> + 'p {
    problem.unknowns.iter().enumerate().filter(|(_, unknown)| unknown.is_free()).flat_map(
        move |(index, unknown)| {
            let values: &[f64] = match unknown.kind {
                Kind::TailIndex => &[0.0, -0.3, 0.3, -0.6, 0.8, -0.8, 1.5],
                Kind::Limit => &[10.0, 2.0, 0.5],
                _ => &[],
            };
            values.iter().map(move |&at| settled(problem, start, [(index, at)]))
        },
    )
}

pub fn best_of(problem: &Problem, starts: &Starts, options: &Options) -> Climb {
    let mut best: Option<(u8, Climb)> = None;
    let mut candidates = starts.list.iter().cloned().chain(
        along_tails(problem, &starts.list[0]).take(if starts.list.len() > 1 { usize::MAX } else { 0 }),
    );
    for tried in 0.. {
        if tried >= starts.always && best.as_ref().is_some_and(|best| best.0 == 5) {
            break;
        }
        let Some(start) = candidates.next() else { break };
        let climb = attempt(problem, &start, options);
        let rank = rank(problem, &climb);
        let beats = |(other_rank, other): &(u8, Climb)| {
            rank > *other_rank
                || rank == *other_rank && climb.value() > other.value() + problem.noise(other.value())
        };
        if best.as_ref().is_none_or(beats) {
            best = Some((rank, climb));
        }
    }
    best.expect("every family offers a start").1
}

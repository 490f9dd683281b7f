//! Known answers on each instruction set. These need no Python, so they also run on a cross-compiled target.

use likeliest_core::data::Column;
use likeliest_core::family;
use likeliest_core::logspace::logsumexp_of;
use likeliest_core::objective::{Model, Observed, Sample, Slot};
use likeliest_core::simd::Level;
use likeliest_core::simd::slices::{Elementary, map, transpose};
use likeliest_core::solve::{Options, fit};

fn elementary_functions_match_the_standard_library() {
    let ordinary =
        (-3000..3000).map(|i| f64::from(i) * 0.2487).chain((-320..308).map(|power| 1.7 * 10f64.powi(power)));
    let x: Vec<f64> = ordinary.chain([0.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]).collect();
    let pairs = [
        (Elementary::Exp, f64::exp as fn(f64) -> f64),
        (Elementary::Log, f64::ln),
        (Elementary::Log1p, f64::ln_1p),
        (Elementary::Expm1, f64::exp_m1),
    ];
    for (function, reference) in pairs {
        let mut values = x.clone();
        map(function, &mut values);
        for (&x, got) in x.iter().zip(values) {
            let want = reference(x);
            assert!(
                got.to_bits().abs_diff(want.to_bits()) <= 2 || got.is_nan() && want.is_nan(),
                "{function:?}({x}) is {got}, not {want}"
            );
        }
    }
}

fn logsumexp_keeps_small_terms_and_special_values() {
    assert!((logsumexp_of(&[0.0, -55.0]) / (-55f64).exp() - 1.0).abs() < 1e-15);
    assert!((logsumexp_of(&[2.0; 99]) - 2.0 - 99f64.ln()).abs() < 1e-14);
    assert_eq!(logsumexp_of(&[1.0, f64::INFINITY, 3.0]), f64::INFINITY);
    assert!(logsumexp_of(&[1.0, f64::NAN, 3.0]).is_nan());
}

fn transposes() {
    let (from, mut to): (Vec<f64>, _) = ((0..16 * 9).map(f64::from).collect(), vec![0.0; 8 * 16]);
    transpose(&from, 9, [16, 8], &mut to, 16);
    assert!((0..8 * 16).all(|at| to[at] == from[at % 16 * 9 + at / 16]));
}

/// With lifetimes 1, 2 and 3 and a row that outlives 6, the rate is 3 / 12.
fn fits_censored_rows() {
    let model = Model {
        kernel: family::named("Exponential", "rate").unwrap(),
        slots: vec![Slot::Free(None)],
        window: None,
    };
    let observed = Observed {
        x: Column::from(vec![1.0, 2.0, 3.0, 6.0]),
        upper: Some(vec![1.0, 2.0, 3.0, f64::INFINITY].into()),
    };
    let sample = Sample::checked(model, observed, None, "x", false).unwrap();
    assert!((fit(&sample, None, &Options::default()).unwrap().theta[0] - 0.25).abs() < 1e-12);
}

/// The level is global, so one test takes them in turn.
#[test]
fn on_each_level() {
    for level in Level::available() {
        assert_eq!(level.cap(), level);
        elementary_functions_match_the_standard_library();
        logsumexp_keeps_small_terms_and_special_values();
        transposes();
        fits_censored_rows();
    }
}

"""Runs the examples on tail risk, lifetimes and floods, and holds their answers to other sources."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

ROOT = Path(__file__).parent.parent


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def numbers(label, printed):
    return [float(text) for text in re.findall(r"-?[\d.]+", printed.split(label + ":")[1].split("\n")[0])]


def test_tail_risk(capsys):
    returns, printed = run("tail_risk.py")["returns"], capsys.readouterr().out
    peer = stats.t(*stats.t.fit(100 * returns))
    shortfall = peer.expect(ub=peer.ppf(0.01), conditional=True)
    for label, expected in (("quantile", peer.ppf(0.01)), ("expected shortfall", shortfall)):
        value, low, high = numbers(f"Student's t, 1% {label}", printed)
        assert_allclose(value, expected, atol=0.006)
        assert low < value < high


def test_lifetimes(capsys):
    found, printed = run("lifetimes.py"), capsys.readouterr().out
    rows = stats.CensoredData.right_censored(found["hours"], found["failed"] == 0)
    shape = stats.weibull_min.fit(rows, floc=0)[0]
    (mle, *wide), (mode, *narrow) = numbers("MLE shape", printed), numbers("MAP shape", printed)
    assert_allclose(mle, shape, atol=0.006)
    assert mle < mode < 1.5
    assert np.ptp(narrow) < np.ptp(wide)


def test_flood(capsys):
    run("flood.py")
    printed = capsys.readouterr().out
    assert numbers("100-year flood", printed) == [483.5]
    assert numbers("profile interval", printed) == [275.5, 1925.3]
    assert numbers("wald interval", printed) == [44.4, 922.6]


def test_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["picture.py", str(tmp_path / "picture.png")])
    run("picture.py")
    for folder in (tmp_path, ROOT / "docs"):
        assert 10_000 < (folder / "picture.png").stat().st_size < 80_000

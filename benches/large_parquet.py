"""Fits a Parquet data set far larger than the memory that the fit may use, and reports the peak (Linux)."""

import argparse
import math
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import likeliest as lk

#: The rows in a row group, and the row groups in a file.
GROUP, GROUPS = 250_000, 8
COEF = np.array([1.0, -0.5, 0.25, 0.0])
PREDICTORS = ["a", "b", "c", "d"]
TARGET_MB = 500


def write(folder: Path, size: float) -> int:
    """Returns the bytes written. The predictor ``a`` drifts, so the chunks are not shuffled."""
    rng, written, index = np.random.default_rng(0), 0, 0
    while written < size:
        x = rng.normal(size=(len(COEF), GROUP * GROUPS))
        x[0] += math.log1p(index) / 3
        columns = dict(zip(PREDICTORS, x))
        columns["y"] = COEF @ x + rng.standard_t(4, x.shape[1])
        columns["mixed"] = rng.normal(size=x.shape[1]) + 4 * (rng.random(x.shape[1]) < 0.3)
        path = folder / f"{index:05}.parquet"
        pq.write_table(pa.table(columns), path, GROUP, use_dictionary=False)
        written, index = written + path.stat().st_size, index + 1
    return written


def fit(folder: Path) -> None:
    passes = 0

    def batches(columns: list[str]) -> Iterator[pa.Table]:
        nonlocal passes
        passes += 1
        for path in sorted(folder.glob("*.parquet")):
            with pq.ParquetFile(path) as file:
                for group in range(file.num_row_groups):
                    yield file.read_row_group(group, columns)

    everything = [*PREDICTORS, "y", "mixed"]
    for model, x, columns, name, truth in [
        (lk.MultivariateNormal(), everything, everything, "mean", None),
        (lk.Mixture(lk.Normal(), k=2), "mixed", ["mixed"], "weights", [0.7, 0.3]),
        (lk.StudentT(loc=lk.Linear()), "y", everything[:-1], "loc.coef", COEF),
    ]:
        passes, start = 0, time.perf_counter()
        result = lk.fit(model, x, data=lk.Chunks(lambda columns=columns: batches(columns)))
        print(f"{model}: {result.n:,.0f} rows, {passes} passes, {time.perf_counter() - start:.1f} s")
        if truth is not None and not np.allclose(result.params[name], truth, atol=10 / math.sqrt(result.n)):
            raise SystemExit(f"{name} is {result.params[name]}, but the truth is {truth}")
    # Unlike ru_maxrss, this peak is not inherited from the parent.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    print(f"Peak memory: {peak:.0f} MB (target: under {TARGET_MB} MB)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=8, help="the least size on disk")
    parser.add_argument("--under", default=tempfile.gettempdir(), help="where the temporary folder goes")
    parser.add_argument("--fit", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fit:
        return fit(options.fit)
    if shutil.disk_usage(options.under).free < (options.gigabytes + 1) * 1e9:
        raise SystemExit(
            f"{options.under} lacks room for {options.gigabytes} GB; choose another with --under"
        )
    with tempfile.TemporaryDirectory(dir=options.under) as folder:
        print(f"Wrote {write(Path(folder), options.gigabytes * 1e9) / 1e9:.2f} GB of Parquet", flush=True)
        subprocess.run([sys.executable, __file__, "--fit", folder], check=True)


if __name__ == "__main__":
    main()

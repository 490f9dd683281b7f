"""Times likeliest beside its peers. With no filter, it rewrites the tables in docs/benchmarks.md."""

import argparse
import importlib
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

# These would hold the peers' BLAS to an old kernel, and must go before it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

AREAS = (
    "logspace",
    "grids",
    "densities",
    "methods",
    "vectors",
    "fits",
    "gaussian_mixtures",
    "other_mixtures",
    "groups",
    "regressions",
    "classifiers",
    "estimators",
    "tables",
    "inference",
    "judging",
)
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
MARKER = "<!-- benches/run.py writes everything below. -->"


def hardware() -> str:
    from threadpoolctl import threadpool_info

    import likeliest as lk

    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    kernels = sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
    peers = ", ".join(
        f"{name} {version(name)}"
        for name in (
            "numpy",
            "scipy",
            "scikit-learn",
            "jax",
            "pomegranate",
            "torch",
            "statsmodels",
            "glum",
            "skglm",
            "pandas",
            "polars",
        )
    )
    machine = f"{found[1] if found else platform.machine()}, {lk.get_num_threads()} threads"
    return f"{machine}, Python {platform.python_version()}; {peers}; BLAS kernel {', '.join(kernels)}."


def main() -> None:
    import calls
    import distributions
    import interfaces
    import pipelines
    import scaling
    import sweeps
    from harness import ROUNDS, duration, measure
    from likeliest import _likeliest as core

    own_tables = {
        "scaling": ("Import, memory and scaling", scaling.rows),
        "pipelines": ("Chunks, Dask and embedding", pipelines.rows),
        "interfaces": ("Each family through each kind of input", interfaces.rows),
        "calls": ("Other calls through each kind of input", calls.rows),
        "rows": ("Each distribution's methods on rows, beside SciPy", distributions.of_rows),
        "moments": ("Moments beside SciPy, and divergences beside PyTorch", distributions.of_parameters),
        "variants": ("Each family with a prior, weights and censoring", sweeps.variants),
        "shapes": ("EM across dimensions and components", sweeps.shapes),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", help=", ".join([*AREAS, *own_tables]))
    parser.add_argument("--match", default="", help="only the workloads whose name matches this pattern")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    available = core.simd_levels()[1][::-1]
    levels = available[:-1] or available
    lines: list[str] = []

    def emit(*cells: str) -> None:
        lines.append(f"| {' | '.join(cells)} |" if len(cells) > 1 else cells[0])
        print(lines[-1], flush=True)

    emit("## Beside the peers\n")
    emit("Workload", "Peer", "Peer's time", *(f"{level}: time, ratio" for level in levels), "Target")
    emit(*["---"] * (4 + len(levels)))
    for area in (area for area in AREAS if area in (arguments.areas or AREAS)):
        for case in importlib.import_module(f"workloads.{area}").cases():
            if re.search(arguments.match, case.name):
                result = measure(case, levels, arguments.rounds)
                ratios = {level: result.peer / seconds for level, seconds in result.ours.items()}
                least = 0 if case.is_same_call else case.target
                cells = [
                    f"{duration(result.ours[level])}, "
                    f"{float(f'{ratio:.3g}'):g}×{'' if ratio >= least else ' **missed**'}"
                    for level, ratio in ratios.items()
                ]
                target = "same NumPy call" if case.is_same_call else f"{case.target:g}×"
                emit(case.name, case.peer_name, duration(result.peer), *cells, target)
    for name, (title, table) in own_tables.items():
        if name in (arguments.areas or own_tables) and not arguments.match:
            rows = table()
            emit(f"\n## {title}\n")
            emit(*(header := next(rows)))
            emit(*["---"] * len(header))
            for row in rows:
                emit(*row)
    if not (arguments.areas or arguments.match):
        PAGE.write_text(
            "\n".join([PAGE.read_text().split(MARKER)[0] + MARKER, "", hardware(), "", *lines, ""])
        )


if __name__ == "__main__":
    main()

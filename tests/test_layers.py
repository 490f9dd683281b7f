"""The package's imports point one way, those inside functions and for types included."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import likeliest as lk

ROOT = Path(lk.__file__).parent
ORDER = [
    "_likeliest errors storage",
    "inputs",
    "logspace",
    "distributions",
    "results",
    "engines",
    "fitting grids groups classifying loading penalties runtime",
    "judging",
    "plots sklearn",
    "provider __init__",
]
RANKS = {name: rank for rank, names in enumerate(ORDER) for name in names.split()}


def imported(path):
    """The full name of everything that a file imports."""
    package = ".".join(("likeliest", *path.relative_to(ROOT).parent.parts))
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_no_layer_imports_a_later_one():
    upward = []
    for path in ROOT.rglob("*.py"):
        rank = RANKS[path.relative_to(ROOT).parts[0].removesuffix(".py")]
        for name in imported(path):
            package, layer, *_ = *name.split("."), "__init__"
            if package == "likeliest" and RANKS.get(layer, RANKS["__init__"]) > rank:
                upward.append(f"{path.relative_to(ROOT)} imports {name}")
    assert not upward


def test_the_last_layers_load_on_first_use():
    code = "import sys, likeliest; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    late = {"likeliest.judging", "likeliest.plots", "likeliest.sklearn", "matplotlib"}
    assert not late & set(loaded.split())

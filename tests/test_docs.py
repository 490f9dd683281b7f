"""Runs every example in the docstrings, the README and the manual, and the scripts in examples/."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import likeliest as lk

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if ">>>" in page.read_text("utf-8")
]
MODULES = [module.name for module in pkgutil.walk_packages(lk.__path__, "likeliest.")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted
    assert not result.failed


@pytest.mark.usefixtures("threads")
def test_docstrings():
    results = [
        doctest.testmod(importlib.import_module(name), extraglobs={"lk": lk, "np": np}) for name in MODULES
    ]
    assert sum(result.attempted for result in results) > 50
    assert not any(result.failed for result in results)


def test_dax_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "dax.py"))
    printed = capsys.readouterr().out
    assert re.findall(r"loglik (\S+),", printed) == ["5868.60", "5983.32", "5971.41"]
    assert re.findall(r"1% quantile: (\S+)", printed) == ["-2.33%", "-2.68%", "-2.98%"]


def test_penguins_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "penguins.py"))
    marginalised, imputed = map(float, re.findall(r"index (\S+)", capsys.readouterr().out))
    assert marginalised > 0.85
    assert imputed < 0.7


def test_every_public_signature_can_be_inspected():
    public = [getattr(lk, name) for name in lk.__all__]
    methods = [
        method
        for kind in filter(inspect.isclass, public)
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_") or name == "__init__"
    ]
    signatures = [inspect.signature(each) for each in [*filter(inspect.isfunction, public), *methods]]
    assert len(signatures) > 300

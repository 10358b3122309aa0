"""What tests in several folders share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from abtails.data.audit.screen import screen
from abtails.data.read.results import read_results
from abtails.estimators.tails.prior import Observations
from abtails.parameters.load import read_file, validate

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
QUICK = ("--set", "corpora=10", "--set", "sensitivity_corpora=2")
_FILES = {"asos": "asos_digital_experiments.csv", "upworthy": "upworthy_exploratory.csv"}


def real_file(name):
    path = ROOT.parent / "shared" / "data" / _FILES[name]
    if not path.exists():
        pytest.skip(f"{path.name} is not in ../shared/data")
    return path


def screened(settings, source, *, partial=False):
    return screen(read_results(source, settings, partial=partial), settings)


def real(name, **changes):
    """A public history, read as its parameter file says."""
    return screened(validate(read_file(ROOT / "params" / f"{name}.yml") | changes), real_file(name))


def estimates(prior, count, rng, *, spread=0.35):
    """Simulated estimates with standard errors near 1, and their true effects."""
    se = np.exp(spread * rng.standard_normal(count))
    true = prior.draw(se, rng)
    return Observations.of(true + se * rng.standard_normal(count), se), true


def frame(pairs, **columns):
    """Pairs as an export with the metrics `p` and `g`."""
    sides = {"p": (pairs.proxy, pairs.proxy_se), "g": (pairs.goal, pairs.goal_se)}
    return pd.concat(
        pd.DataFrame({"experiment": pairs.cluster, "metric": m, "effect": y, "se": se, **columns})
        for m, (y, se) in sides.items()
    )


def abtails(*arguments, cwd=None, program=BIN / "abtails", **options):
    return subprocess.run([program, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options)


def report(*arguments, cwd, **options):
    """Run `abtails report`, which must succeed, and return the run's folder."""
    done = abtails("report", *arguments, cwd=cwd, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return cwd / done.stdout.splitlines()[-1]


def results(run):
    def refuse(constant):
        raise ValueError(f"{constant} is not strict JSON")

    return json.loads((run / "results.json").read_text("utf-8"), parse_constant=refuse)

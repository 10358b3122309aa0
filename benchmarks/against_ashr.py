"""The tail fit and every row's posterior, against R's ashr."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from abtails import Prior, fit_tails, posterior
from abtails.simulators.history import simulate_history
from validation.checks import Check
from validation.histories import bing_like, recipe

_HERE = Path(__file__).parent


def compare() -> Iterator[Check]:
    for name, each in ("Bing-like", bing_like(100_000)), ("α = 3", recipe(100_000, Prior(0.0, 0.02, 3.0))):
        rows, _ = simulate_history(each, np.random.default_rng(0))
        _ours(rows[:1000])  # Loads the compiled code, as `library(ashr)` does outside its timing.
        (ours, our_time), (theirs, their_time) = _ours(rows), _ashr(rows)
        speed = their_time / our_time
        error = np.sqrt(np.mean((ours - rows["true_effect"]) ** 2) / np.mean((theirs - rows["true_effect"]) ** 2))
        case = f"100,000 experiments, {name}"
        yield Check(
            case, "times faster", f"{speed:.0f} ({our_time:.2f} s against {their_time:.1f} s)", "≥ 10", speed >= 10
        )
        yield Check(case, "root mean squared error, over ashr's", f"{error:.3f}", "≤ 1.02", bool(error <= 1.02))


def _ours(rows: pd.DataFrame) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    fit = fit_tails(rows["effect"], rows["se"])
    return posterior(rows["effect"], rows["se"], fit.prior).mean, time.perf_counter() - start


def _ashr(rows: pd.DataFrame) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as folder:
        given, shrunk = Path(folder, "given.csv"), Path(folder, "shrunk.csv")
        rows[["effect", "se"]].to_csv(given, index=False)
        seconds = subprocess.check_output([_HERE.parent / ".conda-r/bin/Rscript", _HERE / "ashr.R", given, shrunk])
        return pd.read_csv(shrunk)["mean"].to_numpy(), float(seconds)

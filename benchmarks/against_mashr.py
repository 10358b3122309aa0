"""The model of all metrics and every posterior, against R's mashr, on the shop."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from abtails import Comparisons
from validation.checks import Check
from validation.companies import COMPANIES, aligned

_HERE = Path(__file__).parent
HISTORIES = 12


def compare() -> Iterator[Check]:
    shop, found = COMPANIES["The shop"], []
    assert shop.analyse(np.random.default_rng(HISTORIES))[0].posterior  # Loads the compiled code, as `library` does.
    for seed in range(HISTORIES):
        analysis, truth = shop.analyse(np.random.default_rng(seed))
        comparisons, start = analysis.comparisons, time.perf_counter()
        ours, seconds = analysis.posterior.mean[:, 0], time.perf_counter() - start
        whole = np.isfinite(comparisons.effect).all(axis=1)
        theirs, their_seconds = _mashr(comparisons[whole])
        true = aligned(truth, comparisons)[analysis.goal].to_numpy()[whole]
        found.append([np.mean((ours[whole] - true) ** 2), np.mean((theirs - true) ** 2), seconds, their_seconds])
    error, their_error, seconds, their_seconds = np.mean(found, axis=0)
    case, measured = (
        f"The shop, mean of {HISTORIES}",
        f"{error / their_error:.2f} ({error:.3f} against {their_error:.3f})",
    )
    yield Check(case, "squared error of the goal, over mashr's", measured, "≤ 0.85", bool(error <= 0.85 * their_error))
    measured = f"{seconds / their_seconds:.2f} ({seconds:.1f} s against {their_seconds:.1f} s)"
    yield Check(case, "time, over mashr's", measured, "≤ 1", bool(seconds <= their_seconds))


def _mashr(comparisons: Comparisons) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.csv") for name in ("effect", "se", "shrunk")]
        for values, file in zip((comparisons.effect, comparisons.se), files, strict=False):
            pd.DataFrame(values, columns=comparisons.metrics).to_csv(file, index=False)
        seconds = subprocess.check_output([_HERE.parent / ".conda-r/bin/Rscript", _HERE / "mashr.R", *files])
        return pd.read_csv(files[2]).iloc[:, 0].to_numpy(), float(seconds.split()[-1])

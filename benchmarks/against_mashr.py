"""The model of all metrics and every posterior, against R's mashr, on the shop and the studio.

Both are given every comparison, and are scored on every one, including those whose goal is not in yet.
"""

import math
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from abtails import Comparisons, Withheld
from validation.checks import Check
from validation.companies import SHOP, STUDIO, Company, aligned

_HERE = Path(__file__).parent
HISTORIES = 12


def compare() -> Iterator[Check]:
    assert SHOP.analyse(np.random.default_rng(HISTORIES))[0].posterior  # Loads the compiled code, as `library` does.
    for company, most_error in (SHOP, 0.75), (STUDIO, 0.65):
        found = pd.DataFrame(_side_by_side(company, seed) for seed in range(HISTORIES))
        case, mean = f"{company.name}, {HISTORIES} histories", found.mean(skipna=False)
        figure = "squared error of the goal, over mashr's"
        yield Check.ratio(case, figure, mean["error"], mean["their error"], high=most_error)
        figure = "the same, over mashr's with the noise estimated by EM"
        yield Check.ratio(case, figure, mean["error"], mean["error with EM"])
        figure = "seconds, over mashr's with EM"
        yield Check.ratio(case, figure, mean["seconds"], mean["seconds with EM"], high=0.5)
        yield Check(case, "fits that converged", f"{mean['converged']:.0%}")


def _side_by_side(company: Company, seed: int) -> dict[str, float]:
    analysis, truth = company.analyse(np.random.default_rng(seed))
    comparisons = analysis.comparisons
    true = aligned(truth, comparisons)[analysis.goal].to_numpy()
    start = time.perf_counter()
    posterior = analysis.posterior
    seconds = time.perf_counter() - start
    (theirs, _), (with_em, their_seconds) = (_mashr(comparisons, noise) for noise in ("simple", "em"))
    return {
        "error": math.nan if isinstance(posterior, Withheld) else np.mean((posterior.mean[:, 0] - true) ** 2),
        "their error": np.mean((theirs - true) ** 2),
        "seconds": seconds,
        "error with EM": np.mean((with_em - true) ** 2),
        "seconds with EM": their_seconds,
        "converged": analysis.model.converged,
    }


def _mashr(comparisons: Comparisons, noise: str) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.csv") for name in ("effect", "se", "shrunk")]
        for values, file in zip((comparisons.effect, comparisons.se), files, strict=False):
            pd.DataFrame(values, columns=comparisons.metrics).to_csv(file, index=False)
        seconds = subprocess.check_output([_HERE.parent / ".conda-r/bin/Rscript", _HERE / "mashr.R", *files, noise])
        return pd.read_csv(files[2]).iloc[:, 0].to_numpy(), float(seconds.split()[-1])

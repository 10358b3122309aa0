"""Simulated histories, analysed as a report's are."""

import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd
from joblib import parallel_config
from tqdm import tqdm

from abtails import Analysis, Prior, analyse
from abtails.simulate.history import Metric, Recipe, audit_by_truth, simulate_with_truth
from abtails.simulate.study import replicate

BING = Prior(-0.00094648, 0.00295552, 1.308969)
WIDE_FLUKES = Prior(0.0, 0.15, np.inf)


def recipe(experiments: int, prior: Prior, *, se: float = 0.022, se_spread: float = 0.35, **more: object) -> Recipe:
    return Recipe(experiments, Metric("goal", prior, se), se_spread, **more)


def bing_like(experiments: int, **more: object) -> Recipe:
    """Bing's published prior, with standard errors of mean 0.029 and standard deviation 0.013."""
    return recipe(experiments, BING, se=0.0265, se_spread=0.43, **more)


def analysed(recipe: Recipe, rng: np.random.Generator, **params: object) -> tuple[Analysis, pd.DataFrame]:
    """The analysis of one history, and its true effects by experiment and variant, with a column a metric.

    A history with flukes has the worksheet of a first run filled in without error; any other is left unaudited.
    """
    export, truth = simulate_with_truth(recipe, rng)
    defaults = {
        "goal": recipe.goal.name,
        "proxy": recipe.proxy and recipe.proxy.name,
        "offline_scores": recipe.offline_names,
        "effects_are": "pooled_percent",
        "seed": int(rng.integers(2**31)),
    }

    def of(rows: pd.DataFrame) -> Analysis:
        return analyse(rows.drop(columns=["true_effect", "fluke"]), **defaults | params)

    return of(audit_by_truth(export, of(export).worksheet) if recipe.fluke_share else export), truth


def repeat(name: str, work: Callable[[np.random.Generator], dict[str, float]], count: int) -> pd.DataFrame:
    """A row for each replicate, run in processes. The seed follows from the name, so nobody chose it."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    with tqdm(total=count, desc=name[:40], leave=False, disable=None) as bar, parallel_config("loky"):
        return pd.DataFrame(
            replicate(work, count, rng, workers=None, progress=lambda done, _: bar.update(done - bar.n))
        )

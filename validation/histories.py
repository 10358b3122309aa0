"""Simulated histories, audited and weighted as a report's are under the default parameters."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import parallel_config
from tqdm import tqdm

from abtails.audit.selection import check_exports
from abtails.audit.validity import choose, weigh
from abtails.papers.prior import Prior
from abtails.parameters.model import Audit
from abtails.simulate.history import Metric, Recipe, audit_by_truth, simulate_history
from abtails.simulate.replicates import replicate

BING = Prior(-0.00094648, 0.00295552, 1.308969)
WIDE_FLUKES = Prior(0.0, 0.15, np.inf)


def recipe(experiments: int, prior: Prior, *, se: float = 0.022, se_spread: float = 0.35, **more: object) -> Recipe:
    return Recipe(experiments, Metric("goal", prior, se), se_spread, **more)


def bing_like(experiments: int, **more: object) -> Recipe:
    """Bing's published prior, with standard errors of mean 0.029 and standard deviation 0.013."""
    return recipe(experiments, BING, se=0.0265, se_spread=0.43, **more)


@dataclass(frozen=True)
class Audited:
    """A history's weighted rows, and whether a report would withhold its verdict on the goal."""

    rows: pd.DataFrame
    doubtful: bool


def audited_history(recipe: Recipe, rng: np.random.Generator) -> Audited:
    """A history with flukes gets the default worksheet, filled in without error; any other is left unaudited."""
    unknown = dict.fromkeys(["valid_prob", "shipped"], np.nan)
    rows = simulate_history(recipe, rng).assign(idea="", excluded_by="", sign=1.0, control_share=0.5, **unknown)
    plan = Audit().plan(["goal"], "goal")
    if recipe.fluke_share:
        rows = audit_by_truth(rows, choose(rows, plan, rng))
    rows, audits = weigh(rows, plan, recipe="random", rng=None)
    usable = check_exports(rows, ["goal"], lift_declared=True, complete=False)["goal"].usable
    return Audited(rows, audits["goal"].outrun or not usable)


def repeat(name: str, work: Callable[[np.random.Generator], dict[str, float]], count: int) -> pd.DataFrame:
    """A row for each replicate, run in processes. The seed follows from the name, so nobody chose it."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    with tqdm(total=count, desc=name[:40], leave=False, disable=None) as bar, parallel_config("loky"):
        return pd.DataFrame(
            replicate(work, count, rng, workers=None, progress=lambda done, _: bar.update(done - bar.n))
        )

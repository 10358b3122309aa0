"""Simulated histories, analysed as a report's are."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from tqdm import tqdm

from abtails import Analysis, Prior, analyse
from abtails.parameters.simulation import Simulation
from abtails.simulators.history import HIDDEN, audit_by_truth, how_to_read, simulate_history
from abtails.simulators.study import replicate
from abtails.stored.run import store_analysis, store_record

BING = Prior(-0.00094648, 0.00295552, 1.308969)
WIDE_FLUKES = Prior(0.0, 0.15, np.inf)
_PLAIN = {"proxy": None, "areas": [], "split_faults": 0, "missing_goal": 0, "offline_scores": 0}


def as_settings(prior: Prior) -> dict[str, Any]:
    """A symmetric prior, as a parameter file gives one."""
    return {
        "location": prior.location,
        "scale": prior.scale,
        "alpha": "normal" if prior.alpha == np.inf else prior.alpha,
    }


def recipe(
    experiments: int, prior: Prior, *, se: float = 0.022, fluke: Prior | None = None, **more: object
) -> Simulation:
    """One metric, `goal`, with no areas, faults or late results unless `more` adds them."""
    goal = as_settings(prior) | {"name": "goal", "se": se}
    return Simulation(experiments=experiments, goal=goal, flukes=fluke and as_settings(fluke), **_PLAIN | more)


def bing_like(experiments: int, **more: object) -> Simulation:
    """Bing's published prior, with standard errors of mean 0.029 and standard deviation 0.013."""
    return recipe(experiments, BING, se=0.0265, se_spread=0.43, **more)


def analysed(recipe: Simulation, rng: np.random.Generator, **params: object) -> tuple[Analysis, pd.DataFrame]:
    """The analysis of one history, and its true effects by experiment and variant, with a column a metric.

    A history with flukes has the worksheet of a first run filled in without error; any other is left unaudited.
    """
    export, truth = simulate_history(recipe, rng)
    params = _how_to_analyse(recipe, rng) | params
    if recipe.fluke_share:
        export = audit_by_truth(export, analyse(export.drop(columns=HIDDEN), **params).worksheet)
    return analyse(export.drop(columns=HIDDEN), **params), truth


def two_sided(experiments: int, prior: Prior, rng: np.random.Generator) -> tuple[Analysis, pd.DataFrame]:
    """The same for a prior whose losses differ from its gains, which the parameters cannot describe."""
    nothing = recipe(experiments, Prior(0.0, 0.0, np.inf))
    export, truth = simulate_history(nothing, rng)
    true = prior.draw(export["se"].to_numpy(), rng)
    export = export.drop(columns=HIDDEN).assign(effect=export["effect"] + true)
    return analyse(export, **_how_to_analyse(nothing, rng)), truth.assign(goal=true)


def _how_to_analyse(recipe: Simulation, rng: np.random.Generator) -> dict[str, object]:
    names = {"goal": recipe.goal.name, "proxy": recipe.proxy and recipe.proxy.name}
    return how_to_read(recipe) | names | {"seed": int(rng.integers(2**31))}


def stored(analysis: Analysis, folder: Path) -> Path:
    """As a run that `score`, `plan` and `priors` take, made without the notebooks."""
    store_record(folder, analysis.params, {}, {"run": "stored", "chapters": ["planning"]})
    store_analysis(folder, analysis, fitted=True)
    return folder


def repeat(name: str, work: Callable[[np.random.Generator], dict[str, float]], count: int) -> pd.DataFrame:
    """A row for each replicate, run in processes. The seed follows from the name, so nobody chose it."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    with parallel_config("loky"):
        results = replicate(work, count, rng, workers=None)
        return pd.DataFrame(list(tqdm(results, total=count, desc=name[:40], leave=False, disable=None)))

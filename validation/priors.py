"""Does the exported normal prior value fresh significant results at their true total?"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from abtails import Analysis, Prior, Withheld
from abtails.advice.planning.priors import Normal
from validation.checks import Check
from validation.companies import Company, aligned, future
from validation.histories import analysed, recipe, repeat

HISTORIES, FRESH = 50, 200_000


def _ratio(normal: Normal, effect: np.ndarray, se: np.ndarray, true: np.ndarray, *, turned: bool, side: int) -> float:
    """A platform's total for the significant results on one side, over the truth. Positive is good, in percent."""
    mean, sd, chosen = 100 * normal.mean * (-1 if turned else 1), 100 * normal.sd, side * effect / se > 1.96
    valued = (effect / se**2 + mean / sd**2) / (1 / se**2 + 1 / sd**2)
    return float(valued[chosen].sum() / true[chosen].sum())


def _check(name: str, results: str, ratios: pd.Series) -> Iterator[Check]:
    mean = ratios.mean(skipna=False)
    yield Check.share(name, f"{results} under the exported prior, over the truth", mean, 0.85, 1.15)
    yield Check.share(name, f"{results}: single histories within 15%", ratios.between(0.85, 1.15).mean())


def _one_metric(truth: Prior, rng: np.random.Generator) -> dict[str, float]:
    normal = analysed(recipe(500, truth, se=1.0), rng)[0].priors.metrics["goal"]
    se = rng.lognormal(0, 0.35, FRESH)
    true = truth.draw(se, rng)
    return {"ratio": _ratio(normal, rng.normal(true, se), se, true, turned=False, side=1)}


def winners() -> Iterator[Check]:
    scenarios = {
        "Normal at the noise": Prior(0.0, 1.0, math.inf),
        "α = 3": Prior(-0.1, 0.7, 3.0),
        "α = 2": Prior(-0.1, 0.5, 2.0),
    }
    for name, truth in scenarios.items():
        yield from _check(name, "winners", repeat(name, partial(_one_metric, truth), HISTORIES)["ratio"])


def measures(company: Company, analysis: Analysis, truth: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    """Winners on the goal and on the company's second metric, and losers on its first guardrail. NaN if withheld."""
    fresh, true = future(company.name)
    true, params, found = aligned(true, fresh.comparisons), analysis.params, {}
    normals = {} if isinstance(analysis.priors, Withheld) else analysis.priors.metrics
    for metric in *truth.columns[:2], next(iter(params.guardrails)):
        results, side = fresh.comparisons.on([metric]), -1 if metric in params.guardrails else 1
        key = f"prior: {'winners' if side > 0 else 'losers'} on {metric}"
        if metric not in normals:
            found[key] = math.nan
            continue
        found[key] = _ratio(
            normals[metric],
            results.effect[:, 0],
            results.se[:, 0],
            true[metric].to_numpy(),
            turned=metric in params.lower_is_better,
            side=side,
        )
    return found


def checks(company: Company, frame: pd.DataFrame) -> Iterator[Check]:
    for figure, ratios in frame.filter(like="prior: ").items():
        for check in _check(company.name, str(figure).removeprefix("prior: "), ratios):
            yield check if company.has_ratio_targets else check.without_target()

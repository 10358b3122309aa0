"""The checks against wrong answers: how often each catches its fault, and what it costs an honest history."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import abtails
from validation.checks import Check
from validation.histories import repeat

HISTORIES = 200


def _outliers(alpha: float, bug: bool, rng: np.random.Generator) -> dict[str, float]:
    """150 tests, whose significant wins shipped. The bug is a lift of 10,000% in a test with no effect."""
    true, se = 0.7 * rng.standard_t(alpha, 150), rng.lognormal(0, 0.3, 150)
    effect = rng.normal(true, se)
    if bug:
        true[0], effect[0] = 0.0, 100 * 100 / 51
    shipped = effect > 1.96 * se
    rows = pd.DataFrame({"experiment": range(150), "effect": effect, "se": se, "shipped": shipped})
    analysis = abtails.analyse(rows, effects_are="pooled_percent")
    total, truth = analysis.impact.total.delivered, true[shipped].sum()
    return {"named": len(analysis.outliers) > 0, "covered": total.covers(truth), "total": total.mean, "true": truth}


def _noise_metric(rng: np.random.Generator) -> dict[str, float]:
    se = rng.lognormal(0, 0.35, 200)
    seen = {"goal": rng.normal(rng.normal(0.8, 0.8, 200), se), "noise": rng.normal(0, se)}
    rows = pd.concat(
        pd.DataFrame({"experiment": range(200), "metric": m, "effect": y, "se": se}) for m, y in seen.items()
    )
    return {"helps": abtails.analyse(rows, goal="goal").ranking.candidates[0].verdict == "helps"}


def checks() -> Iterator[Check]:
    for name, alpha, bug in (
        ("One logging bug", 4.0, True),
        ("α = 1, no bug", 1.0, False),
        ("α = 1.5, no bug", 1.5, False),
    ):
        found = repeat(name, partial(_outliers, alpha, bug), HISTORIES).astype(float)
        yield Check.share(name, "an outlier is named", found["named"].mean(), low=0.95 * bug)
        yield Check.share(name, "interval covers the total", found["covered"].mean(), low=0.9)
        yield Check(
            name, "median total: estimated, true", f"{found['total'].median():.3g}, {found['true'].median():.3g}"
        )
    name = "A metric of pure noise, where the average idea is good"
    yield Check.share(name, "it helps", repeat(name, _noise_metric, HISTORIES)["helps"].mean(), high=0.05)

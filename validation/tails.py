"""Does the interval for α cover the truth, and how often is "fat" declared when it is not so?"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from abtails import Prior
from abtails.parameters.simulation import Simulation
from validation.checks import Check
from validation.histories import BING, WIDE_FLUKES, analysed, bing_like, recipe, repeat

HISTORIES = 400


def _fit(recipe: Simulation, rng: np.random.Generator) -> dict[str, float]:
    fit = analysed(recipe, rng)[0].tails.fit
    return {"covers": fit.alpha_estimate.covers(Prior(*recipe.goal.student_t).alpha), "fat": fit.verdict == "fat"}


def coverage() -> Iterator[Check]:
    cauchy = Prior(0.0, 0.05, 1.0)
    scenarios = {
        "Bing-like, 1,505 experiments": bing_like(1505),
        "Bing-like, 200 experiments": bing_like(200),
        "α = 5, 5% wide flukes": recipe(1505, Prior(0.0, 0.02, 5.0), fluke_share=0.05, fluke=WIDE_FLUKES),
        "α = 1.31, 5% Cauchy flukes": bing_like(1505, fluke_share=0.05, fluke=cauchy),
        "Half flukes, from the same law": bing_like(1505, fluke_share=0.5, fluke=BING),
        "Four variants to a control, 1,504 rows": bing_like(376, variants=4),
    }
    for name, each in scenarios.items():
        found = repeat(name, partial(_fit, each), HISTORIES).mean()
        yield Check.share(name, "interval covers α", found["covers"], 0.90, 0.99)
        yield Check.share(name, "“fat” declared", found["fat"])


def false_alarms() -> Iterator[Check]:
    scenarios = {
        f"{law}, {experiments:,} experiments": (recipe(experiments, Prior(0.0, 0.02, alpha)), 0.07)
        for law, alpha in (("α = 3", 3.0), ("Normal", np.inf))
        for experiments in (80, 1505)
    }
    scenarios["α = 3, 20% wide flukes"] = recipe(1505, Prior(0.0, 0.02, 3.0), fluke_share=0.2, fluke=WIDE_FLUKES), 0.1
    for name, (each, most) in scenarios.items():
        yield Check.share(name, "“fat” declared", repeat(name, partial(_fit, each), HISTORIES)["fat"].mean(), high=most)

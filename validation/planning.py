"""Do the planning chapter's intervals cover what the true prior, with no cap, would advise?"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from abtails.decisions.planning import Ideas, largest_supported, plan
from abtails.decisions.verdicts import shows_effects
from abtails.papers import tails
from abtails.papers.estimates import Estimates
from abtails.papers.prior import Prior
from abtails.papers.shrinkage import choose_form, fit_shrinkage
from validation.checks import Check
from validation.histories import audited_history, recipe, repeat


def _covered(truth: Prior, cost: float, rng: np.random.Generator) -> dict[str, float]:
    data = Estimates.from_rows(audited_history(recipe(500, truth, se=1.0), rng).rows)
    if not shows_effects(data, tails.fit(data, interval=False)):
        return {}
    prior = fit_shrinkage(data, choose_form(data, rng)[0], rng)
    cap = largest_supported(data.effect, data.se, prior.posterior(data.effect, data.se).mean, prior.best)
    found, ideas = plan(prior, se=1.0, cap=cap, cost=cost), Ideas(truth, se=1.0, cap=math.inf, cost=cost)
    return {
        "covers the best bar": float(found.bar_z.covers(ideas.bar())),
        "covers the worth of a test": float(found.value[1.0].covers(ideas.value())),
        "wholly above that worth": float(found.value[1.0].lower > ideas.value()),
    }


def coverage() -> Iterator[Check]:
    weak = Prior(0.0, 0.5, math.inf)
    scenarios = {
        "Normal at half the noise": (weak, 0.0),
        "The same, with a cost of 0.3 standard errors": (weak, 0.3),
        "α = 3": (Prior(-0.1, 0.7, 3.0), 0.0),
    }
    for name, (truth, cost) in scenarios.items():
        for figure, share in repeat(name, partial(_covered, truth, cost), 100).mean().items():
            yield Check.share(name, f"interval {figure}", share)

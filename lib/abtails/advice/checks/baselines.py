"""The model against simpler ones, at predicting the goal in one half of a test from the other half."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.checks.folds import split
from abtails.arrays import Floats
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.mixture import Mixture, log_normal

_DRAWS = 50


def leads_over_baselines(
    model: EffectModel, others: Comparisons, tests: Comparisons, splits: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Each experiment's lead in log score over baselines that are fitted, as the model was, on the `others`."""
    own, goal = tests.on(model.metrics), model.metrics[0]
    noise = model.noise(own.metrics)
    first, second = split(own, noise, 1.0, splits, rng, model.weighted_goal)
    half, variance = first.effect[:, 0], noise[0, 0] * first.se[:, 0] ** 2
    score = model.mixtures(first, [goal], _DRAWS)[goal].log_density(second, variance)

    known = others[np.isfinite(others.effect[:, 0])]
    leads = {}
    for name, prior in _baselines(known.effect[:, 0], noise[0, 0] * known.se[:, 0] ** 2).items():
        # The two halves' mean and their gap are independent, and only the mean depends on the prior.
        both = prior.log_density((half + second) / 2, variance / 2) + log_normal(half - second, 2 * variance)
        leads[name] = score - (both - prior.log_density(half, variance))
    return pd.DataFrame(leads).groupby(np.tile(own.about["experiment"], splits)).mean().dropna()


def _baselines(effect: Floats, variance: Floats) -> dict[str, Mixture]:
    """Priors for the goal alone: a mixture of normals of many widths, the best single normal, and no effect at all."""
    error = np.sqrt(variance)
    spread = np.geomspace(np.median(error) / 20, 2 * max(np.abs(effect).max(), error.max()), 40)[:, None]
    total = spread**2 + variance
    centre = (effect / total).sum(axis=1, keepdims=True) / (1 / total).sum(axis=1, keepdims=True)
    best = log_normal(effect - centre, total).sum(axis=1).argmax()
    normal = Mixture(np.ones((1, 1)), centre[[best]], spread[[best]])

    centres, spreads = np.repeat([[0.0], centre[best]], len(spread), axis=0), np.tile(spread, (2, 1))
    likelihood = special.softmax(log_normal(effect - centres, spreads**2 + variance), axis=0)
    weight = np.full(len(centres), 1 / len(centres))
    for _ in range(100):  # EM, with one more result spread over the components, so that none is ruled out.
        weight = (weight * (likelihood @ (1 / (weight @ likelihood))) + 1 / len(weight)) / (effect.size + 1)
    zero = replace(normal, weight=np.zeros((1, 1)))
    return {"goal_only": Mixture(weight[:, None], centres, spreads), "normal": normal, "zero": zero}

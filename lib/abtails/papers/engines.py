"""The two engines of the joint model: which one fits a history, and whether they agree."""

import math
from dataclasses import dataclass, replace

import numpy as np

from abtails.papers.pairs import Pairs
from abtails.papers.proxy import Hyperpriors, ProxyFit, fit_importance, shared_control_inflation

_COMPARED = 200


@dataclass(frozen=True)
class Agreement:
    """The largest disagreements between importance sampling and the paper's latent model, on any goal effect.

    Attributes:
        prob_positive_gap: In the chance that it is positive.
        mean_gap: In its mean, in posterior standard deviations.
        ess, rhat, divergences, draws: The latent model's diagnostics.
    """

    prob_positive_gap: float
    mean_gap: float
    ess: float
    rhat: float
    divergences: float
    draws: float

    @property
    def close(self) -> bool:
        return self.prob_positive_gap <= 0.02 and self.mean_gap <= 0.05


def compare_engines(pairs: Pairs, priors: Hyperpriors, rng: np.random.Generator, *, draws: int = 5000) -> Agreement:
    """Fit the first 200 complete pairs both ways."""
    from abtails.papers.proxy_pymc import compare_with_latent

    pairs = pairs.complete[:_COMPARED]
    ours = fit_importance(pairs, priors, rng, draws=16384)
    return Agreement(**compare_with_latent(ours, pairs, priors, rng, draws=draws))


def fit_history(pairs: Pairs, priors: Hyperpriors, rng: np.random.Generator, *, engine: str) -> ProxyFit:
    """The fit that a report states. PyMC takes over if importance sampling fails its checks."""
    inflation = shared_control_inflation(pairs, priors)
    if engine == "importance":
        draws = int(np.clip(2 ** round(math.log2(8e6 / len(pairs))), 512, 16384))
        fit = fit_importance(pairs, priors, rng, draws=draws, inflation=inflation)
        if fit.sound:
            return fit
    from abtails.papers.proxy_pymc import fit_nuts

    return replace(fit_nuts(pairs, priors, rng, inflation=inflation), design_effect=inflation)

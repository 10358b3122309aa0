"""Worlds in which the true effects are known, to score release rules in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from abtails.arrays import Floats
from abtails.papers.pairs import Pairs, correlated_normals
from abtails.papers.prior import Prior, mixing_factor
from abtails.papers.proxy import typical_sizes

_POOL = 2000


@dataclass(frozen=True)
class World:
    """Where corpora come from.

    Attributes:
        truths: Rows of the joint model's parameters, of which each corpus takes one at random; or a prior of the
            goal alone.
        tests: Each experiment takes its standard errors and noise correlation from one of these.
        cap: No true effect on the goal is larger in size.

    The other fields make the world differ from the model that the rules assume:
        noise_error: Added to the noise correlation that the rules are told.
        loss_factor: Multiplies effects below the centre.
        null_share: The share of ideas that do nothing at all.
        shift: Added to every effect, in units of its scale.
        tail_factor: Multiplies the degrees of freedom.
    """

    truths: Floats | Prior
    tests: Pairs
    cap: float = np.inf
    noise_error: float = 0.0
    loss_factor: float = 1.0
    null_share: float = 0.0
    shift: float = 0.0
    tail_factor: float = 1.0

    @classmethod
    def from_parameters(cls, truth: Floats, *, se: tuple[float, float], se_spread: float, noise_corr: float) -> Self:
        """One known truth, with both standard errors multiplied by a log-normal factor, as in the paper."""
        factor = np.exp(se_spread * special.ndtri((np.arange(_POOL) + 0.5) / _POOL))
        zero = np.zeros(_POOL)
        return cls(truth[None], Pairs(zero, zero, se[0] * factor, se[1] * factor, zero + noise_corr, np.arange(_POOL)))

    @classmethod
    def from_fit(cls, truths: Floats | Prior, history: Pairs, cap: float) -> Self:
        """A fit, with the history's own standard errors."""
        tests = history.without_proxy() if isinstance(truths, Prior) else history.complete
        tests = tests[~np.isnan(tests.goal)]
        return cls(truths, tests[:: 1 + len(tests) // _POOL], cap)

    @property
    def has_proxy(self) -> bool:
        return not isinstance(self.truths, Prior)

    def typical_sizes(self) -> tuple[float, float]:
        """The unit of each metric that default priors follow."""
        return typical_sizes(self.corpus(_POOL, np.random.default_rng(0))[0])

    def corpus(self, size: int, rng: np.random.Generator) -> tuple[Pairs, Floats]:
        """Experiments as the rules see them, and their true effects on the proxy and the goal."""
        truth = self.truths if isinstance(self.truths, Prior) else self.truths[rng.integers(len(self.truths))]
        tests = self.tests[rng.integers(len(self.tests), size=size)]
        true = self._effects(truth, tests.goal_se, rng)
        for _ in range(100):
            if not (over := np.abs(true[1]) > self.cap).any():
                break
            true[:, over] = self._effects(truth, tests.goal_se[over], rng)
        true[1] = true[1].clip(-self.cap, self.cap)
        corr = tests.noise_corr if self.has_proxy else np.zeros(size)
        proxy, goal = true + correlated_normals(corr, (size,), rng) * [tests.proxy_se, tests.goal_se]
        limit = np.maximum(np.abs(corr), 0.97)
        told = np.clip(corr + self.noise_error, -limit, limit)
        return replace(tests, proxy=proxy, goal=goal, noise_corr=told, cluster=np.arange(size)), true

    def _effects(self, truth: Floats | Prior, se: Floats, rng: np.random.Generator) -> Floats:
        if isinstance(truth, Prior):
            prior = replace(truth, alpha=truth.alpha * self.tail_factor)
            centre, scale = np.array([[np.nan], [prior.location]]), np.array([[np.nan], [prior.scale]])
            spread = np.array([np.zeros(se.size), prior.draw(se, rng) - prior.location])
        else:
            centre, scale = truth[4:, None], truth[:2, None]
            factor = mixing_factor(np.full(se.size, truth[3] * self.tail_factor), rng)
            spread = scale * factor * correlated_normals(truth[2], se.shape, rng)
        true = centre + self.shift * scale + np.where(spread < 0, self.loss_factor, 1.0) * spread
        return np.asarray(true * (rng.random(se.size) >= self.null_share))


def misspecified(world: World) -> dict[str, World]:
    """The same world with one of the model's assumptions broken at a time."""
    wrong_noise = {
        "noise_understated": replace(world, noise_error=-0.3),
        "noise_overstated": replace(world, noise_error=0.3),
    }
    return (wrong_noise if world.has_proxy else {}) | {
        "skewed": replace(world, loss_factor=2.0),
        "mostly_null": replace(world, null_share=0.8),
        "negative_mean": replace(world, shift=-1.0),
        "heavier_tails": replace(world, tail_factor=0.5),
    }

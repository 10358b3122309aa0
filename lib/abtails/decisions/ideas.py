"""Fresh ideas like a history's, on one metric: their true effects on a grid, for each draw of the parameters."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from abtails.arrays import Estimate, Floats
from abtails.model.block import Block
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel, Posterior
from abtails.model.mixture import Mixture
from abtails.withheld import Withheld

# The grid is even within this many typical errors of zero, geometric beyond, and ends at the second.
_FINE, _FAR, _STEP = 0.02, 1e3, 0.06
# Past tests are merged into groups of about one scale, which end at these shares of them.
_GROUPS = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95])
_LEAST_EXPERIMENTS = 10
# An account is ruled out if the log-likelihood at its best is this far below the model's.
_RULED_OUT = 3.0


def spanning(accounts: Iterable[Floats]) -> Estimate:
    """From draws of one figure under several accounts: the first's median, and an interval that holds all of theirs."""
    first, *others = map(Estimate.from_median, accounts)
    return Estimate(first.mean, min(e.lower for e in (first, *others)), max(e.upper for e in (first, *others)))


def too_few(comparisons: Comparisons, metric: str) -> Withheld | None:
    """What a handful of experiments says of fresh ideas is the model's own prior, and no advice."""
    count = np.unique(comparisons.experiment[np.isfinite(comparisons.on([metric]).effect[:, 0])]).size
    if count >= _LEAST_EXPERIMENTS:
        return None
    return Withheld(
        f"This history cannot tell what new ideas are like: that takes {_LEAST_EXPERIMENTS} experiments with a result "
        f"on the metric, and it has {count}.",
        "",
    )


def largest_effects(comparisons: Comparisons, posterior: Posterior) -> dict[str, float]:
    """The largest true effect that each metric's results support: as far as any interval reaches, and no further
    than the largest result."""
    effect = np.abs(comparisons.on(posterior.metrics).effect)
    reach = np.where(np.isnan(effect), np.nan, np.maximum(-posterior.lower, posterior.upper))
    caps = np.minimum(np.nanmax(reach, axis=0), np.nanmax(effect, axis=0))
    return dict(zip(posterior.metrics, caps.tolist(), strict=True))


@dataclass(frozen=True)
class Fresh:
    """`mass` has a row for each draw, and a column for each `effect`. Those increase, and one is exactly zero."""

    effect: Floats
    mass: Floats

    @classmethod
    def like(cls, model: EffectModel, past: Comparisons, metric: str, se: float) -> Self:
        """Ideas from the same surfaces, areas and dates as `past`. `se` is a typical error, which sets the grid."""
        weight, laws = past.about["weight"].to_numpy() + 1e-9, []
        for law in model.priors(past, metric):
            order = np.argsort(law.spread[0], kind="stable")
            share = weight[order] / weight.sum()
            starts = np.unique(
                np.append(0, np.searchsorted(share.cumsum() - share / 2, _GROUPS)).clip(max=len(past) - 1)
            )
            inside, first, second = (
                np.add.reduceat((law.weight * each)[:, order] * share, starts, axis=1).ravel()
                for each in (1.0, law.centre, law.centre**2 + law.spread**2)
            )
            used = inside > 1e-7
            inside, centre = inside[used], first[used] / inside[used]
            spread = np.sqrt(np.maximum(second[used] / inside - centre**2, 1e-12 * centre**2 + 1e-200))
            laws.append(Mixture(inside * model.unaudited_validity, centre, spread))
        return cls._of(laws, se)

    @classmethod
    def if_normal(cls, block: Block, past: Comparisons, metric: str, noise: float, se: float) -> Self | None:
        """Ideas that are plainly normal, under flat priors on their mean and spread; None if `past` rules that out.

        The model expects exact zeros and fat tails. Weak normal effects do not overturn that, so its own intervals
        would miss them.
        """
        past = past[np.isfinite(past.on([metric]).effect[:, 0])].knowing([metric])
        effect, error = (each[:, past.metrics.index(metric)] for each in (past.effect, noise * past.se))
        weight, count = past.about["weight"].to_numpy() + 1e-9, len(block.weights)
        spreads = np.geomspace(se / 200, 2 * max(np.ptp(effect), se), 600)
        precision = 1 / (spreads[:, None] ** 2 + error**2)
        total = precision @ weight
        centres = precision @ (weight * effect) / total
        fit = (np.log(precision / math.tau) - precision * (effect - centres[:, None]) ** 2) @ weight / 2
        if fit.max() < block.log_density(past) @ weight - _RULED_OUT:
            return None
        mass = np.exp(fit - fit.max()) * spreads / np.sqrt(total)
        steps = np.arange(count) + 0.5
        at = np.searchsorted(mass.cumsum() / mass.sum(), steps / count)
        # Multiples of the golden ratio spread the means evenly over their range, at every spread.
        means = centres[at] + special.ndtri(steps * (5**0.5 - 1) / 2 % 1) / np.sqrt(total[at])
        return cls._of([Mixture(*np.array([[1.0], [m], [s]])) for m, s in zip(means, spreads[at], strict=True)], se)

    @classmethod
    def _of(cls, laws: list[Mixture], se: float) -> Self:
        side = _FINE * se * np.sinh(np.arange(_STEP, np.arcsinh(_FAR / _FINE), _STEP))
        edges, middles = np.concatenate([-side[-2::-1], [0.0], side[:-1]]), (side + np.append(0.0, side[:-1])) / 2
        masses = []
        for law in laws:
            below = special.ndtr((edges[:, None] - law.centre) / law.spread) @ law.weight
            masses.append(np.insert(np.diff(below, prepend=0.0, append=law.weight.sum()).clip(0), side.size, law.null))
        return cls(np.concatenate([-middles[::-1], [0.0], middles]), np.array(masses))

    def capped(self, cap: float) -> "Fresh":
        """With every effect beyond ±`cap` counted as just that large."""
        effect, starts = np.unique(self.effect.clip(-cap, cap), return_index=True)
        return Fresh(effect, np.add.reduceat(self.mass, starts, axis=1))

    def softened(self, width: float) -> "Fresh":
        """With the exact zeros spread out as a normal."""
        zero, shape = self.effect == 0, np.exp(-((self.effect / width) ** 2) / 2) * np.gradient(self.effect)
        shape[zero] = 0.0
        return Fresh(self.effect, self.mass * ~zero + self.mass[:, zero] * shape / shape.sum())

    def worthwhile(self) -> Floats:
        """For each draw, the effect above which half of all the ideas' gains lie."""
        gains = self.mass * self.effect.clip(0)
        return np.array([np.interp(each.sum() / 2, each.cumsum() - each / 2, self.effect) for each in gains]).clip(0)

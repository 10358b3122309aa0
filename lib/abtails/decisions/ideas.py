"""Fresh ideas like a history's, on one metric: their true effects on a grid, for each draw of the parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from abtails.arrays import Floats
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel, Posterior
from abtails.withheld import Withheld

# The grid is even within this many typical errors of zero, geometric beyond, and ends at the second.
_FINE, _FAR, _STEP = 0.01, 1e4, 0.06
# Past tests are merged into groups of about one scale, which end at these shares of them.
_GROUPS = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95])
_LEAST_EXPERIMENTS = 10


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
        side = _FINE * se * np.sinh(np.arange(_STEP, np.arcsinh(_FAR / _FINE), _STEP))
        edges, middles = np.concatenate([-side[::-1], [0.0], side]), (side + np.append(0.0, side[:-1])) / 2
        weight, masses = past.about["weight"].to_numpy() + 1e-9, []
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
            used = inside > 1e-9
            inside, centre = inside[used], first[used] / inside[used]
            spread = np.sqrt(np.maximum(second[used] / inside - centre**2, 1e-12 * centre**2 + 1e-200))
            below = special.ndtr((edges[1:-1, None] - centre) / spread) @ inside
            mass = np.diff(below, prepend=0.0, append=inside.sum()).clip(0) * model.unaudited_validity
            masses.append(np.insert(mass, side.size, max(1 - mass.sum(), 0.0)))
        return cls(np.concatenate([-middles[::-1], [0.0], middles]), np.array(masses))

    def capped(self, cap: float) -> "Fresh":
        """With every effect beyond ±`cap` counted as just that large."""
        effect, starts = np.unique(self.effect.clip(-cap, cap), return_index=True)
        return Fresh(effect, np.add.reduceat(self.mass, starts, axis=1))

    def worthwhile(self) -> Floats:
        """For each draw, the effect above which half of all the ideas' gains lie."""
        gains = (self.mass * self.effect.clip(0)).cumsum(axis=1)
        return np.asarray(self.effect[(gains > gains[:, -1:] / 2).argmax(axis=1)])

"""Sums of true effects, with intervals that carry the uncertainty of the model's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from abtails.arrays import Estimate, Flags, Floats

Moments = tuple[Floats, Floats]
"""Posterior means and variances, with a row for each draw of the parameters and a column a comparison."""


@dataclass(frozen=True)
class Total:
    """What some launches claimed and what they delivered, on one metric. Effects add up, and do not compound.

    Attributes:
        measured: How many of the launches have a result on it. Only those make a claim.
        claimed: The sum of those results.
        delivered: The sum of all the launches' true effects.
    """

    launches: int
    measured: int
    claimed: float
    delivered: Estimate

    @property
    def each(self) -> "Total":
        """The same for the average launch."""
        delivered = self.delivered.times(1 / max(self.launches, 1))
        return replace(self, claimed=self.claimed / max(self.measured, 1), delivered=delivered)


@dataclass(frozen=True)
class Ledger:
    """Some launches' results on one metric, and what is believed of their true effects.

    Attributes:
        effect: Their results, NaN where not measured.
        mean: Their posterior means, whose sum is a total's.
        beliefs: The model's `Moments`, then those under any other account that the history cannot rule out.
        slack: The model's, which applies to the total or to its distance from the claim, whichever is smaller.
    """

    effect: Floats
    mean: Floats
    beliefs: Sequence[Moments]
    slack: float

    def total(self, where: Flags) -> Total:
        """The total of the launches in `where`. Its interval spans what any of the beliefs allows."""
        effect, centre = self.effect[where], float(self.mean[where].sum())
        claimed = float(np.nansum(effect))
        shape = (self.slack * min(abs(centre), abs(claimed - centre))) ** 2
        ends = [centre, *(end for m, v in self.beliefs for end in _interval(m @ where, np.sqrt(v @ where + shape)))]
        return Total(effect.size, int(np.isfinite(effect).sum()), claimed, Estimate(centre, min(ends), max(ends)))


def _interval(mean: Floats, sd: Floats) -> list[float]:
    """The central 95% of an equal mixture of normals."""
    if not sd.any():
        return [float(mean.mean())]
    grid = np.linspace((mean - 3 * sd).min(), (mean + 3 * sd).max(), 400)
    below = special.ndtr((grid[:, None] - mean) / np.maximum(sd, 1e-9 * sd.max())).mean(axis=1)
    return [float(end) for end in np.interp([0.025, 0.975], below, grid)]

"""Adding up launches' true effects on one metric, with any holdbacks that measured them. docs/methods.md has the
equations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from abtails.arrays import Estimate, Flags, Floats

Moments = tuple[Floats, Floats]
"""Posterior means and variances, with a row for each draw of the parameters and a column a comparison."""

# A bias with this many times the size of all that is measured or modelled is as good as unknown.
_UNKNOWN = 100.0


@dataclass(frozen=True)
class Tally:
    """What some launches claimed and what they delivered, on one metric.

    Attributes:
        measured: How many of the launches have a result on it. Only those make a claim.
        claimed: What those results show, and `delivered` all the launches' true effects.
    """

    launches: int
    measured: int
    claimed: float
    delivered: Estimate


@dataclass(frozen=True)
class Total(Tally):
    """Company-wide: each launch counts by its reach. Effects add up, and do not compound. Both sums are NaN where
    reach is unsettled.

    Attributes:
        each: The average launch, for those whom it reached.
    """

    each: Tally


@dataclass(frozen=True)
class Measured:
    """A holdback's result on the launches `inside` its dates. It `leads` if it clearly disagrees with the model."""

    inside: Flags
    result: Estimate
    leads: bool


@dataclass(frozen=True)
class LaunchEffects:
    """Some launches' results on one metric, and the posterior of their true effects.

    Attributes:
        effect: Their results, NaN where not measured.
        mean: Their posterior means, whose sum by `reach` is a total's unless there are `holdbacks`.
        moments: The model's `Moments`, then those under any other account that the history cannot rule out.
    """

    effect: Floats
    mean: Floats
    moments: Sequence[Moments]
    reach: Floats
    holdbacks: Sequence[Measured] = ()

    def total(self, where: Flags) -> Total:
        launches, measured = int(where.sum()), int(np.isfinite(self.effect[where]).sum())
        results = np.nan_to_num(self.effect) * where
        plain = self._sum(where.astype(float))
        each = Tally(launches, measured, float(results.sum()) / max(measured, 1), plain.times(1 / max(launches, 1)))
        delivered = plain if (self.reach == 1).all() else self._sum(self.reach * where)
        return Total(launches, measured, float(results @ self.reach), delivered, each)

    def _sum(self, weights: Floats) -> Estimate:
        """Its interval spans what any of the accounts allows."""
        if np.isnan(weights).any():
            return Estimate(np.nan, np.nan, np.nan)
        held = np.reshape([each.inside for each in self.holdbacks], (len(self.holdbacks), weights.size)) * self.reach
        results, errors = np.reshape([(each.result.mean, each.result.error) for each in self.holdbacks], (-1, 2)).T
        centres, ends = [], []
        for means, variances in self.moments:
            for biases in self._biases(held):
                pull = _pull(np.vstack([weights, held]), (means, variances), biases, errors)
                rest = weights - pull @ held
                centres.append(float(self.mean @ rest + pull @ results))
                ends += central(means @ rest + pull @ results, np.sqrt(variances @ rest**2 + pull**2 @ errors**2))
        return Estimate(centres[0], min(centres[0], *ends), max(centres[0], *ends))

    def _biases(self, held: Floats) -> list[Floats]:
        """Accounts of the holdbacks that lead: the model is off for the launches in their dates, or else for all.

        Each has a row for every such holdback, with the standard deviation of a bias that those launches share.
        """
        leading = [(each, row) for each, row in zip(self.holdbacks, held, strict=True) if each.leads]
        if not leading:
            return [np.zeros((0, self.mean.size))]
        size = max((abs(each.result.mean - row @ self.mean) + each.result.error) / row.sum() for each, row in leading)
        own = np.array([each.inside for each, _ in leading], dtype=float)
        return [_UNKNOWN * size * each for each in (own, np.vstack([own / _UNKNOWN, np.ones(self.mean.size)]))]


def _pull(weights: Floats, moments: Moments, biases: Floats, errors: Floats) -> Floats:
    """How far the first weighted sum moves, for each unit by which a holdback departs from one of the others."""
    if not errors.size:
        return errors
    means, variances = moments
    shared = weights @ biases.T
    covariance = np.cov(weights @ means.T) + (weights * variances.mean(axis=0)) @ weights.T + shared @ shared.T
    return np.asarray(np.linalg.solve(covariance[1:, 1:] + np.diag(errors**2), covariance[1:, 0]), dtype=float)


def central(mean: Floats, sd: Floats) -> list[float]:
    """The ends of the central 95% of an equal mixture of normals."""
    if not sd.any():
        return [float(mean.mean())] * 2
    # The grid is as fine as the narrow normals need, and holds zero, on which verdicts turn.
    spans = np.quantile(mean + np.outer(np.linspace(-3, 3, 13), sd), np.linspace(0, 1, 400))
    grid = np.union1d(spans, 0.0)
    below = special.ndtr((grid[:, None] - mean) / np.maximum(sd, 1e-9 * sd.max())).mean(axis=1)
    return [float(end) for end in np.interp([0.025, 0.975], below, grid)]

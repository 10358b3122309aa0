"""Effects that fade: a lasting part, and a burst that dies away. docs/methods.md has the equations."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Floats, Ints, cluster_sums
from abtails.estimators.display import Displayed
from abtails.estimators.time.looks import by_metric

Direction = Literal["fades", "grows", "steady"]

_DRAWS = 100
# The days in which a burst falls by a factor of e, as shares of a usual test's. A slower one would look constant.
_PACES = np.geomspace(1 / 30, 1, 48)
# The chance of a false claim on any metric, and then on each of the others once one is clear.
_FIRST_CLAIM, _FURTHER_CLAIM = 0.02, 0.025
_LARGEST_Z = 4.0


def burst_share(days: Floats | float, pace: Floats | float) -> Floats:
    """The share of a burst that is in a result after so many days."""
    return np.asarray(-np.expm1(-days / pace) * pace / days)


class Bursts(NamedTuple):
    """What each series' own looks say of its burst. Their noise is independent of its last result's.

    Attributes:
        misfit: The chi-square of what is left, on `freedom` degrees.
    """

    size: Floats
    variance: Floats
    misfit: Floats
    freedom: Floats

    @classmethod
    def of(cls, looks: pd.DataFrame, pace: float) -> Self:
        """By least squares on what was added between one look and the next, after `thin_looks`."""
        series, precision = pd.factorize(looks["series"])[0], looks["se"].to_numpy() ** -2
        follows = np.diff(series, prepend=-1) == 0

        def added(so_far: Floats) -> Floats:
            return np.asarray(so_far - follows * np.roll(so_far, 1))

        weight = added(precision)
        counts, last_counts = (burst_share(looks[name].to_numpy(), pace) for name in ("days", "last_days"))
        x = added(counts * precision) / weight - last_counts
        y = added(looks["effect"].to_numpy() * precision) / weight - looks["last_effect"].to_numpy()
        xx, xy, yy = (np.bincount(series, weight * each) for each in (x * x, x * y, y * y))
        xx = np.maximum(xx, 1e-12 * np.bincount(series, weight))
        return cls(xy / xx, 1 / xx, yy - xy**2 / xx, np.bincount(series).astype(float) - 2)


def directions(looks: pd.DataFrame) -> dict[str, Direction]:
    """For each metric with enough thinned looks, whether early results clearly lie further out than the last ones.

    Once one metric fades, so does any whose early results are clearly higher. Alone that would be no evidence, since
    tests that stop on a loss give it too.
    """
    further, higher = {}, {}
    for metric, own in by_metric(looks).items():
        last, bursts = _last(own), Bursts.of(own, own["last_days"].median() / 4)
        z = np.clip([bursts.size / np.sqrt(bursts.variance), last["effect"] / last["se"]], -_LARGEST_Z, _LARGEST_Z)
        further[metric], higher[metric] = (_p_value(each, last["test"].to_numpy()) for each in (z[0] * z[1], z[0]))
    found: dict[str, Direction] = dict.fromkeys(further, "steady")
    first = _FIRST_CLAIM / max(len(found), 1)
    if any(1 - p < first for p in further.values()):
        found |= {metric: "grows" for metric in found if 1 - further[metric] < _FURTHER_CLAIM}
    if any(p < first for p in further.values()):
        found |= {metric: "fades" for metric in found if min(further[metric], higher[metric]) < _FURTHER_CLAIM}
    return found


def _p_value(scores: Floats, test: Ints) -> float:
    """Against a mean above zero, with each test counting once."""
    each = cluster_sums(scores, test)
    return float(special.stdtr(each.size - 1, -each.mean() * np.sqrt(each.size) / max(each.std(ddof=1), 1e-9)))


@dataclass(frozen=True)
class Parts:
    """Draws of how one metric's lasting effects and bursts are distributed together, in that order.

    Attributes:
        dispersion: How many times its noise alone the variance of a burst's estimate is.
    """

    mean: Floats
    covariance: Floats
    dispersion: float

    def burst_given(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """The intercept, slope and residual variance of a burst, given an effect in which this share of it `counts`.

        Each has a row a draw, as `counts` does.
        """
        lasting, burst = self.mean.T[..., None]
        (of_lasting, between), (_, of_burst) = self.covariance.transpose(1, 2, 0)[..., None]
        with_effect = between + counts * of_burst
        slope = with_effect / np.maximum(of_lasting + counts * (between + with_effect), 1e-300)
        return burst - slope * (lasting + counts * burst), slope, np.maximum(of_burst - slope * with_effect, 0.0)

    def with_effect(self, counts: Floats) -> tuple[Floats, Floats]:
        """For each draw, the mean products of such an effect with its lasting part, and with itself."""
        products = self.covariance + self.mean[:, :, None] * self.mean[:, None]
        lasting, burst = (products[:, 0] + counts[:, None] * products[:, 1]).T
        return lasting, lasting + counts * burst


@dataclass(frozen=True, repr=False)
class Fading(Displayed):
    """How effects fade on the `metrics` where they clearly do. Arrays have a row for each draw.

    Attributes:
        pace: The days in which a burst falls by a factor of e, which the metrics share.
        days: A usual test's.
        unseen_goal: Whether the goal has no snapshots, so that nothing shows how much of its effects lasts.
    """

    pace: Floats
    metrics: dict[str, Parts]
    days: float
    unseen_goal: bool

    @classmethod
    def of(cls, looks: pd.DataFrame, goal: str | None, rng: np.random.Generator) -> Self | None:
        """From thinned looks, by the Bayesian bootstrap over experiments. None if no metric clearly fades."""
        found = directions(looks)
        if "fades" not in found.values():
            return None
        days, tests = float(_last(looks)["days"].median()), looks["test"].max() + 1
        paces, weights = days * _PACES, rng.exponential(size=(_DRAWS, tests))
        fits = {metric: _Fit(own, paces) for metric, own in by_metric(looks).items() if found[metric] == "fades"}
        support = sum(weights[:, fit.test] @ fit.support().T for fit in fits.values())
        # With this noise, the choice is even among paces that the looks cannot tell apart.
        chosen = np.argmax(support + rng.gumbel(size=(_DRAWS, paces.size)), axis=1)
        parts = {metric: fit.parts(chosen, weights[:, fit.test]) for metric, fit in fits.items()}
        return cls(paces[chosen], parts, days, unseen_goal=goal is not None and goal not in found)

    def lasts(self, metric: str, days: float) -> Floats:
        """Draws of the share that lasts of the effect over so many days."""
        lasting, whole = self.metrics[metric].with_effect(burst_share(days, self.pace))
        return lasting / np.maximum(whole, 1e-300)


class _Fit:
    """One metric's bursts at each of several paces. Arrays have a row a pace and a column a series."""

    def __init__(self, looks: pd.DataFrame, paces: Floats) -> None:
        last, bursts = _last(looks), Bursts(*np.stack([Bursts.of(looks, pace) for pace in paces], axis=1))
        self.test: Ints = last["test"].to_numpy()
        self._effect, self._noise = last["effect"].to_numpy(), last["se"].to_numpy() ** 2
        self._dispersion = max(float(bursts.misfit.sum(axis=1).min() / max(bursts.freedom[0].sum(), 1)), 1.0)
        self._burst, self._variance = bursts.size, bursts.variance * self._dispersion
        self._counts = burst_share(last["days"].to_numpy(), paces[:, None])

    def parts(self, pace: Ints, weights: Floats) -> Parts:
        """By the method of moments, for each of these paces with its row of `weights`."""
        burst, variance, counts = self._burst[pace], self._variance[pace], self._counts[pace]
        both = np.stack([self._effect - counts * burst, burst], axis=1)
        noise = np.array([[self._noise + counts**2 * variance, -counts * variance], [-counts * variance, variance]])
        weights = weights / (noise[0, 0] + np.median(self._effect**2 + self._noise))
        weights /= weights.sum(axis=1, keepdims=True)
        mean = np.einsum("dis,ds->di", both, weights)
        centred = both - mean[..., None]
        covariance = np.einsum("dis,djs,ds->dij", centred, centred, weights) - np.einsum("ijds,ds->dij", noise, weights)
        # No variance is negative. That is enforced with the burst on the scale of what counts of it.
        unit = np.column_stack([np.ones(pace.size), np.median(counts, axis=1)])
        scale = unit[:, :, None] * unit[:, None]
        values, vectors = np.linalg.eigh(covariance * scale)
        return Parts(mean, (vectors * values.clip(0)[:, None]) @ vectors.mT / scale, self._dispersion)

    def support(self) -> Floats:
        """Each series' log-likelihood of its earlier looks, given its last, over that with no burst."""
        parts = self.parts(np.arange(len(self._burst)), np.ones(self._burst.shape))
        intercept, slope, residual = parts.burst_given(self._counts)
        direction = np.stack([np.ones(self._counts.shape), self._counts], axis=1)
        mean = np.einsum("di,dis->ds", parts.mean, direction)
        spread = np.einsum("dis,dij,djs->ds", direction, parts.covariance, direction)
        trust = spread / (spread + self._noise)
        off = self._burst - intercept - slope * (mean + trust * (self._effect - mean))
        variance = self._variance + residual + slope**2 * trust * self._noise
        return np.asarray(self._burst**2 / self._variance - off**2 / variance - np.log(variance / self._variance)) / 2


def _last(looks: pd.DataFrame) -> pd.DataFrame:
    return looks.drop_duplicates("series", keep="last")

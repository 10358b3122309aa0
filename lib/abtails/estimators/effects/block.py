"""The fitted distribution of true effects on a group of metrics, as draws of its parameters."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.compiled import in_chunks
from abtails.estimators.effects import gibbs, inference, surprises
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.inference import Stream
from abtails.estimators.effects.mixture import Mixture
from abtails.estimators.effects.noise import noise_of
from abtails.estimators.effects.point import Point, distribution_at
from abtails.estimators.effects.state import SIZES, STATE_MEANS, STATE_VARIANCES, Distribution, Latent, Tests
from abtails.estimators.effects.weighted import WeightedGoal

SUMMARY_DRAWS = 400
"""A figure that sums up many variants uses only so many draws. A variant's own posterior may use them all."""
# Sweeps over a variant's latent states: under a chain's first draw, and under each later one.
_FIRST_SWEEPS, _SWEEPS = 5, 2
# About as many numbers as one part's covariances hold, so that they stay in the processor's cache.
_PART = 30_000

_Visit = tuple[int, Distribution, Latent, Floats]
"""A draw's number and distribution, and where the variants' chain stands under it, with its inverse covariance."""


@dataclass(frozen=True)
class Convergence:
    """How the sampler did, on the launches' total and on single effects.

    Attributes:
        rhat: The rank-normalised split R-hat, and `ess` the bulk effective sample size.
        retries: How often its chains were run on for longer.
        converged: Whether both passed in the end. If not, every output that rests on the model says so.
    """

    rhat: float
    retries: int
    converged: bool
    ess: float = math.nan


def _none() -> Floats:
    return np.zeros(0)


@dataclass(frozen=True)
class Block:
    """The arrays after `units` have a row for each draw, in the symbols of docs/methods.md and in those units.

    Attributes:
        metrics: Those that are modelled together. The block speaks for the first `own` of them.
        units: Each metric's typical size.
        averaged: How many of the draws a posterior is averaged over; a large history needs few.
        weights: The share of ideas of each size.
        root, noise_root: Matrices whose products with their own transposes are S and N.
        shifts: The skew g, then the centre's coefficients.
        slopes: The log scale's coefficients.
        levers: Each lever's pattern, and `shares` its shares of the states in each area. There may be no lever.
        tilts: What each area adds to each lever's entry on the first metric.
        links: What an effect on each metric passes on to the first, and `surprising` its chance of a surprise.
        alike, copying: What siblings share of their idea. With neither, each variant is valued alone.
        chains: The draws come from so many chains in turn, in the order drawn, or with 1 in random order. A lever keeps
            its meaning only within a chain.
        goal: A weighted sum of some of the `metrics`, for which the block also speaks.
    """

    metrics: list[str]
    own: int
    units: Floats
    covariates: Covariates
    convergence: Convergence
    averaged: int
    weights: Floats
    root: Floats
    noise_root: Floats
    shifts: Floats
    slopes: Floats
    levers: Floats = field(default_factory=_none)
    shares: Floats = field(default_factory=_none)
    alike: Floats = field(default_factory=_none)
    copying: Floats = field(default_factory=_none)
    tilts: Floats = field(default_factory=_none)
    links: Floats = field(default_factory=_none)
    surprising: Floats = field(default_factory=_none)
    chains: int = 1
    goal: WeightedGoal | None = None

    def __post_init__(self) -> None:
        optional = self.levers, self.shares, self.alike, self.copying, self.tilts, self.links, self.surprising
        for array, shape in self._shapes:
            absent = any(array is each for each in optional) and not array.size
            if not (absent or array.shape == shape) or not np.isfinite(array).all() or self.chains < 1:
                raise ValueError("the model's arrays are not finite numbers of matching shapes")

    @property
    def _shapes(self) -> list[tuple[Floats, tuple[int, ...]]]:
        draws, k, levers = len(self.weights), len(self.metrics), max(self.copying.shape[-1] - 1, 0)
        return [
            (self.units, (k,)),
            (self.weights, (draws, SIZES.size)),
            (self.root, (draws, k, k)),
            (self.noise_root, (draws, k, k)),
            (self.shifts, (draws, 1 + len(self.covariates.centre_sds), k)),
            (self.slopes, (draws, len(self.covariates.scale_sds))),
            (self.levers, (draws, levers, k)),
            (self.shares, (draws, levers, len(self.covariates.areas) + 1, STATE_MEANS.size)),
            (self.alike, (draws,)),
            (self.copying, (draws, levers + 1)),
            (self.tilts, (draws, levers, len(self.covariates.areas) + 1)),
            (self.links, (draws, k)),
            (self.surprising, (draws, k)),
        ]

    @cached_property
    def points(self) -> list[Point]:
        """Each draw. An empty array is all zeros."""
        arrays = (np.resize(array, shape) for array, shape in self._shapes[1:])
        return [Point(*each) for each in zip(*arrays, strict=True)]

    @property
    def speaks_for(self) -> list[str]:
        return [self.goal.name, *self.metrics[: self.own]] if self.goal else self.metrics[: self.own]

    def weights_of(self, metric: str) -> Floats:
        """A metric that it speaks for, as a weighted sum of `metrics`."""
        weights = self.goal.weights if self.goal and metric == self.goal.name else {metric: 1.0}
        return np.array([weights.get(each, 0.0) for each in self.metrics])

    def noise_weights(self, metric: str) -> Floats:
        """The same for the noise in its z-score. A sum's are those of a test of the typical size."""
        (weights,), _ = self._in_units([metric])
        errors = np.sqrt(self._mean_noise.diagonal())
        return np.asarray(weights / np.sqrt(weights @ (self._mean_noise / np.outer(errors, errors)) @ weights))

    @property
    def summary_draws(self) -> int:
        return min(len(self.weights), SUMMARY_DRAWS)

    @property
    def noise(self) -> Floats:
        """Draws of the covariance of the noise in z-scores."""
        return np.asarray(self.noise_root @ self.noise_root.mT)

    @cached_property
    def _mean_noise(self) -> Floats:
        return np.asarray(self.noise.mean(axis=0))

    def noise_among(self, metrics: Sequence[str]) -> Floats:
        """Its mean, for some metrics that the block speaks for."""
        weights = np.array([self.noise_weights(metric) for metric in metrics])
        return np.asarray(weights @ self._mean_noise @ weights.T)

    @property
    def on_goal(self) -> Floats:
        """Draws of each lever's entry on the first metric, by area."""
        return np.array([at.levers[:, :1] + at.tilts for at in self.points])

    @property
    def scale_coefficients(self) -> dict[str, Floats]:
        """Draws of each covariate's coefficient in the log scale, by name."""
        return self.covariates.on_scale(self.slopes)

    @property
    def centre_coefficients(self) -> dict[str, Floats]:
        """The same in the centre of the goal, in its own units."""
        return self.covariates.on_centre(self.shifts[:, 1:] @ (self.weights_of(self.speaks_for[0]) * self.units))

    def mixtures(self, comparisons: Comparisons, metrics: Sequence[str], draws: int) -> list[Mixture]:
        """The posterior of each of `metrics`, averaged over so many `draws`."""
        (weights, units), draws = self._in_units(metrics), min(draws, len(self.points))

        def add_up(tests: Tests, stream: Stream, visits: Iterator[_Visit]) -> Floats:
            sums = np.zeros((len(metrics), 3, inference.BINS, tests.weight.size))
            for draw, dist, latent, _ in visits:
                inference.accumulate_posterior(tests, dist, latent, stream, draw, weights, sums)
            return sums

        summed, mixtures = self._visit(comparisons, draws, add_up), []
        for unit, (weight, first, second) in zip(units, summed, strict=True):
            mean, square = (each / np.maximum(weight, 1e-300) for each in (first, second))
            spread = np.sqrt(np.maximum(square - mean**2, 1e-14 * square + 1e-200))
            mixtures.append(Mixture(weight / draws, unit * mean, unit * spread))
        return mixtures

    def moments(self, comparisons: Comparisons, metrics: Sequence[str]) -> Floats:
        """The posterior means and then mean squares, by metric, draw and comparison.

        Each draw has its own latent states, given which the comparisons are independent.
        """
        weights, units = self._in_units(metrics)
        unit = units[:, None, None]

        def one_by_one(tests: Tests, stream: Stream, visits: Iterator[_Visit]) -> Floats:
            sums = np.zeros((self.summary_draws, len(metrics), 3, 1, tests.weight.size))
            for draw, dist, latent, _ in visits:
                inference.accumulate_posterior(tests, dist, latent, stream, draw, weights, sums[draw])
            return np.asarray(sums[:, :, 1:, 0].transpose(2, 1, 0, 3) * [unit, unit**2])

        return self._visit(comparisons, self.summary_draws, one_by_one)

    def draw(self, comparisons: Comparisons, rng: np.random.Generator | None, draws: int | None = None) -> Floats:
        """True effects from their joint posterior, by draw of the parameters, comparison and metric.

        With no `rng`, a comparison's follow from its own experiment's results.
        """

        def effects(tests: Tests, stream: Stream, visits: Iterator[_Visit]) -> Floats:
            found = []
            for draw, dist, latent, inverse in visits:
                normal = inference.normals(stream, 3 * len(tests.z) + len(dist.levers), draw)
                found.append(gibbs.draw_effects(tests, dist, latent, inverse, normal)[0])
            return np.array(found)

        return self._visit(comparisons, draws or self.summary_draws, effects, rng, joint=True).mT * self.units

    def priors(self, comparisons: Comparisons, metric: str) -> Iterator[Mixture]:
        """For each draw, the prior of each comparison's effect on one metric, given a draw of its levers' states."""
        ((weights,), (unit,)), w, rng = self._in_units([metric]), SIZES[1:, None], np.random.default_rng(0)
        area, se = self.covariates.place_of_area(comparisons), comparisons.on([metric]).se[:, 0]
        for dist in self._distributions(comparisons, self.summary_draws):
            below = dist.shares.cumsum(axis=2)[:, area, :-1]
            states = (below < rng.random((*below.shape[:2], 1))).sum(axis=2)
            entries = weights[0] * dist.on_goal + dist.levers[:, 1:] @ weights[1:, None]
            skew, root = weights @ dist.skew, weights @ dist.root
            mean = skew + (entries * STATE_MEANS[states]).sum(axis=0)
            variance = root @ root + (entries**2 * STATE_VARIANCES[states]).sum(axis=0)
            s = unit * dist.scale
            centre = s * (weights @ dist.centre - skew + w * mean)
            ideas = Mixture(dist.weights[1:, None] * np.ones(area.size), centre, s * w * np.sqrt(variance))
            yield self.with_surprises(ideas, metric, se)

    def with_surprises(self, prior: Mixture, metric: str, se: Floats) -> Mixture:
        """The `prior` of effects on one metric, for tests that measure it with these errors."""
        chance = self.points[0].surprising[self.weights_of(metric) > 0].sum()
        return surprises.added_to(prior, float(chance), se)

    def log_density(self, comparisons: Comparisons, metric: str) -> Floats:
        """That of each comparison's result on one metric, taken alone."""
        weights, own = self.noise_weights(metric), comparisons.on([metric])
        points, each = self.spread(self.summary_draws)[: self.averaged], []
        for at, prior in zip(points, self.priors(comparisons, metric), strict=False):
            variance = weights @ noise_of(at.noise_root) @ weights * own.se[:, 0] ** 2
            each.append(prior.log_density(own.effect[:, 0], variance))
        return np.asarray(np.logaddexp.reduce(each) - math.log(len(each)))

    def spread(self, draws: int) -> list[Point]:
        """So many draws, spread evenly over each chain."""
        rounds, chain = np.divmod(np.arange(draws), self.chains)
        stride = len(self.points) / self.chains / (rounds[-1] + 1) if self.chains > 1 else 1
        return [self.points[at] for at in (rounds * stride).astype(int) * self.chains + chain]

    def _distributions(self, comparisons: Comparisons, draws: int) -> Iterator[Distribution]:
        for_scale, for_centre = self.covariates.design(comparisons.on(self.metrics))
        real, area = np.ones(len(comparisons)), self.covariates.place_of_area(comparisons)
        return (distribution_at(at, for_scale, for_centre, real, area) for at in self.spread(draws))

    def _visit(
        self,
        comparisons: Comparisons,
        draws: int,
        gather: Callable[[Tests, Stream, Iterator[_Visit]], Floats],
        rng: np.random.Generator | None = None,
        *,
        joint: bool = False,
    ) -> Floats:
        """What `gather` makes of so many `draws`, with the comparison as its last axis.

        A `joint` draw needs the chain's state, even where a mean would not.
        """
        comparisons = comparisons.on(self.metrics)
        parts = inference.in_experiments(comparisons, _PART // (len(self.metrics) ** 2 + 10))
        streams = rng.spawn(len(parts)) if rng else [None] * len(parts)
        found = [np.zeros(0)] * len(parts)
        # A model from before surprises keeps the random numbers that it had.
        steady = self.surprising.size > 0 and not joint

        def visits(own: Comparisons, tests: Tests, stream: Stream) -> Iterator[_Visit]:
            levers = len(self.points[0].levers)
            latents = [Latent.at_first(tests, levers) for _ in range(self.chains)]
            needed = bool(len(self.metrics) > 1 or tests.families.first.size or joint)
            for draw, dist in enumerate(self._distributions(own, draws)):
                latent, sweeps = latents[draw % self.chains], _FIRST_SWEEPS if draw < self.chains else _SWEEPS
                yield draw, dist, latent, inference.run_sweeps(tests, dist, latent, stream, draw, sweeps * needed)

        def work(at: slice) -> None:
            own = comparisons[parts[at.start]]
            tests = inference.tests_of(own, self.units, self.covariates, families=self.alike.size > 0)
            stream = inference.stream_of(tests, streams[at.start], steady=steady)
            found[at.start] = gather(tests, stream, visits(own, tests, stream))

        in_chunks(work, len(parts), 1)
        whole = np.empty((*found[0].shape[:-1], len(comparisons)))
        for at in reversed(parts):  # Letting go of each part in turn saves a large history much memory.
            whole[..., at] = found.pop()
        return whole

    def _in_units(self, metrics: Sequence[str]) -> tuple[Floats, Floats]:
        """Each one's weights on effects in the block's `units`, with a length of 1, and the unit of their sum."""
        weights = np.array([self.weights_of(metric) for metric in metrics]) * self.units
        units = np.hypot.reduce(weights, axis=1)
        return weights / units[:, None], units

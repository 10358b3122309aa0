"""The Gibbs sampler of the model's parameters. `gibbs` has its steps for each variant.

An audit weight multiplies its variant's part in every sum.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from abtails.arrays import Floats
from abtails.estimators.effects import gibbs, linear, noise, shares
from abtails.estimators.effects.columns import Loadings, amounts_of, learn_columns, learn_links, learn_widths
from abtails.estimators.effects.hamiltonian import Particle
from abtails.estimators.effects.marginal import Marginal, Precision, evaluate, marginal_of, precision_of
from abtails.estimators.effects.point import Point, distribution_at
from abtails.estimators.effects.sizes import draw_sizes, weigh_sizes
from abtails.estimators.effects.state import SIZES, Distribution, Latent, RandomNumbers, Tests
from abtails.estimators.effects.widths import Columns

# Until the columns have found their scale, the shares of the sizes would make up for it.
_SIZES_FROM = 36
_NUDGE, _STEEPEST = 1e-4, 100.0
# How much of the way to the approximate posterior of the slopes a step goes. Far from the mode, only a short one is
# ever accepted.
_PARTS = (1.5, 1.0, 0.5, 0.05)


class Evidence(NamedTuple):
    """Everything that a fit conditions on."""

    tests: Tests
    real: Floats  # 0 for an A/A test, and otherwise 1
    for_scale: Floats  # covariates of the log scale, by variant, each times the width of its prior
    for_centre: Floats  # the same for the centre
    measured: Floats  # the noise correlations, on Fisher's scale, then their precisions; 0 where unknown
    doubted: Floats  # 1 for a metric whose standard errors A/A tests can check
    areas: int
    columns: Columns
    links: Columns
    surprising: Floats  # by metric, the chance of a surprise, which is not learnt


class Chain:
    """One chain. Every column starts at random, and each lever at the results of some variant that stands out."""

    def __init__(self, evidence: Evidence, rng: Generator) -> None:
        tests, columns = evidence.tests, evidence.columns
        k, levers = len(tests.z), len(columns.width) - columns.levers
        sides = np.where(columns.location, columns.location, rng.choice([-1.0, 1.0], columns.width.shape))
        values = columns.width * sides * rng.uniform(0.5, 1.5, columns.width.shape)
        clear = (tests.z * tests.se * (np.abs(tests.z) > 2)).T
        clear = clear[clear.any(axis=1)]
        for lever in range(columns.levers, len(values) if len(clear) else 0):
            pattern = rng.choice(clear)
            values[lever, :k] += pattern / np.abs(pattern).max()

        self._evidence, self._tests, self._rng, self.sweeps = evidence, tests, rng, 0
        self._latent = Latent.at_first(tests, levers)
        self._loadings = Loadings(values, np.zeros(values.shape[1]), np.zeros(len(values)), np.zeros(values.shape))
        self._links = Loadings(np.zeros((1, k)), np.zeros(k), np.zeros(1), np.zeros((1, k)))
        self._sizes = Particle.at(0.3 * rng.standard_normal(SIZES.size + 2), tests.weight.sum() / 20)
        self._noise = Particle.at(np.zeros(k * (k + 1) // 2), tests.weight.sum())
        self._alike, self._alike_step = 0.3 * rng.standard_normal(), 0.5
        self._slopes = np.zeros(len(evidence.for_scale))
        self._levers = shares.LeverShares(
            shares=np.tile(shares.STATE_PRIOR / shares.STATE_PRIOR.sum(), (levers, evidence.areas, 1)),
            concentration=np.tile(5 * shares.STATE_PRIOR, (levers, 1)),
            copying=np.full(levers, 0.3),
        )
        self._leading = tests.weight * np.isin(np.arange(tests.weight.size), tests.families.first)
        self._noise_draws = tests.weight.sum() + self._leading.sum()

    @property
    def point(self) -> Point:
        """The present parameters."""
        columns, k = self._evidence.columns, len(self._tests.z)
        patterns = self._loadings.values @ self._basis
        patterns, tilts = patterns[:, :k].copy(), patterns[columns.levers :, k:].copy()
        return Point(
            weights=shares.size_weights(self._sizes.position),
            root=patterns[columns.dense : columns.levers].T.copy(),
            noise_root=noise.root_of(self._noise.position, self._evidence.doubted),
            shifts=patterns[: columns.dense],
            slopes=self._slopes,
            levers=patterns[columns.levers :],
            shares=self._levers.shares.copy(),
            alike=shares.chance_of(self._alike),
            copying=np.array([shares.chance_of(self._sizes.position[-1]), *self._levers.copying]),
            tilts=tilts,
            links=self._links.values[0].copy(),
            surprising=self._evidence.surprising,
        )

    @property
    def _basis(self) -> Floats:
        """The directions in which a column can point, with what each passes on to the goal through the links."""
        basis, links = self._evidence.columns.directions.copy(), self._links.values[0]
        basis[:, 0] += basis[:, : links.size] @ links
        return basis

    def _distribution(self) -> Distribution:
        evidence = self._evidence
        return distribution_at(
            self.point, evidence.for_scale, evidence.for_centre, evidence.real, self._tests.families.area
        )

    def sweep(self, tuning: float = 0.0) -> Floats:
        """Draw everything once, and return the true effects. Steps adapt at the rate `tuning`."""
        tests, latent, rng = self._tests, self._latent, self._rng
        (k, count), families, levers = tests.z.shape, tests.families.first.size, len(latent.mean)
        own, shared = rng.random((levers + k + 2, count)), rng.random((levers + 1, families))
        random = RandomNumbers(own[: levers + 1], shared, rng.standard_normal((2 * k, families)), own[levers + 1 :])
        dist = self._distribution()

        # The dear steps take turns, since the levers are slower to settle than they are.
        if self.sweeps % 2 == 0 or not levers:
            dist = self._draw_sizes(dist, random, tuning)
        marginal = marginal_of(tests, dist, latent)
        if self.sweeps % 3 == 0 and self._learn_slopes(marginal):
            dist = self._distribution()
            marginal = marginal_of(tests, dist, latent)
        elif self.sweeps % 3 == 1 and families:
            dist, marginal = self._learn_alike(dist, marginal, tuning)

        precision = precision_of(marginal, latent.size)
        dist = self._learn_columns(dist, precision)
        states, parents = gibbs.draw_states(tests, dist, latent, precision, random)
        shares.learn_shares(self._levers, tests.families, tests.weight * self._evidence.real, states, parents, rng)

        normal = rng.standard_normal((dist.root.shape[1] + levers + 2 * k, count))
        true, own_noise = gibbs.draw_effects(tests, dist, latent, precision.inverse, normal)
        if k > 1:
            learn_links(self._links, self._evidence.links, tests, dist.noise, true, own_noise, latent.idea, rng)
            learn_widths(self._links, self._evidence.links, rng)
        if k > 1 or self._evidence.doubted[0]:
            self._learn_noise(own_noise, tuning)
        self.sweeps += 1
        return true

    def _draw_sizes(self, dist: Distribution, random: RandomNumbers, tuning: float) -> Distribution:
        """First their shares, and then each variant's."""
        tests = self._tests
        sizes, *_ = weigh_sizes(tests, dist, self._latent)
        if self.sweeps >= _SIZES_FROM:
            evidence = shares.SizeEvidence(tests.families, tests.weight, sizes.likelihood, self._evidence.areas)
            shares.learn_sizes(self._sizes, evidence, tuning, self._rng)
            dist = dist._replace(weights=shares.size_weights(self._sizes.position))
            dist.copying[0] = shares.chance_of(self._sizes.position[-1])
        draw_sizes(tests, dist, self._latent, sizes, random)
        return dist

    def _learn_slopes(self, marginal: Marginal) -> bool:
        """A Metropolis step for the log scale's coefficients, by Fisher's scoring. Returns whether they moved."""
        design, weight, before = self._evidence.for_scale, self._tests.weight, self._slopes

        def approximate(slopes: Floats) -> tuple[float, Floats, Floats]:
            """The log posterior, the whitened way to its mode, and the Cholesky factor of the information."""
            stretch = np.exp(np.minimum((slopes - before) @ design, 30.0))
            logs, nudged = (evaluate(marginal, self._latent.size, stretch * x)[0] for x in (1.0, math.exp(_NUDGE)))
            # Far from the mode, a few variants' scores would be too large to learn from.
            score = np.minimum((nudged - logs) / _NUDGE, _STEEPEST)
            root = np.linalg.cholesky(linear.scatter(design, weight * score**2) + np.eye(slopes.size))
            density = weight @ logs - 0.5 * slopes @ slopes + np.log(root.diagonal()).sum()
            return density, np.linalg.solve(root, design @ (weight * score) - slopes), root

        part = _PARTS[self._rng.integers(len(_PARTS))]
        spread, forth = math.sqrt(part * (2 - part)), self._rng.standard_normal(before.size)
        old, way, root = approximate(before)
        after = before + np.linalg.solve(root.T, part * way + spread * forth)
        new, way, root = approximate(after)
        back = (root.T @ (before - after) - part * way) / spread
        if accepted := math.log(self._rng.random()) < new - old + 0.5 * (forth @ forth - back @ back):
            self._slopes = after
        return bool(accepted)

    def _learn_alike(self, dist: Distribution, marginal: Marginal, tuning: float) -> tuple[Distribution, Marginal]:
        """A Metropolis step for the share of their dense factors that siblings have in common."""
        score, size = self._alike + self._alike_step * self._rng.standard_normal(), self._latent.size
        other = dist._replace(alike=shares.chance_of(score))
        proposed = marginal_of(self._tests, other, self._latent)
        old, new = (self._tests.weight @ evaluate(each, size, np.ones(size.size))[0] for each in (marginal, proposed))
        accepted = math.log(self._rng.random()) < new - old + 0.5 * (self._alike**2 - score**2)
        self._alike_step *= math.exp(tuning * (accepted - 0.4))
        if not accepted:
            return dist, marginal
        self._alike = score
        return other, proposed

    def _learn_columns(self, dist: Distribution, precision: Precision) -> Distribution:
        prior, rng = self._evidence.columns, self._rng
        amounts = amounts_of(self._tests, dist, self._latent, self._evidence.for_centre, rng)
        learn_columns(self._loadings, prior, self._basis, amounts, precision, rng)
        learn_widths(self._loadings, prior, rng)
        dist = self._distribution()
        np.matmul(dist.root, amounts.shared, out=self._latent.idea)
        return dist

    def _learn_noise(self, own_noise: Floats, tuning: float) -> None:
        """From the draws of each variant's own noise, and of each family's control."""
        scatter = linear.scatter(own_noise, self._tests.weight) + linear.scatter(self._latent.control, self._leading)
        evidence = noise.NoiseEvidence(scatter, self._noise_draws, self._evidence.measured, self._evidence.doubted)
        noise.learn_noise(self._noise, evidence, tuning, self._rng)

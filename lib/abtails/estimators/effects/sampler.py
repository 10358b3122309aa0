"""The Gibbs sampler of the model's parameters. `gibbs` has its steps for each variant.

An audit weight multiplies its variant's part in every sum.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import jitable, kernel
from abtails.estimators.effects import gibbs, linear, prior
from abtails.estimators.effects.choices import family_likelihoods
from abtails.estimators.effects.columns import Loadings, learn_columns, patterns, with_links
from abtails.estimators.effects.prior import AREAS_ALIKE, STATE_PRIOR, Evidence, Point
from abtails.estimators.effects.state import SIZES, STATE_MEANS, Distribution, Latent, RandomNumbers, Tests

_ACCEPTED = 0.4
_NUDGE, _STEEPEST, _PARTS = 1e-4, 100.0, np.array([1.0, 0.5, 0.15, 0.02])


class RandomWalk(NamedTuple):
    """Standard normal scores that move by Metropolis steps, one at a time."""

    scores: Floats
    steps: Floats


class Chain(NamedTuple):
    """Where a chain stands. Each sweep changes these arrays in place."""

    latent: Latent
    loadings: Loadings
    links: Loadings
    sizes: RandomWalk  # that of the copying of sizes, and then those of `size_weights`
    alike: RandomWalk
    slopes: Floats
    noise: RandomWalk  # by row of the noise's factor, flattened
    noise_root: Floats
    shares: Floats
    concentration: Floats  # of each lever's Dirichlet over the areas' shares
    copying: Floats


def start(evidence: Evidence, rng: Generator) -> Chain:
    """Every column starts at random, and each lever of a kind at the results of some variant that stands out.

    The sizes' weights start with steps of 0. Until the columns have found their scale, they would make up for it.
    """
    tests, columns = evidence.tests, evidence.columns
    k, levers = len(tests.z), len(columns.width) - columns.levers
    sides = np.where(columns.location, columns.location, rng.choice([-1.0, 1.0], columns.width.shape))
    values = columns.width * sides * rng.uniform(0.5, 1.5, columns.width.shape)
    effects = tests.z / np.where(tests.seen > 0, tests.precision, 1.0)
    clear = (effects * (np.abs(tests.z) > 2)).T
    clear = clear[clear.any(axis=1)]
    for lever in range(columns.levers, len(values) - k if len(clear) else 0):
        pattern = rng.choice(clear)
        values[lever, :k] += pattern / np.abs(pattern).max()
    loadings = Loadings(values, np.zeros(values.shape[1]), np.zeros(len(values)), np.zeros(values.shape))
    links = Loadings(np.zeros((1, k)), np.zeros(k), np.zeros(1), np.zeros((1, k)))
    sizes = RandomWalk(0.3 * rng.standard_normal(SIZES.size + 2), np.zeros(SIZES.size + 2))
    alike = RandomWalk(0.3 * rng.standard_normal(1), np.full(1, 0.5))
    noise, slopes = RandomWalk(np.zeros(k * k), np.full(k * k, 0.2)), np.zeros(len(evidence.for_scale))
    shares = np.tile(STATE_PRIOR / STATE_PRIOR.sum(), (levers, evidence.areas, 1))
    concentration = np.tile(5 * STATE_PRIOR, (levers, 1))
    latent, copying = gibbs.initial_state(tests, levers), np.full(levers + 1, 0.3)
    return Chain(latent, loadings, links, sizes, alike, slopes, noise, np.eye(k), shares, concentration, copying)


@kernel
def point(chain: Chain, evidence: Evidence) -> Point:
    """The chain's present parameters."""
    values = with_links(patterns(chain.loadings, evidence.columns), chain.links)
    dense, levers = evidence.columns.dense, evidence.columns.levers
    copying = chain.copying.copy()
    copying[0] = prior.chance_of(chain.sizes.scores[0])
    return Point(
        prior.size_weights(chain.sizes.scores[1:]),
        values[dense:levers].T.copy(),
        chain.noise_root.copy(),
        values[:dense].copy(),
        chain.slopes.copy(),
        values[levers:].copy(),
        chain.shares.copy(),
        prior.chance_of(chain.alike.scores[0]),
        copying,
        chain.loadings.values[levers:, -evidence.areas :].copy(),
        chain.links.values[0].copy(),
        evidence.surprising,
    )


@jitable
def _distribution(chain: Chain, evidence: Evidence) -> Distribution:
    return prior.distribution_at(
        point(chain, evidence), evidence.for_scale, evidence.for_centre, evidence.real, evidence.tests.area
    )


@kernel
def run(chain: Chain, evidence: Evidence, sweeps: int, tuning: float, rng: Generator) -> Floats:
    """Sweep so many times, and return each sweep's draw of the true effects.

    Each Metropolis step is lengthened or shortened at the rate `tuning`, which is 0 once draws are kept.
    """
    tests, latent = evidence.tests, chain.latent
    (k, count), families, levers = tests.z.shape, tests.first.size, len(latent.mean)
    true, nothing = np.zeros((sweeps, k, count)), np.zeros(0, dtype=np.intp)
    for sweep in range(sweeps):
        own, family = rng.random((levers + 1, count)), rng.random((levers + 1, families))
        random = RandomNumbers(own, family, rng.standard_normal((2 * k, families)), rng.random((k + 1, count)))
        # The dear steps take turns, since the levers are slower to settle than they are.
        if sweep % 2 == 0 or not levers:
            dist = _distribution(chain, evidence)
            sizes = gibbs.weigh_sizes(tests, dist, latent, gibbs.prior_moments(tests, dist, latent), nothing)
            _learn_sizes(chain.sizes, tests, evidence.areas, sizes.likelihood, tuning, rng)
            gibbs.draw_sizes(tests, _distribution(chain, evidence), latent, sizes, random)
        if sweep % 3 == 0:
            _learn_slopes(chain, evidence, rng)
        elif sweep % 3 == 1 and families:
            _learn_alike(chain, evidence, tuning, rng)

        dist = _distribution(chain, evidence)
        moments = gibbs.prior_moments(tests, dist, latent)
        inverse = gibbs.precision_of(tests, dist, latent, moments)
        states, parents = gibbs.draw_states(tests, dist, latent, moments, inverse, random)
        if families:
            gibbs.draw_shared(tests, dist, latent, inverse, random.shared)
        normal = rng.standard_normal((dist.root.shape[1] + levers + 2 * k, count))
        factors, strengths, surprise, noise = gibbs.draw_normals(tests, dist, latent, inverse, normal)
        for i, row in enumerate(gibbs.true_effects(tests, dist, latent, factors, strengths, surprise)):
            linear.add_scaled(true[sweep, i], 1.0, row)

        for lever in range(levers):
            _learn_shares(chain, evidence, lever, states[lever], parents[lever], rng)
        learn_columns(chain.loadings, chain.links, evidence, dist, latent, normal[: -2 * k], surprise, noise, rng)
        _learn_noise(chain, evidence, noise, tuning, rng)
    return true


@jitable
def _propose(walk: RandomWalk, at: int, rng: Generator) -> float:
    """Move one score, and return where it was."""
    before = walk.scores[at]
    walk.scores[at] += walk.steps[at] * rng.standard_normal()
    return before  # type: ignore[no-any-return]


@jitable
def _accept_or_reject(
    walk: RandomWalk, at: int, before: float, old: float, new: float, tuning: float, rng: Generator
) -> float:
    """Keep a proposal or put the score back, by the `old` and the `new` log-likelihood. Returns the one that stands."""
    accepted = math.log(rng.random()) < new - old + 0.5 * (before**2 - walk.scores[at] ** 2)
    walk.steps[at] *= math.exp(tuning * (accepted - _ACCEPTED))
    if not accepted:
        walk.scores[at] = before
    return new if accepted else old


@jitable
def _learn_sizes(walk: RandomWalk, tests: Tests, areas: int, likelihood: Floats, tuning: float, rng: Generator) -> None:
    """With the variants' sizes summed out. Three scores move in every sweep, and the departures take turns."""
    loglik = _loglik_of_sizes(walk.scores, tests, areas, likelihood)
    for turn in range(5):
        at = turn if turn < 3 else 3 + int(rng.random() * (SIZES.size - 1))
        before = _propose(walk, at, rng)
        proposed = _loglik_of_sizes(walk.scores, tests, areas, likelihood)
        loglik = _accept_or_reject(walk, at, before, loglik, proposed, tuning, rng)


@jitable
def _loglik_of_sizes(scores: Floats, tests: Tests, areas: int, likelihood: Floats) -> float:
    weights = prior.size_weights(scores[1:])
    marginal = linear.product(weights.reshape((1, -1)), likelihood)[0]
    everywhere = np.outer(np.ones(areas), weights)
    families = family_likelihoods(tests, likelihood, marginal, everywhere, prior.chance_of(scores[0]))
    loglik = 0.0
    for n in range(marginal.size):
        loglik += tests.weight[n] * math.log(marginal[n])
    for family, first in enumerate(tests.first):
        loglik += tests.weight[first] * math.log(families[:, family].sum())
    return loglik


@jitable
def _learn_alike(chain: Chain, evidence: Evidence, tuning: float, rng: Generator) -> None:
    weight = evidence.tests.weight
    loglik = np.dot(weight, _log_densities(chain, evidence, 1)[0])
    before = _propose(chain.alike, 0, rng)
    proposed = np.dot(weight, _log_densities(chain, evidence, 1)[0])
    _accept_or_reject(chain.alike, 0, before, loglik, proposed, tuning, rng)


@jitable
def _learn_slopes(chain: Chain, evidence: Evidence, rng: Generator) -> None:
    """A Metropolis step for the log scale's coefficients, part of the way to their approximate posterior.

    The whole way is quickest near the mode. Far from it, only a short step is ever accepted.
    """
    part = _PARTS[int(rng.random() * _PARTS.size)]
    step_sd = math.sqrt(part * (2 - part))
    before, normal = chain.slopes.copy(), rng.standard_normal(chain.slopes.size)
    old, step, root = _approximate_slopes(chain, evidence)
    forth = np.log(np.diag(root)).sum() - 0.5 * np.dot(normal, normal)
    chain.slopes[:] = before + part * step + step_sd * (gibbs.inverse_of(root @ root.T) @ (root @ normal))
    new, step, root = _approximate_slopes(chain, evidence)
    normal = root.T @ (before - chain.slopes - part * step) / step_sd
    back = np.log(np.diag(root)).sum() - 0.5 * np.dot(normal, normal)
    if not math.log(rng.random()) < new + back - old - forth:
        chain.slopes[:] = before


@jitable
def _approximate_slopes(chain: Chain, evidence: Evidence) -> tuple[float, Floats, Floats]:
    """The log posterior here; a step of Fisher's scoring; and the Cholesky factor of the information."""
    weight, design, slopes = evidence.tests.weight, evidence.for_scale, chain.slopes
    logs = _log_densities(chain, evidence, 2)
    # Far from the mode, a few variants' scores would be too large to learn from.
    score = np.minimum((logs[1] - logs[0]) / _NUDGE, _STEEPEST)
    information = (design * (weight * score**2)) @ design.T + np.eye(slopes.size)
    step = gibbs.inverse_of(information) @ (design @ (weight * score) - slopes)
    return np.dot(weight, logs[0]) - 0.5 * np.dot(slopes, slopes), step, np.linalg.cholesky(information)


@jitable
def _log_densities(chain: Chain, evidence: Evidence, count: int) -> Floats:
    """Each variant's, with all that is normal integrated out. In each further row, scales are a `_NUDGE` larger."""
    tests, latent, dist = evidence.tests, chain.latent, _distribution(chain, evidence)
    moments = gibbs.prior_moments(tests, dist, latent)
    factor, out = np.empty(moments.covariance.shape), np.empty((count, latent.size.size))
    for row in range(count):
        gibbs.factorise(tests, dist, latent, moments, latent.size, factor)
        height, misfit = gibbs.density_of(factor, gibbs.residuals_of(tests, dist, latent, moments.mean, latent.size))
        for n in range(height.size):
            out[row, n] = math.log(height[n]) - 0.5 * misfit[n]
            dist.scale[n] *= math.exp(_NUDGE)
    return out


@jitable
def _learn_shares(chain: Chain, evidence: Evidence, lever: int, states: Ints, parents: Ints, rng: Generator) -> None:
    """How often siblings copy a lever's state, and its shares in each area, which are a hierarchical Dirichlet."""
    tests, shares, copying = evidence.tests, chain.shares[lever], chain.copying[lever + 1]
    afresh, counts, copied, own = tests.weight * evidence.real, np.zeros(shares.shape), 0.0, 0.0
    for family, parent in enumerate(parents):
        area = tests.area[tests.first[family]]
        counts[area, parent] += afresh[tests.first[family]]
        for n in range(tests.first[family], tests.end[family]):
            if states[n] == parent and rng.random() * (copying + (1 - copying) * shares[area, parent]) < copying:
                copied, afresh[n] = copied + afresh[n], 0.0
            own += afresh[n]
    for n, state in enumerate(states):
        counts[tests.area[n], state] += afresh[n]
    chain.copying[lever + 1] = rng.beta(1 + copied, 1 + own)

    # Given the tables of a Chinese restaurant, and a beta variable for each area, each concentration is a gamma.
    concentration, tables = chain.concentration[lever], STATE_PRIOR.copy()
    rate = rng.gamma(1 + tables.sum(), 1 / (AREAS_ALIKE + concentration.sum()))
    for seated in counts:
        if seated.sum():
            rate -= math.log(max(rng.beta(concentration.sum(), seated.sum()), 1e-300))
        for c in range(seated.size):
            for guest in range(int(seated[c] + rng.random())):
                tables[c] += rng.random() * (concentration[c] + guest) < concentration[c]
    for c in range(STATE_MEANS.size):
        concentration[c] = max(rng.gamma(tables[c], 1 / rate), 1e-12)
    for area, own_shares in enumerate(shares):
        for c in range(STATE_MEANS.size):
            own_shares[c] = max(rng.gamma(concentration[c] + counts[area, c], 1.0), 1e-9)
        own_shares /= own_shares.sum()


@jitable
def _learn_noise(chain: Chain, evidence: Evidence, noise: Floats, tuning: float, rng: Generator) -> None:
    """From the draws of each variant's own noise, and of each family's control."""
    tests, walk, root, k = evidence.tests, chain.noise, chain.noise_root, len(noise)
    scatter, count = (noise * tests.weight) @ noise.T, tests.weight.sum()
    for first in tests.first:
        count += tests.weight[first]
        for i in range(k):
            for j in range(k):
                scatter[i, j] += tests.weight[first] * chain.latent.control[i, first] * chain.latent.control[j, first]
    loglik = _loglik_of_noise(root, scatter, count, evidence.measured)
    for i in range(k):
        row, doubted = walk.scores[i * k : (i + 1) * k], evidence.doubted[i] > 0
        for at in range(i * k, i * k + i + doubted):
            before = _propose(walk, at, rng)
            prior.set_noise_row(root, i, row, doubted)
            proposed = _loglik_of_noise(root, scatter, count, evidence.measured)
            loglik = _accept_or_reject(walk, at, before, loglik, proposed, tuning, rng)
        prior.set_noise_row(root, i, row, doubted)


@jitable
def _loglik_of_noise(root: Floats, scatter: Floats, count: float, measured: Floats) -> float:
    noise, k = prior.noise_of(root), len(root)
    factor, loglik = np.linalg.cholesky(noise), 0.0
    inverse = np.zeros((k, k))
    for i in range(k):
        loglik -= count * math.log(factor[i, i])
        inverse[i, i] = 1 / factor[i, i]
        for j in range(i):
            for c in range(j, i):
                inverse[i, j] -= factor[i, c] * inverse[c, j] * inverse[i, i]
            if measured[1, i, j]:
                corr = noise[i, j] / math.sqrt(noise[i, i] * noise[j, j])
                loglik -= 0.5 * measured[1, i, j] * (math.atanh(corr) - measured[0, i, j]) ** 2
    return loglik - 0.5 * float(((inverse @ scatter) * inverse).sum())

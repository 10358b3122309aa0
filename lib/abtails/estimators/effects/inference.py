"""The posterior of any results under stored draws of the parameters: a short chain over their latent variables.

A variant's random numbers follow from its own experiment's results. So its posterior is the same on every call,
whatever else is judged beside it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import brief, inlined, kernel
from abtails.estimators.effects import gibbs, surprises
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.marginal import Wanted, marginal_of, precision_of
from abtails.estimators.effects.sizes import SizeLikelihoods, draw_sizes, weigh_sizes
from abtails.estimators.effects.state import SIZES, Distribution, Families, Latent, RandomNumbers, Tests

_LARGEST_FAMILY, _MOST_CONTROL = 50, 0.95
_POOL, _NEGLIGIBLE = 2**17, 1e-20
# Components of about one size, under different draws, are merged into one normal.
_SQUARED_SIZE_EDGES = np.exp(2 * np.array([-3.6, -2.7, -1.9, -1.2, -0.55, 0.1, 0.8, 1.7, 3.0]))
BINS = _SQUARED_SIZE_EDGES.size + 1


def single_precision(values: Floats) -> Floats:
    """Without the last digits, in which a change of units would show and send a chain another way."""
    return values.astype(np.float32).astype(float, order="C")


def sibling_order(comparisons: Comparisons) -> Ints:
    """An order in which siblings are neighbours, by their results and not their names. Outliers come after them."""
    z = single_precision(np.nan_to_num(comparisons.z.T))
    return np.lexsort((*z, comparisons.unconfirmed, comparisons.experiment))


def in_experiments(comparisons: Comparisons, size: int) -> list[Ints]:
    """`sibling_order`, cut between experiments into even parts of about this size at most."""
    order = sibling_order(comparisons)
    experiment = comparisons.experiment[order]
    even = np.linspace(0, order.size, -(-order.size // size), endpoint=False).astype(int)
    return np.split(order, np.unique(np.searchsorted(experiment, experiment[even]))[1:])


def tests_of(comparisons: Comparisons, units: Floats, covariates: Covariates, *, families: bool = True) -> Tests:
    """Of comparisons in `sibling_order`. An unconfirmed outlier is nobody's sibling."""
    about = comparisons.about
    z, precision = (single_precision(np.nan_to_num(each.T)) for each in (comparisons.z, units / comparisons.se))
    place = pd.Series(comparisons.experiment).groupby(comparisons.experiment).cumcount().to_numpy()
    starts = np.flatnonzero((place % _LARGEST_FAMILY == 0) | comparisons.unconfirmed | (not families))
    counts = np.diff(starts, append=len(comparisons))
    sibling = np.repeat(counts > 1, counts).astype(float)
    control = single_precision(sibling * about["control_share"].clip(0, _MOST_CONTROL).to_numpy())
    weight, area = np.array(about["weight"], dtype=float), covariates.place_of_area(comparisons)
    se = np.divide(1.0, precision, out=np.zeros(z.shape), where=precision > 0)
    siblings = Families(starts[counts > 1], (starts + counts)[counts > 1], area)
    return Tests(z, se, precision, np.sign(precision), weight, sibling, control, np.abs(z).argmax(axis=0), siblings)


class Stream(NamedTuple):
    """Each variant's own random numbers, read from one fixed table."""

    uniform: Floats
    normal: Floats
    start: Ints  # by variant: where in the table it starts


@cache
def _table() -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    return rng.random(_POOL), rng.standard_normal(_POOL)


def stream_of(tests: Tests, rng: np.random.Generator | None = None, *, steady: bool = False) -> Stream:
    """With no `rng`, each variant's place in the table is a hash of its results and its place among its siblings.

    A `steady` hash ignores how large a loss is. A test and the same test with less harm then share their Monte Carlo
    error, which cancels when they are compared.
    """
    if rng:
        return Stream(*_table(), rng.integers(_POOL, size=tests.weight.size))
    place = np.zeros(tests.weight.size)
    for first, end in zip(tests.families.first, tests.families.end, strict=True):
        place[first:end] = np.arange(end - first)
    z = np.maximum(tests.z, 0.0) if steady else tests.z
    rounded = np.vstack([z, np.log1p(tests.precision), place]).round(2) + 0.0
    hashes = pd.util.hash_pandas_object(pd.DataFrame(rounded.T), index=False).to_numpy()
    return Stream(*_table(), (hashes % _POOL).astype(np.intp))


@brief
def _read(table: Floats, start: Ints, offset: int, rows: int, turn: int, middle: float, sign: int) -> Floats:
    """So many numbers for each of `start`, mirrored around `middle` if `sign` is −1. No two turns overlap, unless the
    table wraps round."""
    out = np.empty((rows, start.size))
    for n in range(start.size):
        for row in range(rows):
            out[row, n] = middle + sign * (table[(start[n] + offset + turn * rows + row) % _POOL] - middle)
    return out


def normals(stream: Stream, rows: int, turn: int) -> Floats:
    """For each variant, from another part of the table than its `RandomNumbers`."""
    return _read(stream.normal, stream.start, _POOL // 3, rows, turn, 0.0, 1)


def _random_numbers(tests: Tests, stream: Stream, levers: int, draw: int, sweep: int) -> RandomNumbers:
    """Every second draw mirrors the numbers of the one before, which cancels much of their noise in a mean."""
    turn, sign, k = (draw // 2) * 16 + sweep, 1 - 2 * (draw % 2), len(tests.z)
    firsts = stream.start[tests.families.first]
    return RandomNumbers(
        own=_read(stream.uniform, stream.start, 0, levers + 1, turn, 0.5, sign),
        family=_read(stream.uniform, firsts, _POOL // 2, levers + 1, turn, 0.5, sign),
        shared=_read(stream.normal, firsts, 0, 2 * k, turn, 0.0, sign),
        surprise=_read(stream.uniform, stream.start, _POOL // 4, k + 1, turn, 0.5, sign),
    )


def run_sweeps(tests: Tests, dist: Distribution, latent: Latent, stream: Stream, draw: int, sweeps: int) -> Floats:
    """Sweep up to 15 times under one draw of the parameters. Returns the inverse covariance that `latent` ends at."""
    inverse = np.empty((0, 0, 0))
    for sweep in range(1, sweeps + 1):
        random = _random_numbers(tests, stream, len(dist.levers), draw, sweep)
        draw_sizes(tests, dist, latent, weigh_sizes(tests, dist, latent)[0], random)
        precision = precision_of(marginal_of(tests, dist, latent), latent.size)
        gibbs.draw_states(tests, dist, latent, precision, random)
        inverse = precision.inverse
    return inverse


def accumulate_posterior(
    tests: Tests, dist: Distribution, latent: Latent, stream: Stream, draw: int, weights: Floats, sums: Floats
) -> None:
    """Add the posterior given `latent`, over all the sizes, to `sums`.

    Those are by row of `weights`; weight, first and second moment; bin of the prior's spread; and variant.
    """
    sizes, wanted, others = weigh_sizes(tests, dist, latent, weights)
    chance = draw_sizes(tests, dist, latent, sizes, _random_numbers(tests, stream, len(dist.levers), draw, 0))
    _accumulate(wanted, dist.scale, sizes, others, chance, sums)


@kernel
def _accumulate(
    wanted: Wanted, scale: Floats, sizes: SizeLikelihoods, others: surprises.Others, chance: Floats, sums: Floats
) -> None:
    for g in range(SIZES.size):
        w = SIZES[g]
        for n in range(scale.size):
            if chance[g, n] < _NEGLIGIBLE:
                continue
            # The chance of a surprise on the extreme metric, and the moments of its size if there is one.
            surprised, first, second = 0.0, 0.0, 0.0
            for c in range(1, surprises.VARIANCES.size):
                left = 1 / (1 / surprises.VARIANCES[c] + sizes.information[g, n])
                size, share = left * sizes.score[g, n], chance[g, n] * sizes.states[g, c, n]
                surprised, first, second = surprised + share, first + share * size, second + share * (size**2 + left)
            plain = chance[g, n] * sizes.states[g, 0, n]
            for place in range(len(sums)):
                prior_mean = scale[n] * (wanted.centre[place, n] + w * wanted.mean[place, n]) * (w > 0)
                mean, by_others = prior_mean + sizes.moves[g, place, 0, n], others.variance[place, n]
                spread = wanted.variance[place, n] * w * w
                square = mean * mean + max(scale[n] ** 2 * spread + by_others + sizes.moves[g, place, 1, n], 1e-12)
                _add_component(sums, place, n, spread + by_others, plain, plain * mean, plain * square)

                spread += by_others + surprises.VARIANCES[1] * others.moved[place, n] ** 2
                moved = others.moved[place, n] + sizes.moves[g, place, 2, n]
                squares = surprised * square + 2 * mean * moved * first + moved * moved * second
                _add_component(sums, place, n, spread, surprised, surprised * mean + moved * first, squares)


@inlined
def _add_component(sums: Floats, place: int, n: int, prior: float, weight: float, first: float, second: float) -> None:
    """To the bin of its `prior` variance. An effect of exactly zero has none, and a `Mixture` leaves it out."""
    if prior > 0:
        at = 0
        for edge in range(sums.shape[2] - 1):
            at += _SQUARED_SIZE_EDGES[edge] < prior
        sums[place, 0, at, n] += weight
        sums[place, 1, at, n] += first
        sums[place, 2, at, n] += second

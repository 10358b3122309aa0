"""The posterior of any results under stored draws of the parameters: a short chain over what is hidden of them.

A variant's random numbers follow from its own experiment's results. So its posterior is the same on every call,
whatever else is judged beside it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from abtails.arrays import Floats, Ints
from abtails.lanes import jitable, kernel
from abtails.model import latent as hidden
from abtails.model.comparisons import Comparisons
from abtails.model.covariates import Covariates
from abtails.model.state import SIZES, Dice, Latent, Law, Tests

_LARGEST_FAMILY, _MOST_CONTROL = 50, 0.95
_POOL = 2**17
# Components of about one size, under different draws, are merged into one normal.
_SQUARED_SIZE_EDGES = np.exp(2 * np.array([-3.6, -2.7, -1.9, -1.2, -0.55, 0.1, 0.8, 1.7, 3.0]))
BINS = _SQUARED_SIZE_EDGES.size + 1


def single(values: Floats) -> Floats:
    """Without the last digits, in which a change of units would show and send a chain another way."""
    return values.astype(np.float32).astype(float, order="C")


def side_by_side(comparisons: Comparisons) -> Ints:
    """An order in which siblings are neighbours, by their results and not their names. Outliers come after them."""
    return np.lexsort((*single(np.nan_to_num(comparisons.z.T)), comparisons.unconfirmed, comparisons.experiment))


def in_experiments(comparisons: Comparisons, size: int) -> list[Ints]:
    """`side_by_side`, cut between experiments into even parts of about this size at most."""
    order = side_by_side(comparisons)
    experiment = comparisons.experiment[order]
    even = np.linspace(0, order.size, -(-order.size // size), endpoint=False).astype(int)
    return np.split(order, np.unique(np.searchsorted(experiment, experiment[even]))[1:])


def tests_of(comparisons: Comparisons, units: Floats, covariates: Covariates, *, families: bool = True) -> Tests:
    """Of comparisons that lie `side_by_side`. An unconfirmed outlier is nobody's sibling."""
    about = comparisons.about
    z, precision = (single(np.nan_to_num(each.T)) for each in (comparisons.z, units / comparisons.se))
    place = pd.Series(comparisons.experiment).groupby(comparisons.experiment).cumcount().to_numpy()
    starts = np.flatnonzero((place % _LARGEST_FAMILY == 0) | comparisons.unconfirmed | (not families))
    counts = np.diff(starts, append=len(comparisons))
    sibling = np.repeat(counts > 1, counts).astype(float)
    control = single(sibling * about["control_share"].clip(0, _MOST_CONTROL).to_numpy())
    weight, area = np.array(about["weight"], dtype=float), covariates.place_of_area(comparisons)
    first, end = starts[counts > 1], (starts + counts)[counts > 1]
    return Tests(z, precision, np.sign(precision), weight, area, sibling, control, first, end)


class Stream(NamedTuple):
    """Each variant's own random numbers, read from one fixed table."""

    uniform: Floats
    normal: Floats
    start: Ints  # by variant: where in the table it starts


@cache
def _table() -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    return rng.random(_POOL), rng.standard_normal(_POOL)


def stream_of(tests: Tests, rng: np.random.Generator | None = None) -> Stream:
    """With no `rng`, each variant's place in the table is a hash of its results and its place among its siblings."""
    if rng:
        return Stream(*_table(), rng.integers(_POOL, size=tests.area.size))
    place = np.zeros(tests.area.size)
    for first, end in zip(tests.first, tests.end, strict=True):
        place[first:end] = np.arange(end - first)
    rounded = np.vstack([tests.z, np.log1p(tests.precision), place]).round(2) + 0.0
    hashes = pd.util.hash_pandas_object(pd.DataFrame(rounded.T), index=False).to_numpy()
    return Stream(*_table(), (hashes % _POOL).astype(np.intp))


@jitable
def read(table: Floats, start: Ints, rows: int, turn: int) -> Floats:
    """So many numbers for each of `start`. No two turns overlap, unless the table wraps round."""
    out = np.empty((rows, start.size))
    for n, place in enumerate(start):
        for row in range(rows):
            out[row, n] = table[(place + turn * rows + row) % _POOL]
    return out


@kernel
def normals(stream: Stream, rows: int, turn: int) -> Floats:
    """For each variant, from another part of the table than its dice."""
    return read(stream.normal, stream.start + _POOL // 3, rows, turn)


@jitable
def _dice(tests: Tests, stream: Stream, levers: int, draw: int, sweep: int) -> Dice:
    """Every second draw mirrors the numbers of the one before, which cancels much of their noise in a mean."""
    turn, sign, firsts = (draw // 2) * 16 + sweep, 1 - 2 * (draw % 2), stream.start[tests.first]
    own = 0.5 + sign * (read(stream.uniform, stream.start, levers + 1, turn) - 0.5)
    family = 0.5 + sign * (read(stream.uniform, firsts + _POOL // 2, levers + 1, turn) - 0.5)
    return Dice(own, family, sign * read(stream.normal, firsts, 2 * len(tests.z), turn))


@kernel
def settle(tests: Tests, law: Law, latent: Latent, stream: Stream, draw: int, sweeps: int) -> Floats:
    """Sweep up to 15 times under one draw of the parameters. Returns the inverse covariance that `latent` ends at."""
    inverse, nothing = np.empty((0, 0, 0)), np.zeros(0, dtype=np.intp)
    for sweep in range(1, sweeps + 1):
        dice, spread = _dice(tests, stream, len(law.levers), draw, sweep), hidden.spread_of(tests, law, latent)
        hidden.draw_sizes(tests, law, latent, hidden.weigh_sizes(tests, law, latent, spread, nothing)[0], dice)
        inverse = hidden.precision_of(tests, law, latent, spread)
        hidden.draw_levers(tests, law, latent, spread, inverse, dice)
        if tests.first.size:
            hidden.draw_shared(tests, law, latent, inverse, dice.shared)
    return inverse


@kernel
def pour(tests: Tests, law: Law, latent: Latent, stream: Stream, draw: int, wanted: Ints, sums: Floats) -> None:
    """Add the posterior given `latent`, over all the sizes, to `sums`.

    Those are by `wanted` metric; weight, first and second moment; bin of the prior's spread; and variant.
    """
    spread = hidden.spread_of(tests, law, latent)
    likelihood, means, variances = hidden.weigh_sizes(tests, law, latent, spread, wanted)
    chance = hidden.draw_sizes(tests, law, latent, likelihood, _dice(tests, stream, len(law.levers), draw, 0))
    bins = sums.shape[2]
    for place, i in enumerate(wanted):
        for n, variance in enumerate(spread.covariance[i, i]):
            at = 0
            for g in range(1, SIZES.size):
                while at < bins - 1 and _SQUARED_SIZE_EDGES[at] < variance * SIZES[g] ** 2:
                    at += 1
                mean = means[g, place, n]
                sums[place, 0, at, n] += chance[g, n]
                sums[place, 1, at, n] += chance[g, n] * mean
                sums[place, 2, at, n] += chance[g, n] * (mean * mean + max(variances[g, place, n], 1e-12))

"""The Gibbs steps for the columns: the patterns over the metrics of which true effects are a sum."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import jitable
from abtails.estimators.effects import linear
from abtails.estimators.effects.gibbs import inverse_of
from abtails.estimators.effects.linear import add, add_scaled, multiply, product
from abtails.estimators.effects.prior import Evidence
from abtails.estimators.effects.state import Distribution, Latent, Tests
from abtails.estimators.effects.widths import Columns


class Loadings(NamedTuple):
    """The columns, and the logs of the three factors in their prior's width."""

    values: Floats  # by column and entry
    by_place: Floats
    by_column: Floats
    by_entry: Floats


@jitable
def patterns(loadings: Loadings, columns: Columns) -> Floats:
    """The columns, by metric."""
    return loadings.values[:, : len(columns.directions)].copy() @ columns.directions


@jitable
def with_links(patterns: Floats, links: Loadings) -> Floats:
    """Some patterns over the metrics, with what each passes on to the goal through the others."""
    out = patterns.copy()
    for c in range(len(out)):
        out[c, 0] += np.dot(links.values[0], out[c])
    return out


@jitable
def learn_columns(
    loadings: Loadings,
    links: Loadings,
    evidence: Evidence,
    dist: Distribution,
    latent: Latent,
    drawn: Floats,
    surprise: Floats,
    noise: Floats,
    rng: Generator,
) -> None:
    """`drawn` has each variant's dense factors and then its levers' strengths. It and `noise` are kept up to date.

    A regression moves the columns quickly where results are noisy, and hardly at all where they are precise. So it
    is followed by shears and stretches, which leave every true effect as it is.
    """
    tests, columns, values = evidence.tests, evidence.columns, loadings.values
    shared = _shared_factors(evidence, dist, latent, rng)
    own_idea = np.sqrt(1 - dist.alike * tests.sibling)
    scale, full = dist.scale * (latent.size > 0), dist.scale * latent.size
    # What each variant multiplies each column by.
    amounts = np.zeros((len(values), scale.size))
    multiply(amounts[0], scale, latent.size - 1)
    for c in range(1, len(values)):
        if c < columns.dense:
            multiply(amounts[c], scale, evidence.for_centre[c - 1])
        elif c < columns.levers:
            add(amounts[c], 1.0, own_idea, drawn[c - columns.dense])
            add_scaled(amounts[c], math.sqrt(dist.alike), shared[c - columns.dense])
            linear.scale(amounts[c], full)
        else:
            multiply(amounts[c], full, drawn[c - columns.dense])

    precision = _prior_precision(loadings, columns)
    inverse = inverse_of(dist.noise)
    _regress(
        values, precision, columns.location, with_links(columns.directions, links), amounts, tests, inverse, noise, rng
    )
    if len(noise) > 1:
        true = patterns(loadings, columns).T @ amounts + surprise
        _regress_links(links, evidence.links, true, tests, inverse, noise, rng)
        _learn_widths(links, evidence.links, rng)
        _regress_tilts(values, precision, len(columns.directions), amounts, tests, inverse, noise, rng)
    weight = tests.weight * (full > 0)
    _shear(values, precision, amounts, columns, drawn, full * own_idea, weight, rng)
    for c in range(columns.dense, len(values)):
        at = c - columns.dense
        if c < columns.levers:
            count, square, cross = float(weight.sum()), np.dot(weight, drawn[at] ** 2), 0.0
            for first in tests.first:
                count += tests.weight[first]
                square += tests.weight[first] * shared[at, first] ** 2
        else:
            count, square, cross = _sums_of_lever(drawn[at], latent, c - columns.levers, weight)
        stretch = _stretch(loadings.by_column[c], columns.column_sd, count, square, cross, rng)
        loadings.by_column[c] += stretch
        values[c] *= math.exp(stretch)
        if c < columns.levers:
            shared[at] *= math.exp(-stretch)
    latent.idea[:] = 0.0
    factors = with_links(patterns(loadings, columns)[columns.dense : columns.levers], links)
    for i, row in enumerate(product(factors.T.copy(), shared)):
        add_scaled(latent.idea[i], 1.0, row)
    _learn_widths(loadings, columns, rng)


@jitable
def _shared_factors(evidence: Evidence, dist: Distribution, latent: Latent, rng: Generator) -> Floats:
    """Draw the dense factors that make each family's idea."""
    tests, transposed = evidence.tests, dist.root.T.copy()
    factors = rng.standard_normal((len(transposed), tests.first.size))
    miss = product(-dist.root, factors)
    for i in range(len(miss)):
        for family, first in enumerate(tests.first):
            miss[i, family] += latent.idea[i, first]
    factors += product(product(transposed, inverse_of(product(dist.root, transposed))), miss)
    out = np.zeros((len(factors), latent.size.size))
    for c in range(len(out)):
        for family, first in enumerate(tests.first):
            for n in range(first, tests.end[family]):
                out[c, n] = factors[c, family]
    return out


@jitable
def _prior_precision(loadings: Loadings, columns: Columns) -> Floats:
    """By column and entry; 0 for an entry that is fixed."""
    out = np.zeros(columns.width.shape)
    for c in range(len(out)):
        for j in range(out.shape[1]):
            if columns.width[c, j]:
                log_factor = loadings.by_place[j] + loadings.by_column[c] + loadings.by_entry[c, j]
                out[c, j] = math.exp(-2 * log_factor) / columns.width[c, j] ** 2
    return out


@jitable
def _regress(
    values: Floats,
    prior: Floats,
    location: Floats,
    directions: Floats,
    amounts: Floats,
    tests: Tests,
    inverse: Floats,
    noise: Floats,
    rng: Generator,
) -> None:
    """Draw each column in turn, given the others and the `amounts`. `inverse` is that of the noise's covariance."""
    inverse_se = tests.precision / np.sqrt(1 - tests.control)
    for c in range(len(values)):
        free = np.flatnonzero(prior[c, : len(directions)])
        moved = np.flatnonzero(np.abs(directions[free]).sum(axis=0))
        design, weighted = np.empty((moved.size, noise.shape[1])), np.empty((moved.size, noise.shape[1]))
        for place, j in enumerate(moved):
            multiply(design[place], amounts[c], inverse_se[j])
            multiply(weighted[place], design[place], tests.weight)
        information, cross, score = weighted @ design.T, weighted @ noise.T, np.empty(moved.size)
        basis = np.empty((free.size, moved.size))
        for place, j in enumerate(moved):
            score[place] = np.dot(cross[place], inverse[j])
            for other in range(moved.size):
                information[place, other] *= inverse[j, moved[other]]
            for row in range(free.size):
                basis[row, place] = directions[free[row], j]
        step = _move(values[c], prior[c], location[c], free, basis @ information @ basis.T, basis @ score, rng) @ basis
        for place, j in enumerate(moved):
            add_scaled(noise[j], -step[place], design[place])


@jitable
def _regress_links(
    links: Loadings, prior: Columns, true: Floats, tests: Tests, inverse: Floats, noise: Floats, rng: Generator
) -> None:
    """Draw the links, given the `true` effects on the metrics after the goal."""
    precision = _prior_precision(links, prior)[0]
    design = true[1:] * (tests.precision[0] / np.sqrt(1 - tests.control))
    weighted = design * tests.weight
    information, score = inverse[0, 0] * (weighted @ design.T), weighted @ (inverse[0] @ noise)
    steps = _move(links.values[0], precision, prior.location[0], np.arange(1, len(true)), information, score, rng)
    for place, step in enumerate(steps):
        add_scaled(noise[0], -step, design[place])


@jitable
def _regress_tilts(
    values: Floats,
    prior: Floats,
    first: int,
    amounts: Floats,
    tests: Tests,
    inverse: Floats,
    noise: Floats,
    rng: Generator,
) -> None:
    """Draw each column's entries from the `first` on. Each moves the goal alone, in one area."""
    inverse_se, gradient = tests.precision[0] / np.sqrt(1 - tests.control), inverse[0] @ noise
    for c in np.flatnonzero(prior[:, first]):
        design, information = amounts[c] * inverse_se, prior[c, first:].copy()
        score = -information * values[c, first:]
        for n, area in enumerate(tests.area):
            information[area] += tests.weight[n] * inverse[0, 0] * design[n] ** 2
            score[area] += tests.weight[n] * design[n] * gradient[n]
        step = score / information + rng.standard_normal(score.size) / np.sqrt(information)
        add_scaled(values[c, first:], 1.0, step)
        for n, area in enumerate(tests.area):
            noise[0, n] -= step[area] * design[n]
            gradient[n] -= inverse[0, 0] * step[area] * design[n]


@jitable
def _move(
    values: Floats, prior: Floats, location: Floats, free: Ints, information: Floats, score: Floats, rng: Generator
) -> Floats:
    """Draw the `free` values, whose log-likelihood has this score and information here. Returns how far they moved."""
    precision, step = information.reshape((free.size, free.size, 1)), score.reshape((free.size, 1))
    for place, j in enumerate(free):
        precision[place, place, 0] += prior[j]
        step[place, 0] += _prior_gradient(values[j], prior[j], location[j])
    linear.cholesky(precision)
    linear.whiten(precision, step)
    for place in range(free.size):
        step[place, 0] += rng.standard_normal()
    linear.back_solve(precision, step)
    for place, j in enumerate(free):
        values[j] += step[place, 0]
    return score


@jitable
def _prior_gradient(value: float, precision: float, location: float) -> float:
    """The slope of an entry's log prior."""
    return math.sqrt(precision) * location - precision * value


@jitable
def _shear(
    values: Floats,
    prior: Floats,
    amounts: Floats,
    columns: Columns,
    drawn: Floats,
    unit: Floats,
    weight: Floats,
    rng: Generator,
) -> None:
    """Add some of each dense column to each column that has every metric, and take as much out of its factor.

    A factor of 1 is an amount of `unit`.
    """
    in_factors = amounts / np.where(unit > 0, unit, np.inf)
    weighted = np.empty(weight.size)
    for c in range(len(values)):
        if not prior[c, : columns.directions.shape[1]].all():
            continue
        multiply(weighted, weight, in_factors[c])
        information = np.dot(weighted, in_factors[c])
        for d in range(columns.dense, columns.levers):
            if d == c:
                continue
            precision, score = information, np.dot(weighted, drawn[d - columns.dense])
            for j in range(values.shape[1]):
                precision += prior[c, j] * values[d, j] ** 2
                score += values[d, j] * _prior_gradient(values[c, j], prior[c, j], columns.location[c, j])
            step = score / precision + rng.standard_normal() / math.sqrt(precision)
            add_scaled(values[c], step, values[d])
            add_scaled(drawn[d - columns.dense], -step, in_factors[c])
            add_scaled(in_factors[d], -step, in_factors[c])


@jitable
def _sums_of_lever(strength: Floats, latent: Latent, lever: int, weight: Floats) -> tuple[float, float, float]:
    count, square, cross = 0.0, 0.0, 0.0
    for n, variance in enumerate(latent.variance[lever]):
        on = weight[n] * (variance > 0)
        gradient = on * strength[n] / max(variance, 1e-9)
        count, square, cross = count + on, square + gradient * strength[n], cross + gradient * latent.mean[lever, n]
    return count, square, cross


@jitable
def _stretch(now: float, sd: float, count: float, square: float, cross: float, rng: Generator) -> float:
    """A Metropolis step in the log of a scale, whose prior is 0 ± `sd`, for `count` normal values that it divides.

    With `x` for the values as they stand, `square` is `Σ x²/variance` and `cross` is `Σ x·mean/variance`.
    """
    step = 2.4 * rng.standard_normal() / math.sqrt(2 * count + 1 / sd**2)
    shrunk = math.exp(-step)
    gain = 0.5 * square * (1 - shrunk**2) - cross * (1 - shrunk) - count * step
    gain += 0.5 * (now**2 - (now + step) ** 2) / sd**2
    return step if math.log(rng.random()) < gain else 0.0


@jitable
def _learn_widths(loadings: Loadings, columns: Columns, rng: Generator) -> None:
    """A step for each factor of the prior's widths."""
    scores, location = loadings.values * np.sqrt(_prior_precision(loadings, columns)), columns.location
    for c in range(len(scores)):
        for j in range(scores.shape[1]):
            loadings.by_entry[c, j] += _widen(
                loadings.by_entry[c, j], columns.entry_sd[c, j], scores[c, j : j + 1], location[c, j : j + 1], rng
            )
        loadings.by_column[c] += _widen(loadings.by_column[c], columns.column_sd, scores[c], location[c], rng)
    for j, across in enumerate(scores.T.copy()):
        loadings.by_place[j] += _widen(loadings.by_place[j], columns.place_sd, across, location[:, j].copy(), rng)


@jitable
def _widen(now: float, sd: float, scores: Floats, locations: Floats, rng: Generator) -> float:
    """`_stretch` for entries that stand at these scores under their prior, which are kept up to date. 0 is no entry."""
    count, square, cross = 0.0, 0.0, 0.0
    for at, score in enumerate(scores):
        count, square, cross = count + (score != 0), square + score * score, cross + score * locations[at]
    step = _stretch(now, sd, count, square, cross, rng) if count else 0.0
    for at in range(scores.size):
        scores[at] *= math.exp(-step)
    return step

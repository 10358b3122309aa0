"""The Gibbs steps for the columns: the patterns over the metrics of which true effects are a sum."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import inlined, kernel
from abtails.estimators.effects import linear
from abtails.estimators.effects.marginal import Precision, change_prior, project, signal_to_noise
from abtails.estimators.effects.state import Distribution, Latent, Tests
from abtails.estimators.effects.widths import Columns

# A draw lands on the far side of its conditional mean from where it was (Adler's over-relaxation), which about halves
# the time that a Gibbs sampler takes to travel along a ridge.
_OVERSHOOT = 0.7


class Loadings(NamedTuple):
    """The columns, and the logs of the three factors in their prior's width."""

    values: Floats  # by column and entry
    by_place: Floats
    by_column: Floats
    by_entry: Floats


@kernel
def draw_column(
    loadings: Loadings, prior: Columns, c: int, basis: Floats, information: Floats, score: Floats, rng: Generator
) -> None:
    """Draw column `c`, whose pattern is its values times `basis`.

    The log-likelihood of that pattern is quadratic, with this `information` and `score` where it stands.
    """
    values, k = loadings.values[c], len(score)
    free, size = np.empty(values.size, np.intp), 0
    for j in range(values.size):
        free[size], size = j, size + (prior.width[c, j] > 0)
    factor, step, row = np.zeros((size, size)), np.zeros(size), np.empty(k)
    for a in range(size):
        j = free[a]
        width = prior.width[c, j] * math.exp(loadings.by_place[j] + loadings.by_column[c] + loadings.by_entry[c, j])
        factor[a, a], step[a] = 1 / width**2, (prior.location[c, j] - values[j] / width) / width
        linear.clear(row)
        for i in range(k):
            if basis[j, i]:
                linear.add_scaled(row, basis[j, i], information[i])
                step[a] += basis[j, i] * score[i]
        for b in range(a + 1):  # One row of the Cholesky factor, and of the whitened score.
            total = factor[a, b]
            for i in range(k):
                total += row[i] * basis[free[b], i]
            for i in range(b):
                total -= factor[a, i] * factor[b, i]
            factor[a, b] = total / factor[b, b] if b < a else math.sqrt(max(total, 1e-12))
            step[a] = step[a] - factor[a, b] * step[b] if b < a else step[a] / factor[a, a]
    for a in range(size - 1, -1, -1):
        step[a] = (1 + _OVERSHOOT) * step[a] + math.sqrt(1 - _OVERSHOOT**2) * rng.standard_normal()
        for b in range(a + 1, size):
            step[a] -= factor[b, a] * step[b]
        step[a] /= factor[a, a]
        values[free[a]] += step[a]


class Amounts(NamedTuple):
    """How much of each column each variant has, in units of its scale times its size. Each amount is normal."""

    mean: Floats
    variance: Floats
    shared: Floats  # by dense factor: the part that its family's idea has
    snr: Floats  # by metric: what turns effects in those units into z-scores
    weight: Floats  # 0 for a variant with no effect
    area: Ints


@kernel
def amounts_of(tests: Tests, dist: Distribution, latent: Latent, for_centre: Floats, rng: Generator) -> Amounts:
    """This draws the dense factors that make each family's idea."""
    (k, factors), count, families = dist.root.shape, latent.size.size, tests.families
    shared, inverse, miss = np.zeros((factors, count)), linear.inverse_of(dist.dense)[0], np.empty(k)
    regression, drawn = linear.product(inverse, dist.root), np.empty(factors)
    for family in range(families.first.size):
        for c in range(factors):
            drawn[c] = rng.standard_normal()
        for i in range(k):
            miss[i] = latent.idea[i, families.first[family]] - linear.dot(dist.root[i], drawn)
        for i in range(k):
            linear.add_scaled(drawn, miss[i], regression[i])
        for n in range(families.first[family], families.end[family]):
            for c in range(factors):
                shared[c, n] = drawn[c]

    dense = 1 + len(for_centre)
    shape = dense + factors + len(latent.mean), count
    mean, variance, weight, over_size = np.zeros(shape), np.zeros(shape), np.empty(count), np.empty(count)
    for n in range(count):
        over_size[n] = 1 / (latent.size[n] + (latent.size[n] == 0))
        mean[0, n], weight[n] = 1 - over_size[n], tests.weight[n] * (dist.scale[n] * latent.size[n] > 0)
    for c in range(len(for_centre)):
        linear.multiply(mean[1 + c], for_centre[c], over_size)
    for c in range(factors):
        linear.add_scaled(mean[dense + c], math.sqrt(dist.alike), shared[c])
        for n in range(count):
            variance[dense + c, n] = 1 - dist.alike * tests.sibling[n]
    for lever in range(len(latent.mean)):
        linear.assign(mean[dense + factors + lever], latent.mean[lever])
        linear.assign(variance[dense + factors + lever], latent.variance[lever])
    snr = signal_to_noise(tests.precision, dist.scale, latent.size)
    return Amounts(mean, variance, shared, snr, weight, families.area)


@kernel
def learn_columns(
    loadings: Loadings, prior: Columns, basis: Floats, amounts: Amounts, precision: Precision, rng: Generator
) -> None:
    """Draw each column in turn, given how much of it each variant has, with every other normal integrated out."""
    mean, variance, weight, (k, count) = amounts.mean, amounts.variance, amounts.weight, amounts.snr.shape
    projected, amount, step, narrowed = np.empty((k + 2, count)), np.empty(count), np.empty(count), np.empty(count)
    for c in range(len(mean)):
        # The skew and the centre come in known amounts. The other columns' amounts are drawn, and held for now.
        is_random, before = c >= prior.dense, linear.product(loadings.values[c : c + 1], basis)[0]
        linear.assign(amount, mean[c])
        if is_random:
            _project_column(precision, amounts, before, projected)
            for n in range(count):
                step[n] = rng.standard_normal() if variance[c, n] * weight[n] else 0.0
            for n in range(count):
                left = max(1 - variance[c, n] * projected[k, n], 1e-12)
                step[n] = variance[c, n] * projected[k + 1, n] + math.sqrt(variance[c, n] * left) * step[n]
                amount[n], narrowed[n] = amount[n] + step[n], -variance[c, n]
            change_prior(precision, projected, step, narrowed)

        information, score = _regression(precision, amounts, amount, before)
        draw_column(loadings, prior, c, basis, information, score, rng)

        if is_random:
            _stretch_column(loadings, c, prior.column_sd, amount, mean[c], variance[c], weight, rng)
            for n in range(count):  # This takes the column's old effects out altogether.
                step[n] = amount[n] / max(1 - variance[c, n] * projected[k, n], 1e-12)
            for i in range(k):
                linear.add(precision.gradient[i], 1.0, step, projected[i])
        added = linear.product(loadings.values[c : c + 1], basis)[0]
        linear.add_scaled(added, 0.0 if is_random else -1.0, before)
        _project_column(precision, amounts, added, projected)
        change_prior(precision, projected, mean[c], variance[c])


@inlined
def _project_column(precision: Precision, amounts: Amounts, pattern: Floats, out: Floats) -> None:
    """`project`, for a pattern that ends in its tilts."""
    tilts, on_goal = pattern[len(amounts.snr) :], np.empty(amounts.area.size)
    for n in range(on_goal.size):
        on_goal[n] = pattern[0] + tilts[np.uintp(amounts.area[n])]
    project(precision, amounts.snr, pattern, on_goal, out)


@inlined
def _regression(precision: Precision, amounts: Amounts, amount: Floats, pattern: Floats) -> tuple[Floats, Floats]:
    """The information and the score of a `pattern` and its tilts, given each variant's `amount` of it.

    Entries that are fixed at zero are skipped. A tilt is the goal's entry, for the variants of one area.
    """
    (k, count), size = amounts.snr.shape, pattern.size
    information, score, design, term = np.zeros((size, size)), np.zeros(size), np.empty((k, count)), np.empty(count)
    for i in range(k - 1, -1, -1):
        linear.multiply(design[i], amount, amounts.snr[i])
        linear.multiply(term, design[i], amounts.weight)
        score[i] = linear.dot(term, precision.gradient[i])
        for j in range(i, k):
            if pattern[i] and pattern[j]:
                information[i, j] = information[j, i] = linear.dot3(term, design[j], precision.inverse[j, i])
    for n in range(count if pattern[k] else 0):  # `term` is now the goal's.
        tilt = k + amounts.area[n]
        score[tilt] += term[n] * precision.gradient[0, n]
        for j in range(k):
            information[tilt, j] += term[n] * design[j, n] * precision.inverse[j, 0, n]
    for tilt in range(k, size):
        information[tilt, tilt] = information[tilt, 0]
        for j in range(k):
            information[j, tilt] = information[tilt, j]
    return information, score


@inlined
def _stretch_column(
    loadings: Loadings,
    c: int,
    sd: float,
    amount: Floats,
    mean: Floats,
    variance: Floats,
    weight: Floats,
    rng: Generator,
) -> None:
    """Lengthen a column and shrink its amounts, which leaves every true effect as it is. Precise results allow little
    else."""
    count, square, cross = 0.0, 0.0, 0.0
    for n in range(amount.size):
        on = weight[n] * (variance[n] > 0)
        slope = on * amount[n] / max(variance[n], 1e-9)
        count, square, cross = count + on, square + slope * amount[n], cross + slope * mean[n]
    step = _stretch(loadings.by_column[c], sd, count, square, cross, rng)
    loadings.by_column[c] += step
    for j in range(loadings.values.shape[1]):
        loadings.values[c, j] *= math.exp(step)


@inlined
def _stretch(now: float, sd: float, count: float, square: float, cross: float, rng: Generator) -> float:
    """A Metropolis step in the log of a scale, whose prior is 0 ± `sd`, for `count` normal values that it divides.

    With `x` for the values as they stand, `square` is `Σ x²/variance` and `cross` is `Σ x·mean/variance`.
    """
    step = 2.4 * rng.standard_normal() / math.sqrt(2 * count + 1 / sd**2)
    shrunk = math.exp(-step)
    gain = 0.5 * square * (1 - shrunk**2) - cross * (1 - shrunk) - count * step
    gain += 0.5 * (now**2 - (now + step) ** 2) / sd**2
    return step if math.log(rng.random()) < gain else 0.0


@kernel
def learn_widths(loadings: Loadings, prior: Columns, rng: Generator) -> None:
    """A step for each factor of the prior's widths."""
    columns, entries = prior.width.shape
    scores = np.zeros((columns, entries))
    for c in range(columns):
        count, square, cross = 0.0, 0.0, 0.0
        for j in range(entries):
            if prior.width[c, j]:
                log_factor = loadings.by_place[j] + loadings.by_column[c] + loadings.by_entry[c, j]
                x, location = loadings.values[c, j] * math.exp(-log_factor) / prior.width[c, j], prior.location[c, j]
                step = _stretch(loadings.by_entry[c, j], prior.entry_sd[c, j], 1.0, x * x, x * location, rng)
                loadings.by_entry[c, j] += step
                x = scores[c, j] = x * math.exp(-step)
                count, square, cross = count + 1, square + x * x, cross + x * location
        step = _stretch(loadings.by_column[c], prior.column_sd, count, square, cross, rng)
        loadings.by_column[c] += step
        for j in range(entries):
            scores[c, j] *= math.exp(-step)
    for j in range(entries):
        count, square, cross = 0.0, 0.0, 0.0
        for c in range(columns):
            x = scores[c, j]
            count, square, cross = count + (prior.width[c, j] > 0), square + x * x, cross + x * prior.location[c, j]
        loadings.by_place[j] += _stretch(loadings.by_place[j], prior.place_sd, count, square, cross, rng)


@kernel
def learn_links(
    links: Loadings,
    prior: Columns,
    tests: Tests,
    covariance: Floats,
    true: Floats,
    noise: Floats,
    idea: Floats,
    rng: Generator,
) -> None:
    """A regression of the goal on the `true` effects on the other metrics, whose `noise` has this `covariance`.

    That noise, and each family's `idea`, are kept up to date.
    """
    (k, count), inverse = true.shape, linear.inverse_of(covariance)[0]
    design, gradient, before = np.empty((k, count)), linear.product(inverse[:1], noise)[0], np.empty(k)
    for i in range(k):
        for n in range(count):
            design[i, n] = true[i, n] * tests.precision[0, n] / math.sqrt(1 - tests.control[n])
    information, score = linear.scatter(design, tests.weight), np.empty(k)
    for i in range(k):
        score[i], before[i] = linear.dot3(design[i], gradient, tests.weight), links.values[0, i]
        for j in range(k):
            information[i, j] *= inverse[0, 0]
    draw_column(links, prior, 0, prior.directions, information, score, rng)
    for i in range(1, k):
        linear.add_scaled(noise[0], before[i] - links.values[0, i], design[i])
        linear.add_scaled(idea[0], links.values[0, i] - before[i], idea[i])

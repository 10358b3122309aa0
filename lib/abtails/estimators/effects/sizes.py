"""Each idea's size `w`, and the share of ideas of each size."""

from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.compiled import kernel
from abtails.estimators.effects import linear, surprises
from abtails.estimators.effects.choices import choose, relative
from abtails.estimators.effects.linear import add
from abtails.estimators.effects.marginal import Marginal, Wanted, factorise, marginal_of, wanted_of
from abtails.estimators.effects.state import SIZES, Distribution, Latent, RandomNumbers, Tests


class SizeLikelihoods(NamedTuple):
    """What the results say under each of `SIZES`, with the surprise on each variant's extreme metric left open."""

    likelihood: Floats  # by size
    states: Floats  # by size: the probabilities of that surprise's states
    information: Floats  # by size: that which the results have on it
    score: Floats
    moves: Floats  # by size and wanted sum: what the results do to three things, as `_weigh` says


def weigh_sizes(
    tests: Tests, dist: Distribution, latent: Latent, weights: Floats | None = None
) -> tuple[SizeLikelihoods, Wanted, surprises.Others]:
    """Either a large idea or a surprise can explain an extreme result, and a chain that drew them in turn would stay
    with the first that it found. So that result's surprise is summed out here, and `draw_sizes` must come next.

    `weights` has a row for each sum of the metrics' effects whose posterior is wanted.
    """
    weights = np.zeros((0, len(tests.z))) if weights is None else weights
    pattern, chance, others = surprises.leave_open(tests, dist, latent.surprise, weights)
    marginal = marginal_of(tests, dist, latent)
    wanted = wanted_of(marginal, dist.scale, weights)
    return _weigh(marginal, pattern, chance, wanted.with_results, others.with_results), wanted, others


@kernel
def _weigh(
    marginal: Marginal, pattern: Floats, chance: Floats, through_idea: Floats, through_surprises: Floats
) -> SizeLikelihoods:
    """The results move three things: each wanted effect's mean, its variance, and its slope on the open surprise.

    The last two arguments are the parts of its covariance with each z-score.
    """
    (k, count), sizes, sums = marginal.z.shape, SIZES.size, len(through_idea)
    likelihood, misfit = np.empty((sizes, count)), np.empty((sizes, count))
    information, score = np.zeros((sizes, count)), np.zeros((sizes, count))
    states, moves = np.empty((sizes, surprises.VARIANCES.size, count)), np.zeros((sizes, sums, 3, count))
    factor, residuals, surprise = np.empty((k, k, count)), np.empty((k, count)), np.empty((k, count))
    link, size, unstretched = np.empty((k, count)), np.empty(count), np.empty(count)
    for g in range(sizes):
        for n in range(count):
            size[n], unstretched[n] = SIZES[g], 1.0
        factorise(marginal, size, unstretched, factor, residuals)
        for j in range(k):
            linear.assign(surprise[j], pattern[j])
        linear.whiten(factor, surprise)
        for j in range(k):
            add(information[g], 1.0, surprise[j], surprise[j])
            add(score[g], 1.0, surprise[j], residuals[j])
        surprises.weigh(information[g], score[g], chance, states[g], likelihood[g], misfit[g])
        for j in range(k):
            linear.scale(likelihood[g], factor[j, j])
            add(misfit[g], 1.0, residuals[j], residuals[j])

        square = SIZES[g] ** 2
        for place in range(sums):
            for j in range(k):
                for n in range(count):
                    link[j, n] = square * through_idea[place, j, n] + through_surprises[place, j, n]
            linear.whiten(factor, link)
            for j in range(k):
                add(moves[g, place, 0], 1.0, link[j], residuals[j])
                add(moves[g, place, 1], -1.0, link[j], link[j])
                add(moves[g, place, 2], -1.0, link[j], surprise[j])
    relative(likelihood, misfit)
    return SizeLikelihoods(likelihood, states, information, score, moves)


def draw_sizes(
    tests: Tests, dist: Distribution, latent: Latent, sizes: SizeLikelihoods, random: RandomNumbers
) -> Floats:
    """Draw each size, and with it the extreme result's surprise. Returns each size's probability."""
    everywhere = dist.weights[None].repeat(dist.shares.shape[1], axis=0)
    chosen, chance, _ = choose(
        tests.families, sizes.likelihood, everywhere, dist.copying[0], random.own[0], random.family[0]
    )
    SIZES.take(chosen, out=latent.size)
    surprises.close(latent.surprise, tests.extreme, sizes.states, chosen, random.surprise[-1])
    return chance

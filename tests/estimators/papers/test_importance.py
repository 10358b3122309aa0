import numpy as np
import pytest
from scipy import stats

from abtails.estimators.proxy.importance import importance_sample, pareto_k


def test_a_far_and_narrow_normal_is_found(rng):
    target = stats.multivariate_normal([4.0, -3.0], [[0.01, 0.008], [0.008, 0.01]])
    found = importance_sample(target.logpdf, np.zeros(2), np.eye(2), draws=4096, rng=rng)
    assert found.sound
    assert found.weights @ found.points == pytest.approx(target.mean, abs=0.005)
    assert np.cov(found.points.T, aweights=found.weights) == pytest.approx(target.cov, rel=0.05)


def test_a_target_that_no_proposal_fits_is_not_sound(rng):
    def thin_ring(points):
        return -((np.hypot(*points.T) - 1) ** 2) * 1e7

    found = importance_sample(thin_ring, np.zeros(2), np.eye(2), draws=256, rng=rng)
    assert (found.sound, found.retries) == (False, 2)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_agrees_with_arviz(shape, rng):
    from arviz_stats.base import array_stats

    weights = stats.genpareto.rvs(shape, size=4000, random_state=rng)
    # ArviZ takes log-likelihoods, whose negatives are the log weights.
    assert pareto_k(weights) == pytest.approx(array_stats.psislw(-np.log(weights))[1], abs=0.01)

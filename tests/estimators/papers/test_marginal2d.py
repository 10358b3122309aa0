from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from abtails.estimators.proxy import marginal2d
from abtails.estimators.proxy.pairs import Pairs
from abtails.estimators.quadrature import COARSE, FINE
from abtails.estimators.tails import marginal
from abtails.estimators.tails.prior import Prior
from validation.paper import WORLD

POINT = np.array([0.8, 0.3, -0.4, 1.7, 0.1, -0.05])


@pytest.mark.parametrize(("depth", "tolerance"), [(FINE, 1e-6), (COARSE, 1e-3)])
def test_the_reference_table(depth, tolerance):
    for row in pd.read_csv(Path(__file__).parent / "reference/marginal_2d.csv").itertuples():
        pairs = Pairs(*np.array([[row.effect_proxy, row.effect_goal, row.se_proxy, row.se_goal, row.noise_corr, 0]]).T)
        point = np.array([row.scale_proxy, row.scale_goal, row.true_corr, row.nu, 0, 0])
        found = marginal2d.posterior(pairs, point, depth=depth)
        density = marginal2d.log_density(pairs, point, depth=depth)[0]
        ours = [density, found.proxy_mean, found.goal_mean, found.goal_prob_positive]
        theirs = [row.log_density, row.posterior_mean_proxy, row.posterior_mean_goal, row.prob_goal_positive]
        assert_allclose(np.ravel(ours), theirs, rtol=0, atol=tolerance, err_msg=str(row))


def test_the_normal_model_is_a_bivariate_normal():
    pairs = Pairs(*np.array([[1.0, -0.5, 1.0, 0.5, 0.9, 0]]).T)
    covariance = np.array([[0.64 + 1, -0.096 + 0.45], [-0.096 + 0.45, 0.09 + 0.25]])
    ours = marginal2d.log_density(pairs, np.array([0.8, 0.3, -0.4, np.inf, 0.1, -0.05]))
    assert_allclose(ours, stats.multivariate_normal.logpdf([1.0, -0.5], [0.1, -0.05], covariance))


def test_a_missing_goal_leaves_the_proxys_own_model_and_a_regression(rng):
    pairs = replace(WORLD.corpus(50, rng)[0], goal=np.full(50, np.nan))
    prior = Prior(0.1, 0.8, 1.7)
    alone = marginal.posterior(pairs.proxy, pairs.proxy_se, prior).mean
    density = marginal.log_density(pairs.proxy, pairs.proxy_se, prior)
    assert_allclose(marginal2d.log_density(pairs, POINT)[0], density, atol=1e-6)
    assert_allclose(marginal2d.posterior(pairs, POINT).goal_mean, -0.05 - 0.4 * 0.3 / 0.8 * (alone - 0.1), atol=1e-6)


def test_scores_agree_with_numerical_derivatives(rng):
    pairs = WORLD.corpus(70, rng)[0]
    pairs = replace(pairs, goal=np.where(np.arange(70) < 10, np.nan, pairs.goal))
    above, below = (marginal2d.log_density(pairs, POINT + step * np.eye(6)) for step in (3e-4, -3e-4))
    assert_allclose(marginal2d.scores(pairs, POINT)[1][:, 0], (above - below) / 6e-4, atol=1e-4)

"""The compiled density, gradient and posterior, against plain linear algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from abtails.model import fit, prior
from abtails.model.covariates import Covariates
from abtails.model.likelihood import SIZES, components, unbundled
from tests.model.support import comparisons

cases = given(st.integers(0, 2**32 - 1), st.integers(1, 4))
quick = settings(max_examples=12, deadline=None, derandomize=True)


def case(seed, k, count=37):
    """Fat-tailed results with gaps, A/A tests, areas, dates and one measured correlation, and a point."""
    rng = np.random.default_rng(seed)
    effect = rng.standard_t(1.5, (count, k))
    effect[:, 1:][rng.random((count, k - 1)) < 0.2] = np.nan
    about = {"area": rng.choice(["a", "b"], count), "aa": np.arange(count) < 8, "weight": rng.uniform(0.2, 1, count)}
    about["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, count), "D")
    data, measured = comparisons(effect, rng.lognormal(0, 0.5, (count, k)), **about), np.zeros((2, k, k))
    measured[:, -1, 0] = 0.4, 50.0
    evidence = fit._evidence(data, np.ones(k), Covariates.of(data), (measured, np.arange(k) % 2.0))
    return evidence, 0.7 * rng.standard_normal(prior.dimension(evidence)), count


@quick
@cases
def test_the_density_and_the_posterior_are_those_of_a_mixture_of_normals(seed, k):
    evidence, x, count = case(seed, k)
    law = prior.law(prior.point(x, evidence), evidence.for_scale, evidence.for_centre, evidence.real)
    density, share, means, variances = (unbundled(a, count) for a in components(evidence.scores, law, np.arange(k)))
    z, precision, centre, scale = (unbundled(a, count) for a in (*evidence.scores, law.centre, law.scale))
    for i in range(0, count, 6):
        seen, logs = precision[:, i] > 0, []
        design = np.diag(precision[:, i])[seen]
        for g, w in enumerate(SIZES):
            mean = scale[i] * (centre[:, i] + (w - 1) * law.skew) * (w > 0)
            signal = (scale[i] * w) ** 2 * law.covariance
            total = design @ signal @ design.T + law.noise[np.ix_(seen, seen)]
            logs.append(np.log(law.weights[g]) + stats.multivariate_normal(design @ mean, total).logpdf(z[seen, i]))
            gain = signal @ design.T @ np.linalg.inv(total)
            assert means[g, :, i] == pytest.approx(mean + gain @ (z[seen, i] - design @ mean), rel=1e-5, abs=1e-5)
            assert variances[g, :, i] == pytest.approx(np.diag(signal - gain @ design @ signal), rel=1e-4, abs=1e-5)
        whole = np.logaddexp.reduce(logs)
        assert density[i] - seen.sum() * np.log(2 * np.pi) / 2 == pytest.approx(whole, abs=1e-7)
        assert share[:, i] == pytest.approx(np.exp(np.array(logs) - whole), abs=1e-7)


@quick
@cases
def test_the_gradient_is_the_slope_of_the_log_posterior(seed, k):
    evidence, x, _ = case(seed, k)
    steps = 1e-6 * np.eye(x.size)
    slopes = [(prior.log_posterior(x + h, evidence)[0] - prior.log_posterior(x - h, evidence)[0]) / 2e-6 for h in steps]
    # The gradient skips sizes whose share of every density is under 1e-4.
    assert prior.log_posterior(x, evidence)[1] == pytest.approx(slopes, rel=2e-3, abs=0.02)

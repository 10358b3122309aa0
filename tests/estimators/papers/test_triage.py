import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails.estimators.tails.triage import assess_triage


def rows(score, effect):
    return pd.DataFrame({"score": score}), pd.DataFrame({"experiment": range(len(score)), "effect": effect})


def test_the_regression_agrees_with_scipy_and_screening_shows(rng):
    score = 2 * rng.standard_normal(300)
    score = score[score > -2]
    effect = 0.5 * score + rng.standard_normal(score.size)
    found, line = assess_triage(*rows(score, effect)), stats.linregress(score, effect)
    assert tuple(found.regression.loc[0, ["coefficient", "se"]]) == pytest.approx((line.slope, line.stderr))
    assert found.fit["r2"] == pytest.approx(line.rvalue**2)
    assert (found.verdict, found.screened) == ("predictive", True)
    assert found.missing_mass_p == pytest.approx(0.5 ** (score > 2).sum())
    assert found.halves["score"][1].mean == pytest.approx(effect[score > np.median(score)].mean())


def test_one_huge_effect_does_not_make_a_score_predictive(rng):
    score, effect = np.append(rng.standard_normal(80), 8), np.append(rng.standard_normal(80), 500)
    found = assess_triage(*rows(score, effect))
    assert found.fit["f_p"] < 1e-6
    assert found.verdict == "not_shown"


def test_a_constant_score_cannot_tell(rng):
    assert assess_triage(*rows(np.ones(50), rng.standard_normal(50))) is None

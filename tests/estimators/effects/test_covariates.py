from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from abtails import form
from abtails.estimators.effects import fit
from abtails.estimators.effects.covariates import Covariate, Covariates
from tests.estimators.effects.support import comparisons


@dataclass(frozen=True)
class Weekend(Covariate):
    scale_sd = 1.0

    @classmethod
    def of(cls, history):
        return cls()

    @property
    def names(self):
        return ["weekend"]

    def columns(self, comparisons):
        return [(comparisons.about["date"].dt.day_of_week >= 5).to_numpy(float)]


@dataclass(frozen=True)
class WithWeekend(Covariates):
    weekend: Weekend | None = None


def test_a_covariate_that_is_declared_is_fitted_and_found_by_name(rng, monkeypatch):
    monkeypatch.setattr(fit, "Covariates", WithWeekend)
    date = pd.date_range("2022-01-01", periods=700)
    true = rng.normal(0, np.where(date.day_of_week >= 5, 9.0, 3.0))
    data = comparisons(rng.normal(true, 1.0), 1.0, date=date, area=rng.choice(["a", "b"], 700))
    (block,) = fit.fit_model(data, rng).blocks
    assert list(block.scale_coefficients) == ["date", "area:a", "area:b", "weekend"]
    assert list(block.centre_coefficients) == ["level", "date", "area:a", "area:b"]
    assert block.scale_coefficients["weekend"].mean() == pytest.approx(np.log(3), abs=0.2)
    assert form.load(WithWeekend, form.dump(block.covariates)) == block.covariates


def test_format_2_with_no_covariates_loads():
    stored = {"log_errors": [], "error_range": [0, 0], "days": None, "dates": [], "undated": 0.0, "areas": []}
    assert form.load(Covariates, form.dump(stored)) == Covariates()

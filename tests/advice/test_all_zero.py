"""Results with less noise than their errors state."""

import numpy as np
import pandas as pd
import pytest

import abtails


def analyse(effect):
    return abtails.analyse(pd.DataFrame({"experiment": np.arange(effect.size), "effect": effect, "se": 1.0}))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_all_zero_history_gets_no_plan_and_no_replay():
    analysis = analyse(np.zeros(60))
    assert "exactly zero" in analysis.planning.reason
    assert "scatter less" in analysis.backtest.reason


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_nor_does_a_nearly_zero_history_warn_or_contradict(rng):
    analysis = analyse(rng.normal(0, 1e-3, 60))
    assert 0 <= analysis.planning.enough.false_win_rate.mean <= 1
    assert "scatter less" in analysis.backtest.reason


def test_pure_noise_is_replayed(rng):
    assert analyse(rng.normal(0, 1, 60)).backtest.comparisons == 60

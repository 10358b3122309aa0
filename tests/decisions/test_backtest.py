import numpy as np
import pandas as pd
import pytest
from scipy import special

from abtails import read_history
from abtails.decisions.backtest import WIDENING, backtest
from abtails.papers.noise import pair_up
from abtails.papers.shrinkage import Form


def replay(effect, rng, unit=1.0):
    table = read_history(pd.DataFrame({"experiment": range(effect.size), "effect": effect * unit, "se": unit}))
    return backtest(pair_up(table.assign(weight=1.0), None, "metric"), Form(), None, rng)


def test_the_gain_is_unbiased_when_effects_are_not_student_t(rng):
    true = rng.choice([-3.0, 0.0, 1.5], 4000, p=[0.1, 0.7, 0.2])
    found = replay(true + rng.standard_normal(4000), rng)
    gain = found.gain("goal_significant")
    assert found.rules == ("goal_significant", "posterior_95", "posterior_mean")
    assert gain.mean == pytest.approx(
        np.mean(true * special.ndtr(true / WIDENING - 1.645)), abs=gain.upper - gain.lower
    )


def test_winners_on_pure_noise_claim_much_and_measure_nothing(rng):
    found = replay(rng.standard_normal(4000), rng)
    measured = found.launches("measured")
    assert found.launches("claimed").lower > 2
    assert abs(measured.mean) < measured.upper - measured.lower < 1


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_no_decision(unit, rng):
    effect = rng.standard_t(2, 100) + rng.standard_normal(100)
    plain, scaled = (replay(effect, np.random.default_rng(0), factor) for factor in (1.0, unit))
    assert [scaled.release_rate(rule) for rule in plain.rules] == [plain.release_rate(rule) for rule in plain.rules]

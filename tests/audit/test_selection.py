import numpy as np
import pandas as pd
import pytest

from abtails import Prior
from abtails.audit.selection import check_export
from tests.support import estimates


def check(effect, se, *, declared=False):
    rows = pd.DataFrame({"experiment": range(len(se)), "effect": effect, "se": se, "sign": 1})
    return check_export(rows, lift_declared=declared)


@pytest.mark.parametrize("keep", [lambda z: z > 0, lambda z: z > 1.96, lambda z: abs(z) > 1.96])
def test_a_filtered_export_is_caught_and_the_whole_one_is_not(keep, rng):
    data = estimates(Prior(0.3, 1.0, 2.0), 600, rng)[0]
    kept = data[keep(data.effect / data.se)]
    assert check(data.effect, data.se).usable
    assert check(kept.effect, kept.se).selected


def test_undeclared_ratio_lifts_are_caught(rng):
    control, treatment = rng.poisson(40 * np.exp(0.3 * rng.standard_normal((2, 500))))
    ratio = treatment / control
    lifts = ratio - 1, ratio * np.sqrt(1 / control + 1 / treatment)
    assert check(*lifts).ratio_lifts
    assert not check(*lifts, declared=True).ratio_lifts

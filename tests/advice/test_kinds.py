import numpy as np
import pandas as pd
import pytest

import abtails
from abtails.tables.release import kinds
from abtails.text import Wording

METRICS = ["spend", "payers", "minutes", "crashes"]


def history(true, rng, **about):
    se = rng.lognormal(0, 0.3, len(true))
    noise = rng.multivariate_normal(np.zeros(4), 0.3 + 0.7 * np.eye(4), len(true)) * se[:, None]
    tests = pd.DataFrame({"experiment": range(len(true)), "se": se} | about)
    rows = pd.concat(tests.assign(metric=name, effect=(true + noise)[:, j]) for j, name in enumerate(METRICS))
    return abtails.analyse(rows, goal="spend", lower_is_better=["crashes"])


@pytest.mark.usefixtures("settled")
def test_a_planted_kind_is_found_with_its_trade_off_and_its_area(rng):
    area = rng.choice(["Store", "Core", "Engine"], 450)
    discount = (rng.random(450) < np.where(area == "Store", 0.6, 0.03)) * rng.gamma(4, 1, 450)
    analysis = history(np.outer(discount, [-0.4, 1, 0, 0]), rng, area=area)
    (kind,) = analysis.kinds
    assert kinds([kind], Wording(analysis)) == "Some ideas, mostly in Store, raise payers, and lower spend."
    assert kind.effects["spend"].mean == pytest.approx(-0.4, abs=0.1)


@pytest.mark.parametrize("size", [0.0, 1.5])
def test_metrics_that_move_apart_or_not_at_all_have_no_kinds(size, rng):
    assert history(size * rng.standard_normal((300, 4)), rng).kinds == []

import numpy as np
import pandas as pd

from abtails import Prior
from abtails.estimators.tails.description import MetricRows, fit_areas
from tests.support import estimates


def rows(rng, **areas):
    parts = []
    for area, (prior, count) in areas.items():
        data = estimates(prior, count, rng)[0]
        parts.append(pd.DataFrame({"area": area, "effect": data.effect, "se": data.se}))
    return MetricRows(pd.concat(parts, ignore_index=True).reset_index(names="experiment"))


def test_a_real_difference_is_found_and_a_small_area_stops_nothing(rng):
    fat, thin = Prior(0.0, 1.0, 1.0), Prior(0.0, 1.0, np.inf)
    found = fit_areas(rows(rng, tiny=(fat, 5), fat=(fat, 400), thin=(thin, 300)))
    assert list(found.fits) == ["fat", "thin", "tiny"]
    assert (found.fits["fat"].verdict, found.fits["tiny"].status, found.compared) == ("fat", "too_few", 2)
    assert found.p_value < 1e-6


def test_like_areas_are_rarely_called_different(rng):
    same = Prior(0.0, 1.0, 2.0), 150
    p = np.array([fit_areas(rows(rng, a=same, b=same)).p_value for _ in range(60)])
    assert (p < 0.05).sum() <= 9  # Ten or more has a chance under 0.1% at the nominal level.
    assert (p < 0.5).sum() >= 18

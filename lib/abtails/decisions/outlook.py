"""What the coming year's ideas are worth, beside the history's. docs/methods.md has the equations."""

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.decisions.rules import best_of_each
from abtails.model.comparisons import Comparisons

NO_CHANGE = np.ones(1)
_QUANTILES = (np.arange(40) + 0.5) / 40
# Yearly rates at which gains may grow, and the standard deviation of their prior.
_RATES, _RATE_SD = np.linspace(-3, 3, 601), 0.7
_MIDDLE_OF_THE_YEAR = 0.5


def coming_year(comparisons: Comparisons, worth: Floats) -> Floats:
    """Quantiles of the factor by which a test's gain will differ from that of these tests.

    `worth` is what shipping each would gain, with a row for each draw of the model's parameters. Where gains dry up,
    they lie earlier in the history than the tests do, and how much earlier gives the rate.
    """
    date, likely = comparisons.about["date"], worth.mean(axis=0)
    year = ((date - date.max()).dt.days / 365.25).to_numpy()
    best = best_of_each(comparisons.experiment, (likely > 0) & np.isfinite(year), likely)
    if best.sum() < 2:
        return NO_CHANGE
    gains, tests = likely[best], comparisons.about.assign(year=year).groupby("experiment")["year"].min().dropna()
    centre = np.average(year[best], weights=gains)
    gaps = year[best] - centre
    # A few large gains can lie close together by chance, so their scatter is taken as at least half the tests'.
    scatter = max(gains**2 @ gaps**2, gains @ gains * tests.var() / 4)
    variance = (scatter + (worth[:, best] @ gaps).var()) / gains.sum() ** 2

    growth = np.exp(np.outer(_RATES, tests))
    expected_centre = growth @ tests.to_numpy() / growth.sum(axis=1)
    misfit = (expected_centre - centre) ** 2 / variance + (_RATES / _RATE_SD) ** 2
    mass = np.exp((misfit.min() - misfit) / 2)
    factors = np.exp(_RATES * _MIDDLE_OF_THE_YEAR) / growth.mean(axis=1)
    return np.interp(_QUANTILES, (mass.cumsum() - mass / 2) / mass.sum(), factors)


def likely_factor(factors: Floats) -> Estimate:
    """Nothing is promised beyond the history's own gains, unless they are clearly growing."""
    found = Estimate.from_median(factors)
    return found if found.lower > 1 else Estimate(min(found.mean, 1.0), found.lower, found.upper)

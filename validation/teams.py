"""Whether the comparison of teams finds a gap in their ideas' mean effect, and only that."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import abtails
from validation.checks import Check
from validation.histories import repeat

HISTORIES, TESTS = 100, 150
_SPREADS = np.array([0.3, 0.6, 1.0, 1.5, 3.0])


def _compared(gap: float, rng: np.random.Generator) -> dict[str, float]:
    """Five teams whose effects have fat tails and very different spreads. The middle one's mean is `gap` higher."""
    team, se = rng.integers(len(_SPREADS), size=TESTS), rng.lognormal(0, 0.3, TESTS)
    true = gap * (team == 2) + _SPREADS[team] * rng.standard_t(4, TESTS) / np.sqrt(2)
    rows = pd.DataFrame({"experiment": range(TESTS), "area": team, "effect": rng.normal(true, se), "se": se})
    return {"differ": abtails.analyse(rows, effects_are="pooled_percent").teams.verdict == "differ"}


def study() -> Iterator[Check]:
    for name, gap, most in ("Equal means", 0.0, 0.05), ("One team is a standard error ahead", 1.0, 1.0):
        differ = repeat(name, partial(_compared, gap), HISTORIES)["differ"].mean()
        yield Check.share(name, "teams are said to differ", differ, high=most)

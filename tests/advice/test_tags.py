import numpy as np
import pandas as pd
import pytest

from abtails import Comparisons
from abtails.advice.impact.tags import compare_tags
from abtails.advice.release.rules import Threshold


def compared(effect, tag, area="", se=1.0, **more):
    rows = pd.DataFrame({"effect": effect, "se": se, "area": area, "variant": "B", "metric": "sales", **more})
    tests = Comparisons.from_rows(rows.assign(experiment=rows.index), ["sales"])
    launched, rule = np.zeros(len(tests), dtype=bool), Threshold("sales", 1.96, [])
    return compare_tags(tests, pd.DataFrame({"tag": tag}), launched, {"sales": 1.0}, rule)[0]


def test_with_equal_errors_the_gap_is_the_difference_of_means_and_is_not_shrunk(rng):
    effect, tag = rng.normal(0, 3, 60) + np.repeat([5, 0], 30), np.repeat(["ai", ""], 30)
    found = compared(effect, tag, se=3.0)
    assert (found.verdict, found.gap.ahead, found.gap.behind) == ("differ", "ai", "(blank)")
    assert found.gap.size.mean == pytest.approx(effect[:30].mean() - effect[30:].mean())


def test_a_tag_gets_no_credit_for_its_area_or_its_date(rng):
    best, late = np.arange(400) % 2 == 0, np.arange(400) / 400
    tag = np.where(rng.random(400) < 0.1 + 0.4 * best + 0.4 * late, "ai", "hand")
    effect, date = rng.normal(4 * best + 4 * late), pd.Timestamp("2025-01-01") + pd.to_timedelta(700 * late, "D")
    assert compared(effect, tag).verdict == "differ"
    found = compared(effect, tag, area=np.where(best, "Pricing", "Search"), date=date)
    assert found.verdict == "alike"
    assert found.gap.size.upper < 0.6


def test_groups_that_never_share_an_area_or_are_too_small_are_not_compared(rng):
    halves = np.repeat(["a", "b"], 20)
    assert compared(rng.normal(size=40), halves, area=halves).verdict == "confounded"
    assert compared(rng.normal(size=40), ["a"] * 36 + ["b"] * 4).verdict == "too_few"
    assert compared(rng.normal(size=40), np.arange(40).astype(str)).other_groups == 30

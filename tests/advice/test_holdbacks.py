"""A holdback as an observation of its own launches."""

from dataclasses import astuple, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

import abtails
from abtails import Estimate, InputError
from abtails.advice.impact.holdbacks import Holdback, Observation, observe
from abtails.advice.impact.totals import LaunchDraws, Moments
from abtails.data.init.starter import starter
from abtails.parameters.data import HoldbackScope
from tests.notebooks.harness import run_chapters
from tests.support import ROOT

CASES = ROOT / "tests/advice/cases"
LIFTS = {"effects_are": "pooled_percent"}
YEAR = {"from": "2024-01-01", "to": "2024-12-31"}
CONFIRMED = YEAR | {"held_back": "control"}


def after(*holdbacks, means, spread, scenarios=(0.0,)):
    """The total of launches that are each a mean ± `spread`, and the checks. A holdback is its result, its error, the
    numbers of its launches, and whether it is confirmed."""
    means, rng, names = np.asarray(means, float), np.random.default_rng(0), np.array(list("abcdefgh"))[: len(means)]
    moments = {
        name: Moments(means[None] + shift * spread, np.full((1, means.size), spread**2))
        for name, shift in zip(["as_fitted", "chosen_on_luck"], scenarios, strict=False)
    }
    alone = LaunchDraws.of(means, np.ones(means.size), means, moments, rng)
    about, seen = pd.DataFrame({"experiment": names, "control_share": 0.5, "rolled_back": False}), []
    for result, error, inside, confirmed in holdbacks:
        scope = HoldbackScope(launches=list(names[inside]), held_back="control" if confirmed else None)
        seen.append(Observation(Holdback("h", "m", scope, result, error, 0.5, np.nan, sign=0), alone, about, about[:0]))
    draws, checks = observe(alone, seen, {}, rng)
    return draws.total(np.ones(means.size, bool)).delivered, checks


def with_one(result, error, *, inside, confirmed=False, **launches):
    total, (check,) = after((result, error, slice(inside), confirmed), **launches)
    return total, check


def test_a_holdback_that_agrees_is_joined_with_the_tests_by_their_precisions():
    """Four launches are each 1 ± 1, and a holdback measures the first two as 3 ± 1."""
    total, check = with_one(3.0, 1.0, means=[1, 1, 1, 1], spread=1.0, inside=2)
    expected = Estimate.from_error(2 + (2 / 2 + 3 / 1) / (1 / 2 + 1), np.sqrt(2 + 1 / (1 / 2 + 1)))
    assert (check.verdict, check.role) == ("agrees", "joined")
    assert total.mean == pytest.approx(expected.mean, abs=0.05)
    assert total.error == pytest.approx(expected.error, rel=0.05)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=4)
@given(
    means=st.lists(st.floats(-3, 10), min_size=1, max_size=6),
    spread=st.floats(0.05, 3),
    error=st.floats(0.02, 20),
    inside=st.integers(1, 6),
    confirmed=st.booleans(),
    scenarios=st.sampled_from([(0.0,), (0.0, -2.0)]),
)
@example(means=[0.0], spread=0.05078125, error=6.8515625, inside=1, confirmed=True, scenarios=(0.0, -2.0))
@example(means=[0.0] * 4, spread=2.5, error=0.5, inside=4, confirmed=True, scenarios=(0.0,))
def test_the_total_is_continuous_in_a_holdbacks_result_and_rises_with_it_within_three_errors(error, **case):
    modelled = with_one(0.0, error, **case)[1].modelled.delivered
    count = min(case["inside"], len(case["means"]))
    between_scenarios = np.var(case["scenarios"]) * (count * case["spread"]) ** 2
    both = np.sqrt(error**2 + count * case["spread"] ** 2 + between_scenarios)

    @cache
    def total_at(errors):
        return with_one(modelled.mean + errors * both, error, **case)[0]

    assert (np.diff([total_at(errors).mean for errors in np.linspace(-3, 3, 13)]) > 0).all()
    # Halving a range towards its larger change closes in on any jump, which then does not shrink.
    for low, high in (-9.0, -3.0), (-3.0, 3.0), (3.0, 9.0):
        for _ in range(40):
            middle = (low + high) / 2
            left, right = np.abs(np.diff([astuple(total_at(x)) for x in (low, middle, high)], axis=0)).max(axis=1)
            low, high = (low, middle) if left > right else (middle, high)
            if max(left, right) < 1e-4 * total_at(low).error:
                break
        else:
            pytest.fail(f"The total jumps at {low} errors from the model's.")


@pytest.mark.parametrize("result", [5.0, -5.0, 400.0])
def test_a_holdback_that_flatly_contradicts_the_tests_leads_only_once_it_is_confirmed(result):
    case = {"means": [5, 5, 5, 5], "spread": 0.5, "inside": 4}
    total, check = with_one(result, 0.5, **case)
    assert (check.role, total.mean) == ("question", pytest.approx(20, abs=0.3))
    total, check = with_one(result, 0.5, confirmed=True, **case)
    assert check.role == "leads"
    assert total.covers(result)
    assert abs(total.mean - result) < 0.1 * abs(20 - result)


def test_a_result_that_mirrors_the_tests_is_a_question_even_once_it_is_confirmed():
    total, check = with_one(-20.0, 0.5, means=[5, 5, 5, 5], spread=0.5, inside=4, confirmed=True)
    assert check.role == "question"
    assert total.mean > 10


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(st.floats(-10, 30), st.integers(0, 3), st.booleans()), min_size=2, max_size=3))
def test_the_order_of_overlapping_holdbacks_does_not_matter(each):
    holdbacks = [(result, 0.5, slice(first, None), confirmed) for result, first, confirmed in each]
    one, other = (after(*order, means=[5, 5, 5, 5], spread=0.5)[0] for order in (holdbacks, holdbacks[::-1]))
    assert one.mean == pytest.approx(other.mean, abs=1e-6)


def test_holdbacks_that_agree_with_the_tests_outvote_one_that_does_not():
    parts = [(5.0, 0.3, slice(first, first + 1), True) for first in range(4)]
    total, checks = after((10.0, 0.5, slice(4), True), *parts, means=[5, 5, 5, 5], spread=0.5)
    assert [check.role for check in checks] == ["question", *["joined"] * 4]
    assert total.mean == pytest.approx(20, abs=0.3)


def test_one_launch_that_did_nothing_does_not_take_the_others_with_it():
    total, _ = with_one(0.0, 0.2, means=[3] * 8, spread=0.2, inside=1, confirmed=True)
    assert total.covers(21)
    assert total.lower > 19


@pytest.fixture(scope="module")
def fitted():
    """The three cases share their tests, and the model is not fitted to a holdback."""
    return abtails.analyse(CASES / "team_holdout.csv", **LIFTS)


@pytest.mark.parametrize(
    ("case", "scope"),
    [
        ("team_holdout", {"from": "2025-01-01", "to": "2025-12-31", "area": "Checkout"}),
        ("feature_holdback", {"launches": ["test 32"]}),
        ("holdout_arm_sign", {"from": "2025-01-01", "to": "2025-12-31"}),
    ],
)
def test_what_init_proposes_gives_the_companys_total(case, scope):
    found, text = starter(CASES / f"{case}.csv")
    params = yaml.safe_load(text) | LIFTS
    assert list(params["holdbacks"].values()) == [scope]
    assert "which arm was held back" in found
    impact = abtails.analyse(**params).impact
    assert (impact.holdback, impact.checks[0].verdict) == ("joined", "agrees")
    assert impact.total.delivered.covers(22.1)
    assert impact.total.delivered.mean == pytest.approx(21.5, abs=1.5)


def with_holdback(fitted, rows, scope, **params):
    analysis = abtails.analyse(rows, holdbacks={rows["experiment"].iloc[-1]: scope}, **LIFTS | params)
    vars(analysis).update(model=fitted.model)
    return analysis


@pytest.mark.parametrize("case", ["team_holdout", "feature_holdback", "holdout_arm_sign"])
def test_a_wrong_scope_or_sign_is_a_question_on_the_first_page(fitted, case):
    rows = pd.read_csv(CASES / f"{case}.csv").assign(variant="b")
    analysis = with_holdback(fitted, rows, ["2025-01-01", "2025-12-31"])
    assert (analysis.impact.holdback, analysis.impact.verdict) == ("question", "gain")
    assert analysis.impact.total.delivered.mean == pytest.approx(fitted.impact.total.delivered.mean, abs=0.3)
    summary = run_chapters(analysis, "impact")["summary"]
    assert "cover the launches that you listed, and is its sign right?" in summary
    assert "A holdback found" not in summary


def test_the_arm_that_was_held_back_can_be_stated(fitted):
    rows = pd.read_csv(CASES / "holdout_arm_sign.csv").assign(variant="b")
    scope = {"from": "2025-01-01", "to": "2025-12-31", "held_back": "variant"}
    (check,) = with_holdback(fitted, rows, scope).holdbacks
    assert (check.verdict, check.measured.mean) == ("agrees", pytest.approx(100 * np.log(2.221 / 1.779)))


@pytest.mark.parametrize("held_back", [0.5, 0.05])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_holdback_of_large_gains_is_the_log_of_their_product_at_any_split(held_back, sign):
    ratio = 1.05 ** (12 * sign)
    pooled = 100 * (ratio - 1) / (held_back + (1 - held_back) * ratio)
    holdback = Holdback("h", "m", HoldbackScope(**YEAR), sign * pooled, 1.0, 1 - held_back, np.nan, sign)
    assert holdback.measured(1.0).mean == pytest.approx(1200 * np.log(1.05))


def test_a_holdback_of_one_small_surface_counts_by_its_reach():
    one = Holdback("h", "m", HoldbackScope(launches=["a"]), 10.0, 1.0, 0.5, np.nan, sign=0)
    assert vars(one.measured(0.1)) == pytest.approx(vars(Estimate.from_error(1.0, 0.1)))
    of_all_areas = replace(one, scope=HoldbackScope(**YEAR), reach=0.05)
    assert of_all_areas.measured(0.1).mean == 10


def test_a_holdback_of_an_area_takes_that_areas_reach(fitted):
    rows = pd.read_csv(CASES / "team_holdout.csv")
    rows.loc[rows.index[-1], "area"] = ""
    scope = {"from": "2025-01-01", "to": "2025-12-31", "area": "Checkout"}
    (check,) = with_holdback(fitted, rows, scope, reach={"Checkout": 0.2}).holdbacks
    assert (check.verdict, check.measured.mean) == ("agrees", pytest.approx(0.2 * 9.5, rel=0.05))


@pytest.fixture(scope="module")
def precise():
    effect = np.random.default_rng(0).normal(0, 1, 72)
    about = {"experiment": [f"e{k:02}" for k in range(72)], "date": pd.date_range("2024-01-01", periods=72, freq="10D")}
    return pd.DataFrame(about | {"effect": effect, "se": 0.01, "shipped": effect > 0.5, "area": "Search"})


def test_a_confirmed_holdback_that_shows_fading_leads_and_the_first_page_says_so(precise):
    rows = pd.concat([precise, pd.DataFrame([{"experiment": "holdback", "effect": 3.0, "se": 0.2}])])
    analysis = abtails.analyse(rows, holdbacks={"holdback": CONFIRMED}, **LIFTS)
    impact, (check,) = analysis.impact, analysis.holdbacks
    assert (impact.holdback, check.verdict) == ("leads", "less")
    assert impact.by_year["2024"].delivered.mean == pytest.approx(3, abs=0.3)
    as_faded_everywhere = impact.total.claimed * 3 / impact.by_year["2024"].claimed
    assert impact.total.delivered.covers(as_faded_everywhere)
    assert impact.total.delivered.covers(3 + impact.by_year["2025"].claimed)
    assert "mostly follows the holdback" in run_chapters(analysis, "impact")["summary"]


@pytest.mark.parametrize("fault", ["filtered", "undated", "rolled back"])
def test_a_holdback_is_not_credited_to_only_some_of_its_launches(precise, fault):
    rows, params = precise.copy(), {"holdbacks": {"holdback": CONFIRMED}, "effects_are": "difference"}
    inside = rows.index[rows["shipped"] & (rows["date"] < "2025")]
    holdback = {"experiment": "holdback", "effect": rows.loc[inside, "effect"].sum(), "se": 0.2}
    if fault == "undated":
        rows.loc[inside[:4], "date"] = pd.NaT
    if fault == "rolled back":
        rows["rolled_back"] = rows.index.isin(inside[:4])
    if fault == "filtered":
        params["filters"] = {"since": "2024-07-01"}
    analysis = abtails.analyse(pd.concat([rows, pd.DataFrame([holdback])]), **params)
    (check,) = analysis.holdbacks
    assert (check.verdict, check.unvalued > 0) == ("agrees", True)
    assert analysis.impact.total.delivered.mean == pytest.approx(analysis.impact.total.claimed, rel=0.02)


@pytest.mark.parametrize("real", [True, False])
def test_a_holdback_settles_whether_an_outlier_is_real(precise, real):
    rows, inside = precise.copy(), precise.index[precise["shipped"] & (precise["date"] < "2025")]
    rows.loc[inside[0], "effect"] = 20.0
    true = rows["effect"] * rows["shipped"] * (real | (rows.index != inside[0]))
    rows = pd.concat([rows, pd.DataFrame([{"experiment": "holdback", "effect": true[inside].sum(), "se": 0.2}])])
    impact = abtails.analyse(rows, holdbacks={"holdback": CONFIRMED}, effects_are="difference").impact
    assert 0.025 < impact.outliers["e02"] < 0.5
    assert impact.total.delivered.covers(true.sum())
    assert not impact.total.delivered.covers(true.sum() + (-20 if real else 20))


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        ({"launches": ["e7"]}, "Did you mean 'e"),
        (YEAR | {"area": "Serch"}, "Did you mean 'Search'"),
        (YEAR | {"launches": ["e07"]}, "but not both"),
        ({"from": "2024-01-01"}, "say what it covers"),
        ("2024", "say what it covers"),
        (YEAR | {"held_back": "b"}, "'control' or 'variant'"),
    ],
)
def test_a_scope_that_cannot_be_is_refused(precise, scope, message):
    with pytest.raises(InputError, match=message):
        abtails.analyse(precise, holdbacks={"e00": scope}).history  # noqa: B018

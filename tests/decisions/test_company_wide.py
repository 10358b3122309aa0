"""Reach, money and holdbacks, on results so precise that the right totals are plain sums."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import abtails
from abtails import Estimate, InputError, Withheld
from abtails.decisions.totals import LaunchEffects, Measured
from tests.decisions.weekly import store
from tests.notebooks.harness import run_chapter, run_chapters

LIFTS = {"effects_are": "pooled_percent"}


@pytest.fixture(scope="module")
def rows():
    """Two years of tests. Those in Email reach a tenth of the company."""
    effect, area = np.random.default_rng(0).normal(0, 2, 72), np.tile(["Email", "Search"], 36)
    date = pd.date_range("2024-01-01", periods=72, freq="10D")
    about = {"experiment": [f"e{k:02}" for k in range(72)], "area": area, "date": date, "shipped": effect > 1}
    return pd.DataFrame(about | {"effect": effect, "se": 0.01, "share": np.where(area == "Email", 0.1, 1.0)})


@pytest.fixture(scope="module")
def weighed(rows):
    return abtails.analyse(rows, columns={"reach": "share"}, goal_value={"per_year": 2e8, "currency": "$"}, **LIFTS)


def test_totals_teams_and_gains_count_each_launch_by_its_reach(rows, weighed):
    impact, gained = weighed.impact, rows["effect"] * rows["share"] * rows["shipped"]
    assert (impact.total.claimed, impact.total.delivered.mean) == pytest.approx([gained.sum()] * 2, abs=0.02)
    assert impact.total.each.delivered.mean == pytest.approx(rows.loc[rows["shipped"], "effect"].mean(), abs=0.01)
    years = gained.groupby(rows["date"].dt.year.astype(str)).sum().to_dict()
    assert {year: each.delivered.mean for year, each in impact.by_year.items()} == pytest.approx(years, abs=0.02)
    teams = gained.groupby(rows["area"]).mean().to_dict()
    assert {team.area: team.gain.mean for team in weighed.teams.teams} == pytest.approx(teams, abs=0.001)
    assert impact.testing.mean == pytest.approx(gained.sum() - rows["effect"] @ rows["share"], abs=0.05)
    release = weighed.release
    a_year = gained.mean() * release.pace.experiments * release.coming_year.mean
    assert release.today.gain.mean == pytest.approx(a_year, rel=0.03)
    np.testing.assert_allclose(weighed.posterior.mean[:, 0], rows["effect"], atol=0.01)


def test_the_goals_worth_turns_the_total_and_the_action_into_money(weighed):
    pages = run_chapters(weighed, "impact", "release")
    delivered = pages["impact"].finding.results["money"]["delivered"]
    assert delivered == pytest.approx({end: 2e6 * x for end, x in vars(weighed.impact.total.delivered).items()})
    assert rf"worth \${delivered['mean'] / 1e6:.2f}M" in pages["summary"]
    assert r"worth \$" in pages["release"].finding.action.gain


@pytest.mark.parametrize(
    ("columns", "reach", "expected"),
    [
        ({"traffic_share": "share"}, "traffic_share", [0.1, 1]),
        ({"traffic_share": "share"}, 1, [1, 1]),
        ({}, {"Email": 0.25}, [0.25, 1]),
        ({"reach": "share"}, 0.5, [0.1, 1]),
    ],
)
def test_a_parameter_gives_the_reach_that_no_column_does(rows, columns, reach, expected):
    analysis = abtails.analyse(rows, columns=columns, reach=reach)
    assert analysis.reach.settled
    assert analysis.comparisons.reach[:2].tolist() == expected


@pytest.mark.parametrize(
    ("changes", "params", "message"),
    [
        ({"reach": 0.0}, {}, "not a share above 0"),
        ({"reach": 15000}, {}, "reach: null"),
        ({}, {"reach": 5}, "above 0 and up to 1"),
        ({}, {"reach": {"Emial": 0.1}}, "Did you mean 'Email'"),
        ({}, {"reach": "traffic_share"}, "needs a column"),
        ({}, {"goal_value": {"per_year": 1, "currency": "$"}, "effect_scale": "difference"}, "percent lifts"),
    ],
)
def test_a_reach_or_a_worth_that_cannot_be_is_refused(rows, changes, params, message):
    with pytest.raises(InputError, match=message):
        abtails.analyse(rows.assign(**changes), **params).history  # noqa: B018


def test_partial_tests_of_unknown_reach_give_an_average_and_no_total(rows):
    analysis = abtails.analyse(rows, columns={"traffic_share": "share"}, **LIFTS)
    page = run_chapter("impact", analysis)
    total = page.finding.results["total"]
    assert (total["claimed"], total["delivered"]["mean"], page.finding.results["testing"]) == (None, None, None)
    assert total["each"]["claimed"] == pytest.approx(rows.loc[rows["shipped"], "effect"].mean())
    assert ", on average, claimed" in page.finding.answer
    assert "`reach: traffic_share`" in page.finding.answer
    assert "for those reached" in run_chapter("release", analysis).finding.action.gain
    assert not abtails.analyse(store(analysis) / "experiments.csv").reach.settled

    triggered = abtails.analyse(rows.assign(triggered=rows["share"] < 1), ship_cost=0.1, **LIFTS)
    assert isinstance(triggered.release, Withheld)
    assert "a column `reach`" in triggered.release.remedy


def test_each_metric_is_weighed_by_its_own_reach(rows):
    both = pd.concat([rows.assign(metric="sales", reach=0.5), rows.assign(metric="visits", reach=0.1)])
    both["effect"] += np.random.default_rng(1).normal(0, 0.5, len(both))
    totals = abtails.analyse(both, goal="sales", complete_export=True, **LIFTS).impact.metrics
    expected = (both["effect"] * both["reach"] * both["shipped"]).groupby(both["metric"]).sum().to_dict()
    assert {metric: each.total.claimed for metric, each in totals.items()} == pytest.approx(expected)


def test_the_cost_of_shipping_is_company_wide(rows):
    run = store(abtails.analyse(rows.rename(columns={"share": "reach"}), ship_cost=0.5, rule="model", **LIFTS))
    new = pd.DataFrame({"experiment": list("abc"), "effect": 2.0, "se": 0.01, "reach": [0.5, 0.1, np.nan]})
    scored = abtails.score(run, new)
    assert scored["decision"].tolist() == ["ship", "do_not_ship", "cannot_tell"]
    assert "+0.2% company-wide, which does not cover the cost" in scored["reason"][1]
    assert "give its `reach`" in scored["reason"][2]


def test_a_holdback_that_disagrees_leads_and_the_first_page_says_so(rows):
    holdback = {"experiment": "holdback", "effect": 3.0, "se": 0.2, "date": pd.Timestamp("2025-02-01"), "share": 0.05}
    analysis = abtails.analyse(
        pd.concat([rows, pd.DataFrame([holdback])]),
        columns={"reach": "share"},
        holdbacks={"holdback": ["2024-01-01", "2024-12-31"]},
        **LIFTS,
    )
    impact, (check,) = analysis.impact, analysis.holdbacks
    assert (impact.holdback, check.verdict) == ("leads", "less")
    assert vars(impact.by_year["2024"].delivered) == pytest.approx(vars(Estimate.from_error(3, 0.2)), abs=0.01)
    assert impact.total.delivered.mean == pytest.approx(3 + impact.by_year["2025"].claimed, abs=0.05)
    assert impact.total.delivered.lower < 0.6 * impact.total.delivered.mean
    assert "The holdback leads" in run_chapters(analysis, "impact")["summary"]


@pytest.mark.parametrize("fault", ["filtered", "undated", "outlier"])
def test_a_holdback_is_not_credited_to_only_some_of_its_launches(rows, fault):
    rows, params = rows.copy(), {"holdbacks": {"holdback": ["2024-01-01", "2024-12-31"]}} | LIFTS
    inside = rows.index[rows["shipped"] & (rows["date"] < "2025")]
    if fault == "outlier":
        rows.loc[inside[0], "effect"] = 90.0
    holdback = {"experiment": "holdback", "effect": rows.loc[inside, "effect"].sum(), "se": 0.2}
    if fault == "undated":
        rows.loc[inside[:4], "date"] = pd.NaT
    if fault == "filtered":
        params["filters"] = {"since": "2024-07-01"}
    analysis = abtails.analyse(pd.concat([rows, pd.DataFrame([holdback])]), **params)
    impact, (check,) = analysis.impact, analysis.holdbacks
    assert (impact.holdback, check.verdict) == ("none", "agrees" if fault == "outlier" else "unmatched")
    assert impact.confirmed.delivered.mean == pytest.approx(impact.confirmed.claimed, abs=0.05)
    assert not run_chapter("impact", analysis).finding.warnings


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(0.05, 1), st.floats(0.01, 10), st.floats(-3, 3))
def test_a_holdback_and_the_model_are_joined_by_their_precisions(reach, error, result):
    """Four launches are each 1 ± 1, and the holdback measures the first two."""
    ones, inside = np.ones(4), np.arange(4) < 2
    measured = Measured(inside, Estimate.from_error(result, error), leads=False)
    effects = LaunchEffects(ones, ones, [(np.ones((5, 4)), np.ones((5, 4)))], reach * ones, [measured])
    variance = 1 / (1 / (2 * reach**2) + 1 / error**2)
    mean = variance * (1 / reach + result / error**2)
    for where, extra in (inside, 0), (ones > 0, 2):
        expected = Estimate.from_error(mean + extra * reach, np.sqrt(variance + extra * reach**2))
        assert vars(effects.total(where).delivered) == pytest.approx(vars(expected), abs=0.01 * reach)


def test_gains_for_the_coming_year_follow_ideas_that_shrink(rng):
    """Effects halve each year, and are measured well, so a test's gain is in step with their size."""
    years = np.linspace(0, 3, 600)
    date, size = pd.Timestamp("2022-01-01") + pd.to_timedelta(365.25 * years, "D"), 0.5**years
    rows = pd.DataFrame({"experiment": range(600), "date": date, "effect": rng.normal(0, size), "se": 0.005})
    gain = abtails.analyse(rows, least_gain=0).release.best.gain
    at_the_end, next_year, on_average = 200 * np.array([0.5**3, 0.5**3.5, size.mean()]) / np.sqrt(2 * np.pi)
    assert gain.covers(at_the_end)
    assert gain.covers(next_year)
    assert gain.upper < on_average

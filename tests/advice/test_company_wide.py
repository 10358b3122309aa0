"""Reach and money, on results so precise that the right totals are plain sums."""

import numpy as np
import pandas as pd
import pytest

import abtails
from abtails import InputError, Withheld
from abtails.advice.release.valuation import recent_tests
from abtails.tables import advice
from abtails.text import Wording
from tests.advice.weekly import store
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
    teams = gained.groupby(rows["area"]).sum().to_dict()
    assert {area: total.delivered.mean for area, total in weighed.impact.by_area.items()} == pytest.approx(
        teams, abs=0.05
    )


@pytest.mark.slow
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


@pytest.mark.slow
def test_partial_tests_of_unknown_reach_give_an_average_and_no_total(rows):
    analysis = abtails.analyse(rows, columns={"traffic_share": "share"}, **LIFTS)
    page = run_chapter("impact", analysis)
    total = page.finding.results["total"]
    assert (total["claimed"], total["delivered"]["mean"], page.finding.results["testing"]) == (None, None, None)
    assert total["each"]["claimed"] == pytest.approx(rows.loc[rows["shipped"], "effect"].mean())
    assert "the average of 23 launches" in page.finding.answer
    assert "`reach: traffic_share`" in page.finding.answer
    assert "for the users reached" in run_chapter("release", analysis).finding.action.gain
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


def test_a_rule_is_valued_on_the_last_18_months_with_no_forecast(rng):
    """Effects halve each year, and are measured well, so a test's gain is in step with their size."""
    years = np.linspace(0, 3, 600)
    date, size = pd.Timestamp("2022-01-01") + pd.to_timedelta(365.25 * years, "D"), 0.5**years
    rows = pd.DataFrame({"experiment": range(600), "date": date, "effect": rng.normal(0, size), "se": 0.005})
    analysis = abtails.analyse(rows, least_gain=0, ship_cost=0.01, effects_are="difference")
    release, recent = analysis.release, rows[years >= 1.5]
    assert release.best.gain.mean == pytest.approx((recent["effect"] - 0.01).clip(0).sum() / 1.5, rel=0.02)
    assert release.best.gain.covers(200 * (size[years >= 1.5].mean() / np.sqrt(2 * np.pi) - 0.01 / 2))
    saved = 0.01 * (release.today.launches - release.best.launches)
    assert release.best.lead.mean - release.best.lead_on_goal.mean == pytest.approx(saved)
    assert "Over the last 18 months" in advice.lead(release, Wording(analysis))


@pytest.mark.parametrize(("experiments", "recent"), [(60, 60), (150, 100)])
def test_the_period_reaches_back_to_hold_a_hundred_experiments(experiments, recent):
    date = pd.date_range("2020-01-01", periods=experiments, freq="14D")
    rows = pd.DataFrame({"experiment": range(experiments), "date": date, "effect": np.cos(range(experiments)), "se": 1})
    assert recent_tests(abtails.analyse(rows).comparisons).sum() == recent

"""Rows that do not fit the rest of the history."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abtails import InputError, analyse, read_history
from abtails.arrays import day_numbers
from abtails.data.audit.yardstick import Band, plausible_days
from tests.notebooks.harness import run_chapter, run_chapters
from validation.worlds import designs, studio, travel

CASES = Path(__file__).parent / "cases"


def history(rng, count=150, **columns):
    """Percent lifts with errors near 1, over three years, of which the significant wins shipped."""
    true, se = rng.normal(0, 1.2, count), rng.lognormal(0, 0.3, count)
    effect = rng.normal(true, se)
    dates = pd.date_range("2023-01-01", "2025-12-31", periods=count).normalize()
    names = [f"e{i:03}" for i in range(count)]
    rows = pd.DataFrame({"experiment": names, "date": dates, "effect": effect, "se": se, "shipped": effect > 1.96 * se})
    return rows.assign(**columns), true


def test_a_change_of_units_is_refused_by_row():
    with pytest.raises(InputError, match=r"units_change.csv, rows 42 to 81: .* 100 times smaller.*units_check"):
        read_history(CASES / "units_change.csv", effects_are="ratio_percent")
    kept = read_history(CASES / "units_change.csv", effects_are="ratio_percent", units_check=False)
    assert set(kept["excluded_by"]) == {""}


@pytest.mark.parametrize("share", [0.15, 0.5, 0.85])
@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_change_of_units_shows_without_user_counts(rng, share, factor):
    rows = history(rng)[0]
    rows.loc[rows.index < share * len(rows), ["effect", "se"]] *= factor
    with pytest.raises(InputError, match="the units differ"):
        read_history(rows)


def test_a_few_rows_that_may_be_in_other_units_are_named_and_kept(rng):
    rows = history(rng)[0]
    rows.loc[:7, ["effect", "se"]] /= 100
    analysis = analyse(rows)
    table = analysis.history.table
    assert set(table["excluded_by"]) == {""}
    assert table["unusual"].tolist() == (rows.index < 8).tolist()
    page = run_chapter("audit", analysis)
    assert all(words in page for words in ("In 8 experiments", "units are right", "“e007”"))
    assert "unusual units" in page.finding.warnings[0]


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize(("share", "traffic"), [(0.02, 2500), (0.3, 10_000), (0.15, 1 / 2500)])
def test_tests_of_very_different_sizes_are_all_read(rng, share, traffic, counts):
    table = read_history(designs.two_sizes(share, traffic, counts=counts)(rng), effects_are="pooled_percent")
    assert set(table["excluded_by"]) == {""}
    assert table["unusual"].any() != counts


def test_switchbacks_whose_count_is_of_periods_are_not_unusual():
    table = read_history(CASES / "switchback_units.csv", effects_are="pooled_percent")
    assert table["excluded_by"].tolist() == [""] * 23
    assert not table["unusual"].any()


def test_user_counts_show_a_change_of_units_among_tests_of_every_size(rng):
    rows = designs.varying_sizes(3.0, 1.0, counts=True)(rng)
    rows.loc[:99, ["effect", "se"]] /= 100
    with pytest.raises(InputError, match="the units differ"):
        read_history(rows)


def test_rates_in_percent_among_fractions_are_refused(rng):
    rate = rng.uniform(0.004, 0.008, 40).repeat(2) * np.where(np.arange(80) < 60, 1, 100)
    arms = pd.DataFrame({"experiment": np.arange(80) // 2, "variant": ["control", "b"] * 40, "n": 50_000, "rate": rate})
    with pytest.raises(InputError, match=r"the rates on 'metric' are about .* times larger"):
        read_history(arms)


def test_a_means_error_under_sd_is_named_and_not_used():
    analysis = analyse(CASES / "se_in_sd_column.csv")
    wrong = pd.read_csv(CASES / "se_in_sd_column.csv").query("sd < 1")["experiment"].unique()
    table = analysis.history.table
    assert len(wrong) == 8
    assert set(table.loc[table["excluded_by"] == "unusual_error", "experiment"]) == set(wrong)
    assert set(analysis.history.bad_values["column"]) == {"sd"}
    page = run_chapter("audit", analysis)
    assert all(f"“{name}”" in page for name in wrong)


def test_it_is_seen_though_most_tests_have_it(rng):
    arms = pd.DataFrame({"experiment": np.arange(120) // 2, "variant": ["control", "b"] * 60, "n": 300_000})
    error = 20 / 300_000**0.5
    arms = arms.assign(mean=rng.normal(5, error, 120), sd=np.where(arms["experiment"] < 45, error, 20))
    table = read_history(arms)
    assert (table["excluded_by"] == "unusual_error").tolist() == (table["experiment"].astype(int) < 45).tolist()


@pytest.mark.parametrize("world", [studio, travel])
def test_an_honest_company_has_no_misfit(world):
    loaded = analyse(world.simulate(0)[0]).history
    assert loaded.bad_values.empty
    assert not loaded.table[["outlier", "unusual"]].any(axis=None)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.floats(0, 2), st.integers(30, 500), st.sampled_from([1e-8, 1.0, 1e8]))
def test_a_band_holds_one_cluster_of_any_width_in_any_units(seed, width, count, unit):
    values = np.exp(width * np.random.default_rng(seed).uniform(-1.7, 1.7, count))
    band, scaled = Band.of(values), Band.of(unit * values)
    assert np.isnan(band.misfit(values)).all()
    assert (scaled.lowest, scaled.highest) == pytest.approx((unit * band.lowest, unit * band.highest))


@pytest.mark.parametrize("stray", [["1970-01-01"], ["1970-01-01"] * 20, ["2014-05-02", "2052-03-01"]], ids=len)
def test_an_isolated_date_is_named_and_sets_neither_the_pace_nor_the_trend(rng, stray):
    rows = history(rng)[0]
    at = rows.index[5 : 5 + len(stray)]
    rows.loc[at, "date"] = pd.to_datetime(stray)
    analysis = analyse(rows)
    assert analysis.history.isolated_dates["experiment"].tolist() == rows.loc[at, "experiment"].tolist()
    assert analysis.release.pace.experiments == pytest.approx(50, rel=0.01)
    assert set(analysis.impact.by_year) == {"2023", "2024", "2025"}
    undated = analyse(rows.assign(date=rows["date"].mask(rows.index.isin(at))))
    assert analysis.teams.growth == undated.teams.growth
    assert f"“e005” is dated {stray[0]}" in run_chapter("audit", analysis)


@pytest.mark.parametrize(
    "dates",
    [
        pd.to_datetime(["2021-01-01"] + ["2022-01-01"] * 30 + ["2023-01-01"] * 30),
        pd.date_range("2019-01-01", "2019-04-01", freq="3D").union(
            pd.date_range("2024-01-01", "2025-01-01", freq="2D")
        ),
    ],
    ids=["years alone", "an earlier period"],
)
def test_honest_dates_are_not_isolated(dates):
    assert day_numbers(pd.Series(dates)).between(*plausible_days(pd.Series(dates))).all()


def test_a_long_break_in_the_record_does_not_set_the_pace(rng):
    rows = history(rng)[0]
    rows.loc[:49, "date"] -= pd.DateOffset(years=10)
    assert analyse(rows).release.pace.experiments == pytest.approx(50, rel=0.2)


@pytest.mark.parametrize("se", [1.0, pytest.param(100.0, marks=pytest.mark.slow)])
@pytest.mark.parametrize("launched", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_no_advice_rests_on_one_logging_bug(rng, launched, se):
    rows, true = history(rng)
    bug = pd.DataFrame(
        {"experiment": ["bug"], "date": rows["date"][70], "effect": 10_000.0, "se": se, "shipped": launched}
    )
    clean, analysis = (analyse(each, effects_are="ratio_percent") for each in (rows, pd.concat([rows, bug])))
    assert analysis.outliers["experiment"].tolist() == ["bug"]
    assert analysis.priors == clean.priors
    assert analysis.planning.worth == clean.planning.worth
    assert analysis.release.best.gain.mean == pytest.approx(clean.release.best.gain.mean, rel=0.02)
    impact = analysis.impact
    assert impact.confirmed.delivered.mean == pytest.approx(clean.impact.total.delivered.mean)
    assert sum(impact.outliers.values()) < 1e-4
    assert impact.total.delivered.mean == pytest.approx(impact.confirmed.delivered.mean, abs=200 * 1e-4)
    assert impact.confirmed.delivered.covers(true[rows["shipped"]].sum())
    assert impact.if_real.claimed == pytest.approx(impact.confirmed.claimed + launched * 100 * 100 / 51)
    summary = run_chapters(analysis, "audit", "impact")["summary"]
    assert "“bug” moved the metric by 10,000%" in summary.finding.results["warnings"][0]
    assert ("without it, and" in summary) == launched


def test_a_confirmed_breakthrough_counts_in_full(rng):
    rows = history(rng)[0]
    rows.loc[0, ["effect", "se", "shipped"]] = 60.0, 1.0, True
    doubted = analyse(rows, effects_are="pooled_percent")
    assert "e000" in doubted.worksheet["experiment"].tolist()
    confirmed = analyse(rows.assign(valid_prob=np.where(rows.index == 0, 1.0, np.nan)), effects_are="pooled_percent")
    assert confirmed.outliers.empty
    assert confirmed.impact.total.delivered.mean == pytest.approx(doubted.impact.total.delivered.mean + 60, abs=6)
    impact, (share,) = doubted.impact, doubted.impact.outliers.values()
    assert impact.if_real.delivered.covers(confirmed.impact.total.delivered.mean)
    expected = share * impact.if_real.delivered.mean + (1 - share) * impact.confirmed.delivered.mean
    assert impact.total.delivered.mean == pytest.approx(expected)


def test_several_bugs_do_not_hide_each_other(rng):
    rows = history(rng, 40)[0]
    rows.loc[:2, "effect"] = 10_000.0
    assert analyse(rows, effects_are="ratio_percent").outliers["experiment"].tolist() == ["e000", "e001", "e002"]


@pytest.mark.parametrize("form", ["successes", "percent signs", "fractions"])
def test_pages_with_very_different_rates_are_all_used(rng, form):
    arms = pd.DataFrame({"experiment": np.arange(200) // 2, "variant": ["control", "b"] * 100, "n": 50_000})
    successes = rng.binomial(50_000, np.where(arms.index < 160, 0.75, 0.0008))
    given = {
        "successes": {"successes": successes},
        "percent signs": {"rate": [f"{each / 500}%" for each in successes]},
        "fractions": {"rate": successes / 50_000},
    }
    assert set(read_history(arms.assign(**given[form]))["excluded_by"]) == {""}

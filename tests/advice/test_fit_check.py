"""The check of fit, on histories whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abtails
from abtails.advice.checks.folds import split
from validation.worlds import pitfalls

METRICS = ["goal", "a", "b", "c", "d"]


def history(rng, *, on_goal=1.0, errors=1.0, count=240):
    """Ideas move five metrics together. The errors that Search states are `errors` times the true ones."""
    size = rng.standard_t(4, (count, 1)) * (rng.random((count, 1)) < 0.7)
    se = rng.lognormal(0, 0.3, (count, 1)) * np.ones(5)
    noise = rng.multivariate_normal(np.zeros(5), 0.5 + 0.5 * np.eye(5), count)
    effect = size * [on_goal, 2.0, -1.0, 0.5, 0.0] + se * noise
    area = np.resize(["Search", "Ads", "Store", "Home"], count)
    se[area == "Search"] *= errors
    rows = {"experiment": np.repeat(range(count), 5), "area": np.repeat(area, 5), "metric": METRICS * count}
    return abtails.analyse(pd.DataFrame(rows | {"effect": effect.ravel(), "se": se.ravel()}), goal="goal")


def one_metric(effect, **columns):
    return abtails.analyse(pd.DataFrame({"experiment": range(len(effect)), "effect": effect, "se": 1.0} | columns))


def test_an_honest_history_fits_and_its_other_metrics_help(rng):
    check = history(rng).fit_check
    overall = check.groups[0]
    assert (check.verdict, check.causes) == ("fits", [])
    assert [group.kind for group in check.groups] == ["all"] + ["area"] * 4 + ["size"] * 3
    assert overall.coverage.mean == pytest.approx(0.95, abs=3 * overall.coverage.error)
    assert overall.spread.mean == pytest.approx(1, abs=3 * overall.spread.error)
    assert [lead.sign for lead in check.leads.values()] == [1, 1, 1]
    assert not check.prior_sensitivity.moves


@pytest.mark.slow
@pytest.mark.parametrize(("errors", "verdict"), [(0.5, "noisy"), (2.0, "quiet")])
def test_an_area_with_wrong_errors_is_named(errors, verdict, rng):
    check = history(rng, errors=errors).fit_check
    (cause,) = check.causes
    assert (check.verdict, cause.name, cause.verdict) == ("fails", "Search", verdict)
    assert cause.factor == pytest.approx(1 / errors, rel=0.25)


@pytest.mark.slow
def test_shared_noise_is_no_signal(rng):
    check = history(rng, on_goal=0.0).fit_check
    assert (check.verdict, check.signal) == ("no_signal", False)


def test_scores_and_evidence_are_those_of_a_known_normal_prior(rng):
    effect = rng.normal(0, np.sqrt(1 + 4), 1500)
    check = one_metric(effect).fit_check
    known = stats.norm.logpdf(effect, scale=np.sqrt(5)) - stats.norm.logpdf(effect)
    assert check.evidence == pytest.approx(known.sum(), rel=0.02)
    # With noise of variance 2, one half leaves the other a variance of 2 + 4/3, where no effect expects 2 and meets 6.
    lead = (6 / 2 - 1 - np.log((2 + 4 / 3) / 2)) / 2
    assert check.leads["zero"].mean == pytest.approx(lead, abs=3 * check.leads["zero"].error)
    assert [check.leads[rival].mean for rival in ("goal_only", "normal")] == pytest.approx([0, 0], abs=0.01)


@pytest.mark.slow
def test_latest_tests_that_are_unlike_the_earlier_fail(rng):
    true = np.r_[rng.normal(0, 0.5, 150), rng.normal(0, 4, 50)]
    check = one_metric(rng.normal(true), date=pd.date_range("2024-01-01", periods=200, freq="3D")).fit_check
    assert [(cause.kind, cause.experiments) for cause in check.causes] == [("latest", 50)]


@pytest.mark.slow
@pytest.mark.parametrize("without", [[], ["days"]])
def test_stopping_on_a_win_is_neither_a_misfit_nor_a_signal(without, rng):
    check = abtails.analyse(pitfalls.stopped_early(rng, 600, spread=0.0).drop(columns=["true", *without])).fit_check
    spread = check.groups[0].spread
    assert check.verdict == "no_signal"
    assert spread.mean == pytest.approx(1, abs=3 * spread.error)


@pytest.mark.slow
def test_reruns_of_winners_are_left_out(rng):
    check = abtails.analyse(pitfalls.confirmed_winners(rng, 100).drop(columns="true")).fit_check
    assert (check.verdict, check.groups[0].experiments) == ("fits", 100)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.slow
def test_results_with_no_noise_fail():
    check = one_metric(np.zeros(60)).fit_check
    assert (check.verdict, check.signal, check.causes[0].verdict) == ("fails", False, "quiet")
    assert check.prior_sensitivity.headline is None


def test_a_small_history_cannot_tell(rng):
    assert "too small to tell" in one_metric(rng.normal(0, 3, 19)).fit_check.reason


@pytest.mark.slow
def test_the_check_adds_two_fits_to_those_of_the_backtest(rng, monkeypatch):
    analysis = one_metric(rng.normal(0, 2, 80), date=pd.date_range("2024-01-01", periods=80, freq="7D"))
    analysis.impact, analysis.backtest  # noqa: B018
    fit, calls = analysis.fit, []
    monkeypatch.setattr(analysis, "fit", lambda *given, **options: calls.append(options) or fit(*given, **options))
    assert analysis.fit_check.verdict == "fits"
    assert [options.get("other_prior", False) for options in calls] == [True, False]


def test_the_parts_of_a_split_share_no_noise(rng):
    comparisons = one_metric(rng.normal(0, 1, 4000)).comparisons
    first, second = split(comparisons, np.eye(1), 1.0, 2, rng)
    assert np.cov(first.effect[:, 0], second) == pytest.approx(2 * np.eye(2), abs=0.15)

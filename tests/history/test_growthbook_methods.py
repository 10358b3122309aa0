"""Each of GrowthBook's methods, read back to the estimate and the error that its engine had before any prior."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails.history.sheet import UndecidedError
from abtails.init.starter import starter
from abtails.parameters.data import DataParameters
from tests.history.growthbook_engine import Settings, analyse, download, on_our_scale, save_pages
from tests.support import screened

CASES = Path(__file__).parent / "cases" / "growthbook"
METHODS = {
    "flat": Settings(),
    "prior": Settings(prior=(0, 0.013)),
    "weak_prior": Settings(prior=(0, 0.3)),
    "fixed": Settings(engine="frequentist"),
    "level90": Settings(engine="frequentist", alpha=0.1),
    "sequential": Settings(engine="frequentist", sequential=True),
}
SHRUNK = Settings(cuped=True, prior=(0, 0.013))


@pytest.fixture(params=["api", "csv"])
def read(request, tmp_path):
    def read(history, **settings):
        if request.param == "csv":
            return screened(DataParameters(preset="growthbook", **settings), download(history)).table
        return screened(DataParameters(preset="growthbook_api", **settings), save_pages(history, tmp_path)).table

    return read


def simulate(rng, metrics, experiments, *, spread=0.03):
    """Experiments of several sizes, with one to three variants."""
    return {
        f"{i:03}": {
            name: analyse(rng, settings, users=1500 + 500 * (i % 4), lifts=rng.normal(0, spread, 1 + i % 3))
            for name, settings in metrics.items()
        }
        for i in range(experiments)
    }


def assert_as_the_engine(table, history):
    """To a tenth of an error. The errors differ by a few percent, since ours is pooled over the arms."""
    effect, se = on_our_scale(history)
    assert (table["excluded_by"] == "").all()
    np.testing.assert_allclose(table["effect"] / se, effect / se, atol=0.1)
    np.testing.assert_allclose(table["se"], se, rtol=0.05)


@pytest.mark.parametrize(
    ("name", "lift", "error"),
    [
        ("cuped_prior", 1.25, 1.33),
        ("cuped_prior.csv", 1.25, 1.33),
        ("cuped_bayes_flat", 1.14, 1.26),
        ("cuped_level90", 1.25, 1.33),
        ("ratio_sequential", 3.65, 2.00),
        ("ratio_sequential.csv", 3.65, 2.00),
        ("ratio_level90", 3.65, 2.00),
    ],
)
def test_the_real_engines_lifts(name, lift, error):
    preset = "growthbook" if name.endswith(".csv") else "growthbook_api"
    (row,) = screened(DataParameters(preset=preset), CASES / name).table.itertuples()
    pooled_over_control = 1 + lift / 200
    assert row.excluded_by == ""
    assert row.effect == pytest.approx(lift / pooled_over_control, rel=0.005)
    assert row.se == pytest.approx(error / pooled_over_control**2, rel=0.02)


@pytest.mark.parametrize(
    ("name", "column", "right"),
    [
        ("inverse", "effect", pytest.approx(8.04, abs=0.005)),
        ("zero_arm", "effect", -200),
        ("zero_arm", "se", pytest.approx(31.5, abs=0.05)),
        ("zero_arm", "excluded_by", ""),
        ("tracking_key", "experiment", "aa-test-checkout"),
    ],
)
def test_the_real_engines_other_cases(name, column, right):
    assert screened(DataParameters(preset="growthbook_api"), CASES / name).table[column].tolist() == [right]


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_metric_with_and_without_cuped(rng, read, method):
    kinds = [(kind, cuped) for kind in ("mean", "proportion", "ratio", "quantile") for cuped in (False, True)]
    metrics = {f"{kind} {cuped}": replace(METHODS[method], kind=kind, cuped=cuped) for kind, cuped in kinds}
    history = simulate(rng, metrics, 12)
    assert_as_the_engine(read(history), history)


@pytest.mark.parametrize("prior", [(0, 0.013), (0.005, 0.02)])
def test_aa_tests_under_cuped_and_a_prior_are_significant_as_often_as_they_should_be(rng, read, prior):
    history = {f"{i:03}": {"m": analyse(rng, replace(SHRUNK, prior=prior), users=1000)} for i in range(400)}
    table = read(history)
    significant = int((np.abs(table["effect"] / table["se"]) > 1.96).sum())
    assert stats.binomtest(significant, len(history), 0.05).pvalue > 0.001
    # A prior's mean is learnt from the arms' own means, whose noise is under twice the adjusted error.
    effect, se = on_our_scale(history)
    assert abs(np.mean((table["effect"] - effect) / se)) < 4 * 2 / np.sqrt(len(history))


def test_a_team_that_turned_on_cuped_and_then_a_prior(rng, read):
    eras = [Settings(), Settings(cuped=True), SHRUNK, replace(SHRUNK, prior=(0, 0.02))]
    history = {f"{i:03}": {"m": analyse(rng, eras[i // 10], lifts=[0.01])} for i in range(40)}
    assert_as_the_engine(read(history), history)


@pytest.mark.parametrize("settings", [*METHODS.values(), Settings(prior=(0.004, 0.02)), Settings(cuped=True)])
def test_one_result_alone_needs_no_answer(rng, read, settings):
    history = simulate(rng, {"m": settings}, 1)
    assert_as_the_engine(read(history), history)


@pytest.mark.parametrize("method", METHODS)
def test_an_experiment_reads_the_same_alone(rng, read, method):
    metrics = {kind: replace(METHODS[method], kind=kind, cuped=True) for kind in ("ratio", "proportion")}
    history = simulate(rng, metrics, 12)
    among = read(history).query("experiment == '001'").reset_index(drop=True)
    pd.testing.assert_frame_equal(read({"001": history["001"]}), among)


def undecidable(rng):
    """A result under CUPED and a prior, which CUPED moved by half an error: as strata might have."""
    base, arm = analyse(rng, Settings(prior=(0, 0.013)))
    kept = 0.013**2 / (0.013**2 + arm["error"] ** 2)
    shift = {key: arm[key] + kept * arm["error"] / 2 for key in ("percentChange", "ciLow", "ciHigh")}
    chance = stats.norm.cdf(shift["percentChange"] / (arm["error"] * np.sqrt(kept)))
    return {"a": {"m": [base, arm | shift | {"chanceToBeatControl": chance}]}}


def test_cuped_is_asked_for_where_it_changes_the_answer(rng, read, tmp_path):
    history = undecidable(rng)
    with pytest.raises(UndecidedError, match="Set `cuped`") as caught:
        read(history)
    assert caught.value.key == "cuped"
    assert_as_the_engine(read(history, cuped=False), history)
    off, on = (read(history, cuped=cuped).iloc[0] for cuped in (False, True))
    assert (on["effect"] - off["effect"]) / off["se"] == pytest.approx(0.5, rel=0.03)
    assert 'cuped: "???"' in starter(save_pages(history, tmp_path))[1]


def test_the_file_goes_ahead_of_the_parameter(rng, read):
    history = simulate(rng, {"adjusted": SHRUNK, "plain": replace(SHRUNK, cuped=False)}, 8)
    for cuped in (False, True):
        assert_as_the_engine(read(history, cuped=cuped), history)


def test_frequentist_strata_keep_their_smaller_error(rng, read):
    history = simulate(rng, {"m": Settings(engine="frequentist", strata=True)}, 6)
    table, (effect, se) = read(history), on_our_scale(history)
    np.testing.assert_allclose(table["effect"] / se, effect / se, atol=0.05)
    assert (table["se"] / se).median() == pytest.approx(1, abs=0.02)


def test_a_quantile_that_cannot_be_unshrunk_is_left_out(rng):
    history = simulate(rng, {"m": Settings(kind="quantile", prior=(0.005, 0.02))}, 1)
    table = screened(DataParameters(preset="growthbook", cuped=False), download(history)).table
    assert table["excluded_by"].tolist() == ["adjusted"]


@pytest.mark.parametrize("settings", [Settings(), Settings(prior=(0, 0.013)), replace(METHODS["fixed"], cuped=True)])
def test_a_download_of_absolute_differences(rng, settings):
    history = simulate(rng, {"m": settings}, 3, spread=0)
    frame = download(history)
    base = frame.groupby("experiment")["perUserValue"].transform("first")
    arms = frame["perUserValueStdDev"] ** 2 / frame["users"]
    control = arms.groupby(frame["experiment"]).transform("first")
    # The same test of the difference: its error has no term for the baseline's own noise.
    relative = np.sqrt(arms + control * (frame["perUserValue"] / base) ** 2)
    half = (frame["percentChangeCIUpper"] - frame["percentChange"]) * base * np.sqrt(arms + control) / relative
    change = frame["percentChange"] * base
    frame = frame.assign(percentChange=change, percentChangeCILower=change - half, percentChangeCIUpper=change + half)
    z = stats.norm.isf(0.025) * change / half
    evidence = {"chanceToBeatControl": stats.norm.cdf(z), "percentChangePValue": 2 * stats.norm.sf(z.abs())}
    frame = frame.assign(**{name: frame[name].mask(frame[name].notna(), values) for name, values in evidence.items()})
    assert_as_the_engine(screened(DataParameters(preset="growthbook"), frame).table, history)


def test_the_direction_is_used_once(rng, read):
    history = simulate(rng, {"spend": Settings(), "wait": Settings(inverse=True, cuped=True)}, 3)
    for named in ([], ["wait"]):
        signs = read(history, lower_is_better=named).groupby("metric")["sign"].unique()
        assert signs.map(list).to_dict() == {"spend": [1], "wait": [-1]}

"""Each of GrowthBook's methods, read back to the estimate and the error that its engine had before any prior."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails.data.init.starter import starter
from abtails.data.read.sheet import UndecidedError
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from abtails.parameters.load import validate
from tests.data.read.growthbook_engine import Settings, analyse, download, on_our_scale, save_pages
from tests.support import screened

CASES = Path(__file__).parent / "cases" / "growthbook"
METHODS = {
    "flat": Settings(),
    "prior": Settings(prior=(0, 0.013)),
    "hopeful_prior": Settings(prior=(0.005, 0.02)),
    "fixed": Settings(engine="frequentist"),
    "level90": Settings(engine="frequentist", alpha=0.1),
    "sequential": Settings(engine="frequentist", tuning=5000),
    "tuned": Settings(engine="frequentist", tuning=1e6),
}
SHRUNK = Settings(cuped=True, prior=(0, 0.013))
KINDS = ("mean", "proportion", "ratio", "quantile")
PRIOR = {"growthbook_prior": {"mean": 0, "sd": 0.01}}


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


def stated(method):
    """The parameters of a team that knows its settings."""
    prior = dict(zip(("mean", "sd"), method.prior, strict=True)) if method.prior else "flat"
    return {"growthbook_prior": prior, "sequential_tuning": method.tuning, "confidence_level": 1 - method.alpha}


def is_as_the_engine(table, history):
    """To a tenth of an error. The errors differ by a few percent, since ours is pooled over the arms."""
    effect, se = on_our_scale(history)
    return (np.abs(table["effect"] - effect) < 0.1 * se) & (np.abs(table["se"] / se - 1) < 0.05)


def assert_as_the_engine(table, history):
    assert (table["excluded_by"] == "").all()
    assert is_as_the_engine(table, history).all()


@pytest.mark.parametrize(
    ("name", "settings", "effect", "se"),
    [
        ("cuped_prior", {"post_stratified": False, "growthbook_prior": {"mean": 0}}, 1.24, 1.31),
        ("cuped_prior.csv", {"growthbook_prior": {"spend": {"mean": 0, "sd": 0.013}}}, 1.24, 1.31),
        ("cuped_bayes_flat", {}, 1.13, 1.24),
        ("cuped_level90", {"confidence_level": 0.9}, 1.24, 1.31),
        ("cuped_level90", {"post_stratified": False}, 1.24, 1.31),
        ("ratio_sequential", {}, 3.59, 1.93),
        ("ratio_sequential.csv", {"sequential_tuning": 5000}, 3.59, 1.93),
        ("ratio_level90", {}, 3.59, 1.93),
        ("negative_cuped", {"cuped": True}, 4.34, 0.80),
        ("negative_strata", {}, 2.35, 0.88),
        ("strata_prior", {"cuped": True, **PRIOR}, 2.60, 1.12),
        ("tuning", {}, 8.19, 2.94),
        ("funnel", {}, 10.97, 4.42),
    ],
)
def test_the_real_engines_lifts(name, settings, effect, se):
    preset = "growthbook" if name.endswith(".csv") else "growthbook_api"
    (row,) = screened(DataParameters(preset=preset, **settings), CASES / name).table.itertuples()
    assert row.excluded_by == ""
    assert row.effect == pytest.approx(effect, abs=0.01)
    assert row.se == pytest.approx(se, rel=0.02)


@pytest.mark.parametrize(
    ("name", "key"),
    [("strata_prior", "growthbook_prior"), ("cuped_prior", "growthbook_prior"), ("cuped_level90", "sequential_tuning")],
)
def test_what_cannot_be_undone_is_left_out_and_init_asks_for_the_setting(name, key):
    history = screened(DataParameters(preset="growthbook_api", cuped=True), CASES / name)
    assert history.table["excluded_by"].tolist() == ["adjusted"]
    (problem,) = history.bad_values["problem"]
    assert f"`{key}`" in problem
    assert "export" in problem
    assert f'{key}: "???"' in starter(CASES / name)[1]


@pytest.mark.parametrize("prior", ["none", 0.01, {"sd": 0.01}, {"mean": 0, "sd": 0}])
def test_a_prior_in_no_known_form_is_refused(prior):
    with pytest.raises(InputError, match=r"growthbook_prior.*write `flat`"):
        validate({"growthbook_prior": prior})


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


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_every_combination_is_read_with_its_settings_and_never_misread_without_them(rng, read, method):
    combinations = product(KINDS, (False, True), (False, True))
    metrics = {
        f"{kind} {cuped} {strata}": replace(method, kind=kind, cuped=cuped, strata=strata)
        for kind, cuped, strata in combinations
        if kind != "quantile" or not (cuped or strata)
    }
    history = simulate(rng, metrics, 4)
    table = read(history, cuped=True, **stated(method))
    used = table["excluded_by"] == ""
    assert is_as_the_engine(table, history)[used].all()
    # A sequential interval depends on a count that the export lacks for a quantile, and in a download for a ratio.
    may_lack_count = table["metric"].str.match("quantile|ratio") & bool(method.tuning)
    assert (used | may_lack_count).all()

    table = read(history, cuped=True)
    assert set(table["excluded_by"]) <= {"", "adjusted"}
    # Post-stratification alone leaves the arms sound, so a plain rate may be read from them.
    from_arms = table["metric"] == "proportion False True"
    assert (is_as_the_engine(table, history) | from_arms)[table["excluded_by"] == ""].all()
    assert (table.loc[table["metric"] == "proportion False False", "excluded_by"] == "").all()


def test_without_strata_the_prior_may_change_its_width(rng, read):
    eras = [Settings(), Settings(cuped=True), SHRUNK, replace(SHRUNK, prior=(0, 0.02))]
    history = {f"{i:03}": {"m": analyse(rng, eras[i // 3], lifts=[0.01])} for i in range(12)}
    assert_as_the_engine(read(history, post_stratified=False, growthbook_prior={"mean": 0}), history)


def test_without_cuped_the_arms_are_read_whatever_else_was_on(rng, read):
    history = simulate(rng, {"m": Settings(strata=True, prior=(0.005, 0.02))}, 3)
    arms = download(history).drop(columns=["percentChange", "percentChangeCILower", "percentChangeCIUpper"])
    expected = screened(DataParameters(preset="growthbook"), arms).table
    pd.testing.assert_frame_equal(read(history, cuped=False)[["effect", "se"]], expected[["effect", "se"]])


@pytest.mark.parametrize(
    ("method", "wrong"),
    [
        (Settings(engine="frequentist", cuped=True, tuning=5000), {"sequential_tuning": 1e6}),
        (SHRUNK, {"cuped": True, "growthbook_prior": {"mean": 0, "sd": 0.005}}),
        (replace(SHRUNK, kind="proportion"), {"cuped": False}),
    ],
)
def test_a_setting_that_the_results_contradict_is_not_applied(rng, read, method, wrong):
    history = simulate(rng, {"m": method}, 6, spread=0.05)
    assert set(read(history, **wrong)["excluded_by"]) == {"adjusted"}


def below_zero(arms, *, signed):
    """The same test of the metric's negative. Before version 5.0.1 its lift was over the `signed` baseline."""
    negated = [arm | {"mean": -arm["mean"], "numerator": -arm["numerator"]} for arm in arms]
    for arm in () if signed else negated[1:]:
        arm.update(percentChange=-arm["percentChange"], ciLow=-arm["ciHigh"], ciHigh=-arm["ciLow"])
    return negated


@pytest.mark.parametrize("versions", [[False], [True], [False, True]])
def test_a_negative_baseline_in_either_version(rng, read, versions):
    method = Settings(engine="frequentist", cuped=True)
    history = {f"{i:03}": {"m": analyse(rng, method, lifts=[0.1 * (i < 2)])} for i in range(8)}
    negative = {
        name: {"m": below_zero(test["m"], signed=versions[int(name) % len(versions)])} for name, test in history.items()
    }
    table = read(negative)
    used = table["excluded_by"] == ""
    assert is_as_the_engine(table.assign(effect=-table["effect"]), history)[used].all()
    assert used[:2].all()
    assert used.all() == (len(versions) == 1)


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
    assert read(history, cuped=True)["excluded_by"].tolist() == ["adjusted"]
    assert 'cuped: "???"' in starter(save_pages(history, tmp_path))[1]


def test_a_download_on_another_scale_is_left_out(rng):
    frame = download(simulate(rng, {"m": Settings(engine="frequentist", cuped=True)}, 2))
    frame[["percentChange", "percentChangeCILower", "percentChangeCIUpper"]] *= 5000
    history = screened(DataParameters(preset="growthbook"), frame)
    assert set(history.table["excluded_by"]) == {"adjusted"}
    assert history.bad_values["problem"].str.contains("relative difference type").all()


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
    if settings.cuped:
        half = half.mask(half.notna(), stats.t.isf(0.025, 2 * frame["users"] - 2) * np.sqrt(arms + control))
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

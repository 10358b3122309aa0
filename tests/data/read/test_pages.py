"""GrowthBook's list of experiments, saved beside its results."""

import json

import numpy as np
import pandas as pd
import pytest

import abtails
from abtails.advice.release.practice import shipping_record
from abtails.data.platforms.presets import adapt
from abtails.data.read.rows import read_rows
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.data.read.growthbook_engine import Settings, analyse, result, save_pages
from tests.data.read.test_growthbook_methods import CASES, assert_as_the_engine, undecidable
from tests.support import screened

API = DataParameters(preset="growthbook_api")


def entry(key, name, *, outcome="won", released="var_1", weights=(0.5, 0.5), **others):
    split = [{"variationId": f"var_{i}", "weight": weight} for i, weight in enumerate(weights)]
    return {
        "id": f"exp_{key}",
        "trackingKey": key,
        "name": name,
        "type": "standard",
        "project": "prj_1",
        "status": "stopped",
        "phases": [{"trafficSplit": split}],
        "resultSummary": {"status": outcome, "releasedVariationId": released},
    } | others


LISTED = [
    entry("a", "Banner"),
    entry("b", "banner", outcome="lost", released="var_0", project=""),
    entry("c", "Footer", outcome="inconclusive", released=""),
    entry("d", "Menu", released=""),
    entry("e", "Price", status="running", resultSummary=None),
    entry("f", "Headline", type="multi-armed-bandit", weights=(0.1, 0.9)),
    entry("g", "Ramp", weights=(0.6, 0.4)),
]


def save(folder, name, **page):
    (folder / name).write_text(json.dumps(page))


@pytest.fixture
def folder(rng, tmp_path):
    pages = tmp_path / "pages"
    pages.mkdir()
    save(pages, "0.json", experimentResults=[result(key, {"m": analyse(rng, Settings())}) for key in "abcdefgh"])
    save(pages, "all.json", experiments=LISTED[:3], offset=0, hasMore=True, nextOffset=3)
    save(pages, "more.json", experiments=LISTED[3:], offset=3, hasMore=False, nextOffset=None)
    return pages


def test_the_list_gives_names_launches_areas_shares_and_bandits(folder):
    table = screened(API, folder).table.set_index("experiment")
    assert table["excluded_by"].drop("Price").to_dict() == {
        **dict.fromkeys(["Banner (a)", "banner (b)", "Footer", "Menu", "h"], ""),
        "Headline": "bandit",
        "Ramp": "split_mismatch",
    }
    shipped = table.loc[["Banner (a)", "banner (b)", "Footer", "Menu", "h"], "shipped"]
    np.testing.assert_equal(shipped.to_numpy(), [1, 0, np.nan, np.nan, np.nan])
    assert table.loc[["Banner (a)", "banner (b)", "h"], "area"].tolist() == ["prj_1", "", ""]

    save(folder, "projects.json", projects=[{"id": "prj_1", "name": "Checkout"}])
    assert set(screened(API, folder).table["area"]) == {"Checkout", ""}


def test_a_running_test_is_marked_and_has_no_launch(folder):
    frame = adapt(read_rows(folder, API, partial=False), API).frame
    tests = frame[frame["is_control"] == 0].groupby("experiment", observed=True)[["running", "shipped"]].max()
    np.testing.assert_equal(tests.loc[["Price", "banner (b)", "h"]].to_numpy(), [[1, np.nan], [0, 0], [np.nan, np.nan]])


def test_a_missing_page_of_the_list_is_refused(folder):
    (folder / "more.json").unlink()
    with pytest.raises(InputError, match=r"list of experiments is incomplete.*offset 3"):
        screened(API, folder)


def test_the_list_alone_is_refused(folder):
    (folder / "0.json").unlink()
    with pytest.raises(InputError, match="no results"):
        screened(API, folder)


def test_only_the_last_phase_counts(rng, tmp_path):
    for phase, users in ((1, 3000), (0, 2000)):
        arms = analyse(rng, Settings(), users=users)
        save(tmp_path, f"{1 - phase}.json", experimentResults=[result("a", {"m": arms}, phase)])
    history = screened(API, tmp_path)
    assert history.table["n"].tolist() == [6000]
    assert history.rows_read == 2


def test_unfinished_inconclusive_and_stale_tests():
    table = screened(API, CASES / "list").table.set_index("experiment")
    assert table["excluded_by"].to_dict() == {"broken": "abandoned", "flat": "", "stale": ""}
    assert np.isnan(table.loc["flat", "shipped"])
    assert table.loc["stale", ["shipped", "days"]].tolist() == [1, 3]


def test_an_unknown_launch_stays_unknown_where_no_test_was_lost(folder):
    save(folder, "all.json", experiments=[LISTED[0], LISTED[2]])
    (folder / "more.json").unlink()
    record = shipping_record(screened(API, folder).table)
    assert record.to_dict() == {("Banner", "Arm 1"): True}


@pytest.mark.parametrize(("cuped", "reason"), [(False, ""), (True, "adjusted")])
def test_the_list_says_whether_cuped_was_on_unless_the_parameters_do(rng, tmp_path, cuped, reason):
    save(tmp_path, "0.json", result=result("a", undecidable(rng)["a"]))
    save(tmp_path, "list.json", experiment=entry("a", "A", settings={"regressionAdjustmentEnabled": cuped}))
    assert screened(API, tmp_path).table["excluded_by"].tolist() == [reason]
    assert screened(API.model_copy(update={"cuped": False}), tmp_path).table["excluded_by"].tolist() == [""]


def test_each_experiment_is_read_with_its_own_settings(rng, tmp_path):
    methods = {
        "a": Settings(engine="frequentist", cuped=True, strata=True, tuning=5000),
        "b": Settings(engine="frequentist", cuped=True, strata=True, tuning=1e6),
        "c": Settings(engine="frequentist", cuped=True, strata=True),
        "d": Settings(cuped=True, prior=(0, 0.013)),
    }
    history = {key: {"m": analyse(rng, method, lifts=[0.03])} for key, method in methods.items()}
    settings = {
        key: {
            "regressionAdjustmentEnabled": method.cuped,
            "postStratificationEnabled": method.strata,
            "sequentialTestingEnabled": bool(method.tuning),
            "sequentialTestingTuningParameter": method.tuning or 5000,
        }
        for key, method in methods.items()
    }
    save(tmp_path, "list.json", experiments=[entry(key, key, settings=settings[key]) for key in methods])
    told = DataParameters(preset="growthbook_api", growthbook_prior={"mean": 0})
    assert_as_the_engine(screened(told, save_pages(history, tmp_path)).table, history)


def test_parameters_and_worksheets_may_use_ids_and_keys(folder, tmp_path):
    worksheet = tmp_path / "audit.csv"
    answers = {"experiment": ["exp_a", "d", "Ramp", "Footer"], "variant": "Arm 1", "valid_prob": [0.1, 0.2, 0.3, 0.4]}
    pd.DataFrame(answers).to_csv(worksheet, index=False)
    analysis = abtails.analyse(
        data=folder,
        preset="growthbook_api",
        holdbacks={"exp_c": ["2024-01-01", "2024-02-01"]},
        filters={"drop": {"experiment": ["exp_b"]}},
        audit={"worksheet": worksheet},
    )
    table = analysis.history.table.set_index("experiment")
    assert table["valid_prob"].dropna().to_dict() == {"Banner (a)": 0.1, "Menu": 0.2, "Ramp": 0.3, "exp_c": 0.4}
    assert table.loc[["exp_b", "exp_c"], "excluded_by"].tolist() == ["column_filter", "holdback"]

"""Exports made here by the formulas that GrowthBook documents for each of its methods."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from abtails.data.init.starter import starter
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import screened

USERS, Z = 4000, 1.959964


def analyse(rng, method):
    """Two arms' means and deviations, and the reported lift and interval."""
    before = rng.normal(0, 3, (2, USERS))
    spent = 13 + before + rng.normal(0, 3, (2, USERS)) + [[0], [0.2]]
    adjusted = spent - before if method == "cuped" else spent
    mean, sd = spent.mean(axis=1), adjusted.std(axis=1, ddof=1)
    lift = np.diff(adjusted.mean(axis=1))[0] / mean[0]
    se = np.hypot(*(adjusted.std(axis=1, ddof=1) * [mean[1] / mean[0], 1])) / np.sqrt(USERS) / mean[0]
    if method == "prior":
        kept = 1 / (1 + se**2 / 0.01**2)
        lift, se = lift * kept, se * np.sqrt(kept)
    return mean, sd, lift, lift - Z * se, lift + Z * se


def download(mean, sd, lift, low, high):
    arms = {"metric": "spend", "variation": ["Blue", "Green"], "users": USERS, "totalValue": mean * USERS}
    reported = {"percentChange": lift, "percentChangeCILower": low, "percentChangeCIUpper": high}
    columns = arms | {"perUserValue": mean, "perUserValueStdDev": sd} | {k: [None, v] for k, v in reported.items()}
    return pd.DataFrame(columns)


def from_arms(mean, sd, *_):
    return 100 * np.array([mean[1] - mean[0], np.hypot(*sd) / np.sqrt(USERS)]) / mean.mean()


@pytest.mark.parametrize("method", ["plain", "prior"])
def test_sound_arms_are_read_in_any_order(rng, method):
    results = [analyse(rng, method) for _ in range(5)]
    frame = pd.concat(download(*result)[::-1].assign(experiment=f"{i:02}") for i, result in enumerate(results))
    table = screened(DataParameters(preset="growthbook", cuped=False), frame).table
    np.testing.assert_allclose(table[["effect", "se"]], [from_arms(*result) for result in results], rtol=1e-5)


def test_a_dimension_is_added_up_and_a_slice_is_left_out(rng, load):
    whole = download(*analyse(rng, "plain"))
    parts = pd.concat([whole, whole, whole.assign(metric="spend (device: phone)")])
    parts.insert(0, "Country", ["US", "US", "FR", "FR", "US", "US"])
    history = load(parts.to_csv(index=False), preset="growthbook")
    assert history.table[["metric", "n"]].to_numpy().tolist() == [["spend", 4 * USERS]]
    assert history.funnel["reason"].tolist() == ["read", "metric_slice", "added_up", "control_arm", "used"]


def result(name, analysis, engine="bayesian"):
    mean, sd, *reported = analysis

    def arm(i, numbers):
        stats = dict(zip(("percentChange", "ciLow", "ciHigh"), reported if i else (0, 0, 0), strict=True))
        stats["pValue"] = 2 * ndtr(-Z * abs(reported[0]) / (reported[2] - reported[0])) if i else 0
        stats |= {"numerator": mean[i] * USERS, "denominator": USERS, "mean": mean[i], "stddev": sd[i]}
        stats = {key: value * numbers for key, value in stats.items()} | {"engine": engine}
        return {"variationId": f"v{i}", "variationName": ["Blue", "Control"][i], "users": USERS, "analyses": [stats]}

    metrics = [
        {"metricId": key, "metricName": label, "variations": [arm(0, numbers), arm(1, numbers)]}
        for key, label, numbers in (("m1", "spend", 1), ("m1?dim:os=ios", "spend on iOS", 1), ("m2", "absent", 0))
    ]
    when = {"dateStart": "2024-03-01T00:00:00.000Z", "dateEnd": "2024-03-15T00:00:00.000Z"}
    return {"experimentId": name, "phase": "0", **when, "results": [{"dimension": "", "metrics": metrics}]}


@pytest.fixture
def pages(rng, tmp_path):
    analyses = [analyse(rng, method) for method in ("prior", "cuped", "cuped")]
    contents = [[result("a", analyses[0])], [], [result("b", analyses[1]), result("c", analyses[2], "frequentist")]]
    for i, results in enumerate(contents):
        paging = {"offset": 5 * i, "hasMore": i < 2, "nextOffset": 5 * i + 5 if i < 2 else None}
        (tmp_path / f"{5 * i}.json").write_text(json.dumps({"experimentResults": results} | paging))
    return analyses


def test_pages_are_one_history(pages, tmp_path):
    assert "preset: growthbook_api" in starter(tmp_path)[1]
    table = screened(DataParameters(preset="growthbook_api"), tmp_path).table
    assert table[["experiment", "variant", "metric", "days", "excluded_by"]].to_numpy().tolist() == [
        [name, "Control", "spend", 14, ""] for name in "abc"
    ]
    np.testing.assert_allclose(table.loc[0, ["effect", "se"]].tolist(), from_arms(*pages[0]))
    lift = np.array([pages[1][2], pages[2][2]])
    np.testing.assert_allclose(table["effect"][1:], 100 * lift / (1 + lift / 2))


@pytest.mark.parametrize("offset", [0, 5, 10])
def test_a_missing_page_is_refused(pages, tmp_path, offset):
    (tmp_path / f"{offset}.json").unlink()
    with pytest.raises(InputError, match=f"incomplete.*offset {offset}"):
        screened(DataParameters(preset="growthbook_api"), tmp_path)
    assert len(screened(DataParameters(preset="growthbook_api"), tmp_path, partial=True).table)


@pytest.mark.parametrize("text", ['{"message": "Invalid API key"}', '{"experimentResults": [{"res', "[]"])
def test_what_is_no_page_is_named(tmp_path, text):
    (tmp_path / "0.json").write_text(text)
    with pytest.raises(InputError, match=r"0\.json is not a page"):
        screened(DataParameters(preset="growthbook_api"), tmp_path)


def test_variations_of_one_name_stay_apart(tmp_path):
    arms = [
        {"variationName": "New", "users": 1000, "analyses": [{"mean": mean, "stddev": 1, "denominator": 1000}]}
        for mean in (1, 3)
    ]
    result = {"experimentId": "a", "results": [{"metrics": [{"metricId": "m", "variations": arms}]}]}
    (tmp_path / "0.json").write_text(json.dumps({"experimentResults": [result]}))
    table = screened(DataParameters(preset="growthbook_api"), tmp_path).table
    assert table[["variant", "effect"]].to_numpy().tolist() == [["New (1)", pytest.approx(100)]]

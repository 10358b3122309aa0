"""Reading each test's primary metric and its tags."""

import json

import pandas as pd
import pytest

from abtails import InputError, analyse, read_history
from abtails.data.init.starter import starter
from abtails.parameters.load import validate
from abtails.tables.audit import unnamed_primaries
from tests.support import ROOT
from validation.worlds import store


@pytest.fixture(scope="module")
def arms():
    return store.simulate(3, 30)[0]


def primaries(data, **params):
    return read_history(data, **params).groupby("experiment")["primary_metric"].first().to_dict()


def is_primary(arms):
    return arms["metric"] == arms["primary_metric"]


@pytest.mark.parametrize(
    "cells",
    [
        lambda arms: arms["primary_metric"],
        lambda arms: arms["primary_metric"].str.upper().str.replace("_", " "),
        lambda arms: arms["primary_metric"].mask(arms["experiment"].duplicated()),
        is_primary,
        lambda arms: is_primary(arms).map({True: "x", False: ""}),
        lambda arms: is_primary(arms).map({True: "Primary", False: "Guardrail"}),
    ],
    ids=["names", "another spelling", "first row only", "flags", "ticks", "roles"],
)
def test_the_column_may_name_the_metric_or_mark_its_rows(cells, arms):
    expected = arms.groupby("experiment")["primary_metric"].first().to_dict()
    assert primaries(arms.assign(primary_metric=cells(arms))) == expected


def test_two_primaries_in_one_test_are_refused_and_names_that_match_no_metric_get_a_warning(arms):
    with pytest.raises(InputError, match=r"Row 2, column 'primary_metric': an earlier row gives"):
        read_history(arms.assign(primary_metric=arms["primary_metric"].mask(arms.index == 1, "revenue")))
    assert not unnamed_primaries(analyse(arms))
    assert "No test has a result on its primary" in unnamed_primaries(analyse(arms.assign(primary_metric="absent")))


def test_growthbooks_first_goal_with_a_result_is_the_primary(tmp_path):
    page = json.loads((ROOT / "tests/data/read/cases/growthbook/funnel/results-0.json").read_text())
    result = page["experimentResults"][0]
    metric = result["results"][0]["metrics"][0]
    result["settings"]["goals"] = [{"metricId": "met_absent"}, {"metricId": metric["metricId"]}]
    (tmp_path / "results.json").write_text(json.dumps(page))
    found = primaries(tmp_path, preset="growthbook_api")
    assert found.pop(result["settings"]["experimentId"]) == metric["metricName"]
    assert not any(found.values())


@pytest.mark.parametrize("header", ["primary_metric", "Main KPI", "is_primary"])
def test_init_finds_the_column(header, arms, tmp_path):
    cells = is_primary(arms) if header == "is_primary" else arms["primary_metric"]
    arms.drop(columns="primary_metric").assign(**{header: cells}).to_csv(tmp_path / "a.csv", index=False)
    found, text = starter(tmp_path / "a.csv")
    assert "Primary metrics: " in found
    assert (f'"primary_metric": "{header}"' in text) == (header != "primary_metric")


def test_init_asks_where_tests_have_their_own_metrics_and_no_column_says_so(arms, tmp_path):
    unnamed = arms.drop(columns="primary_metric")
    for rows, asks in (unnamed, True), (unnamed[~is_primary(arms)], False):
        rows.to_csv(tmp_path / "a.csv", index=False)
        assert ('"primary_metric": "???"' in starter(tmp_path / "a.csv")[1]) == asks


def test_a_tag_belongs_to_a_variant_which_otherwise_takes_its_controls():
    arms = pd.DataFrame({"experiment": "a", "variant": ["control", "B", "C"], "n": 1000, "successes": [90, 110, 95]})
    table = read_history(arms.assign(made_by=["hand", "", "=AI"]), tags=["made_by"])
    assert table["tag:made_by"].tolist() == ["hand", "=AI"]
    with pytest.raises(InputError, match="`tags` names the column 'made_bye'"):
        read_history(arms.assign(made_by="hand"), tags=["made_bye"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tags": ["area"]}, "one of abtails's own columns"),
        ({"goal": {"revenue": 1, "churn": -2}}, "positive weights.*lower_is_better"),
        ({"goal": {"revenue": 2}}, "needs no weight"),
        ({"goal": {}}, "positive weights"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        validate(values)

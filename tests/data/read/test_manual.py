"""The examples and the SQL in docs/your-data.md."""

import io
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from pandas.testing import assert_frame_equal

from abtails.data.read.noise import nested_correlation, read_matrix
from abtails.parameters.data import DataParameters
from tests.support import screened

MANUAL = (Path(__file__).parents[3] / "docs" / "your-data.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize(("data", "settings", "shown"), list(zip(*map(blocks, ("csv", "yaml", "text")), strict=True)))
def test_examples(load, data, settings, shown):
    expected = pd.read_csv(io.StringIO(shown), dtype={"experiment": str}, keep_default_na=False)
    table = load(data, **yaml.safe_load(settings)).table
    assert_frame_equal(table[expected.columns].round(2), expected)


def test_the_sql_measures_the_noise_between_aa_tests():
    rng = np.random.default_rng(0)
    tests, size = 1000, 400
    converted = rng.binomial(1, 0.3, tests * size)
    users = pd.DataFrame(
        {
            "experiment": np.repeat(np.arange(tests), size),
            "variant": np.where(rng.random(tests * size) < 0.5, "control", "new"),
            "converted": converted,
            "revenue": np.where(converted, rng.exponential(20, tests * size), np.nan),
        }
    )
    (sql,) = (sql for sql in blocks("sql") if "noise_corr" in sql)
    with duckdb.connect() as connection:
        summary = connection.register("users", users).sql(sql).df()
    table = screened(DataParameters(split_check="none"), summary).table
    proxy, goal = (table[table["metric"] == name] for name in ("converted", "revenue"))

    # For a rate p and exponential spending, the correlation is sqrt((1 - p) / (2 - p)).
    truth = np.sqrt(0.7 / 1.7)
    assert goal["noise_corr"].mean() == pytest.approx(truth, abs=0.01)
    scatter = np.corrcoef(proxy["effect"], goal["effect"])[0, 1]
    assert scatter == pytest.approx(truth, abs=4 * (1 - truth**2) / np.sqrt(tests))
    assert (goal["effect"] / goal["se"]).std() == pytest.approx(1, abs=4 / np.sqrt(2 * tests))
    # They differ by the n / (n - 1) of a sample covariance.
    np.testing.assert_allclose(nested_correlation(proxy, goal), goal["noise_corr"], rtol=0.01)


def test_the_sql_makes_a_matrix_of_the_correlations_within_arms(rng, tmp_path):
    truth = np.array([[1, 0.6, 0.2], [0.6, 1, -0.3], [0.2, -0.3, 1]])
    names, experiment = ["converted", "revenue", "sessions"], np.arange(20_000) % 4
    draws = rng.multivariate_normal(np.zeros(3), truth, experiment.size) + 5 * experiment[:, None]
    users = pd.DataFrame(draws, columns=names).assign(experiment=experiment, variant="control")
    (sql,) = (sql for sql in blocks("sql") if "CORR(" in sql)
    with duckdb.connect() as connection:
        connection.register("users", users).sql(sql).write_csv(str(tmp_path / "noise.csv"))
    np.testing.assert_allclose(read_matrix(tmp_path / "noise.csv").loc[names, names], truth, atol=4 / np.sqrt(20_000))


def test_the_sql_measures_reach_as_a_share_of_the_goal():
    """A fifth of the users saw the payment page, and they bring 60% of revenue. Half of those were in the test."""
    user = np.arange(1000)
    revenue = pd.DataFrame({"user_id": user, "day": pd.Timestamp("2026-01-05"), "revenue": np.where(user < 200, 6, 1)})
    later = revenue.assign(day=pd.Timestamp("2026-03-01"), revenue=50)
    exposures = pd.DataFrame({"experiment": "pay", "user_id": np.repeat(user[:200:2], 2)})
    experiments = pd.DataFrame(
        {"experiment": ["pay"], "first_day": pd.Timestamp("2026-01-01"), "last_day": pd.Timestamp("2026-01-14")}
    ).assign(allocation=0.5)
    (sql,) = (sql for sql in blocks("sql") if "AS reach" in sql)
    with duckdb.connect() as connection:
        connection.register("daily", pd.concat([revenue, later])).register("exposures", exposures)
        found = connection.register("experiments", experiments).sql(sql).df()
    assert found.to_dict("records") == [{"experiment": "pay", "reach": pytest.approx(0.6)}]

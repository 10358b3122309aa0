import numpy as np
import pandas as pd
import pytest

from abtails.data.read.noise import nested_correlation, read_matrix
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import screened


def metrics(proxy, goal):
    """Both metrics' rows, for two identical arms of these users."""
    arms = [
        {"experiment": "a", "metric": name, "n": len(users), "mean": users.mean(), "variance": users.var()}
        for name, users in (("1", proxy), ("2", goal))
    ]
    table = screened(DataParameters(), pd.DataFrame(arms * 2)).table
    table = table.set_index(["experiment", "variant"])
    return table[:1], table[1:]


@pytest.fixture
def users():
    rng = np.random.default_rng(0)
    converted = rng.binomial(1, 0.2, 5000)
    return converted, converted * rng.lognormal(size=5000)


def test_it_is_the_user_level_correlation(users):
    assert nested_correlation(*metrics(*users)) == pytest.approx([np.corrcoef(*users)[0, 1]])


def test_the_proxy_must_be_a_rate(users):
    converted, revenue = users
    with pytest.raises(InputError, match="0-1 rate"):
        nested_correlation(*metrics(revenue, converted))


def test_a_goal_that_cannot_be_nested_is_refused(users):
    converted, revenue = users
    with pytest.raises(InputError, match="beyond 1"):
        nested_correlation(*metrics(converted, revenue + 10))


def test_the_metrics_must_share_their_users(users):
    converted, revenue = users
    with pytest.raises(InputError, match="same users"):
        nested_correlation(*metrics(converted, revenue[converted == 1]))


def test_effects_alone_are_not_enough(load):
    table = load("experiment,effect,se\na,1,1\n").table
    with pytest.raises(InputError, match="count, mean and variance"):
        nested_correlation(table, table)


@pytest.mark.parametrize(
    "text",
    [
        "metric,buy,spend,1\nbuy,1,0.5,-0.25\nspend,0.5,1,0\n1,-0.25,0,1\n",
        ",buy,spend,1\n1,-0.25,0,1\nspend,0.501,1,0\nbuy,1,0.499,-0.25\n",
        "\ufeffCorrelations\r\n\r\n;buy;spend;1;\r\nbuy;1,000;;;\r\nspend;0,500;1,000;;\r\n1;−0,250;0;1,000;\r\n",
    ],
)
def test_a_matrix_in_any_dialect(tmp_path, text):
    (tmp_path / "noise.csv").write_bytes(text.encode())
    matrix = read_matrix(tmp_path / "noise.csv")
    assert list(matrix.index) == list(matrix.columns) == ["buy", "spend", "1"]
    np.testing.assert_allclose(matrix, [[1, 0.5, -0.25], [0.5, 1, 0], [-0.25, 0, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("metric,a,b\na,1,0\n", "each metric once"),
        ("metric,a,b\na,1,0\nc,0,1\n", "each metric once"),
        ("metric,a,b\na,1,0.2\nb,0.3,1\n", "not symmetric"),
        ("metric,a,b\na,4,0.2\nb,0.2,9\n", "not covariances"),
        ("metric,a,b\na,1,2\nb,2,1\n", "outside -1 to 1"),
        ("metric,a,b\na,1,\nb,,1\n", "is empty"),
        ("metric,a,b\na,1,high\nb,0,1\n", "row 2, column 'b'"),
        ("metric,a,b,c\na,1,0.9,0.9\nb,0.9,1,-0.9\nc,0.9,-0.9,1\n", "not positive definite"),
    ],
)
def test_a_bad_matrix_is_refused(tmp_path, text, message):
    (tmp_path / "noise.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "noise.csv")

import numpy as np
import pandas as pd
import pytest

from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from abtails.reader.noise import nested_correlation


def metrics(proxy, goal):
    """Both metrics' rows, for two identical arms of these users."""
    arms = [
        {"experiment": "a", "metric": name, "n": len(users), "mean": users.mean(), "variance": users.var()}
        for name, users in (("1", proxy), ("2", goal))
    ]
    table = DataParameters().load(pd.DataFrame(arms * 2)).table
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

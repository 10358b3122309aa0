"""Stored runs for the weekly commands, made without the notebooks."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from abtails import analyse
from validation.histories import stored
from validation.worlds import company

_HOME = tempfile.TemporaryDirectory(prefix="abtails-tests-")
SHOP = {
    "goal": "ltv_90d",
    "lower_is_better": ["refund_rate"],
    "guardrails": {"refund_rate": 2},
    "labels": {"ltv_90d": "lifetime value", "refund_rate": "refunds"},
}
METRICS = ["ltv_90d", "conversion", "d7_retention", "refund_rate"]


def store(analysis):
    return stored(analysis, Path(tempfile.mkdtemp(dir=_HOME.name)))


@cache
def shop():
    """The shop on four of its metrics: its arms, its analysis and its run."""
    arms = company.simulate(company.SHOP, 0)[0]
    arms = arms[arms["metric"].isin(METRICS)]
    analysis = analyse(arms, **SHOP)
    return arms, analysis, store(analysis)


@cache
def normal_world(experiments, mean, sd, **params):
    """Normal true effects, in tests of 40,000 users over 10 days with an error of 1: the analysis and its run."""
    effect = np.random.default_rng(experiments).normal(mean, np.hypot(sd, 1), experiments)
    rows = pd.DataFrame({"experiment": range(experiments), "metric": "sales", "effect": effect, "se": 1.0})
    analysis = analyse(rows.assign(n=40_000, days=10), **{"effects_are": "pooled_percent"} | params)
    return analysis, store(analysis)

"""Finished results' earlier snapshots, each beside its test's last."""

import numpy as np
import pandas as pd

from abtails.arrays import KEY
from abtails.estimators.effects.comparisons import Comparisons, by_role

FEWEST_TESTS = 10
"""So many experiments need snapshots of a metric before anything is learnt from them."""
# Looks are thinned to about so many for each doubling of a test's length, and each must add this much precision.
_PER_DOUBLING, _MORE_PRECISE = 3, 1.04


def looks_of(comparisons: Comparisons, looks: pd.DataFrame) -> pd.DataFrame:
    """The rows of `History.looks` on these comparisons and their metrics, in order.

    Each gains its `comparison`, a number for its `test`, a number for its `series` of one metric's looks, and that
    series' `last_days`, `last_effect`, `last_se` and `last_n`.
    """
    looks = by_role(looks)
    at = comparisons.index.get_indexer(pd.MultiIndex.from_frame(looks[KEY]))
    found = looks.assign(comparison=at)[(at >= 0) & looks["metric"].isin(comparisons.metrics)]
    series = found.groupby(["metric", "comparison"], sort=False)
    last = series[["days", "effect", "se", "n"]].transform("last").add_prefix("last_")
    return found.assign(test=comparisons.experiment[found["comparison"]], series=series.ngroup()).join(last)


def thin_looks(looks: pd.DataFrame) -> pd.DataFrame:
    """Of the `looks_of` some comparisons, those that each add clearly to the one before, and each series' last.

    Snapshots are cumulative, so the ones between these hold little more. A series with nothing but its last has none.
    """
    last = looks["days"] == looks["last_days"]
    band = np.ceil(_PER_DOUBLING * np.log2(looks["last_days"] / looks["days"]))
    looks = looks[~pd.DataFrame({"series": looks["series"], "band": band}).duplicated(keep="last")]
    precision, series = looks["se"] ** -2, looks["series"]
    before = precision.groupby(series).cummax().groupby(series).shift(fill_value=0.0)
    adds = (precision > _MORE_PRECISE * before) & (_MORE_PRECISE * precision < looks["last_se"] ** -2)
    looks = looks[adds | last.loc[looks.index]]
    return looks[looks["series"].duplicated(keep=False)]


def by_metric(looks: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The looks of each metric that has enough of them."""
    return {str(name): own for name, own in looks.groupby("metric") if own["test"].nunique() >= FEWEST_TESTS}


def ends_with_goal(rows: pd.DataFrame, looks: pd.DataFrame, goal: str | None) -> bool:
    """Whether the goal's results among `rows` are mostly in by the day of their test's last look."""
    lengths = looks.groupby("experiment")["days"].max().rename("length")
    own = rows.loc[rows["metric"] == goal, ["experiment", "days"]].join(lengths, on="experiment", how="inner")
    return bool((own["days"] <= own["length"]).mean() > 0.5)

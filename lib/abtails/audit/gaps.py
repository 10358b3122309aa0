"""Results that are in the export but have no usable error, and whether their outcome decided that."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

# Dropping these shares of a history's results moves the total of its other launches by about half a standard error.
_SHARE_THAT_MATTERS = {"dullest": 0.15, "clearest": 0.02}
_FEW = 5
# A team whose effects are three times the size of the others' is about this far apart from them.
_APART = 0.5
_LEVEL = 0.001


@dataclass(frozen=True)
class MissingErrors:
    """The errors are unusable for `count` of a metric's `results`, and those are mostly of one `kind`."""

    kind: Literal["dullest", "clearest"]
    count: int
    results: int


def find_missing_errors(table: pd.DataFrame) -> dict[str, MissingErrors]:
    """The metrics of a history's table that lose enough of their smallest or largest effects to bias the rest."""
    # An effect of exactly zero with no error stands for a metric that the test did not measure.
    has_effect = table["effect"].notna() & (table["effect"] != 0)
    lacks_error = table["excluded_by"].isin(["missing_se", "bad_se"]) & has_effect & ~table["aa"] & ~table["holdback"]
    in_question = table["metric"].isin(table.loc[lacks_error, "metric"]) & (lacks_error | (table["excluded_by"] == ""))
    rows = table.loc[in_question, ["metric", "area", "date", "effect"]].assign(lost=lacks_error[in_question])
    found = {str(metric): _compare(part) for metric, part in rows.groupby("metric")}
    return {metric: missing for metric, missing in found.items() if missing}


def _compare(rows: pd.DataFrame) -> MissingErrors | None:
    """Mann and Whitney's test of |effect|, lost against kept, within each area and year.

    Over the pairs of a lost and a kept result in one such group,

        apart = P(the lost one is larger) − P(it is smaller)

    A team or a year that has no errors at all makes no pair, and so does not count.
    """
    groups = [rows["area"], rows["date"].dt.year.fillna(0)]
    ranks = rows["effect"].abs().groupby(groups).rank()
    size = ranks.groupby(groups).size()
    lost = rows["lost"].groupby(groups).sum()
    pairs = lost * (size - lost)
    count = int(lost[pairs > 0].sum())
    if count <= _FEW:
        return None

    excess = ranks[rows["lost"]].sum() - (lost * (size + 1) / 2).sum()
    p_value = 2 * special.ndtr(-abs(excess) / np.sqrt((pairs * (size + 1) / 12).sum()))
    apart = 2 * excess / pairs.sum()
    kind: Literal["dullest", "clearest"] = "clearest" if apart > 0 else "dullest"
    if p_value > _LEVEL or abs(apart) < _APART or count < _SHARE_THAT_MATTERS[kind] * len(rows):
        return None
    return MissingErrors(kind, int(rows["lost"].sum()), len(rows))

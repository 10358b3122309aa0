"""Each experiment's primary metric, from a column that names it or marks its rows."""

import pandas as pd

from abtails.data.read.names import bare, called
from abtails.data.read.rows import Rows
from abtails.data.read.sheet import is_missing

_PRIMARY = r"yes|y|true|t|1(?: 0)?|x|primary(?: metric)?"
_NOT_PRIMARY = (
    r"no|n|false|f|0(?: 0)?|(?:goal|secondary|guardrail|counter|exploratory|diagnostic|monitoring|other)(?: .*)?"
)


def are_marks(cells: pd.Series) -> bool:
    """Whether these cells say yes or no of each row's own metric, instead of naming one."""
    given = cells[~is_missing(cells)]
    return bool((called(given, _PRIMARY) | called(given, _NOT_PRIMARY)).all())


def read_primaries(rows: Rows) -> dict[str, str]:
    """By experiment, spelt as its own rows spell it. Where several metrics are marked, the first counts."""
    if "primary_metric" not in rows.frame:
        return {}
    frame = rows.frame[["experiment", "metric", "primary_metric", "row", "origin"]].astype({"metric": str})
    given = frame[~is_missing(frame["primary_metric"])].drop_duplicates(["experiment", "metric", "primary_metric"])
    if are_marks(given["primary_metric"]) and not given["primary_metric"].isin(frame["metric"]).any():
        marked = given[called(given["primary_metric"], _PRIMARY)].drop_duplicates("experiment")
        return dict(zip(marked["experiment"], marked["metric"], strict=True))

    named = given.assign(name=given["primary_metric"].map(bare)).drop_duplicates(["experiment", "name"])
    problem = "an earlier row gives this experiment another primary metric. Give the one that it was decided on."
    rows.refuse_any(named[named.duplicated("experiment")], "primary_metric", problem)

    metrics = frame.drop_duplicates(["experiment", "metric"])[["experiment", "metric"]]
    # Statsig's metrics have their type in brackets.
    spellings = metrics["metric"], metrics["metric"].str.replace(r" \([^()]*\)$", "", regex=True)
    own = pd.concat(metrics.assign(name=each.map(bare)) for each in spellings).drop_duplicates(["experiment", "name"])
    found = named.drop(columns="metric").merge(own, how="left")
    return dict(zip(found["experiment"], found["metric"].fillna(found["primary_metric"]), strict=True))

"""What each preset's numbers need, beyond our names for its columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.reader import growthbook, spread
from abtails.reader.rows import Rows
from abtails.reader.spread import column


def adapt(rows: Rows, preset: str | None, *, cuped: bool | None) -> Rows:
    """`rows`, with the habits of the tool that wrote them undone."""
    adapters: dict[str, Callable[[Rows], pd.DataFrame]] = {
        "growthbook": partial(growthbook.from_csv, cuped=cuped),
        "growthbook_api": partial(growthbook.from_api, cuped=cuped),
        "statsig_warehouse": _statsig_warehouse,
        "tea_tasting": _tea_tasting,
    }
    if rows.stored or preset not in adapters or (preset.startswith("growthbook") and rows.shape != "arms"):
        return rows
    return replace(rows, frame=adapters[preset](rows))


def _statsig_warehouse(rows: Rows) -> pd.DataFrame:
    """It states no level for its intervals. Each experiment has its own, and most share the project's."""
    frame = rows.frame
    se = spread.at_unknown_level(frame, [frame["experiment"], pd.Series(0, frame.index)])
    return frame.assign(se=spread.first(column(frame, "se"), se))


def _tea_tasting(rows: Rows) -> pd.DataFrame:
    """Each metric has its own test, level and alternative. Only an interval shows that a test was one-sided."""
    frame = rows.frame
    effect, statistic, p, lower, upper = (
        column(frame, name) for name in ("effect", "statistic", "p_value", "ci_lower", "ci_upper")
    )
    no_interval = np.isnan(lower) & np.isnan(upper)
    shares = np.isclose(column(frame, "control_mean") + column(frame, "treatment_mean"), 1, atol=1e-4)
    for _, row in frame[no_interval & shares & (statistic >= 0)].head(1).iterrows():
        raise InputError(
            f"{rows.place(row)}: the metric {row['metric']!r} is a MannWhitneyU test, which compares ranks and "
            "gives no lift. Remove its rows, or analyse it with Mean."
        )
    one_sided = np.isin(upper, (1, np.inf)) | np.isin(lower, (-1, -np.inf))
    p = np.where(no_interval, np.nan, np.where(one_sided, 2 * np.minimum(p, 1 - p), p))
    frame = frame.assign(p_value=p)
    with np.errstate(all="ignore"):
        se = spread.first(column(frame, "se"), effect / statistic, spread.at_unknown_level(frame, [frame["metric"]]))
    return frame.assign(se=se)

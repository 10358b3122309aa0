"""What each preset's numbers need, beyond our names for its columns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.history import growthbook
from abtails.history.frames import column, first
from abtails.history.rows import Rows
from abtails.history.spread import at_unknown_level
from abtails.parameters.data import DataParameters


def adapt(rows: Rows, settings: DataParameters) -> Rows:
    """`rows`, with the habits of the tool that wrote them undone."""
    if rows.stored:
        return rows
    match settings.preset:
        case "growthbook" if rows.shape == "arms":
            frame = growthbook.corrected(rows, growthbook.mark_download(rows.frame), settings.cuped)
        case "growthbook_api" if rows.shape == "arms":
            frame = growthbook.corrected(rows, rows.frame.rename(columns={"reported_bandit": "bandit"}), settings.cuped)
        case "statsig_warehouse":
            frame = _statsig_warehouse(rows.frame)
        case "tea_tasting":
            frame = _tea_tasting(rows)
        case _:
            return rows
    return replace(rows, frame=frame)


def _statsig_warehouse(frame: pd.DataFrame) -> pd.DataFrame:
    """It states no level for its intervals. Each experiment has its own, and most share the project's."""
    se = at_unknown_level(frame, [frame["experiment"], pd.Series(0, frame.index)])
    return frame.assign(se=first(column(frame, "se"), se))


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
        se = first(column(frame, "se"), effect / statistic, at_unknown_level(frame, [frame["metric"]]))
    return frame.assign(se=se)

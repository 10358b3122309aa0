"""What each result showed at every snapshot of its test."""

import pandas as pd

from abtails.history.effects import estimate
from abtails.history.frames import series, within
from abtails.history.layout import RESULT, SOURCE
from abtails.history.ramps import control_names
from abtails.history.rows import Rows
from abtails.history.status import DAY, EARLIEST_DATE
from abtails.parameters.columns import ARM
from abtails.parameters.data import DataParameters

# A snapshot up to this counts days, weeks or looks.
_LONGEST_COUNT = 1e4
_COLUMNS = ["result", "days", "effect", "se", "n"]


def no_looks() -> pd.DataFrame:
    return pd.DataFrame(columns=_COLUMNS, dtype=float).astype({"result": int})


def read_looks(rows: Rows, table: pd.DataFrame, stages: pd.DataFrame, settings: DataParameters) -> pd.DataFrame:
    """The `days`, `effect`, `se` and `n` at each snapshot, in order, of the results that have several.

    `result` is the place in `table`, and `stages` has the rows of all the snapshots. A ramp-up has no looks, since its
    totals so far mix two splits. Nor do arms that come in parts.
    """
    if "part" in stages or stages["snapshot"].nunique() == 1:
        return no_looks()
    stages = stages.drop_duplicates([*RESULT, "snapshot"])
    usable = (table["fault"] == "") & series(table, "staged_information").isna()
    wanted = table[RESULT].assign(result=table.index, last=table["snapshot"])
    if rows.shape == "arms":
        wanted["control"] = control_names(table, stages)
    found = wanted[usable].merge(stages)
    if rows.shape == "arms":
        found = _beside_controls(found, stages)
    found = found.sort_values(["result", "snapshot"], ignore_index=True)
    if not found["result"].duplicated().any():
        return no_looks()
    estimates, *_ = estimate(rows, found, settings)
    looks = estimates.assign(result=found["result"], days=_days_so_far(found))
    # The last look is the result itself, which may pool several controls.
    last = found["snapshot"] == found["last"]
    looks.loc[last, _COLUMNS[2:]] = table.loc[found.loc[last, "result"], _COLUMNS[2:]].to_numpy()
    sound = (looks["fault"] == "") & (looks["days"] > 0)
    looks = looks[sound & within(sound & last, "any", found["result"])]
    return looks.loc[looks["result"].duplicated(keep=False), _COLUMNS].reset_index(drop=True)


def _beside_controls(treated: pd.DataFrame, stages: pd.DataFrame) -> pd.DataFrame:
    own = stages.columns.intersection([*ARM, *SOURCE])
    names = {"variant": "control"} | {name: f"control_{name}" for name in own}
    controls = stages[[*RESULT, "snapshot", *own]].rename(columns=names)
    return treated.rename(columns={name: f"treatment_{name}" for name in ARM}).merge(controls)


def _days_so_far(found: pd.DataFrame) -> pd.Series:
    """From `days` where that grows with the snapshots, and otherwise from the snapshots themselves."""
    result, snapshot, days = found["result"], found["snapshot"], series(found, "days")
    length, first, last = within(days, "max", result), within(snapshot, "min", result), found["last"]
    # With no start on record, the first snapshot is taken to come as long after it as the second does after that.
    start = 2 * first - within(snapshot.where(snapshot > first), "min", result)
    if first.min() < EARLIEST_DATE:
        start = start.mask(last == length, 0.0)
        counted = length * (snapshot - start) / (last - start).where(last < _LONGEST_COUNT)
    else:
        dated = (found["date"] - pd.Timestamp(0)).dt.total_seconds() if "date" in found else series(found, "date")
        counted = (length - (last - snapshot) / DAY).fillna((snapshot - start.mask(dated < first, dated)) / DAY)
    return days.where(length > within(days, "min", result), counted)

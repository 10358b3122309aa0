"""What each result showed at every snapshot of its test."""

import numpy as np
import pandas as pd
from scipy import special

from abtails.data.read.effects import estimate
from abtails.data.read.frames import seconds, series, within
from abtails.data.read.layout import RESULT, SOURCE
from abtails.data.read.ramps import control_names
from abtails.data.read.rows import Rows
from abtails.data.read.status import DAY, EARLIEST_DATE
from abtails.errors import InputError
from abtails.parameters.columns import ARM
from abtails.parameters.data import DataParameters

# A snapshot up to this counts days, weeks or looks.
_LONGEST_COUNT = 1e4
# Late corrections can cost a test this share of its users, and restarts can cost more in the second share of tests.
_CORRECTED, _RESTARTED = 0.01, 0.1
# Half of all independent results differ by over this many standard errors of their difference.
_MEDIAN_GAP = float(special.ndtri(0.75))
_LEVEL = 0.01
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
    _refuse_separate_periods(rows, found.assign(**looks[["effect", "se", "n"]])[looks["fault"] == ""])
    # The last look is the result itself, which may pool several controls.
    last = found["snapshot"] == found["last"]
    looks.loc[last, _COLUMNS[2:]] = table.loc[found.loc[last, "result"], _COLUMNS[2:]].to_numpy()
    sound = (looks["fault"] == "") & (looks["days"] > 0)
    looks = looks[sound & within(sound & last, "any", found["result"])]
    return looks.loc[looks["result"].duplicated(keep=False), _COLUMNS].reset_index(drop=True)


def _refuse_separate_periods(rows: Rows, looks: pd.DataFrame) -> None:
    """Refuse snapshots that each hold one period alone, since the last would pass for the whole test.

    Cumulative snapshots do not lose users. Their effect also seldom jumps at a step that adds neither users nor
    precision. Separate periods do that at a quarter or more of their steps, and the test is against half that share.
    """
    numbers = ["effect", "se", "n"]
    before = looks.groupby("result")[numbers].shift().dropna(subset="effect")
    after = looks.loc[before.index]
    loses_users = after["n"] < (1 - _CORRECTED) * before["n"]
    gains = (after["n"] > before["n"]) | (after["se"] < before["se"])
    jumps = ~gains & ((after["effect"] - before["effect"]).abs() > _MEDIAN_GAP * np.hypot(after["se"], before["se"]))
    # A test's variants and metrics take each step together, so they count as one.
    steps = jumps.groupby([after["experiment"], after["snapshot"]], observed=True).mean()
    if loses_users.groupby(after["experiment"], observed=True).any().mean() > _RESTARTED:
        odd, sign = loses_users, "has fewer users than at the snapshot before"
    elif jumps.any() and special.betainc(steps.sum(), len(steps) - steps.sum() + 1, 1 / 8) < _LEVEL:
        odd, sign = jumps, "has a very different effect from the snapshot before, with no gain in precision"
    else:
        return
    first = after[odd].iloc[0]
    column = rows.their_names("snapshot")[int(first["origin"])]
    raise InputError(
        f"{rows.place(first)}: experiment {first['experiment']!r} {sign}. The snapshots in column {column!r} seem to "
        "hold each day or week alone, but they must be cumulative, with all of a test's users so far. Export "
        "cumulative results, or only each test's final result. If the rows are arms, and no user is counted in two "
        f'periods, `columns: {{part: "{column}", snapshot: null}}` adds the periods up.'
    )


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
        dated = seconds(found, "date")
        counted = (length - (last - snapshot) / DAY).fillna((snapshot - start.mask(dated < first, dated)) / DAY)
    return days.where(length > within(days, "min", result), counted)

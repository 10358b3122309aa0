"""From the rows read to one row for each comparison and metric, counting every row that goes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.reader import arms, spread
from abtails.reader.control import FIRST, Choice, called_control, rank_controls
from abtails.reader.layout import SIDES
from abtails.reader.presets import STATSIG_TOTAL
from abtails.reader.rows import RESULT, SEGMENT, SOURCE, Rows
from abtails.reader.sheet import UndecidedError

_MOMENT = ["metric", "experiment", "snapshot"]
_SUPERSEDED = ("superseded", "Earlier snapshots of the same comparison")
_PARTS = ("added_up", "Further parts of an arm's users, which were added up")


class Step(NamedTuple):
    """Rows that went for one reason."""

    reason: str
    label: str
    rows: int


def comparisons(rows: Rows, unwanted: pd.Series, control: Choice) -> tuple[pd.DataFrame, list[Step]]:
    """Reduce `rows`, and say what went.

    `unwanted` marks rows that a filter rejects. They stay, marked in a column of that name, unless they
    are one segment among several of the same comparison. Arms come back as `control_` and `treatment_`
    columns, with the control's place in `control_row` and `control_origin`.
    """
    frame = rows.frame.assign(unwanted=unwanted)
    steps: dict[str, Step] = {}

    def drop(gone: pd.Series, reason: str, label: str) -> None:
        nonlocal frame
        if gone.any():
            steps[reason] = Step(reason, label, int(gone.sum()) + (steps[reason].rows if reason in steps else 0))
            frame = frame[~gone.astype(bool)]

    if rows.stored:
        absent = frame["effect"].isna() & frame["se"].isna() & (frame["excluded_by"] == "")
        drop(absent, "not_in_yet", "Results that were not in yet")
    if "slice" in frame:
        drop(~frame["slice"].isin([STATSIG_TOTAL, ""]), "metric_slice", "Slices of a metric")
    if frame["unwanted"].any():
        segment = _group(frame, [name for name in frame.columns if name.startswith(SEGMENT)])
        several = segment.groupby(_group(frame, RESULT)).transform("nunique") > 1
        drop(frame["unwanted"] & several, "other_segment", "Other segments of the same comparison")
    if frame.empty:
        raise InputError("No row is left once other segments and slices are set aside. Check `filters`.")
    if "snapshot" not in frame:
        frame["snapshot"] = 0.0
    _refuse_undated_snapshots(rows, frame)
    frame["snapshot"] = frame["snapshot"].fillna(0.0)

    of_arms = rows.shape == "arms"
    if of_arms and not rows.has("variant"):
        drop(_repeated_experiments(frame), "duplicate", "Exact duplicates")
        if not control.otherwise_first:
            _refuse_restarts(rows, frame)
        position = frame.groupby(_MOMENT, observed=True).cumcount()
        frame = frame.assign(variant=position.astype(str).astype("category"))
        control = Choice(control.names, otherwise_first=not control.names)

    latest = frame["snapshot"] == frame["snapshot"].groupby(_group(frame, RESULT)).transform("max")
    # Arms that ran on stay for now, since a variant that stopped early meets the control as it stood then.
    current = latest.groupby(_group(frame, _MOMENT)).transform("any") if of_arms else latest
    drop(~current, *_SUPERSEDED)
    drop(_duplicates(rows, frame), "duplicate", "Exact duplicates")

    if of_arms and "part" in frame:
        arm = _group(frame, [*RESULT, "snapshot"])
        drop((frame["n"] == 0) & (frame["n"].groupby(arm).transform("max") > 0), *_PARTS)
        whole = arms.pool(frame, arm.loc[frame.index])
        drop(pd.Series(~frame.index.isin(whole.index), frame.index), *_PARTS)
        frame = whole
    if of_arms:
        drop(arms.totals(frame, _group(frame, _MOMENT)), "total_row", "Totals of an experiment's arms")
        drop(arms.strays(frame, _group(frame, _MOMENT)), "stray_arm", "Stray arms, with next to no users")
        _refuse_blank_variants(rows, frame)
        rank, by_position = rank_controls(frame, control)
        stale = ~latest.loc[frame.index]
        needed = (~stale & (rank != 1)).groupby(_group(frame, _MOMENT)).transform("any")
        drop(stale & ~((rank > 0) & needed), *_SUPERSEDED)
        moment, rank = _group(frame, _MOMENT), rank.loc[frame.index]
        alone = moment.groupby(moment).transform("size") == 1
        lone = alone & ((rank > 0) | (_variants(frame) == 1))
        drop(lone, "lone_arm", "Arms with nothing to compare them with")
        if frame.empty:
            raise InputError("No experiment has two arms for one metric, so there is nothing to compare.")
        paired = arms.pair(frame, rank[~lone], moment[~lone])
        note = f" (the first arm listed, in {by_position:,} of the experiments)" if by_position else ""
        drop(pd.Series(~frame.index.isin(paired.index), frame.index), "control_arm", f"Control arms{note}")
        frame = paired
        drop(~latest.loc[frame.index], *_SUPERSEDED)
    elif not rows.stored:
        total = arms.called(frame["variant"], "(?:grand |sub ?)?totals?|average") & (_variants(frame) > 1)
        drop(total, "total_row", "Totals of an experiment's arms")
        is_control = called_control(frame["variant"], control) | (frame.get("is_control", 0) == 1)
        if rows.shape == "effects":
            itself = frame["effect"].fillna(0) == 0
        else:
            base, other = (spread.arm(frame, side) for side in SIDES)
            itself = pd.Series((base.n == other.n) & (base.mean == other.mean), frame.index)
        drop(is_control & itself, "control_arm", "Control arms")
        twin = arms.called(frame["variant"], "(?:control|ctrl)(?: group)? (?:\\d+|[a-z])")
        frame = frame.assign(aa=np.where(twin, 1.0, spread.column(frame, "aa")))
        if frame.empty:
            raise InputError("Every row is a control arm, so there is nothing to compare.")
    return frame.sort_values(RESULT, ignore_index=True), list(steps.values())


def _group(frame: pd.DataFrame, keys: list[str]) -> pd.Series:
    return frame.groupby(keys, observed=True, sort=False, dropna=False).ngroup()


def _variants(frame: pd.DataFrame) -> pd.Series:
    """How many variants each row's experiment has."""
    return frame["variant"].cat.codes.groupby(frame["experiment"].cat.codes).transform("nunique")


def _refuse_blank_variants(rows: Rows, frame: pd.DataFrame) -> None:
    for _, row in frame[frame["variant"] == ""].head(1).iterrows():
        column = rows.their_names("variant")[row["origin"]]
        raise InputError(f"{rows.place(row)}, column {column!r}: the variant is empty. Fill it in on every row.")


def _refuse_restarts(rows: Rows, frame: pd.DataFrame) -> None:
    """With no names for the arms, a second run's control would pass for a treatment of the first run."""
    if "date" not in frame:
        return
    test, day = _group(frame, _MOMENT), frame["date"].dt.normalize()
    span = day.groupby(test).transform("max") - day.groupby(test).transform("min")
    in_sets = (test.groupby([test, day]).transform("size") > 1).groupby(test).transform("all")
    apart = (span > pd.Timedelta(days=7)) & (test.groupby(test).transform("size") > 2)
    for index, row in frame[(span > pd.Timedelta(0)) & (in_sets | apart)].head(1).iterrows():
        days = sorted({f"{each:%Y-%m-%d}" for each in day[test == test.at[index]].dropna()})
        raise UndecidedError(
            f"{rows.place(row)}: experiment {row['experiment']!r} has arms dated {' and '.join(days[:5])}, so it "
            "seems to have run more than once. Give each run its own name, or map the date as the `snapshot` "
            "if the rows are cumulative. If they are all arms of one test, write `control: {otherwise: first}`.",
            "control",
            FIRST,
        )


def _refuse_undated_snapshots(rows: Rows, frame: pd.DataFrame) -> None:
    blank = frame["snapshot"].isna()
    if blank.any():
        unclear = frame[blank & (~blank).groupby(_group(frame, RESULT)).transform("any")]
        if not unclear.empty:
            row = unclear.iloc[0]
            raise InputError(
                f"{rows.place(row)}, column {rows.their_names('snapshot')[row['origin']]!r}: the snapshot is "
                "empty, but other rows of this comparison have one, so the last cannot be told. Fill it in."
            )


def _repeated_experiments(frame: pd.DataFrame) -> pd.Series:
    """Copies among unnamed arms. Two arms can tie by chance, so only a whole repeated experiment counts."""
    same = _group(frame, [name for name in frame.columns if name not in SOURCE])
    test = _group(frame, _MOMENT)
    copies = same.groupby(same).transform("size")
    times = copies.groupby(test).transform("min")
    return (same.groupby(test).transform("nunique") > 1) & (same.groupby(same).cumcount() >= copies / times)


def _duplicates(rows: Rows, frame: pd.DataFrame) -> pd.Series:
    """Which rows repeat an earlier one. Rows that share a key and differ are refused."""
    key = _group(frame, [*RESULT, "snapshot", *(["part"] if rows.shape == "arms" and "part" in frame else [])])
    shared = frame[key.duplicated(keep=False)]
    exact = shared.drop(columns=SOURCE).duplicated()
    distinct = key.loc[shared.index[~exact]]
    if distinct.duplicated().any():
        pair = frame.loc[distinct.index[distinct == distinct[distinct.duplicated()].iloc[0]][:2]]
        field = next(name for name, cells in pair.drop(columns=SOURCE).items() if cells.nunique(False) > 1)
        first, second = pair.iloc[0], pair.iloc[1]
        what = ", ".join(f"{name} {first[name]!r}" for name in ("experiment", "variant", "metric") if rows.has(name))
        raise InputError(
            f"{rows.place(first)} and {rows.place(second).replace('Row', 'row', 1)} are both {what}, but "
            f"differ in column {rows.their_names(str(field))[second['origin']]!r}. Remove one; or, if they "
            "are different variants, metrics or snapshots, name that column under `columns`; or pick one "
            "segment with `filters.keep`."
        )
    return exact.reindex(frame.index, fill_value=False)

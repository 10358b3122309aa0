"""From the rows read to one row for each comparison and metric, counting every row that goes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.reader.layout import ARM
from abtails.reader.presets import STATSIG_TOTAL
from abtails.reader.rows import KEY, OFFLINE, SEGMENT, Rows
from abtails.reader.unnamed import CONTROL_NAMES

_TREATMENT_NAMES = ("treatment", "test", "variant", "challenger")
_SOURCE = ["row", "origin"]
_OF_THE_EXPERIMENT = ("date", "days", "noise_corr", "valid_prob", "aa", "triggered", "traffic_share")


class Step(NamedTuple):
    """Rows that went for one reason."""

    reason: str
    label: str
    rows: int


def comparisons(rows: Rows, unwanted: pd.Series, control: Sequence[str]) -> tuple[pd.DataFrame, list[Step]]:
    """Reduce `rows`, and say what went.

    `unwanted` marks rows that a filter rejects. They stay, marked in a column of that name, unless they
    are one segment among several of the same comparison. Arms come back as `control_` and `treatment_`
    columns, with the control's place in `control_row` and `control_origin`.
    """
    frame = rows.frame.assign(unwanted=unwanted)
    steps: list[Step] = []

    def drop(gone: pd.Series, reason: str, label: str) -> None:
        nonlocal frame
        if gone.any():
            steps.append(Step(reason, label, int(gone.sum())))
            frame = frame[~gone.astype(bool)]

    if "slice" in frame:
        drop(~frame["slice"].isin([STATSIG_TOTAL, ""]), "metric_slice", "Slices of a metric")
    if frame["unwanted"].any():
        segment = _group(frame, [name for name in frame.columns if name.startswith(SEGMENT)])
        several = segment.groupby(_group(frame, KEY)).transform("nunique") > 1
        drop(frame["unwanted"] & several, "other_segment", "Other segments of the same comparison")
    if frame.empty:
        raise InputError("No row is left once other segments and slices are set aside. Check `filters`.")
    if "snapshot" not in frame:
        frame["snapshot"] = 0.0
    _refuse_undated_snapshots(rows, frame)
    frame["snapshot"] = frame["snapshot"].fillna(0.0)

    arms = rows.shape == "arms"
    if arms and not rows.has("variant"):
        drop(_repeated_experiments(frame), "duplicate", "Exact duplicates")
        position = frame.groupby(["metric", "experiment", "snapshot"], observed=True).cumcount()
        frame = frame.assign(variant=position.astype(str).astype("category"))
    is_control, by_position = _controls(frame, control) if arms else (pd.Series(False, index=frame.index), 0)

    latest = frame["snapshot"] == frame["snapshot"].groupby(_group(frame, KEY)).transform("max")
    if arms and not latest.all():
        # A variant that stopped early is compared with the control as it stood then.
        moment = _group(frame, ["metric", "experiment", "snapshot"])
        latest |= is_control & latest.groupby(moment).transform("any")
    drop(~latest, "superseded", "Earlier snapshots of the same comparison")
    drop(_duplicates(rows, frame), "duplicate", "Exact duplicates")

    if arms:
        is_control = is_control.loc[frame.index]
        controls = frame[is_control]
        moment = _group(frame, ["metric", "experiment", "snapshot"])
        compared = (~is_control).groupby(moment).transform("any")
        drop(is_control & ~compared, "lone_arm", "Arms with nothing to compare them with")
        note = f" (the first arm listed, in {by_position:,} of the experiments)" if by_position else ""
        drop(is_control.loc[frame.index], "control_arm", f"Control arms{note}")
        if frame.empty:
            raise InputError("No experiment has two arms for one metric, so there is nothing to compare.")
        frame = _pair(frame, controls.set_axis(moment[is_control]).reindex(moment.loc[frame.index]))
    elif rows.shape == "effects" and not rows.stored:
        blank = _named(frame, control or CONTROL_NAMES) & (frame["effect"].fillna(0) == 0)
        drop(blank, "control_arm", "Control arms")
        if frame.empty:
            raise InputError("Every row is a control arm, so there is nothing to compare.")
    return frame.sort_values(KEY, ignore_index=True), steps


def _group(frame: pd.DataFrame, keys: list[str]) -> pd.Series:
    return frame.groupby(keys, observed=True, sort=False, dropna=False).ngroup()


def _named(frame: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    wanted = {name.casefold() for name in names}
    return frame["variant"].isin([name for name in frame["variant"].cat.categories if name.casefold() in wanted])


def _refuse_undated_snapshots(rows: Rows, frame: pd.DataFrame) -> None:
    blank = frame["snapshot"].isna()
    if blank.any():
        unclear = frame[blank & (~blank).groupby(_group(frame, KEY)).transform("any")]
        if not unclear.empty:
            row = unclear.iloc[0]
            raise InputError(
                f"{rows.place(row)}, column {rows.their_names('snapshot')[row['origin']]!r}: the snapshot is "
                "empty, but other rows of this comparison have one, so the last cannot be told. Fill it in."
            )


def _repeated_experiments(frame: pd.DataFrame) -> pd.Series:
    """Copies among unnamed arms. Two arms can tie by chance, so only a whole repeated experiment counts."""
    same = _group(frame, [name for name in frame.columns if name not in _SOURCE])
    test = _group(frame, ["metric", "experiment", "snapshot"])
    copies = same.groupby(same).transform("size")
    times = copies.groupby(test).transform("min")
    return (same.groupby(test).transform("nunique") > 1) & (same.groupby(same).cumcount() >= copies / times)


def _duplicates(rows: Rows, frame: pd.DataFrame) -> pd.Series:
    """Which rows repeat an earlier one. Rows that share a key and differ are refused."""
    key = _group(frame, [*KEY, "snapshot"])
    shared = frame[key.duplicated(keep=False)]
    exact = shared.drop(columns=_SOURCE).duplicated()
    distinct = key.loc[shared.index[~exact]]
    if distinct.duplicated().any():
        pair = frame.loc[distinct.index[distinct == distinct[distinct.duplicated()].iloc[0]][:2]]
        field = next(name for name, cells in pair.drop(columns=_SOURCE).items() if cells.nunique(False) > 1)
        first, second = pair.iloc[0], pair.iloc[1]
        what = ", ".join(f"{name} {first[name]!r}" for name in ("experiment", "variant", "metric") if rows.has(name))
        raise InputError(
            f"{rows.place(first)} and {rows.place(second).replace('Row', 'row', 1)} are both {what}, but "
            f"differ in column {rows.their_names(str(field))[second['origin']]!r}. Remove one; or, if they "
            "are different variants, metrics or snapshots, name that column under `columns`; or pick one "
            "segment with `filters.keep`."
        )
    return exact.reindex(frame.index, fill_value=False)


def _controls(frame: pd.DataFrame, names: Sequence[str]) -> tuple[pd.Series, int]:
    """Which rows are control arms, and in how many experiments only the order of the rows says so."""
    named = _named(frame, names or CONTROL_NAMES)
    if names and not named.any():
        some = list(frame["variant"].cat.categories[:10])
        raise InputError(f"`control` is {list(names)}, but no variant has such a name. The variants include {some}.")
    experiment, variant = frame["experiment"].cat.codes, frame["variant"].cat.codes
    twice = variant[named].groupby(experiment[named]).transform("nunique") > 1
    if twice.any():
        name = frame.at[twice.idxmax(), "experiment"]
        raise InputError(f"Experiment {name!r} has two arms that could be the control. Name one with `control`.")
    if names:
        return named, 0
    unnamed = ~named.groupby(experiment).transform("any")
    first = variant == variant.groupby(experiment).transform("first")
    backwards = unnamed & first & _named(frame, _TREATMENT_NAMES)
    backwards &= variant.groupby(experiment).transform("nunique") > 1
    if backwards.any():
        name, arm = frame.loc[backwards, ["experiment", "variant"]].iloc[0]
        raise InputError(
            f"Experiment {name!r} lists {arm!r} first, which would make it the control. "
            "Name the control arm with `control`."
        )
    return named | (unnamed & first), experiment[unnamed].nunique()


def _pair(treatments: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
    """Put each treatment beside its control, which lends it whatever describes the whole experiment."""
    controls = controls.set_axis(treatments.index)
    measures = [name for name in ARM if name in treatments]
    frame = treatments.rename(columns={name: f"treatment_{name}" for name in measures})
    for name in (*measures, *_SOURCE):
        frame[f"control_{name}"] = controls[name]
    for name in treatments.columns:
        if name in _OF_THE_EXPERIMENT or name.startswith(OFFLINE):
            frame[name] = frame[name].fillna(controls[name])
        elif name in ("area", "idea"):
            frame[name] = frame[name].mask(frame[name] == "", controls[name].fillna(""))
    if "planned_share" in frame:
        frame["planned_share"] /= frame["planned_share"] + controls["planned_share"]
    frame["unwanted"] |= np.equal(controls["unwanted"].to_numpy(dtype=float, na_value=0), 1)
    return frame

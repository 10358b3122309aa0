"""The table that every chapter works from, with the filter or the check that left out each row."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches

import numpy as np
import pandas as pd

from abtails.audit.split import check_splits
from abtails.audit.yardstick import (
    Yardstick,
    against,
    day_numbers,
    measure,
    odd_errors,
    plausible_days,
    proven_size,
    refuse_other_units,
    spelt_as,
)
from abtails.errors import InputError
from abtails.form import Table
from abtails.history.arms import called
from abtails.history.control import Choice
from abtails.history.effects import FAULTS, estimate
from abtails.history.layout import OFFLINE, SEGMENT, Shape
from abtails.history.ramps import THRESHOLD
from abtails.history.reduce import Step, comparisons
from abtails.history.rows import Rows
from abtails.history.sheet import words_of

Verdict = tuple[str, str, pd.Series]
"""A reason, its label in plain words, and the rows that it rejects."""


@dataclass(frozen=True)
class Filters:
    """Conditions on a comparison. `None`, `False` and empty collections set no condition."""

    exclude_dates: Sequence[tuple[date, date]]
    since: date | None
    until: date | None
    keep: Mapping[str, Sequence[str]]
    drop: Mapping[str, Sequence[str]]
    drop_triggered: bool
    min_traffic_share: float | None
    single_treatment: bool
    min_days: float | None
    max_days: float | None
    min_users: float | None
    required_metrics: Sequence[str]


def unwanted_segments(rows: pd.DataFrame, filters: Filters, *, partial: bool) -> pd.Series:
    """The rows that `keep` and `drop` reject."""
    unwanted = pd.Series(False, index=rows.index)
    for key, conditions in (("keep", filters.keep), ("drop", filters.drop)):
        for column, values in conditions.items():
            if SEGMENT + column in rows:
                cells = rows[SEGMENT + column]
                if not partial:
                    require_known(f"filters.{key}.{column}", values, list(cells.unique()))
                unwanted |= cells.isin(values) == (key == "drop")
    return unwanted


def require_known(key: str, names: Collection[str], known: Collection[str]) -> None:
    """Refuse a name that the data does not hold, since a misspelling would silently do nothing."""
    for name in names:
        if name not in known:
            near = get_close_matches(name, list(known)[:10_000], n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"It has {sorted(known)[:20]}."
            raise InputError(f"`{key}` names {name!r}, which is not in the data. {hint}")


def apply_filters(table: pd.DataFrame, filters: Filters, *, partial: bool) -> Iterator[Verdict]:
    """Judge each comparison. An unknown value fails a bound, but lies in no excluded range of dates."""

    def known(column: str, key: str) -> bool:
        if table[column].notna().any():
            return True
        if partial:
            return False
        raise InputError(f"`{key}` needs the column `{column}`, which the data lacks. Map it under `columns`.")

    day = table["date"].dt.normalize()
    if filters.exclude_dates and known("date", "exclude_dates"):
        inside = pd.Series(False, index=table.index)
        for first, last in filters.exclude_dates:
            inside |= day.between(pd.Timestamp(first), pd.Timestamp(last))
        yield "excluded_dates", "In an excluded range of dates", inside
    if filters.since and known("date", "filters.since"):
        yield "too_early", f"Dated before {filters.since}, or undated", ~(day >= pd.Timestamp(filters.since))
    if filters.until and known("date", "filters.until"):
        yield "too_late", f"Dated after {filters.until}, or undated", ~(day <= pd.Timestamp(filters.until))
    yield "column_filter", "Outside the chosen segment", table["unwanted"]
    if filters.drop_triggered and known("triggered", "filters.drop_triggered"):
        yield "triggered", "Analysed only on triggered users", table["triggered"] == 1
    if (share := filters.min_traffic_share) and known("traffic_share", "filters.min_traffic_share"):
        yield (
            "partial_traffic",
            f"Not known to cover {share:.0%} of traffic",
            ~(table["traffic_share"] >= share),
        )
    if filters.single_treatment:
        treatments = table["variant"].cat.codes.mask(table["aa"])
        variants = treatments.groupby(table["experiment"].cat.codes).transform("nunique")
        yield "several_treatments", "One of several treatments", (variants > 1) & ~table["aa"]
    if (days := filters.min_days) and known("days", "filters.min_days"):
        yield "too_short", f"Ran under {days:g} days, or for an unknown time", ~(table["days"] >= days)
    if (days := filters.max_days) and known("days", "filters.max_days"):
        yield "too_long", f"Ran over {days:g} days, or for an unknown time", ~(table["days"] <= days)
    if (users := filters.min_users) and known("n", "filters.min_users"):
        yield "too_small", f"Under {users:,.0f} users, or an unknown number", ~(table["n"] >= users)


def lacking_metrics(table: pd.DataFrame, usable: pd.Series, metrics: Collection[str]) -> pd.Series:
    """The rows of comparisons that have no usable result for one of `metrics`."""
    present = usable & table["metric"].isin(list(metrics))
    comparison = table.groupby(["experiment", "variant"], observed=True).ngroup()
    return present.groupby(comparison).transform("sum") < len(metrics)


_TEXTS = ["experiment", "variant", "metric", "area", "idea"]
COLUMNS = [
    *_TEXTS,
    *(
        "effect",
        "se",
        "sign",
        "date",
        "days",
        "n",
        "control_share",
        "noise_corr",
        "valid_prob",
        "shipped",
        "aa",
        "holdback",
    ),
    *(f"{arm}_{name}" for name in ("n", "mean", "variance") for arm in ("control", "treatment")),
    "excluded_by",
    "running",
    "outlier",
    "blank",
]
_OPTIONAL_NUMBERS = [
    "days",
    "noise_corr",
    "valid_prob",
    "shipped",
    "aa",
    "planned_share",
    "triggered",
    "traffic_share",
    "higher_is_better",
    "running",
]


@dataclass(frozen=True)
class History:
    """A team's experiments, read and screened."""

    table: Table
    """One row for each comparison and metric, sorted by metric, experiment and variant.

    It has `COLUMNS`, and `offline:NAME` for each offline score. `effect` is multiplied by `sign`, so that
    positive is good; the arms' means and `noise_corr` are not. `excluded_by` is "" for a row in use.
    `holdback` marks every row of a holdback, even one that is left out for a fault. `running` marks a test
    that has not finished, and `outlier` a result far beyond the rest of its metric's. `blank` marks a row that
    gives no result at all, as for a goal that is not in yet.
    """
    shape: Shape
    """The shape of the input."""
    percent: bool
    """Whether the effects are known to be percent lifts."""
    lift_declared: bool
    """Whether the effects were computed from arms, or the user said what they are."""
    rows_read: int
    """The rows of input. With side-by-side metrics, a row counts once for each metric."""
    funnel: Table
    """`reason`, `label`, `rows` and `remaining`: `read`, then each reason that took rows, then `used`."""
    split: Table
    """Each experiment's sample-ratio check: `experiment`, `date`, `ratio`, `p_value`, `status`."""
    bad_values: Table
    """`row`, `column`, `problem` and `file` for each value that could not be used."""
    isolated_dates: Table
    """The `experiment` and `date` of those dated far from all the others, which count as undated."""
    yardstick: Yardstick
    """What every row was measured against."""


def screen(
    rows: Rows,
    *,
    control: Choice,
    effect_scale: str,
    effects_are: str | None,
    holdbacks: Collection[str],
    lower_is_better: Sequence[str],
    split_check: str,
    units_check: bool,
    filters: Filters,
    partial: bool,
    yardstick: Yardstick | None,
) -> History:
    """Compute the effects, and give each comparison the first reason, if any, to leave it out.

    Rows are measured against the `yardstick` of an earlier history, or else against their own.
    A run's own experiments.csv is already converted, signed and screened, so it is taken as it stands.
    """
    rows = _respelt(rows, yardstick) if yardstick else rows
    frame, steps = comparisons(rows, unwanted_segments(rows.frame, filters, partial=partial), control)
    effects = estimate(rows, frame, scale=effect_scale, effects_are=None if rows.stored else effects_are)
    table = _complete(frame, effects.columns)
    metrics = list(table["metric"].unique())
    table["holdback"] = _holdbacks(table, holdbacks, lenient=partial or rows.stored)
    table["shipped"] = _launches(table)
    if rows.stored:
        verdicts = _earlier_verdicts(table)
        table["sign"] = 1
        table["aa"] |= table["excluded_by"].isin(["aa_test"])
        table["holdback"] |= table["experiment"].isin(table.loc[table["excluded_by"] == "holdback", "experiment"])
    else:
        if not partial:
            require_known("lower_is_better", lower_is_better, metrics)
            require_known("filters.required_metrics", filters.required_metrics, metrics)
        verdicts = [
            (reason, label, rejected if reason == "column_filter" else rejected & ~table["holdback"])
            for reason, label, rejected in apply_filters(table, filters, partial=partial)
        ]
        # A weekly file has no say in a metric's direction.
        falling = [] if yardstick else list(table.loc[table["higher_is_better"] == 0, "metric"].unique())
        table["sign"] = np.where(table["metric"].isin([*lower_is_better, *falling]), -1, 1)
        # Where the arm that was held back is the one compared, the launches' effect is the opposite of its own.
        table.loc[table["holdback"] & called(table["variant"], "hold ?(?:back|out)(?: group)?"), "effect"] *= -1
    table["effect"] *= table["sign"]

    wanted = _unrejected(verdicts, table)
    days = (yardstick.earliest, math.inf) if yardstick else plausible_days(table.loc[wanted, "date"])
    isolated = table[wanted & table["date"].notna() & ~day_numbers(table["date"]).between(*days)]
    table.loc[isolated.index, "date"] = pd.NaT

    split, usual_splits = check_splits(
        table, "none" if rows.stored else split_check, yardstick.splits if yardstick else None
    )
    failed = table["experiment"].isin(split.loc[split["status"] == "failed", "experiment"])
    verdicts.append(
        ("split_mismatch", f"Users not split as planned (p < {THRESHOLD}), by a fault or a ramp-up", failed)
    )
    verdicts += [(fault, label, table["fault"] == fault) for fault, label in FAULTS.items()]

    usable = _unrejected(verdicts, table)
    table["size"] = proven_size(table, lifts=yardstick.lifts if yardstick else effects.percent)
    areas = sorted(set(table["area"].unique()) - {""})
    used = yardstick or Yardstick(measure(table[usable]), areas, usual_splits, effects.percent, rows.rates_are, days[0])
    fit = against(used, table, own=yardstick is None)
    if rows.rates_are is None:  # Each rate has its percent sign.
        fit["rate"] = np.nan
    unusual = usable & fit[["error", "rate"]].notna().any(axis=1) & (units_check and not rows.stored)
    if unusual.any():
        # A lift that is computed from arms has no units, so only a rate can be in the wrong ones.
        in_users_units = rows.shape == "effects" or effect_scale == "difference"
        for what in ("rate", "error") if in_users_units else ("rate",):
            refuse_other_units(rows, table, fit.loc[usable, what], what, weekly=yardstick is not None)
    verdicts.append(
        ("unusual_error", "An error far from the usual one for its metric, perhaps in other units", unusual)
    )

    if not rows.stored and (required := set(filters.required_metrics) & set(used.metrics if yardstick else metrics)):
        lacking = lacking_metrics(table, (table["fault"] == "") & ~unusual, required) & ~table["holdback"]
        verdicts.append(("missing_metric", "No usable result on a required metric", lacking))
    verdicts += [("aa_test", "A/A tests", table["aa"]), ("holdback", "Holdbacks", table["holdback"])]
    table["excluded_by"], exclusions = _first_reasons(verdicts, len(table))
    table["outlier"] = fit["outlier"] & (table["excluded_by"] == "")

    offline = sorted(name for name in table.columns if name.startswith(OFFLINE))
    stray_dates = rows.cells(isolated, "is far from all the other dates, and is taken as unknown", "date")
    bad_values = [effects.bad_values, odd_errors(rows, table[unusual]), stray_dates]
    return History(
        table=table[COLUMNS + offline].astype(dict.fromkeys([*_TEXTS, "excluded_by"], str)),
        shape=rows.shape,
        percent=effects.percent,
        lift_declared=effects.declared or rows.stored,
        rows_read=len(rows.frame),
        funnel=_funnel(rows, steps + exclusions),
        split=split,
        bad_values=pd.concat(bad_values).sort_values(["file", "row", "column"], ignore_index=True),
        isolated_dates=isolated[["experiment", "date"]].astype({"experiment": str}).drop_duplicates(ignore_index=True),
        yardstick=used,
    )


def _respelt(rows: Rows, yardstick: Yardstick) -> Rows:
    """With metrics and areas spelt as the history spells them."""
    known = {"metric": list(yardstick.metrics), "area": yardstick.areas}
    respelt = {field: spelt_as(rows.frame[field], names) for field, names in known.items() if field in rows.frame}
    return replace(rows, frame=rows.frame.assign(**respelt))


def _earlier_verdicts(table: pd.DataFrame) -> list[Verdict]:
    earlier = table["excluded_by"]
    reasons = sorted(set(earlier.unique()) - {""})
    return [
        (reason, f"Left out by the earlier run: {reason.replace('_', ' ')}", earlier == reason) for reason in reasons
    ]


def _unrejected(verdicts: Iterable[Verdict], table: pd.DataFrame) -> pd.Series:
    kept = pd.Series(True, table.index)
    for _, _, rejected in verdicts:
        kept &= ~rejected.to_numpy(dtype=bool)
    return kept


def says_holdback(experiment: str) -> bool:
    """Whether an experiment's name says that it measures many launches together."""
    return bool(re.search(r"(?:\bhold |hold)(?:back|out)s?\b", words_of(experiment)))


def _holdbacks(table: pd.DataFrame, named: Collection[str], *, lenient: bool) -> pd.Series:
    experiments = pd.Series(table["experiment"].cat.categories)
    if not lenient:
        require_known("holdbacks", named, list(experiments))
    likely = experiments[experiments.str.contains("hold", case=False)]
    return table["experiment"].isin([*named, *filter(says_holdback, likely)])


def _launches(table: pd.DataFrame) -> pd.Series:
    """A column that says yes, and never no, means no by a blank. Nor has a holdback or a running test launched."""
    shipped = table["shipped"].mask(table["holdback"] | table["running"])
    if (shipped == 1).any() and not (shipped == 0).any():
        shipped = shipped.fillna(0.0)
    return shipped.mask(table["running"]).mask(table["holdback"], 0.0)


def _complete(frame: pd.DataFrame, estimates: pd.DataFrame) -> pd.DataFrame:
    """The comparisons with their estimates, and with every optional column."""
    blanks = {"area": "", "idea": "", "date": np.datetime64("NaT", "us")} | dict.fromkeys(_OPTIONAL_NUMBERS, np.nan)
    table = pd.concat([frame.drop(columns=estimates.columns, errors="ignore"), estimates], axis=1)
    for name, blank in blanks.items():
        if name not in table:
            table[name] = np.full(len(table), blank)
    return table.assign(
        aa=table["aa"] == 1,
        running=table["running"] == 1,
        blank=table["blank"] == 1,
        date=table["date"].astype("datetime64[us]"),
    )


def _first_reasons(verdicts: Iterable[Verdict], size: int) -> tuple[np.ndarray, list[Step]]:
    reasons = np.full(size, "", dtype=object)
    free = np.ones(size, dtype=bool)
    steps = []
    for reason, label, rejected in verdicts:
        taken = free & rejected.to_numpy(dtype=bool)
        if taken.any():
            reasons[taken] = reason
            free &= ~taken
            steps.append(Step(reason, label, int(taken.sum())))
    return reasons, steps


def _funnel(rows: Rows, steps: Sequence[Step]) -> pd.DataFrame:
    side_by_side = len(rows.origins) > len({origin.file for origin in rows.origins})
    remaining = len(rows.frame)
    lines = [("read", "Rows read, once for each metric" if side_by_side else "Rows read", remaining, remaining)]
    for step in steps:
        remaining -= step.rows
        lines.append((*step, remaining))
    lines.append(("used", "Comparisons used, over all metrics", remaining, remaining))
    return pd.DataFrame(lines, columns=["reason", "label", "rows", "remaining"])

"""The table that every chapter works from, with the reason for each row that is left out."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from abtails.audit.filters import (
    Filters,
    Verdict,
    apply_filters,
    lacking_metrics,
    require_known,
    unwanted_segments,
)
from abtails.audit.split import THRESHOLD, check_splits
from abtails.form import Table
from abtails.reader.arms import called
from abtails.reader.control import Choice
from abtails.reader.effects import FAULTS, estimate
from abtails.reader.header import words_of
from abtails.reader.layout import Shape
from abtails.reader.reduce import Step, comparisons
from abtails.reader.rows import OFFLINE, Rows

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
]


@dataclass(frozen=True)
class History:
    """A team's experiments, read and screened."""

    table: Table
    """One row for each comparison and metric, sorted by metric, experiment and variant.

    It has `COLUMNS`, and `offline:NAME` for each offline score. `effect` is multiplied by `sign`, so that
    positive is good; the arms' means and `noise_corr` are not. `excluded_by` is "" for a row in use.
    `holdback` marks every row of a holdback, even one that is left out for a fault.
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


def screen(
    rows: Rows,
    *,
    control: Choice,
    effect_scale: str,
    effects_are: str | None,
    holdbacks: Collection[str],
    lower_is_better: Sequence[str],
    split_check: str,
    filters: Filters,
    partial: bool,
) -> History:
    """Compute the effects, and give each comparison the first reason, if any, to leave it out.

    A run's own experiments.csv is already converted, signed and screened, so it is taken as it stands.
    """
    frame, steps = comparisons(rows, unwanted_segments(rows.frame, filters, partial=partial), control)
    effects = estimate(
        rows,
        frame,
        scale=effect_scale,
        effects_are=None if rows.stored else effects_are,
    )
    table = _complete(frame, effects.columns)
    metrics = list(table["metric"].unique())
    table["holdback"] = _holdbacks(table, holdbacks, lenient=partial or rows.stored)
    table["shipped"] = _launches(table)
    split = check_splits(table, "none" if rows.stored else split_check)
    broken = [(fault, label, table["fault"] == fault) for fault, label in FAULTS.items()]

    verdicts: list[Verdict]
    if rows.stored:
        earlier = table["excluded_by"]
        reasons = sorted(set(earlier.unique()) - {""})
        verdicts = [(r, f"Left out by the earlier run: {r.replace('_', ' ')}", earlier == r) for r in reasons]
        verdicts += broken
        table["sign"] = 1
        table["aa"] |= earlier.isin(["aa_test"])
        table["holdback"] |= table["experiment"].isin(table.loc[earlier == "holdback", "experiment"])
    else:
        if not partial:
            require_known("lower_is_better", lower_is_better, metrics)
            require_known("filters.required_metrics", filters.required_metrics, metrics)
        failed = table["experiment"].isin(split.loc[split["status"] == "failed", "experiment"])
        verdicts = [
            *(
                (reason, label, rejected if reason == "column_filter" else rejected & ~table["holdback"])
                for reason, label, rejected in apply_filters(table, filters, partial=partial)
            ),
            ("split_mismatch", f"Users not split as planned (p < {THRESHOLD})", failed),
            *broken,
        ]
        if required := set(filters.required_metrics) & set(metrics):
            lacking = lacking_metrics(table, table["fault"] == "", required) & ~table["holdback"]
            verdicts.append(("missing_metric", "No usable result on a required metric", lacking))
        falling = table.loc[table["higher_is_better"] == 0, "metric"].unique()
        table["sign"] = np.where(table["metric"].isin([*lower_is_better, *falling]), -1, 1)
        # Where the arm that was held back is the one compared, the launches' effect is the opposite of its own.
        table.loc[table["holdback"] & called(table["variant"], "hold ?(?:back|out)(?: group)?"), "effect"] *= -1
    verdicts += [("aa_test", "A/A tests", table["aa"]), ("holdback", "Holdbacks", table["holdback"])]

    table["effect"] *= table["sign"]
    table["excluded_by"], exclusions = _first_reasons(verdicts, len(table))
    offline = sorted(name for name in table.columns if name.startswith(OFFLINE))
    return History(
        table=table[COLUMNS + offline].astype(dict.fromkeys([*_TEXTS, "excluded_by"], str)),
        shape=rows.shape,
        percent=effects.percent,
        lift_declared=effects.declared or rows.stored,
        rows_read=len(rows.frame),
        funnel=_funnel(rows, steps + exclusions),
        split=split,
        bad_values=effects.bad_values,
    )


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
    """A column that says yes, and never no, means no by a blank. A holdback is never a launch."""
    shipped = table["shipped"].mask(table["holdback"])
    if (shipped == 1).any() and not (shipped == 0).any():
        shipped = shipped.fillna(0.0)
    return shipped.mask(table["holdback"], 0.0)


def _complete(frame: pd.DataFrame, estimates: pd.DataFrame) -> pd.DataFrame:
    """The comparisons with their estimates, and with every optional column."""
    blanks = {"area": "", "idea": "", "date": np.datetime64("NaT", "us")} | dict.fromkeys(_OPTIONAL_NUMBERS, np.nan)
    table = pd.concat([frame.drop(columns=estimates.columns, errors="ignore"), estimates], axis=1)
    for name, blank in blanks.items():
        if name not in table:
            table[name] = np.full(len(table), blank)
    return table.assign(aa=table["aa"] == 1, date=table["date"].astype("datetime64[us]"))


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

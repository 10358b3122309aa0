"""The table that every chapter works from, with the filter or the check that left out each row."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from abtails.arrays import Table, day_numbers
from abtails.data.audit.split import check_splits
from abtails.data.audit.yardstick import (
    Yardstick,
    against,
    is_too_precise,
    measure,
    plausible_days,
    proven_size,
    refuse_other_units,
)
from abtails.data.read.effects import FAULTS
from abtails.data.read.frames import within
from abtails.data.read.layout import OFFLINE, RESULT, Shape
from abtails.data.read.names import called, require_known
from abtails.data.read.ramps import SPLIT_LEVEL
from abtails.data.read.reduce import Step
from abtails.data.read.results import Results
from abtails.data.read.rows import Rows
from abtails.data.read.spread import ARM_SPREADS, ERRORS
from abtails.errors import InputError
from abtails.estimators.display import Displayed
from abtails.parameters.columns import TAG
from abtails.parameters.data import DataParameters, FilterParameters

HELD_BACK_ARM = r"(?!.*\b(?:no|non|not|without|outside)\b)(?:.* )?(?:hold|held) ?(?:back|out)s?(?: .*)?"
"""The name of an arm whose users went without the launches."""
_TEXTS = ["experiment", "variant", "metric", "area", "idea", "test_type", "primary_metric"]
COLUMNS = [
    *_TEXTS, "effect", "se", "sign", "date", "days", "n", "control_share", "noise_corr", "valid_prob", "shipped", "aa",
    "holdback", "control_n", "treatment_n", "control_mean", "treatment_mean", "control_variance", "treatment_variance",
    "excluded_by", "running", "outlier", "blank", "reach", "traffic_share", "triggered", "planned_days",
    "rolled_back", "unusual",
]  # fmt: skip


@dataclass(frozen=True, repr=False)
class History(Displayed):
    """A team's experiments, read and screened."""

    table: Table
    """One row for each comparison and metric, sorted by metric, experiment and variant.

    It has `COLUMNS`, `offline:NAME` for each offline score and `tag:NAME` for each tag. `effect` is multiplied by
    `sign`, so that positive is good; the arms' means and `noise_corr` are not.
    `excluded_by` is "" for a row in use.
    `holdback` marks every row of a holdback, even one that is left out for a fault. `running` marks a test
    that has not finished, and `outlier` a result far beyond the rest of its metric's. `blank` marks a row that
    gives no result at all, as for a goal that is not in yet. `reach` is blank where neither the data nor the
    parameters give it. A launch that was later taken back is `rolled_back`, and is not `shipped`. `unusual` marks a
    result that is in use, though its error or its rate is far from the usual one for its metric.
    """
    looks: Table
    """For the results in use that have snapshots, each one's `experiment`, `variant`, `metric`, `days`, signed
    `effect`, `se` and `n`, in order, up to and with the last."""
    shape: Shape
    """The shape of the input."""
    percent: bool
    """Whether the effects are known to be percent lifts."""
    lift_declared: bool
    """Whether the effects were computed from arms, or the user said what they are."""
    units_known: bool
    """Whether a size of effect, such as a guardrail's tolerance, can be set against them."""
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


class _Exclusions:
    """The first reason, if any, to leave out each row, and how many rows each reason took."""

    def __init__(self, size: int) -> None:
        self.reasons = np.full(size, "", dtype=object)
        self.kept = np.ones(size, dtype=bool)
        self.steps: list[Step] = []

    def add(self, reason: str, label: str, rejected: pd.Series) -> None:
        taken = self.kept & rejected.to_numpy(dtype=bool)
        if taken.any():
            self.reasons[taken] = reason
            self.kept = self.kept & ~taken
            self.steps.append(Step(reason, label, int(taken.sum())))


def screen(results: Results, settings: DataParameters, earlier: Yardstick | None = None) -> History:
    """Give each result its sign, and the first reason, if any, to leave it out.

    Results are measured against the yardstick of an `earlier` history, or else against their own.
    A run's own experiments.csv is already signed and screened, so it is taken as it stands.
    """
    rows, table = results.rows, results.table.copy(deep=False)
    excluded = _Exclusions(len(table))
    table["holdback"] = _holdbacks(table, settings.holdbacks, lenient=results.partial or rows.stored)
    table["rolled_back"] = (table["rolled_back"] == 1) & ~table["holdback"] & ~table["aa"]
    table["shipped"] = _launches(table, blank_is_unknown=rows.stored or settings.preset == "growthbook_api")
    table["reach"] = table["reach"].fillna(_stated_reach(table, settings.reach, lenient=results.partial))
    if rows.stored:
        _keep_earlier_screening(table, excluded)
    else:
        _apply_filters(table, excluded, settings, results)
        _orient(table, settings, known=earlier.metrics if earlier else ())

    days = (earlier.earliest, math.inf) if earlier else plausible_days(table.loc[excluded.kept, "date"])
    isolated = table[excluded.kept & table["date"].notna() & ~day_numbers(table["date"]).between(*days)]
    table["date"] = table["date"].mask(table.index.isin(isolated.index))

    split_check = "none" if rows.stored else settings.split_check
    split, usual_splits = check_splits(table, split_check, earlier.splits if earlier else None)
    _exclude_broken(table, excluded, split)

    table["size"] = proven_size(table, lifts=earlier.lifts if earlier else results.percent)
    yardstick = earlier or Yardstick(
        metrics=measure(table[excluded.kept]),
        areas=sorted(set(table["area"].unique()) - {""}),
        splits=usual_splits,
        lifts=results.percent,
        rates_are=rows.rates_are,
        earliest=days[0],
    )
    misfit = against(yardstick, table, own=earlier is None)
    unusual = _check_units(table, misfit[excluded.kept], rows, settings, weekly=earlier is not None)
    # One weekly result in other units would decide a launch, and too few stand beside it to show its units.
    wrong = unusual if earlier else unusual & is_too_precise(table, misfit["error"])
    excluded.add("unusual_error", "An error far from the usual one for its metric, perhaps in other units", wrong)

    if not rows.stored:
        known = earlier.metrics if earlier else table["metric"].unique()
        lacking = _lacking_metrics(table, wrong, set(settings.filters.required_metrics) & set(known))
        excluded.add("missing_metric", "No usable result on a required metric", lacking)
    excluded.add("aa_test", "A/A tests", table["aa"])
    excluded.add("holdback", "Holdbacks", table["holdback"])
    table["excluded_by"] = excluded.reasons
    table["outlier"] = misfit["outlier"] & excluded.kept
    table["unusual"] = unusual & excluded.kept

    declared = rows.shape != "effects" or rows.stored or settings.effect_kind is not None
    extra = sorted(name for name in table.columns if name.startswith((OFFLINE, TAG)))
    return History(
        table=table.reindex(columns=COLUMNS + extra).astype(dict.fromkeys([*_TEXTS, "excluded_by"], str)),
        looks=_looks(results.looks, table),
        shape=rows.shape,
        percent=results.percent,
        lift_declared=declared,
        units_known=declared or results.percent or settings.effect_scale == "difference",
        rows_read=len(rows.frame),
        funnel=_funnel(rows, results.dropped + excluded.steps),
        split=split,
        bad_values=_bad_values(results, table[wrong], isolated),
        isolated_dates=isolated[["experiment", "date"]].astype({"experiment": str}).drop_duplicates(ignore_index=True),
        yardstick=yardstick,
    )


def _looks(looks: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    looks = looks.join(table.loc[table["excluded_by"] == "", [*RESULT, "sign"]], on="result", how="inner")
    signed = looks.assign(effect=looks["effect"] * looks["sign"]).drop(columns=["result", "sign"])
    return signed.astype(dict.fromkeys(RESULT, str)).reset_index(drop=True)


def _holdbacks(table: pd.DataFrame, named: Collection[str], *, lenient: bool) -> pd.Series:
    """The experiments that are `named`, or whose own name says that they measure many launches together."""
    experiments = pd.Series(table["experiment"].cat.categories)
    if named and not lenient:
        require_known("holdbacks", named, list(experiments))
    likely = experiments[experiments.str.contains("hold", case=False)]
    by_name = likely[called(likely, r".*(?:\bhold |hold)(?:back|out)s?\b.*")]
    return table["experiment"].isin([*named, *by_name])


def _launches(table: pd.DataFrame, *, blank_is_unknown: bool) -> pd.Series:
    """A column that says yes, and never no, means no by a blank. Nor has a holdback or a running test launched."""
    shipped = table["shipped"].mask(table["holdback"] | table["running"])
    marks = shipped[~table["aa"] & ~table["rolled_back"]]
    if (marks == 1).any() and not (marks == 0).any() and not blank_is_unknown:
        shipped = shipped.fillna(0.0)
    return shipped.mask(table["running"]).mask(table["holdback"] | table["rolled_back"], 0.0)


def _stated_reach(table: pd.DataFrame, reach: float | str | dict[str, float] | None, *, lenient: bool) -> pd.Series:
    """What the parameter `reach` says of each row. It yields to any row of the experiment that has its own."""
    if isinstance(reach, dict):
        if not lenient:
            require_known("reach", reach, sorted(set(table["area"].unique()) - {""}))
        stated = table["area"].astype(object).map(reach).astype(float)
    elif isinstance(reach, str):
        if not lenient and table["traffic_share"].isna().all():
            raise InputError("`reach: traffic_share` needs a column `traffic_share`, which the data lacks.")
        stated = table["traffic_share"].where(table["traffic_share"] > 0)
    else:
        stated = pd.Series(reach, table.index, dtype=float)
    return within(table["reach"], "median", table["experiment"]).fillna(stated)


def _keep_earlier_screening(table: pd.DataFrame, excluded: _Exclusions) -> None:
    reasons = table["excluded_by"]
    for reason in sorted(set(reasons.unique()) - {""}):
        excluded.add(reason, f"Left out by the earlier run: {reason.replace('_', ' ')}", reasons == reason)
    holdbacks = table.loc[reasons == "holdback", "experiment"]
    table["holdback"] = table["holdback"] | table["experiment"].isin(holdbacks)
    table["aa"] = table["aa"] | reasons.isin(["aa_test"])
    table["sign"] = 1


def _apply_filters(table: pd.DataFrame, excluded: _Exclusions, settings: DataParameters, results: Results) -> None:
    """A holdback is exempt from all but the choice of segment."""
    filters = settings.filters.resolved(has_triggered=results.rows.has("triggered"))
    if not results.partial:
        metrics = list(table["metric"].unique())
        require_known("lower_is_better", settings.lower_is_better, metrics)
        require_known("filters.required_metrics", filters.required_metrics, metrics)
    for reason, label, rejected in _filters(table, filters, settings.exclude_dates, results.partial):
        excluded.add(reason, label, rejected if reason == "column_filter" else rejected & ~table["holdback"])


def _filters(
    table: pd.DataFrame, filters: FilterParameters, exclude_dates: list[tuple[date, date]], partial: bool
) -> Iterator[tuple[str, str, pd.Series]]:
    """Each filter's reason and label, and the rows that it rejects.

    An unknown value fails a bound, but lies in no excluded range of dates.
    """

    def known(column: str, key: str) -> bool:
        if table[column].notna().any():
            return True
        if partial:
            return False
        raise InputError(f"`{key}` needs the column `{column}`, which the data lacks. Map it under `columns`.")

    day = table["date"].dt.normalize()
    if exclude_dates and known("date", "exclude_dates"):
        inside = pd.Series(False, index=table.index)
        for first, last in exclude_dates:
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
        yield ("partial_traffic", f"Not known to cover {share:.0%} of traffic", ~(table["traffic_share"] >= share))
    if filters.single_treatment:
        treatments = table["variant"].cat.codes.mask(table["aa"])
        variants = within(treatments, "nunique", table["experiment"].cat.codes)
        yield "several_treatments", "One of several treatments", (variants > 1) & ~table["aa"]
    if (days := filters.min_days) and known("days", "filters.min_days"):
        yield "too_short", f"Ran under {days:g} days, or for an unknown time", ~(table["days"] >= days)
    if (days := filters.max_days) and known("days", "filters.max_days"):
        yield "too_long", f"Ran over {days:g} days, or for an unknown time", ~(table["days"] <= days)
    if (users := filters.min_users) and known("n", "filters.min_users"):
        yield "too_small", f"Under {users:,.0f} users, or an unknown number", ~(table["n"] >= users)


def _orient(table: pd.DataFrame, settings: DataParameters, *, known: Collection[str]) -> None:
    """Make positive effects good. A weekly file has no say in the direction of a metric that is already `known`."""
    falling = set(table.loc[table["higher_is_better"] == 0, "metric"]) - set(known)
    table["sign"] = np.where(table["metric"].isin([*settings.lower_is_better, *falling]), -1, 1)
    # Where the variant is the arm that was held back, it is really the control, so the two change places.
    swapped = table["holdback"] & called(table["variant"], HELD_BACK_ARM)
    for name, scope in settings.holdbacks.items():
        if scope.held_back:
            swapped = swapped.mask(table["experiment"] == name, scope.held_back == "variant")
    table["effect"] = table["effect"].mask(swapped, -table["effect"]) * table["sign"]
    table["control_share"] = table["control_share"].mask(swapped, 1 - table["control_share"])


def _exclude_broken(table: pd.DataFrame, excluded: _Exclusions, split: pd.DataFrame) -> None:
    failed = table["experiment"].isin(split.loc[split["status"] == "failed", "experiment"])
    excluded.add("split_mismatch", f"Users not split as planned (p < {SPLIT_LEVEL}), by a fault or a ramp-up", failed)
    for fault, label in FAULTS.items():
        excluded.add(fault, label, table["fault"] == fault)


def _check_units(
    table: pd.DataFrame, misfit: pd.DataFrame, rows: Rows, settings: DataParameters, *, weekly: bool
) -> pd.Series:
    """The rows with an unusual error or rate, given the `misfit` of those in use. A change of units is refused."""
    if rows.stored or not settings.units_check:
        return pd.Series(False, table.index)
    if rows.rates_are is None:  # Each rate has its percent sign.
        misfit = misfit.assign(rate=np.nan)
    refuse_other_units(rows, table, misfit["rate"], "rate", weekly=weekly)
    # A lift that is computed from arms has no units, so only a rate can be in the wrong ones.
    if rows.shape == "effects" or settings.effect_scale == "difference":
        refuse_other_units(rows, table, misfit["error"], "error", weekly=weekly)
    unusual = misfit["error"].notna() | misfit["rate"].notna()
    return unusual.reindex(table.index, fill_value=False)


def _lacking_metrics(table: pd.DataFrame, wrong: pd.Series, required: Collection[str]) -> pd.Series:
    """The rows of comparisons, other than holdbacks, that have no usable result on a `required` metric."""
    if not required:
        return pd.Series(False, table.index)
    present = (table["fault"] == "") & ~wrong & table["metric"].isin(list(required))
    count = within(present, "sum", table["experiment"], table["variant"])
    return (count < len(required)) & ~table["holdback"]


def _bad_values(results: Results, unusual: pd.DataFrame, isolated: pd.DataFrame) -> pd.DataFrame:
    """The cells that could not be read, and those of `unusual` errors and `isolated` dates."""
    rows = results.rows
    spreads = [side + name for side in ("", "treatment_") for name in (*ARM_SPREADS, "rate", "successes")]
    blamed = ERRORS if rows.shape == "effects" else spreads
    errors = rows.cells(unusual, "gives an error far from the usual one for this metric", *blamed)
    dates = rows.cells(isolated, "is far from all the other dates, and is taken as unknown", "date")
    return pd.concat([results.bad_values, errors, dates]).sort_values(["file", "row", "column"], ignore_index=True)


def _funnel(rows: Rows, steps: Sequence[Step]) -> pd.DataFrame:
    side_by_side = len(rows.origins) > len({origin.file for origin in rows.origins})
    remaining = len(rows.frame)
    lines = [("read", "Rows read, once for each metric" if side_by_side else "Rows read", remaining, remaining)]
    for step in steps:
        remaining -= step.rows
        lines.append((*step, remaining))
    lines.append(("used", "Comparisons used, over all metrics", remaining, remaining))
    return pd.DataFrame(lines, columns=["reason", "label", "rows", "remaining"])

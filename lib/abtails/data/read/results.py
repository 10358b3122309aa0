"""The way into this package: from files and settings to one table of results, which nothing here judges."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.data.platforms.presets import adapt
from abtails.data.read.effects import estimate
from abtails.data.read.frames import series, within
from abtails.data.read.names import called, spelt_as
from abtails.data.read.primaries import read_primaries
from abtails.data.read.reduce import Step, to_comparisons
from abtails.data.read.rows import Rows, read_rows
from abtails.data.read.snapshots import read_looks
from abtails.errors import InputError
from abtails.parameters.columns import NON_INFERIORITY, NUMBERS, TAG
from abtails.parameters.data import DataParameters

_OPTIONAL_NUMBERS = (*NUMBERS, "shipped", "rolled_back", "aa", "triggered", "higher_is_better")
_DOES_NO_HARM = r"(?:non ?inf\w*|n ?i|dnh|(?:do )?no harm)\b.*"


@dataclass(frozen=True)
class Results:
    """What the data says.

    Attributes:
        table: One row for each comparison and metric, sorted by metric, experiment and variant. It has every
            optional column, blank where the data lacks it, and the place of each row in `row` and `origin`. Also:

            - `effect`, `se`, `n`, `control_share`, and each arm's `n`, `mean` and `variance`;
            - `fault`: a key of `FAULTS` where there is no usable estimate, or else "";
            - `stated_se`: the error as the file gives it, which a huge effect does not move;
            - `given_rate`: the control's mean, where the file gives it as a rate;
            - `counted`, for an error that follows from a share of users alone; `blank`, for a row that gives no
              result at all; `unwanted`, for one outside the chosen segment; `aa` and `running`;
            - `test_type`: `NON_INFERIORITY` throughout an experiment that has such a row, or else "";
            - `primary_metric`: the same throughout an experiment, and each tag throughout a variant.
        looks: What its results showed at each snapshot, as `read_looks` gives it.
        rows: All that was read, with every snapshot, and the files that it came from.
        dropped: How many of those rows became no result, for each reason.
        bad_values: `row`, `column`, `problem` and `file` for each value that could not be used.
        percent: Whether the effects are known to be percent lifts.
        partial: Whether the data is only a few new experiments.
    """

    table: pd.DataFrame
    looks: pd.DataFrame
    rows: Rows
    dropped: list[Step]
    bad_values: pd.DataFrame
    percent: bool
    partial: bool


def read_results(
    source: str | Path | pd.DataFrame,
    settings: DataParameters,
    *,
    partial: bool = False,
    spellings: Mapping[str, Collection[str]] | None = None,
) -> Results:
    """Read a file, a folder or a data frame.

    Args:
        source: The data.
        settings: What its columns mean.
        partial: Whether it is a few new experiments, from which a metric, an optional column or a filter's value
            that the settings name may be absent.
        spellings: For a column such as `metric`, the names as an earlier history spells them.

    Examples:
        >>> arms = pd.DataFrame({"experiment": "a", "variant": ["control", "B"], "n": 1000, "successes": [90, 110]})
        >>> read_results(arms, DataParameters()).table[["variant", "effect", "se"]].round(1)
          variant  effect    se
        0       B    20.0  13.4
    """
    rows = read_rows(source, settings, partial=partial)
    rows = adapt(rows, settings)
    rows = _respelt(rows, spellings or {})
    primaries = read_primaries(rows)
    rows = replace(rows, frame=rows.frame.drop(columns="primary_metric", errors="ignore"))
    results, checks = _without_split_checks(rows)
    comparisons, dropped, stages = to_comparisons(results, settings, partial=partial)
    estimates, percent, bad_values = estimate(rows, comparisons, settings)
    table = _complete(comparisons, estimates)
    table["primary_metric"] = table["experiment"].astype(str).map(primaries).fillna("") if primaries else ""
    for tag in [TAG + name for name in settings.tags]:
        given = table[tag].mask(table[tag] == "") if tag in table else pd.Series(None, table.index, "string")
        table[tag] = within(given, "first", table["experiment"], table["variant"]).fillna("").astype(str)
    looks = read_looks(rows, table, stages, settings)
    table["days"] = table["days"].fillna(looks.groupby("result")["days"].last())
    return Results(table, looks, rows, checks + dropped, bad_values, percent, partial)


def _respelt(rows: Rows, spellings: Mapping[str, Collection[str]]) -> Rows:
    names = {field: spelt_as(rows.frame[field], known) for field, known in spellings.items() if field in rows.frame}
    return replace(rows, frame=rows.frame.assign(**names)) if names else rows


def _without_split_checks(rows: Rows) -> tuple[Rows, list[Step]]:
    """A platform may list its own sample ratio tests among its metrics."""
    is_check = series(rows.frame, "is_split_check") == 1
    if not is_check.any():
        return rows, []
    if is_check.all():
        raise InputError("The data holds only sample ratio tests. Export the results on your metrics too.")
    step = Step("split_check", "The platform's own sample ratio tests", int(is_check.sum()))
    return replace(rows, frame=rows.frame[~is_check]), [step]


def _complete(comparisons: pd.DataFrame, estimates: pd.DataFrame) -> pd.DataFrame:
    """The comparisons with their estimates, and with every optional column."""
    table = pd.concat([comparisons.drop(columns=estimates.columns, errors="ignore"), estimates], axis=1)
    blanks = {"area": "", "idea": "", "test_type": "", "date": np.datetime64("NaT", "us")}
    blanks |= dict.fromkeys(_OPTIONAL_NUMBERS, np.nan)
    for name, blank in blanks.items():
        if name not in table:
            table[name] = np.full(len(table), blank)
    harmless = table.loc[called(table["test_type"], _DOES_NO_HARM), "experiment"].unique()
    table["test_type"] = np.where(table["experiment"].isin(harmless), NON_INFERIORITY, "")
    return table.assign(aa=table["aa"] == 1, running=table["running"] == 1, date=table["date"].astype("datetime64[us]"))

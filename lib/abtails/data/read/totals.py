"""Rows that total the file's experiments, an experiment's arms, or an arm's parts.

Such a row shows itself by its name, or by numbers that add up. Read as one more row, it would count its users twice.
"""

import re

import numpy as np
import pandas as pd

from abtails.data.read.frames import column, first, variant_counts, within
from abtails.data.read.names import called
from abtails.data.read.spread import arm_of

_TOTAL = "(?:grand ?|sub ?)?totals?"
# The names that only a row of totals has.
_SURELY_TOTAL = f"{_TOTAL}|sum|summe|gesamt(?:ergebnis|summe)?|average|overall|all (?:experiments|tests)"
_AFFIX = re.compile(r"^(?:sub ?)?total\W+|\W+(?:sub ?)?total$", re.IGNORECASE)
# "Show total" and "Combined" may be real arms, so these names count only where the numbers agree.
_LIKELY_TOTAL = (
    f"{_SURELY_TOTAL}|(?:.* )?{_TOTAL}(?: .*)?|(?:all|overall)(?: .*)?"
    "|combined|both|everyone|global|worldwide|any|avg|mean"
)
_ROUNDING = 1e-3


def labelled_totals(keys: pd.DataFrame) -> pd.Series:
    """The rows that a spreadsheet adds: "Total" for an experiment, or "banner Total" beside an empty name.

    `keys` holds the text of `experiment`, and of any further columns that name a row.
    """
    found = keys["experiment"].str.fullmatch(rf"(?:{_SURELY_TOTAL}|all)(?::| \(\d.*\))?", case=False).astype(bool)
    if "variant" in keys:
        found |= (keys["experiment"] == "") & called(keys["variant"], _TOTAL)
    blank = (keys == "").any(axis=1)
    for _, names in keys.items() if blank.any() else ():
        whole = set(names[~blank].unique())
        subtotals = [name for name in names[blank].unique() if name not in whole and _AFFIX.sub("", name) in whole]
        found |= blank & names.isin(subtotals)
    return found


class _Siblings:
    """Each row against the others of its group."""

    def __init__(self, frame: pd.DataFrame, group: pd.Series, side: str = "") -> None:
        arm = arm_of(frame, side)
        self.n = pd.Series(arm.n, frame.index)
        self.others = within(group, "size", group) - 1
        self.largest = within(self.n, "max", group)
        self.times = within(self.n, "sum", group) / self.n - 1
        """How many times over the other rows hold this row's number of users."""
        # A ratio's numerator adds up, where the ratio does not.
        amount = pd.Series(first(column(frame, side + "sum"), arm.n * arm.mean), frame.index)
        rest = within(amount, "sum", group) - amount
        whole_times = (self.times >= 1) & (self.times % 1 == 0)
        self.same_mean = np.isclose(rest, self.times * amount, rtol=_ROUNDING, atol=0)
        self.adds_up = whole_times & self.same_mean & (self.n == self.largest)


def total_experiments(frame: pd.DataFrame, siblings: pd.Series, side: str) -> pd.Series:
    """An experiment, of any name, whose every row adds up the same arm and metric of three others or more."""
    sums = _Siblings(frame, siblings, side)
    return _throughout(sums.adds_up & (sums.times == 1) & (sums.others > 2), frame, "experiment")


def total_arms(frame: pd.DataFrame, siblings: pd.Series, is_control: pd.Series) -> pd.Series:
    """The rows that add up or average two other arms or more. A control may be as large as the rest by design."""
    sums = _Siblings(frame, siblings)
    named = called(frame["variant"], f"{_LIKELY_TOTAL}|")
    averages = called(frame["variant"], "average|avg|mean") & (sums.times / sums.others).between(0.99, 1.01)
    unnamed = _throughout(sums.adds_up & (sums.times == 1), frame, "variant") & ~is_control
    # An arm called "Both" may have half the users by design, but then it has a mean of its own.
    agrees = sums.times.between(0.9, 1.1) & (sums.same_mean | called(frame["variant"], f"{_SURELY_TOTAL}|all|"))
    return pd.Series(((named & agrees) | averages | unnamed) & (sums.others > 1))


def total_comparisons(frame: pd.DataFrame) -> pd.Series:
    """The same among comparisons, whose numbers do not add up."""
    return called(frame["variant"], _SURELY_TOTAL) & (variant_counts(frame) > 1)


def total_parts(frame: pd.DataFrame, siblings: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The parts that hold all of their arm's users, and the users of the other parts as a multiple of theirs.

    That multiple is 2 beside two breakdowns, such as by country and by device.
    """
    sums = _Siblings(frame, siblings)
    named = called(frame["part"], _LIKELY_TOTAL) & ~(sums.n < sums.largest)
    unnamed = sums.adds_up & (sums.others > sums.times)
    return (named | _throughout(unnamed, frame, "part")) & (sums.others > 0), sums.times


def _throughout(holds: pd.Series, frame: pd.DataFrame, field: str) -> pd.Series:
    """Numbers can add up by chance, so they must on every row of the experiment that has the same `field`."""
    if not holds.any():
        return holds
    return within(holds, "all", frame["experiment"], frame[field])

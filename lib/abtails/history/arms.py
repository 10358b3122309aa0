"""Rows of arms: those that are no arm at all, and each treatment beside its control.

A row may total the file's experiments, an experiment's arms, or an arm's parts. It shows itself by its name, or by
numbers that add up. Read as one more row, it would count its users twice.
"""

import re

import numpy as np
import pandas as pd

from abtails.history.frames import column, first, variant_counts, within
from abtails.history.layout import OFFLINE, SOURCE
from abtails.history.names import called
from abtails.history.spread import arm_of
from abtails.parameters.columns import ARM, OF_THE_EXPERIMENT, RATIO

_TOTAL = "(?:grand ?|sub ?)?totals?"
_SURE = f"{_TOTAL}|sum|summe|gesamt(?:ergebnis|summe)?|average|overall|all (?:experiments|tests)"
# "Show total" and "Combined" may be real arms, so these names count only where the numbers agree.
_LIKELY = (
    f"{_SURE}|(?:.* )?{_TOTAL}(?: .*)?|(?:all|overall)(?: .*)?|combined|both|everyone|global|worldwide|any|avg|mean"
)
_AFFIX = re.compile(r"^(?:sub ?)?total\W+|\W+(?:sub ?)?total$", re.IGNORECASE)
_ROUNDING = 1e-3
_HOLDOUT = r"(?!no[nt]? )(?:.* )?hold(?:out|back)s?(?: .*)?|(?:global )?hold (?:out|back)(?: group)?(?: \d+)*"
_PLACEHOLDER = "undefined|null|nan|n a|na|not set|unknown|unassigned|blank|other|multiple(?: exposures?)?|"


def labelled_totals(keys: pd.DataFrame) -> pd.Series:
    """The rows that a spreadsheet adds: "Total" for an experiment, or "banner Total" beside an empty name.

    `keys` holds the text of `experiment`, and of any further columns that name a row.
    """
    found = keys["experiment"].str.fullmatch(rf"(?:{_SURE}|all)(?::| \(\d.*\))?", case=False).astype(bool)
    if "variant" in keys:
        found |= (keys["experiment"] == "") & called(keys["variant"], _TOTAL)
    blank = (keys == "").any(axis=1)
    for _, names in keys.items() if blank.any() else ():
        whole = set(names[~blank].unique())
        subtotals = [name for name in names[blank].unique() if name not in whole and _AFFIX.sub("", name) in whole]
        found |= blank & names.isin(subtotals)
    return found


def total_experiments(frame: pd.DataFrame, siblings: pd.Series, side: str) -> pd.Series:
    """An experiment, of any name, whose every row adds up the same arm and metric of three others or more."""
    sums = _Siblings(frame, siblings, side)
    return _throughout(sums.adds_up & (sums.times == 1) & (sums.others > 2), frame, "experiment")


def total_arms(frame: pd.DataFrame, siblings: pd.Series, is_control: pd.Series) -> pd.Series:
    """The rows that add up or average two other arms or more. A control may be as large as the rest by design."""
    sums = _Siblings(frame, siblings)
    named = called(frame["variant"], f"{_LIKELY}|")
    averages = called(frame["variant"], "average|avg|mean") & (sums.times / sums.others).between(0.99, 1.01)
    unnamed = _throughout(sums.adds_up & (sums.times == 1), frame, "variant") & ~is_control
    # An arm called "Both" may have half the users by design, but then it has a mean of its own.
    agrees = sums.times.between(0.9, 1.1) & (sums.same_mean | called(frame["variant"], f"{_SURE}|all|"))
    return pd.Series(((named & agrees) | averages | unnamed) & (sums.others > 1))


def total_comparisons(frame: pd.DataFrame) -> pd.Series:
    """The same among comparisons, whose numbers do not add up."""
    return called(frame["variant"], _SURE) & (variant_counts(frame) > 1)


def total_parts(frame: pd.DataFrame, siblings: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The parts that hold all of their arm's users, and the users of the other parts as a multiple of theirs.

    That multiple is 2 beside two breakdowns, such as by country and by device.
    """
    sums = _Siblings(frame, siblings)
    named = called(frame["part"], _LIKELY) & ~(sums.n < sums.largest)
    unnamed = sums.adds_up & (sums.others > sums.times)
    return (named | _throughout(unnamed, frame, "part")) & (sums.others > 0), sums.times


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


def _throughout(holds: pd.Series, frame: pd.DataFrame, field: str) -> pd.Series:
    """Numbers can add up by chance, so they must on every row of the experiment that has the same `field`."""
    if not holds.any():
        return holds
    return within(holds, "all", frame["experiment"], frame[field])


def holdouts(frame: pd.DataFrame, is_treatment: pd.Series) -> pd.Series:
    """Users who were kept out of a test of something else. An experiment that is itself a holdback keeps its arms."""
    held = is_treatment & called(frame["variant"], _HOLDOUT)
    if not held.any():
        return held
    tests_an_idea = within(is_treatment & ~held, "any", frame["experiment"])
    is_holdback = called(frame.loc[held, "experiment"], r".*hold ?(?:out|back)s?\b.*")
    return held & tests_an_idea & ~is_holdback.reindex(frame.index, fill_value=False)


def strays(frame: pd.DataFrame, moment: pd.Series) -> pd.Series:
    """The few users that logging put in an arm of their own, beside two real arms or more."""
    n = frame["n"]
    share = n / within(n, "max", moment)
    stray = ((share < 0.02) & n.between(1, 200)) | (called(frame["variant"], _PLACEHOLDER) & (share < 0.5))
    return stray & (within(~stray, "sum", moment) > 1)


def pool(frame: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """The first row of each group, describing the users of all its rows. One bad row spoils its group."""
    several = group.duplicated(keep=False)
    pooled = frame[~group.duplicated()].copy()
    if not several.any():
        return pooled
    parts, by = frame[several], group[several]
    n, mean, variance, binary = (pd.Series(values, parts.index) for values in arm_of(parts))

    def total(values: pd.Series) -> pd.Series:
        return within(values, "sum", by).mask(within(values.isna(), "any", by))

    users = total(n.where(n >= 1))
    centre = total(n * mean.mask(binary & ~mean.between(0, 1))) / users
    squares = total((n - 1) * variance.where(variance >= 0) + n * (mean - centre) ** 2)
    binary = within(binary, "all", by)
    merged = {"n": users, "mean": centre, "rate": centre.where(binary), "variance": squares.mask(binary) / (users - 1)}
    if "denominator_sum" in parts:
        # A ratio's parts weigh as their denominators do, so its sums are added up instead.
        merged |= {name: total(parts[name].where(parts["denominator_sum"].notna())) for name in RATIO}
    at = pooled.index.intersection(parts.index)
    pooled.loc[at, [name for name in ARM if name in pooled]] = np.nan
    for name, values in merged.items():
        pooled.loc[at, name] = values
    return pooled


def pair(frame: pd.DataFrame, rank: pd.Series, moment: pd.Series) -> pd.DataFrame:
    """Put each treatment beside all its controls together, and each further control beside the first.

    The control lends whatever describes the whole experiment. `split_n` is the size of the first alone.
    """
    controls = frame.loc[rank[rank > 0].sort_values(kind="stable").index]
    of = moment.loc[controls.index]
    leads = ~of.duplicated()
    compared = frame.drop(index=controls.index[leads])
    twin = rank.loc[compared.index] > 0
    lead, together = (
        rows.set_axis(pd.Index(of[leads])).reindex(pd.Index(moment.loc[compared.index])).set_axis(compared.index)
        for rows in (controls[leads], pool(controls, of))
    )
    paired = compared.rename(columns={name: f"treatment_{name}" for name in ARM})
    for name in (*ARM, *SOURCE):
        if name in together:
            paired[f"control_{name}"] = together[name].mask(twin, lead.get(name, np.nan))
    for name in compared.columns:
        if name in OF_THE_EXPERIMENT or name.startswith(OFFLINE):
            paired[name] = paired[name].fillna(lead[name])
        elif name in ("area", "idea"):
            paired[name] = paired[name].mask(paired[name] == "", lead[name].fillna(""))
    if "planned_share" in paired:
        paired["planned_share"] /= paired["planned_share"] + lead["planned_share"]
    if "shipped" in paired:
        paired["shipped"] = paired["shipped"].mask(twin & (paired["shipped"] == 1), 0.0)
    paired["unwanted"] |= np.equal(lead["unwanted"].to_numpy(dtype=float, na_value=0), 1)
    return paired.assign(aa=np.where(twin, 1.0, column(paired, "aa")), split_n=lead["n"])

"""Rows of arms: those that are no arm at all, those that add up to one, and each treatment beside its control."""

import re

import numpy as np
import pandas as pd

from abtails.reader import spread
from abtails.reader.header import words_of
from abtails.reader.layout import ARM
from abtails.reader.rows import OFFLINE, SOURCE

_SUM = "(?:.* )?(?:sub ?)?totals?"
_TOTAL = (
    f"{_SUM}(?: .*)?|all(?: (?:users|visitors|traffic|variants|variations|arms|groups))?"
    "|overall|combined|sum|summe|gesamt.*|both|"
)
_PLACEHOLDER = "undefined|null|nan|n a|na|not set|unknown|unassigned|blank|other|multiple(?: exposures?)?|"
_OF_THE_EXPERIMENT = ("date", "days", "noise_corr", "valid_prob", "aa", "triggered", "traffic_share")


def called(variants: pd.Series, pattern: str) -> pd.Series:
    """The rows whose variant's words match `pattern`."""
    return variants.isin([name for name in variants.unique() if re.fullmatch(pattern, words_of(name))])


def totals(frame: pd.DataFrame, moment: pd.Series) -> pd.Series:
    """Rows that add up or average the other arms of their `moment`: one experiment, metric and snapshot."""
    n, successes = (pd.Series(spread.column(frame, field), frame.index) for field in ("n", "successes"))
    rest = n.groupby(moment).transform("sum") - n
    named = called(frame["variant"], _TOTAL) & (n / rest).between(0.9, 1.1)
    exact = (n == rest) & (2 * successes == successes.groupby(moment).transform("sum"))
    others = moment.groupby(moment).transform("size") - 1
    named |= called(frame["variant"], "average|avg|mean") & (others * n / rest).between(0.99, 1.01)
    last = ~moment.duplicated(keep="last")
    # A pivot table writes "banner Total" in the experiment's column, and leaves the variant's empty.
    outlined = called(frame.loc[frame["variant"] == "", "experiment"], _SUM).reindex(n.index, fill_value=False)
    return outlined | ((named | (exact & last)) & (moment.groupby(moment).transform("size") > 2))


def strays(frame: pd.DataFrame, moment: pd.Series) -> pd.Series:
    """The few users that logging put in an arm of their own, beside two real arms or more."""
    n = frame["n"]
    share = n / n.groupby(moment).transform("max")
    stray = ((share < 0.02) & n.between(1, 200)) | (called(frame["variant"], _PLACEHOLDER) & (share < 0.5))
    return stray & ((~stray).groupby(moment).transform("sum") > 1)


def pool(frame: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """The first row of each group, describing the users of all its rows. One bad row spoils its group."""
    several = group.duplicated(keep=False)
    pooled = frame[~group.duplicated()].copy()
    if not several.any():
        return pooled
    parts, by = frame[several], group[several]
    n, mean, variance, binary = (pd.Series(values, parts.index) for values in spread.arm(parts))

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(by).transform("sum").mask(values.isna().groupby(by).transform("any"))

    users = total(n.where(n >= 1))
    centre = total(n * mean.mask(binary & ~mean.between(0, 1))) / users
    squares = total((n - 1) * variance.where(variance >= 0) + n * (mean - centre) ** 2)
    binary = binary.groupby(by).transform("all")
    merged = {"n": users, "mean": centre, "rate": centre.where(binary), "variance": squares.mask(binary) / (users - 1)}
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
        if name in _OF_THE_EXPERIMENT or name.startswith(OFFLINE):
            paired[name] = paired[name].fillna(lead[name])
        elif name in ("area", "idea"):
            paired[name] = paired[name].mask(paired[name] == "", lead[name].fillna(""))
    if "planned_share" in paired:
        paired["planned_share"] /= paired["planned_share"] + lead["planned_share"]
    if "shipped" in paired:
        paired["shipped"] = paired["shipped"].mask(twin & (paired["shipped"] == 1), 0.0)
    paired["unwanted"] |= np.equal(lead["unwanted"].to_numpy(dtype=float, na_value=0), 1)
    return paired.assign(aa=np.where(twin, 1.0, spread.column(paired, "aa")), split_n=lead["n"])

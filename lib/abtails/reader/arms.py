"""Rows of arms: those that are no arm at all, those that add up to one, and each treatment beside its control."""

import numpy as np
import pandas as pd

from abtails.reader import spread
from abtails.reader.header import called
from abtails.reader.layout import ARM, RATIO
from abtails.reader.rows import OFFLINE, SOURCE

__all__ = ["called", "holdouts", "pair", "pool", "strays"]

_HOLDOUT = r"(?!no[nt]? )(?:.* )?hold(?:out|back)s?(?: .*)?|(?:global )?hold (?:out|back)(?: group)?(?: \d+)*"
_PLACEHOLDER = "undefined|null|nan|n a|na|not set|unknown|unassigned|blank|other|multiple(?: exposures?)?|"
_OF_THE_EXPERIMENT = ("date", "days", "noise_corr", "valid_prob", "aa", "triggered", "traffic_share")


def holdouts(frame: pd.DataFrame, is_treatment: pd.Series) -> pd.Series:
    """Users who were kept out of a test of something else. An experiment that is itself a holdback keeps its arms."""
    held = is_treatment & called(frame["variant"], _HOLDOUT)
    if not held.any():
        return held
    tests_an_idea = (is_treatment & ~held).groupby(frame["experiment"], observed=True).transform("any")
    is_holdback = called(frame.loc[held, "experiment"], r".*hold ?(?:out|back)s?\b.*")
    return held & tests_an_idea & ~is_holdback.reindex(frame.index, fill_value=False)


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

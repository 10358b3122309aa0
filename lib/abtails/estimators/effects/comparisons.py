"""The one form in which the model sees data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Array, Flags, Floats, Ints, Table
from abtails.estimators.display import Displayed

NO_HARM_GROUP = "Non-inferiority tests"
PRIMARY = "primary_metric"
"""Stands for each test's own primary metric, whichever that is."""
_TEXTS = ["idea", "area", "test_type", "primary_metric"]
_NUMBERS = {"weight": 1.0, "validity": 1.0, "valid_prob": np.nan, "control_share": 0.5, "days": np.nan, "n": np.nan}
_NUMBERS |= dict.fromkeys(["reach", "traffic_share", "triggered", "planned_days", "primary_unit"], np.nan)
_FLAGS = ["aa", "running", "outlier", "rolled_back"]


def as_role(name: str, metrics: Collection[str]) -> str:
    """A user may write `primary` for `PRIMARY`, unless a metric is called that."""
    return PRIMARY if name == "primary" and name not in metrics else name


def by_role(rows: pd.DataFrame) -> pd.DataFrame:
    """Results as the model sees them: each under its `role`, and in its `unit`. Rows with no roles stay as they are."""
    if "role" not in rows:
        return rows
    unit = rows["unit"]
    seen = rows.assign(metric=rows["role"], effect=rows["effect"] / unit, se=rows["se"] / unit)
    seen["primary_unit"] = (unit * rows.get("sign", 1)).where(rows["role"] == PRIMARY)
    return seen.drop(columns=["role", "unit"])


@dataclass(frozen=True, repr=False)
class Comparisons(Displayed):
    """Each variant against its control, on each metric. Positive is good.

    Attributes:
        metrics: The names of the columns below. `PRIMARY` pools the primary metrics that have no column of their own.
        effect, se: The estimates and their standard errors, a row a comparison; NaN where not measured.
        own_se: The errors as the test itself gave them. `se` differs once reruns are pooled, or traffic is split.
        about: A row a comparison: `experiment`, `variant`, `idea`, `area`, `date`, `days`, `n` (users in both arms),
            `control_share` (of the noise), `weight` and `validity` (from the audit), `valid_prob` (if it was itself
            audited), `shipped`, `rolled_back`, `aa`, `running`, `outlier` (on any metric), `test_type`,
            `traffic_share`, `triggered`, `planned_days`, `reach` (the first metric's, where metrics differ in it),
            `primary_metric`, and `primary_unit` (what turns its pooled result back into that metric's own effect).
    """

    metrics: list[str]
    effect: Floats
    se: Floats
    own_se: Floats
    about: Table

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, metrics: Sequence[str]) -> Self:
        """From a table such as `read_history` gives, less the rows to leave out. Other metrics are ignored."""
        rows = by_role(rows)
        rows = rows[rows["metric"].isin(metrics) & rows["effect"].notna()]
        groups = rows.groupby(KEY)
        place = groups.ngroup().to_numpy(), pd.Index(metrics).get_indexer(pd.Index(rows["metric"]))
        effect, se = np.full((2, groups.ngroups, len(metrics)), np.nan)
        effect[place], se[place] = rows["effect"], rows["se"]
        ways = dict.fromkeys(_TEXTS, "first") | {"date": "min", "shipped": "max"} | dict.fromkeys(_FLAGS, "max")
        ways |= dict.fromkeys(_NUMBERS, "median") | {"n": "max"}
        blanked = rows.reindex(columns=list(ways)).replace(dict.fromkeys(_TEXTS, ""), np.nan)
        about = blanked.groupby(place[0]).agg(ways).astype(dict.fromkeys(_TEXTS, object))
        about = about.fillna(dict.fromkeys(_TEXTS, "") | _NUMBERS)
        about = about.astype(dict.fromkeys(_TEXTS, str) | {"date": "datetime64[us]"})
        first = (place[1] == 0) & blanked["reach"].notna().to_numpy()
        about.loc[place[0][first], "reach"] = blanked["reach"].to_numpy()[first]
        about[_FLAGS] = about[_FLAGS] == 1
        return cls(list(metrics), effect, se, se, groups.size().index.to_frame(index=False).join(about))

    def __len__(self) -> int:
        return len(self.effect)

    def __getitem__(self, rows: Array | slice) -> Self:
        about = self.about.iloc[rows].reset_index(drop=True)
        return replace(self, effect=self.effect[rows], se=self.se[rows], own_se=self.own_se[rows], about=about)

    @property
    def z(self) -> Floats:
        return self.effect / self.se

    @property
    def index(self) -> pd.MultiIndex:
        """Each comparison's experiment and variant."""
        return pd.MultiIndex.from_frame(self.about[KEY])

    @property
    def unconfirmed(self) -> Flags:
        """The outliers that nobody has audited. Each may be a fault or a breakthrough, so no advice rests on it."""
        return np.asarray(self.about["outlier"] & self.about["valid_prob"].isna())

    @property
    def settled(self) -> Flags:
        """Those that have finished, and are not `unconfirmed`."""
        return np.asarray(~self.about["running"] & ~self.unconfirmed)

    @property
    def reach(self) -> Floats:
        """The share of the company that each would touch: all of it, where nothing says."""
        return self.about["reach"].fillna(1.0).to_numpy(float)

    @property
    def unknown_reach(self) -> Flags:
        """The tests on only some users, where nothing says whether those were a small surface or a random part."""
        partial = (self.about["traffic_share"] < 1) | (self.about["triggered"] > 0)
        return np.asarray(partial & self.about["reach"].isna())

    @property
    def non_inferiority(self) -> Flags:
        """The changes that only had to do no harm."""
        return np.asarray(self.about["test_type"] != "")

    @property
    def group(self) -> pd.Series:
        """Each one's area, but `NO_HARM_GROUP` for a non-inferiority test, whose ideas and rule are unlike the rest."""
        return self.about["area"].mask(self.non_inferiority, NO_HARM_GROUP)

    @cached_property
    def experiment(self) -> Ints:
        """A number for each comparison's experiment. Where experiments are repeated, `about` numbers each `copy`."""
        return pd.factorize(self.about.get("copy", self.about["experiment"]))[0]

    @cached_property
    def idea(self) -> Ints:
        """A number for each comparison's idea, which is its experiment's if none is named."""
        named, names = pd.factorize(self.about["idea"].mask(self.about["idea"] == ""))
        return pd.factorize(np.where(named < 0, len(names) + self.experiment, named))[0]

    def on(self, metrics: Sequence[str]) -> Self:
        """With just these metrics, in this order. One that is not here is missing throughout."""
        at = np.array([self.metrics.index(metric) if metric in self.metrics else -1 for metric in metrics], dtype=int)
        effect, se, own_se = (np.where(at >= 0, each[:, at], np.nan) for each in (self.effect, self.se, self.own_se))
        return replace(self, metrics=list(metrics), effect=effect, se=se, own_se=own_se)

    def z_on(self, metric: str) -> Floats:
        """For `PRIMARY`, that is each test's z-score on its primary metric, whether or not that is pooled."""
        z = self.on([metric]).z[:, 0]
        if metric != PRIMARY or "primary_metric" not in self.about:
            return z
        column = pd.Index(self.metrics).get_indexer(pd.Index(self.about["primary_metric"]))
        return np.where(np.isnan(z) & (column >= 0), self.z[np.arange(len(self)), column], z)

    def z_table(self, metrics: Sequence[str] | None = None) -> pd.DataFrame:
        """`z_on` these metrics, or on all that a rule could read."""
        if metrics is None:
            metrics = list(dict.fromkeys([*[PRIMARY] * self.has_primaries, *self.metrics]))
        table = pd.DataFrame(self.on(metrics).z, columns=list(metrics))
        return table.assign(**{PRIMARY: self.z_on(PRIMARY)}) if PRIMARY in metrics else table

    @property
    def has_primaries(self) -> bool:
        """Whether most have a result on a primary metric."""
        return bool(2 * np.isfinite(self.z_on(PRIMARY)).sum() > len(self))

    def knowing(self, metrics: Sequence[str]) -> Self:
        """As they stood when only these metrics were in."""
        known = np.isin(self.metrics, metrics)
        return replace(self, effect=np.where(known, self.effect, np.nan), se=np.where(known, self.se, np.nan))

    def joined(self, other: Self) -> Self:
        """These comparisons and then those of `other`, which has the same metrics."""
        effect, se, own_se = (np.vstack([getattr(self, x), getattr(other, x)]) for x in ("effect", "se", "own_se"))
        about = pd.concat([self.about, other.about], ignore_index=True)
        return replace(self, effect=effect, se=se, own_se=own_se, about=about)

    def copies_of(self, variants: Ints) -> tuple[Self, Ints]:
        """A separate copy of the whole experiment of each of `variants`, and that variant's place among the copies."""
        plan = pd.DataFrame({"variant": variants, "experiment": self.experiment[variants]}).reset_index(names="copy")
        rows = plan.merge(pd.DataFrame({"experiment": self.experiment, "row": range(len(self))}))
        copies = self[rows["row"].to_numpy()]
        about = copies.about.assign(copy=rows["copy"], idea="")
        return replace(copies, about=about), np.flatnonzero(rows["row"] == rows["variant"])

    def sample(self, count: int, rng: np.random.Generator) -> Flags:
        """A mask of them all, or of about `count` in whole ideas drawn at random."""
        return np.asarray(rng.random(len(self))[self.idea] * len(self) < count)

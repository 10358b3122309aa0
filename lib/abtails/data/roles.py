"""The part that each result plays in the model.

Most results go under their own metric's name. Those on a test's own primary metric are pooled under `PRIMARY`, and the
parts of a weighted goal also get a row for their sum. A rare metric plays no part.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Floats
from abtails.data.audit.screen import History
from abtails.data.audit.validity import trusted
from abtails.data.audit.yardstick import OUTLIER_GAP, proven_size
from abtails.estimators.effects.comparisons import PRIMARY
from abtails.estimators.effects.primaries import PrimaryScales
from abtails.estimators.effects.weighted import WeightedGoal, formula

FEWEST_TESTS, _LEAST_SHARE = 10, 0.25
"""A metric is rare if fewer tests than this measured it, and they are under this share of all tests."""
# A primary metric is one of the shared ones if this share of all tests measured it. The model has room for so many.
_SHARED, _MOST_SHARED = 0.5, 8
_FEWEST_PAIRS, _LARGEST_Z = 10, 3.0
_OF_THE_ARMS = [f"{side}_{name}" for side in ("control", "treatment") for name in ("mean", "variance")]


@dataclass(frozen=True)
class Roles:
    """What a history shows of its metrics' parts, which then holds for new tests too.

    Attributes:
        shared: The metrics that go under their own name even in a test whose primary they are.
        scales: The scales of the other primaries, if the history has any.
        limit: The `proven_size` beyond which a lift on any of those is an outlier, even on one that is new.
    """

    shared: list[str] = field(default_factory=list)
    scales: PrimaryScales | None = None
    goal: WeightedGoal | None = None
    limit: float = math.inf

    @classmethod
    def of(
        cls,
        history: History,
        named: Collection[str],
        weights: Mapping[str, float],
        falling: Collection[str],
        noise: pd.DataFrame | None,
    ) -> Self:
        """From a history, the metrics that the parameters name, the goal's weights and any measured noise."""
        rows = trusted(history.table[history.table["excluded_by"] == ""])
        primaries = rows[rows["metric"] == rows["primary_metric"]]
        tests, uses = _tests_by_metric(rows), _tests_by_metric(primaries)
        common = tests.index[tests >= _SHARED * rows["experiment"].nunique()]
        most_used = uses.reindex(common, fill_value=0).nlargest(_MOST_SHARED).index
        shared = list(dict.fromkeys([*named, *most_used]))
        pooled = primaries[~primaries["metric"].isin(shared)]
        goal = None
        if weights:
            goal = WeightedGoal(formula(weights, falling), dict(weights), _noise(rows, list(weights), falling, noise))
        if pooled.empty:
            return cls(shared, None, goal)
        largest = max(proven_size(pooled[~pooled["outlier"]], lifts=True).max(), 3 * pooled["se"].max())
        return cls(shared, PrimaryScales.fit(pooled), goal, OUTLIER_GAP * largest if history.percent else math.inf)

    def applied_to(self, history: History) -> History:
        """With the goal's rows, and with each result's `role` and the `unit` in which the model sees it."""
        table, looks = history.table, history.looks
        if self.goal:
            blanks = dict.fromkeys([*_OF_THE_ARMS, "noise_corr"], np.nan) | {"outlier": False, "unusual": False}
            usable = table["excluded_by"].isin(["", "aa_test"])
            sums = _sums(self.goal, table[usable], [*KEY, "excluded_by"]).assign(sign=1, is_total=1.0, **blanks)
            table = _with_rows(table, sums)
            looks = _with_rows(looks, _sums(self.goal, looks, [*KEY, "days"]))

        pooled = (table["metric"] == table["primary_metric"]) & ~table["metric"].isin(self.shared)
        table = table.assign(role=table["metric"].mask(pooled, PRIMARY), unit=1.0)
        table["outlier"] |= pooled & (table["excluded_by"] == "") & (proven_size(table, lifts=True) > self.limit)
        scaled = pooled & table["excluded_by"].isin(["", "aa_test"])
        if self.scales and scaled.any():
            table.loc[scaled, "unit"] = self.scales.of(table[scaled])
        result = [*KEY, "metric"]
        return replace(history, table=table, looks=looks.merge(table[[*result, "role", "unit"]], on=result))


def not_rare(rows: pd.DataFrame, column: str, kept: Collection[str]) -> set[str]:
    """The metrics, or the roles, that enough of these rows' tests measured, and those that are `kept` anyway."""
    tests = rows.groupby(column)["experiment"].nunique()
    enough = min(FEWEST_TESTS, _LEAST_SHARE * rows["experiment"].nunique(), tests.max())
    return set(tests.index[(tests >= enough) | tests.index.isin(list(kept))])


def seems_to_have_primaries(rows: pd.DataFrame) -> bool:
    """Whether most tests have a metric that few others measured, though the data names no primary metrics."""
    if (rows["primary_metric"] != "").any():
        return False
    count, tests = rows["experiment"].nunique(), _tests_by_metric(rows)
    unusual = rows["metric"].isin(tests.index[tests < max(FEWEST_TESTS, count / 10)])
    return bool(count >= 2 * FEWEST_TESTS and rows.loc[unusual, "experiment"].nunique() > count / 2)


def _tests_by_metric(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby("metric")["experiment"].nunique()


def _noise(rows: pd.DataFrame, parts: list[str], falling: Collection[str], measured: pd.DataFrame | None) -> Floats:
    """The measured correlations, or else those of the z-scores.

    True effects that trade one part for another would pass for noise that cancels, so those are never below zero.
    """
    own = rows[rows["metric"].isin(parts)]
    z = own.assign(z=own["effect"] / own["se"]).pivot(index=KEY, columns="metric", values="z").reindex(columns=parts)
    corr = z.clip(-_LARGEST_Z, _LARGEST_Z).corr(min_periods=_FEWEST_PAIRS).fillna(0.0).clip(lower=0)
    if measured is not None:
        signs = np.where(np.isin(parts, list(falling)), -1, 1)
        corr = (measured.reindex(index=parts, columns=parts) * np.outer(signs, signs)).fillna(corr)
    return np.where(np.eye(len(parts), dtype=bool), 1.0, corr.to_numpy(float))


def _sums(goal: WeightedGoal, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A row on the goal for each set of `keys` that has every part. It is otherwise like the first part's."""
    parts = [rows[rows["metric"] == part].drop_duplicates(keys, keep="last").set_index(keys) for part in goal.parts]
    effect, se = (pd.concat([part[name] for part in parts], axis=1, join="inner") for name in ("effect", "se"))
    sums = parts[0].loc[effect.index].reset_index()
    return sums.assign(metric=goal.name, effect=goal.total(effect.to_numpy(float)), se=goal.error(se.to_numpy(float)))


def _with_rows(rows: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([rows, more]).sort_values("metric", kind="stable", ignore_index=True) if len(more) else rows

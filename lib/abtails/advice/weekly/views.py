"""The tables that a run stores, as views of the one posterior."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from abtails.arrays import KEY
from abtails.data.audit.validity import trusted
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import Posterior
from abtails.parameters.columns import TAG

POSTERIOR_COLUMNS = {"posterior_mean": "mean"} | {
    name: name for name in ("prob_positive", "prob_harm", "lower", "upper")
}
EXPERIMENT_COLUMNS = [
    *("experiment", "variant", "metric", "effect", "se", "weight", "excluded_by", "posterior_mean", "prob_positive"),
    *("area", "date", "noise_corr", "valid_prob", "idea", "shipped", "lower", "upper", "launched", "days", "n"),
    *("status", "control_share", "reach", "traffic_share", "triggered", "test_type", "planned_days", "rolled_back"),
    *("prob_harm", "primary_metric"),
]
_OF_THE_COMPARISON = [
    *(*KEY, "area", "date", "valid_prob", "idea", "shipped", "days", "n", "status", "control_share", "reach"),
    *("traffic_share", "triggered", "test_type", "planned_days", "rolled_back", "primary_metric"),
]


def with_status(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(status=np.where(table["running"], "running", ""))


def tags_of(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """From a history's table: a column for each tag, by experiment and variant."""
    return table.drop_duplicates(KEY).set_index(KEY)[[TAG + name for name in names]].set_axis(list(names), axis=1)


def with_weights(table: pd.DataFrame, weight: pd.Series, noise_corr: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Every result, with no posterior yet. `noise_corr` has some metrics' measured noise, by experiment and variant."""
    table = table.assign(weight=weight).fillna({"weight": 0.0})
    for metric, measured in noise_corr.items():
        at = table["metric"] == metric
        table.loc[at, "noise_corr"] = measured.reindex(pd.MultiIndex.from_frame(table.loc[at, KEY])).to_numpy()
    return with_status(table)


def experiments_table(table: pd.DataFrame, tags: pd.DataFrame) -> pd.DataFrame:
    """`is_total` marks a weighted goal's measured sums, so that they are not read back as results."""
    return table.reindex(columns=[*EXPERIMENT_COLUMNS, *table.columns.intersection(["is_total"])]).join(tags, on=KEY)


def with_launches(table: pd.DataFrame, launched: pd.MultiIndex) -> pd.DataFrame:
    return table.assign(launched=pd.MultiIndex.from_frame(table[KEY]).isin(launched))


def with_posteriors(
    table: pd.DataFrame, comparisons: Comparisons, posterior: Posterior, goals: Sequence[str]
) -> pd.DataFrame:
    """`table` with a posterior on each result in use, in its metric's own units.

    `goals` has the goal and any parts of it. Each comparison gets a posterior on those, in a new row if need be.
    """
    keys, table = comparisons.index, table if "role" in table else table.assign(role=table["metric"], unit=1.0)
    for goal in goals:
        absent = ~keys.isin(pd.MultiIndex.from_frame(table.loc[table["metric"] == goal, KEY]))
        about = with_status(comparisons.about)
        added = about.loc[absent, table.columns.intersection(_OF_THE_COMPARISON)]
        added = added.assign(
            metric=goal, role=goal, unit=1.0, excluded_by="", **{"weight": 0.0} if "weight" in table else {}
        )
        table = pd.concat([table, added]).sort_values(["metric", *KEY], ignore_index=True)
    row = keys.get_indexer(pd.MultiIndex.from_frame(table[KEY]))
    column = pd.Index(posterior.metrics).get_indexer(pd.Index(table["role"]))
    in_use = table.index.isin(trusted(table).index) & (table["excluded_by"] == "")
    known = (row >= 0) & (column >= 0) & (in_use | table["metric"].isin(goals))
    found = {name: getattr(posterior, field)[row, column] for name, field in POSTERIOR_COLUMNS.items()}
    found |= {name: found[name] * table["unit"].to_numpy() for name in ("posterior_mean", "lower", "upper")}
    return table.assign(**{name: np.where(known, values, np.nan) for name, values in found.items()})


def impact_table(experiments: pd.DataFrame, goal: str, tags: Sequence[str]) -> pd.DataFrame:
    rows = experiments[(experiments["metric"] == goal) & experiments["posterior_mean"].notna()]
    return rows[[*KEY, "effect", "se", "posterior_mean", "lower", "upper", "prob_positive", "launched", *tags]]


def proxy_table(comparisons: Comparisons, posterior: Posterior, proxy: str | None) -> pd.DataFrame:
    on_proxy = posterior.mean[:, posterior.metrics.index(proxy)] if proxy in posterior.metrics else np.nan
    return comparisons.about[KEY].assign(
        proxy_posterior_mean=on_proxy,
        goal_posterior_mean=posterior.mean[:, 0],
        goal_prob_positive=posterior.prob_positive[:, 0],
    )

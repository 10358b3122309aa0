"""The doubts about launches that the history cannot settle, and the share of the draws that each one gets."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.impact.launches import Launches
from abtails.advice.impact.totals import Moments, ScenarioName
from abtails.arrays import KEY, Flags, Floats
from abtails.data.audit.yardstick import Yardstick, proven_size
from abtails.estimators.effects.comparisons import Comparisons, by_role
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.time.lasting import Lasting

# Errors from each arm's own variance are worth a scenario once one is this many times the pooled error.
_UNLIKE_POOLED = 1.1
_LARGEST = 10


def find_scenarios(
    model: EffectModel,
    without_test_size: EffectModel | None,
    comparisons: Comparisons,
    rows: pd.DataFrame,
    launches: Launches,
) -> dict[str, dict[ScenarioName, Moments]]:
    """For each metric, the `Moments` of all that was ever launched, under each scenario that bears on it.

    The scenarios have equal weights, but an unseen reason for launching is only as credible as the share of the
    launches that need one.

    Args:
        without_test_size: The model fitted so, where early stopping cannot be ruled out.
        rows: The history's rows in use, which have the arms' own variances.
    """
    launched, pooled = launches.ever, model.pooled(comparisons).on(model.metrics)
    with_siblings = np.isin(comparisons.experiment, comparisons.experiment[launched])
    own = launched[with_siblings]
    found: dict[str, dict[ScenarioName, Moments]] = {metric: {} for metric in model.metrics}

    def add(
        name: ScenarioName, model: EffectModel, results: Comparisons, metrics: list[str], weight: float = 1.0
    ) -> None:
        for metric, (means, variances) in model.moments(results[with_siblings], metrics).items():
            found[metric][name] = Moments(means[:, own], variances[:, own], weight)

    add("as_fitted", model, pooled, model.metrics)
    if without_test_size:
        add("stopped_early", without_test_size, pooled, without_test_size.metrics)
    if launches.unexplained.any():
        without_luck = _without_luck(pooled, launches, model.noise(model.metrics))
        add("chosen_on_luck", model, without_luck, model.metrics, launches.unexplained.sum() / launches.launched.sum())
    # A few heavy spenders in a small arm look like a win, but they show in that arm's own variance.
    factors = _unpooled_errors(pooled, by_role(rows))
    if heavy := [metric for j, metric in enumerate(model.metrics) if (factors[launched, j] > _UNLIKE_POOLED).any()]:
        # A weighted goal stays the sum of its parts.
        goal = [model.metrics[0], *model.goal_parts] if set(heavy) & set(model.goal_parts) else []
        add("heavy_users", model, replace(pooled, se=pooled.se * factors), list(dict.fromkeys([*heavy, *goal])))
    if isinstance(model, Lasting):
        add("own_snapshots", replace(model, by_own_looks=True), pooled, list(model.bursts))
    return found


def chance_real(comparisons: Comparisons, rows: pd.DataFrame, yardstick: Yardstick) -> Floats:
    """The share of the draws in which each comparison's results are real, and not a fault in the data.

    It is 1 for all but an unconfirmed outlier. For that, it is the chance that an effect large enough to be an outlier
    is this large, by the tail of the metric's other results. So a wild result adds little, unless tails are very fat.
    """
    outliers = rows[rows["outlier"]]
    limits = [yardstick.metrics[metric].limit for metric in outliers["metric"]]
    others = rows[~rows["outlier"] & rows["metric"].isin(outliers["metric"])]
    tail_index = others.groupby("metric")["effect"].agg(_tail_index).reindex(outliers["metric"]).to_numpy(float)
    chances = (limits / proven_size(outliers, lifts=yardstick.lifts)).clip(upper=1) ** tail_index
    least = chances.groupby([outliers[column] for column in KEY]).min().reindex(comparisons.index)
    return np.where(comparisons.unconfirmed, least.fillna(1.0), 1.0)


def _tail_index(effects: pd.Series) -> float:
    """Hill's estimate, from the largest results. Under 1, ever wilder results would add ever more to a total."""
    logs = np.log(effects[effects != 0].abs().nlargest(_LARGEST + 1))
    excess = float((logs[:-1] - logs.min()).mean())
    return max(1 / excess, 1.0) if excess > 0 else np.inf


def _without_luck(comparisons: Comparisons, launches: Launches, noise: Floats) -> Comparisons:
    """The results, less the luck that they had if unexplained launches were chosen on an unseen, misleading metric.

    That metric shares the goal's noise, and goes against its true effect. So these launches truly trail their peers by
    as much as their results lead. But no choice of a share of the peers can be luckier than taking the luckiest.
    """
    odd: Flags = launches.unexplained
    z = pd.Series(comparisons.z[:, 0])
    lead = np.nan_to_num(z[odd].mean() - z[launches.peers].mean())
    share = odd.sum() / launches.peers.sum()
    luckiest = np.exp(-(special.ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi) / share
    luck = np.clip(2 * lead, -luckiest, luckiest) * np.outer(odd, noise[0] / noise[0, 0])
    return replace(comparisons, effect=comparisons.effect - luck * comparisons.se)


def _unpooled_errors(comparisons: Comparisons, rows: pd.DataFrame) -> Floats:
    """How many times larger each error is with each arm's own variance, if it is. Only an unequal split has that."""
    control, treated = (rows[f"{side}_variance"] for side in ("control", "treatment"))
    share = rows["treatment_n"] / (rows["control_n"] + rows["treatment_n"])
    ratio = (share * control + (1 - share) * treated) / ((1 - share) * control + share * treated)
    ratios = rows.assign(ratio=ratio).pivot(index=KEY, columns="metric", values="ratio")
    ratios = ratios.reindex(index=comparisons.index, columns=comparisons.metrics)
    return np.asarray(np.fmax(ratios.to_numpy(float), 1.0) ** 0.5)

"""Judging experiments by models that are already fitted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from abtails.arrays import Estimate, Floats
from abtails.audit.validity import KEY, trusted
from abtails.decisions.rules import RULES, decide
from abtails.papers import marginal2d
from abtails.papers.noise import Paired, Source, pair_up
from abtails.papers.shrinkage import Shrinkage


@dataclass(frozen=True)
class JointModel:
    """A fit of the proxy and the goal together.

    Attributes:
        draws: Equally weighted draws of its parameters.
        noise_source, noise_corr: Where the noise correlation came from, and its typical value.
        helps: Whether the posterior rules use this model, or the goal's own prior.
    """

    draws: Floats
    noise_source: Source
    noise_corr: float
    helps: bool

    def posteriors(self, paired: Paired) -> pd.DataFrame:
        """The rows of `proxy.csv`."""
        each = np.full(len(paired.pairs), np.nan)
        if self.noise_source == "nested" and paired.goal_rows["control_mean"].notna().any():
            each = paired.from_nesting()
        elif self.noise_source in ("nested", "column"):
            each = paired.from_column()
        paired = paired.with_noise(self.noise_source, each, Estimate.from_error(self.noise_corr, 0.0))
        found = marginal2d.posterior(paired.pairs, self.draws)
        columns = {
            "proxy_posterior_mean": found.proxy_mean,
            "goal_posterior_mean": found.goal_mean,
            "goal_prob_positive": found.goal_prob_positive,
        }
        return pd.DataFrame(columns, index=paired.goal_rows.index)


@dataclass(frozen=True)
class Models:
    """What a run has learnt: a prior for each metric that supports one, and perhaps a joint model."""

    priors: dict[str, Shrinkage]
    goal: str | None
    proxy: str | None
    joint: JointModel | None

    def score(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row for each of the table's, and one for each goal that the proxy alone predicts.

        `posterior_mean` and `prob_positive` rest on the row's own metric where it was observed. The columns
        from `goal_posterior_mean` on describe the comparison, and are the same on all of its rows.
        """
        used = table[table["excluded_by"] == ""]
        table = table.join(own_posteriors(used, self.priors))
        scored = table[[*KEY, "metric", "effect", "se", "excluded_by", "posterior_mean", "prob_positive"]]
        if self.goal is not None:
            decisions = self.decisions(table.loc[used.index])
            if self.joint:
                scored = self._with_predictions(scored, decisions)
            scored = scored.join(decisions, on=KEY)
        unscored = scored["posterior_mean"].isna() & (scored["excluded_by"] == "")
        scored = scored.assign(excluded_by=scored["excluded_by"].mask(unscored, "not_scored"))
        return scored.sort_values([*KEY, "metric"]).reset_index(drop=True)

    def decisions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each comparison's posterior for the goal, and each rule's decision, which is missing where the rule
        lacks its evidence. `rows` carry their own posteriors."""
        paired = pair_up(trusted(rows), self.proxy, str(self.goal))
        alone = paired.goal_rows[["posterior_mean", "prob_positive"]].add_prefix("goal_")
        joint = self.joint.posteriors(paired)[alone.columns] if self.joint else alone
        helps = bool(self.joint and self.joint.helps)
        goal = joint if helps else alone.fillna(joint)
        mean, positive = (goal if helps else alone).to_numpy().T
        released = pd.DataFrame(decide(paired.pairs, mean, positive).T, goal.index, [f"release_{r}" for r in RULES])
        released = released.astype("boolean").mask(np.isnan([paired.pairs.proxy, paired.pairs.goal, positive, mean]).T)
        return goal.join(released).assign(posterior_rules_use="proxy and goal" if helps else "goal alone")

    def _with_predictions(self, scored: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
        """Give the joint model's posterior to each goal that is absent or blank, or has no prior of its own."""
        predicted = decisions[["goal_posterior_mean", "goal_prob_positive"]].assign(metric=self.goal)
        predicted = predicted.rename(columns=lambda name: name.removeprefix("goal_")).set_index("metric", append=True)
        merged = scored.set_index([*KEY, "metric"]).combine_first(predicted).reset_index()
        return merged[scored.columns].fillna({"excluded_by": ""})


def own_posteriors(rows: pd.DataFrame, priors: dict[str, Shrinkage]) -> pd.DataFrame:
    """Each row's posterior under its own metric's prior; NaN without one, or if it was audited as invalid."""
    out = pd.DataFrame(np.nan, rows.index, ["posterior_mean", "prob_positive"])
    for metric, part in trusted(rows).groupby("metric"):
        if metric in priors:
            found = priors[str(metric)].posterior(part["effect"].to_numpy(), part["se"].to_numpy())
            out.loc[part.index] = np.column_stack([found.mean, found.prob_positive])
    return out

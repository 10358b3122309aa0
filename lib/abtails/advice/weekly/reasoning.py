"""What lies behind each of a week's decisions, for the page that a meeting reads."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from abtails.advice.release.policy import Policy
from abtails.advice.weekly.close_calls import WITHIN
from abtails.advice.weekly.contributions import Contributions, rough_moves
from abtails.advice.weekly.precedents import most_alike
from abtails.advice.weekly.scorer import Inference, Scorer
from abtails.advice.weekly.tipping import Tipping
from abtails.advice.weekly.verdicts import Verdicts
from abtails.arrays import Flags, Floats, Ints
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.effects import EffectModel


@dataclass(frozen=True)
class Reasoning:
    """Each array has a row for each comparison that was `found`."""

    scorer: Scorer
    found: Inference
    verdicts: Verdicts

    def prepare(self) -> None:
        """Compute the two slow parts side by side."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(getattr, self), ["shared_luck", "tipping"]))

    @cached_property
    def contributions(self) -> Contributions:
        return Contributions.of(self.found)

    @cached_property
    def contrary(self) -> Flags:
        """The results of over one standard error that clearly moved the estimate against their own sign."""
        assert self.found.on_goal
        moved = self.contributions
        against = np.sign(moved.results.effect) * moved.moves < -WITHIN * np.c_[self.found.on_goal.sd]
        return np.asarray(against & (abs(moved.results.z) > 1))

    @cached_property
    def shared_luck(self) -> Flags:
        """Those of them whose noise goes with the goal's, and which do less than half as much without its result."""
        model, moved = self._model, self.contributions
        results, goal = moved.results, model.metrics[0]
        alike = [metric not in model.goal_parts and model.noise([goal, metric])[0, 1] > 0 for metric in results.metrics]
        has_goal = np.isfinite(results.on(model.goal_parts).effect).any(axis=1)
        luck = self.contrary & np.outer(has_goal, alike)
        if (at := np.isin(results.experiment, results.experiment[luck.any(axis=1)])).any():
            early = results[at].knowing([metric for metric in results.metrics if metric not in model.goal_parts])
            luck[at] &= rough_moves(model, early) * moved.moves[at] < moved.moves[at] ** 2 / 2
        return np.asarray(luck)

    @cached_property
    def finished(self) -> Flags:
        """Those that have ended, or have run their whole length."""
        running, advice = self.found.pooled.about["running"].to_numpy(), self.found.advice
        return np.asarray(~running | (advice.running.left == 0 if advice else False))

    @cached_property
    def tipping(self) -> pd.DataFrame:
        """`Tipping.points` for the few results that bear most on each final decision, with the `metric`'s name.

        Each is moved against the decision. The first is also moved the other way, since a win can count against a test.
        """
        decided = np.isin(self._decisions, ["ship", "do_not_ship"]) & self.finished & ~self.verdicts.stopped
        rows = [
            self._case(i, metric, way)
            for i in np.flatnonzero(decided).tolist()
            if not self.verdicts.ships_from_another_run(i)
            for k, metric in enumerate(self._telling(i))
            for way in ((1,) if k else (1, -1))
        ]
        columns = ["variant", "metric", "column", "ships", "direction", "measured", "effect", "se"]
        if (cases := pd.DataFrame(rows, columns=columns).dropna()).empty:
            return cases.assign(firm=False, point=np.nan, instead=-1)
        found = Tipping(self._model, self._policy, self.found.pooled, self.verdicts.blocked).points(cases)
        nearest_first = found.iloc[np.argsort(abs(found["point"] - found["effect"]).to_numpy(), kind="stable")]
        firm = found.groupby(["variant", "metric"])["firm"].transform("all")
        return nearest_first.drop_duplicates(["variant", "metric"]).assign(firm=firm).sort_index()

    @cached_property
    def precedents(self) -> list[Ints]:
        """Places among the scorer's `past`."""
        past, new = self.scorer.past, self.found.comparisons
        if past is None:
            return [np.arange(0)] * len(new)
        return most_alike(new, past, self._model.goal_parts, self.found.evidence)

    @cached_property
    def today(self) -> tuple[Flags, Flags] | None:
        """Whether today's rule can judge each, and whether it ships it. None if it is unknown, or is what decided."""
        rule, shown, on_goal = self.scorer.terms.today, self.found.comparisons, self.found.on_goal
        if not (rule and on_goal) or rule == self._policy.threshold:
            return None
        return rule.can_judge(shown, on_goal), rule.ships(shown, on_goal)

    def _telling(self, i: int) -> list[str]:
        """The metric that decided it, whatever else holds it back or nearly does, and the goal."""
        assert self.found.on_goal
        pooled, policy, on_goal = self.found.pooled, self._policy, self.found.on_goal
        z = pd.Series(pooled.z[i], pooled.metrics).dropna()
        by_rule = policy.threshold.for_group(pooled.group[i]).metrics[:1] if policy.threshold else []
        primary = PRIMARY if PRIMARY in z else pooled.about["primary_metric"][i]
        clearest = z.filter(self._model.blocks[0].metrics).abs().nlargest(1).index
        named = [primary if metric == PRIMARY else metric for metric in (*by_rule, PRIMARY, *clearest)]
        deciding = [metric for metric in named if metric in z][:1]

        if self._decisions[i] == "ship":
            limits = sorted(on_goal.risk, key=lambda metric: on_goal.risk[metric][i])[-1:]
        else:
            limits = [each for each, fails in (policy.failed_guardrails(on_goal) | on_goal.harmed).items() if fails[i]]
        metrics = dict.fromkeys([*deciding, *(metric for metric in limits if metric in z), *self._model.goal_parts])
        return [metric for metric in metrics if not (self._model.weighted_goal and metric == policy.goal)]

    def _case(self, i: int, metric: str, against: int) -> tuple[object, ...]:
        """A result that is not in yet starts from its likely value, with the error that a test of this size has."""
        pooled, posterior, ships = self.found.pooled, self.found.posterior, self._decisions[i] == "ship"
        column = pooled.metrics.index(metric)
        effect, se = pooled.effect[i, column], pooled.se[i, column]
        measured = bool(np.isfinite(effect))
        if not measured:
            effect, se = posterior.mean[i, posterior.metrics.index(metric)], self._usual_errors[i, column]
        return i, metric, column, ships, -against if ships else against, measured, effect, se

    @cached_property
    def _usual_errors(self) -> Floats:
        """The history's typical error on each metric, scaled as each variant's other errors are."""
        pooled: Comparisons = self.found.pooled
        typical = pd.DataFrame((self.scorer.past or pooled).on(pooled.metrics).se).median().to_numpy()
        return np.outer(pd.DataFrame(pooled.own_se / typical).median(axis=1), typical)

    @cached_property
    def _decisions(self) -> list[str]:
        return self.verdicts.table()["decision"].tolist()

    @property
    def _model(self) -> EffectModel:
        assert self.found.model
        return self.found.model

    @property
    def _policy(self) -> Policy:
        assert isinstance(self.scorer.terms.rule, Policy)
        return self.scorer.terms.rule

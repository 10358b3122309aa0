"""What lies behind each of a week's decisions, for the page that a meeting reads."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from abtails.advice.release.policy import Policy
from abtails.advice.weekly.close_calls import WITHIN
from abtails.advice.weekly.contributions import Contributions
from abtails.advice.weekly.precedents import most_alike
from abtails.advice.weekly.scorer import Inference, Scorer
from abtails.advice.weekly.tipping import tipping_points
from abtails.arrays import Flags, Floats, Ints
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.effects import EffectModel


@dataclass(frozen=True)
class Reasoning:
    """Each array has a row for each comparison that was `found`. `decisions` are by experiment and variant."""

    scorer: Scorer
    found: Inference
    decisions: pd.Series

    def prepare(self) -> None:
        """Compute the two slow parts side by side."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(getattr, self), ["shared_luck", "tipping"]))

    @cached_property
    def contributions(self) -> Contributions:
        return Contributions.of(self.found)

    @cached_property
    def contrary(self) -> Flags:
        """The results that moved the estimate against their own sign, by more than its Monte Carlo error could."""
        assert self.found.on_goal
        moved = self.contributions
        return np.asarray(np.sign(moved.results.effect) * moved.moves < -WITHIN * np.c_[self.found.on_goal.sd])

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
            without = Contributions.split(model, early, model.mixtures(early, [goal])[goal].mean)
            luck[at] &= without.moves * moved.moves[at] < moved.moves[at] ** 2 / 2
        return np.asarray(luck)

    @cached_property
    def tipping(self) -> pd.DataFrame:
        """For each finished variant that the rule decided, its few results that bear most on the decision.

        A row has the `variant`'s place, the `metric`, whether that was `measured`, and its tipping `point`.
        """
        pooled = self.found.pooled
        decided = np.isin(self._decisions, ["ship", "do_not_ship"]) & ~pooled.about["running"].to_numpy()
        cases = pd.DataFrame(
            [self._case(i, metric) for i in np.flatnonzero(decided).tolist() for metric in self._telling(i)],
            columns=["variant", "metric", "column", "ships", "measured", "effect", "se"],
        ).dropna()
        return cases.assign(point=tipping_points(self._model, self._policy, pooled, cases) if len(cases) else np.nan)

    @cached_property
    def precedents(self) -> list[Ints]:
        """Places among the scorer's `past`."""
        past, new = self.scorer.past, self.found.comparisons
        if past is None:
            return [np.arange(0)] * len(new)
        return most_alike(new, past, self._model.goal_parts, self.found.evidence)

    @cached_property
    def today(self) -> tuple[Flags, Flags] | None:
        """Whether today's rule can judge each, and whether it ships it. None if the run did not store that rule."""
        rule, shown, on_goal = self.scorer.terms.today, self.found.comparisons, self.found.on_goal
        return (rule.can_judge(shown, on_goal), rule.ships(shown, on_goal)) if rule and on_goal else None

    def _telling(self, i: int) -> list[str]:
        """Its deciding metric or else its clearest, any guardrail that it fails or comes nearest to, and the goal."""
        assert self.found.on_goal
        pooled, policy, modelled = self.found.pooled, self._policy, self._model.blocks[0].metrics
        own = policy.threshold.for_group(pooled.group[i]).metrics[:1] if policy.threshold else []
        if not own and np.isfinite(pooled.z_on(PRIMARY)[i]):
            own = [PRIMARY]
        if own == [PRIMARY] and np.isnan(pooled.on(own).effect[i, 0]):
            own = [pooled.about["primary_metric"][i]]
        own = own or [modelled[np.nan_to_num(abs(pooled.on(modelled).z[i])).argmax()]]

        failed = [metric for metric, fails in policy.failed_guardrails(self.found.on_goal).items() if fails[i]]
        risks = pd.Series({metric: risk[i] for metric, risk in self.found.on_goal.risk.items()}, dtype=float)
        guardrails = list(risks.nlargest(1).index) if self._decisions[i] == "ship" else failed
        metrics = [*own, *guardrails, *self._model.goal_parts]
        measured = np.isfinite(pooled.on(metrics).effect[i])
        usable = [
            each for each, is_in in zip(metrics, measured, strict=True) if is_in or each in self._model.goal_parts
        ]
        return [metric for metric in dict.fromkeys(usable) if metric in modelled or metric in guardrails]

    def _case(self, i: int, metric: str) -> tuple[object, ...]:
        """A result that is not in yet starts from its likely value, with the error that a test of this size has."""
        pooled, posterior = self.found.pooled, self.found.posterior
        column = pooled.metrics.index(metric)
        effect, se = pooled.effect[i, column], pooled.se[i, column]
        measured = bool(np.isfinite(effect))
        if not measured:
            effect, se = posterior.mean[i, posterior.metrics.index(metric)], self._usual_errors[i, column]
        return i, metric, column, self._decisions[i] == "ship", measured, effect, se

    @cached_property
    def _usual_errors(self) -> Floats:
        """The history's typical error on each metric, scaled as each variant's other errors are."""
        pooled: Comparisons = self.found.pooled
        typical = pd.DataFrame((self.scorer.past or pooled).on(pooled.metrics).se).median().to_numpy()
        return np.outer(pd.DataFrame(pooled.own_se / typical).median(axis=1), typical)

    @cached_property
    def _decisions(self) -> list[str]:
        return self.decisions.reindex(self.found.comparisons.index).tolist()

    @property
    def _model(self) -> EffectModel:
        assert self.found.model
        return self.found.model

    @property
    def _policy(self) -> Policy:
        assert isinstance(self.scorer.terms.rule, Policy)
        return self.scorer.terms.rule

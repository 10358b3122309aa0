"""What the model says of past launches, and of how to choose the next ones."""

from functools import cached_property, partial

import numpy as np
import pandas as pd

from abtails.analysis.modelled import Modelled
from abtails.analysis.parts import part
from abtails.audit.validity import KEY
from abtails.decisions.backtest import MIN_EXPERIMENTS, Backtest, backtest
from abtails.decisions.holdbacks import HoldbackCheck, check_holdbacks
from abtails.decisions.impact import TOO_MUCH_TO_ADD, Delivery, Impact
from abtails.decisions.launches import Launches
from abtails.decisions.practice import Practice
from abtails.decisions.ranking import Ranking, rank
from abtails.decisions.release import MOST_COMPARISONS, Pace, Release, Scales, choose_rule, early_metrics
from abtails.decisions.rules import Rule
from abtails.decisions.teams import Teams, compare_teams
from abtails.withheld import Withheld


class Decided(Modelled):
    """A modelled history, with the decisions on its goal. Each is withheld just when there is an `obstacle`."""

    @part
    def impact(self) -> Impact | Withheld:
        """What launches claimed and delivered, on every metric."""
        return self.obstacle or self._delivery.impact(additive=self._additive)

    @property
    def true_total(self) -> float | None:
        """In a simulated history, what the launches truly delivered on the goal."""
        if self.truth is None or self.obstacle:
            return None
        launched = pd.MultiIndex.from_frame(self.comparisons.about.loc[self._launches.launched, KEY])
        return float(self.truth[self.goal].reindex(launched).sum())

    @part
    def holdbacks(self) -> list[HoldbackCheck] | Withheld:
        """Each holdback beside the modelled total for its dates, on each metric, with the goal's first."""
        if self.obstacle or not self.params.holdbacks:
            return self.obstacle or []
        if self.comparisons.about["date"].isna().all():
            return Withheld("A holdback cannot be checked without the experiments' dates.", "Add a column `date`.")
        factors = {metric: self._factor(metric).mean for metric in self._model.metrics}
        return check_holdbacks(self.history.table, self.params.holdbacks, self._delivery, factors)

    @part
    def release(self) -> Release | Withheld:
        """The release rule to use, and what it gains over today's practice."""
        if self.obstacle:
            return self.obstacle
        return choose_rule(self._model, self._scales, self._practice, self._rule, self._pace, self._early)

    @part
    def backtest(self) -> Backtest | Withheld:
        """The model's rule and today's, replayed on the history with no trust in the model's account of it."""
        if isinstance(release := self.release, Withheld):
            return release
        proxy = next((metric for metric in self.proxies if metric in self._model.metrics), None)
        needed = [*self._model.blocks[0].metrics, *release.rule.guardrails, release.today_rule.metric]
        comparisons = self._scales.comparisons.on(list(dict.fromkeys([*needed, *release.today_rule.vetoes])))
        if (count := np.unique(comparisons.idea[np.isfinite(comparisons.effect[:, 0])]).size) < MIN_EXPERIMENTS:
            return Withheld(f"A replay needs the goal's result on {MIN_EXPERIMENTS} ideas, and there are {count}.", "")
        rng, noise = self.rng("backtest"), self._model.noise(comparisons.metrics)
        learnt = bool(self.noise.loc[comparisons.metrics[1:], self.goal].isna().any())
        return backtest(
            comparisons, partial(self.fit, rng=rng), release, noise, proxy=proxy, learnt_noise=learnt, rng=rng
        )

    @part
    def ranking(self) -> Ranking | Withheld:
        """The early metrics, by what deciding on each would gain, and the best weighted score of them."""
        if self.obstacle:
            return self.obstacle
        if not (early := self._early):
            return Withheld(
                "There is no usable metric that comes in before the goal.", "A second metric would switch this on."
            )
        return rank(self._model, self._scales, self._rule, self._pace, early, self.rng("composite"))

    @part
    def teams(self) -> Teams | Withheld:
        """Each area's record, and whether ideas are getting smaller."""
        if isinstance(self.impact, Withheld):
            return self.impact
        settled = self.comparisons[self.comparisons.settled]
        found = compare_teams(self._model, settled, self.impact, self._practice.rule.metric)
        nothing = Withheld(
            "The data has no areas, and no dates that span three months.",
            "A column `area` or `date` would switch this on.",
        )
        return found if found.teams or found.growth else nothing

    @cached_property
    def _delivery(self) -> Delivery:
        model, rival = self._model, None
        covariates = model.blocks[0].covariates
        if covariates.log_errors and covariates.days is None:
            rival = self.fit(self.comparisons, self.rng("rival"), errors=False, only_needed=True)
        return Delivery(model, rival, self.comparisons, self._posterior, self._launches, self.rng("impact"))

    @cached_property
    def _scales(self) -> Scales:
        at = self.comparisons.sample(MOST_COMPARISONS, self.rng("rules")) & self.comparisons.settled
        today = self._launches.launched[at]
        return Scales(self._model, self.comparisons[at], today, self._rule, self._pace, self.rng("scales"))

    @property
    def _rule(self) -> Rule:
        guardrails = {metric: harm for metric, harm in self.params.guardrails.items() if metric in self._model.metrics}
        return Rule(str(self.goal), self.params.ship_cost, guardrails)

    @property
    def _pace(self) -> Pace:
        return Pace.of(self.comparisons, additive=self._additive)

    @property
    def _additive(self) -> bool:
        if self.params.additive is not None:
            return self.params.additive
        total = self._posterior.mean[self._launches.launched & self.comparisons.settled, 0].sum()
        return not (self.history.percent and total > TOO_MUCH_TO_ADD)

    @property
    def _early(self) -> list[str]:
        early = early_metrics(self.comparisons, str(self.goal))
        return [metric for metric in self.comparisons.metrics if metric in early or metric in self.proxies]

    @property
    def _practice(self) -> Practice:
        assert isinstance(self.practice, Practice)
        return self.practice

    @property
    def _launches(self) -> Launches:
        assert isinstance(self.launches, Launches)
        return self.launches

"""What the model says of past launches, and of how to choose the next ones."""

from functools import cached_property

import numpy as np

from abtails.analysis.modelled import Modelled
from abtails.analysis.parts import part
from abtails.decisions.impact import Delivery, Impact
from abtails.decisions.launches import Launches
from abtails.decisions.practice import Practice
from abtails.decisions.release import MOST_COMPARISONS, Pace, Release, Scales, choose_rule, early_metrics
from abtails.decisions.rules import Rule
from abtails.withheld import Withheld


class Decided(Modelled):
    """A modelled history, with the decisions on its goal. Each is withheld just when there is an `obstacle`."""

    @part
    def impact(self) -> Impact | Withheld:
        """What launches claimed and delivered, on every metric."""
        return self.obstacle or self._delivery.impact(percent=self.history.percent, additive=self.params.additive)

    @part
    def release(self) -> Release | Withheld:
        """The release rule to use, and what it gains over today's practice."""
        if self.obstacle:
            return self.obstacle
        return choose_rule(self._model, self._scales, self._practice, self._rule, self._pace, self._early)

    @cached_property
    def _delivery(self) -> Delivery:
        model, rival = self._model, None
        covariates = model.blocks[0].covariates
        if covariates.log_errors and covariates.days is None:
            rival = self.fit(self.comparisons, self.rng("rival"), errors=False, only_needed=True)
        return Delivery(model, rival, self.comparisons, self._posterior, self._launches, self.rng("impact"))

    @cached_property
    def _scales(self) -> Scales:
        at = self.comparisons.sample(MOST_COMPARISONS, self.rng("rules"))
        today = self._launches.launched[at]
        return Scales(self._model, self.comparisons[at], today, self._rule, self._pace, self.rng("scales"))

    @property
    def _rule(self) -> Rule:
        guardrails = {metric: harm for metric, harm in self.params.guardrails.items() if metric in self._model.metrics}
        return Rule(str(self.goal), self.params.ship_cost, guardrails)

    @property
    def _pace(self) -> Pace:
        return Pace.of(self.comparisons)

    @property
    def _early(self) -> list[str]:
        return early_metrics(self.comparisons, str(self.goal))

    @property
    def _practice(self) -> Practice:
        assert isinstance(self.practice, Practice)
        return self.practice

    @property
    def _launches(self) -> Launches:
        assert isinstance(self.launches, Launches)
        return self.launches

"""The analysis of one history: its model, and the decisions that rest on it."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from abtails.analysis.decided import Decided
from abtails.analysis.parts import part
from abtails.audit.validity import KEY
from abtails.decisions.ideas import largest_effects
from abtails.decisions.planning import Planning, plan_tests
from abtails.decisions.priors import Normals, fit_normals
from abtails.decisions.scorer import NO_RESULT, Scorer, Terms, named_ideas
from abtails.decisions.sizing import Planner
from abtails.model.comparisons import Comparisons
from abtails.model.effects import Posterior
from abtails.parameters.load import validate
from abtails.withheld import Withheld

_MOST_PAST = 3000


class Analysis(Decided):
    """One history and its parameters. Each part is computed on first use, and is a result or `Withheld`."""

    @part
    def planning(self) -> Planning | Withheld:
        """What tests on the goal can detect, what size is enough, and whether more ideas would beat bigger tests."""
        planner = self.obstacle or self.planner(str(self.goal))
        return planner if isinstance(planner, Withheld) else plan_tests(planner, self.params.ship_cost)

    @cached_property
    def priors(self) -> Normals | Withheld:
        """Each metric's normal prior, for a testing platform."""
        if isinstance(self.posterior, Withheld):
            return self.posterior
        if not self.history.percent:
            return Withheld(
                "A platform's prior is on the relative lift, and this history's effects are not known to be lifts.",
                "Give the arms' means with `effect_scale: lift`, or say what `effect` holds with `effects_are`.",
            )
        sought, guarded = [self.goal, *self.proxies], self.params.guardrails
        return fit_normals(*self._confirmed, turned=self._turned, sought=sought, guarded=guarded)

    def planner(self, metric: str, area: str | None = None) -> Planner | Withheld:
        """What sizes tests on one metric, as `abtails.plan` does."""
        if metric not in self.comparisons.metrics:
            return self.audit.obstacles.get(metric, NO_RESULT)
        return Planner.of(self._model, self._past, metric, self._caps[metric], area)

    @cached_property
    def scorer(self) -> Scorer:
        """What `models.json` stores, for `score`, `plan` and `priors`."""
        table, fitted = self.history.table, not isinstance(self.model, Withheld)
        answered = (table["valid_prob"].notna() | (table["idea"] != "")) & bool(self.params.audit.worksheet)
        release = self.release
        terms = Terms(
            metrics=self.metrics,
            obstacles=self.audit.obstacles,
            goal=self.goal,
            proxy=next(iter(self.proxies), None),
            rule=release if isinstance(release, Withheld) else replace(release.rule, guardrails=self.params.guardrails),
            percent=self.history.percent,
            turned=self._turned,
        )
        answers = table.loc[answered, [*KEY, "valid_prob", "idea"]].drop_duplicates(KEY, ignore_index=True)
        yardstick = self.history.yardstick
        if not fitted:
            return Scorer(terms, self.model, answers, None, {}, self.priors, yardstick)
        named = named_ideas(self.comparisons)
        return Scorer(terms, self.model, answers, self._past, self._caps, self.priors, yardstick, named)

    @cached_property
    def _confirmed(self) -> tuple[Comparisons, Posterior]:
        at = ~self.comparisons.unconfirmed
        return self.comparisons[at], self._posterior[at]

    @cached_property
    def _past(self) -> Comparisons:
        return self.comparisons[self.comparisons.sample(_MOST_PAST, self.rng("past")) & self.comparisons.settled]

    @cached_property
    def _caps(self) -> dict[str, float]:
        return largest_effects(*self._confirmed)

    @property
    def _turned(self) -> list[str]:
        table = self.history.table
        return sorted({*table.loc[table["sign"] < 0, "metric"].unique(), *self.params.lower_is_better})


def analyse(data: str | Path | pd.DataFrame | None = None, **params: Any) -> Analysis:
    """Analyse a file, a folder or a data frame, under a report's parameters. With no data, a history is simulated."""
    if isinstance(data, pd.DataFrame):
        return Analysis(validate(params), data=data)
    return Analysis(validate(params | {"data": data}))

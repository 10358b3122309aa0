"""The analysis of one history: its model, and the decisions that rest on it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from abtails.analysis.decided import Decided
from abtails.audit.validity import KEY
from abtails.decisions.scorer import Scorer
from abtails.model.comparisons import Comparisons
from abtails.parameters.load import validate
from abtails.withheld import Withheld

_MOST_PAST = 3000


class Analysis(Decided):
    """One history and its parameters. Each part is computed on first use, and is a result or `Withheld`."""

    @cached_property
    def scorer(self) -> Scorer:
        """What `models.json` stores, for `score`, `plan` and `priors`."""
        table = self.history.table
        answered = (table["valid_prob"].notna() | (table["idea"] != "")) & bool(self.params.audit.worksheet)
        return Scorer(
            model=self.model,
            rule=self.release if isinstance(self.release, Withheld) else self.release.rule,
            metrics=self.metrics,
            obstacles=self.audit.obstacles,
            goal=self.goal,
            proxy=next(iter(self.proxies), None),
            percent=self.history.percent,
            turned=list(table.loc[table["sign"] < 0, "metric"].unique()),
            answers=table.loc[answered, [*KEY, "valid_prob", "idea"]].drop_duplicates(KEY, ignore_index=True),
            past=None if isinstance(self.model, Withheld) else self._past,
        )

    @cached_property
    def _past(self) -> Comparisons:
        return self.comparisons[self.comparisons.sample(_MOST_PAST, self.rng("past"))]


def analyse(data: str | Path | pd.DataFrame | None = None, **params: Any) -> Analysis:
    """Analyse a file, a folder or a data frame, under a report's parameters. With no data, a history is simulated."""
    if isinstance(data, pd.DataFrame):
        return Analysis(validate(params), data=data)
    return Analysis(validate(params | {"data": data}))

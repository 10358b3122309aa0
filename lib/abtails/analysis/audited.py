"""The first layer of an analysis: the history, the roles of its metrics, and its audit."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from abtails.analysis.parts import Parts, part
from abtails.audit.filters import require_known
from abtails.audit.findings import Audit, examine
from abtails.audit.lasso import Lasso, fit_lasso
from abtails.audit.periods import Splits, summarise_splits
from abtails.audit.review import Review, take_stock
from abtails.audit.screen import History
from abtails.audit.validity import KEY, AuditPlan, choose
from abtails.audit.worksheet import apply_worksheet
from abtails.errors import InputError
from abtails.form import Table
from abtails.parameters.model import Parameters
from abtails.reader.pages import other_names
from abtails.simulate import company
from abtails.simulate.history import Recipe, audit_by_truth, simulate_with_truth


class Audited(Parts):
    """A history, read from `data` or else from `params.data`, or simulated if there is neither."""

    def __init__(self, params: Parameters, folder: Path | None = None, data: pd.DataFrame | None = None) -> None:
        super().__init__(params, folder)
        self._source = params.data if data is None else data

    @property
    def simulated(self) -> bool:
        return self._source is None

    @cached_property
    def recipe(self) -> Recipe | None:
        """The distributions that the history was simulated from. Real data and the company have none."""
        return self.params.simulate.build() if self.simulated and not self.params.simulate.company else None

    @property
    def truth(self) -> pd.DataFrame | None:
        """If simulated, the true effects by experiment and variant, with a column a metric, measured yet or not."""
        return self._simulation[1] if self.simulated else None

    @part
    def history(self) -> History:
        """Every comparison, with a filled-in worksheet applied. If simulated, its table has `true_effect`."""
        params = self.params
        history = self._read_simulation() if self._source is None else params.load(self._source)
        if params.audit.worksheet:
            audited = apply_worksheet(history.table, params.audit.worksheet, other_names(self._source))
            history = replace(history, table=audited)
        table, used = history.table, history.table["excluded_by"] == ""
        known = list(table["metric"].unique())
        for key, names in params.named_metrics.items():
            require_known(key, names, known)
        if (goal := self._goal_among(known)) in params.guardrails:
            raise InputError(f"`guardrails` names the goal, {goal!r}; a guardrail is another metric to protect.")
        if not used.any():
            steps = history.funnel[["label", "rows"]].to_numpy()[:-1]
            raise InputError(f"No row is left to study. {'; '.join(f'{label}: {n:,}' for label, n in steps)}.")
        if self.simulated and params.simulate.audited:
            listed = choose(table[used], self._plan(known), self.rng("worksheet"))
            history = replace(history, table=audit_by_truth(table, listed))
        return history

    @cached_property
    def metrics(self) -> list[str]:
        """The goal, then its proxies, then the rest."""
        return self._in_order(list(self.history.table["metric"].unique()))

    @cached_property
    def goal(self) -> str | None:
        return self._goal_among(self.metrics)

    @cached_property
    def proxies(self) -> list[str]:
        proxy = self.recipe.proxy if self.recipe else None
        return self.params.proxies or ([proxy.name] if proxy and proxy.name != self._named_goal else [])

    @part
    def audit(self) -> Audit:
        """The rows in use with their weights, what stands in the way of advice, and the team's habits."""
        params = self.params
        return examine(
            self.history,
            self._plan(self.metrics),
            {metric: params.labels.get(metric, metric) for metric in self.metrics},
            [metric for metric in (self.goal, *self.proxies) if metric is not None],
            weights=params.audit.weights,
            complete=params.complete_export,
            rng=self.rng("lasso"),
        )

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The results far beyond the rest of their metric's that nobody has audited, with the goal's first."""
        rows = self.audit.rows
        found = rows[rows["outlier"] & rows["valid_prob"].isna() & ~rows["metric"].isin(self.audit.obstacles)]
        found = found.sort_values("metric", key=lambda metric: metric.map(self.metrics.index), kind="stable")
        return found[[*KEY, "metric", "effect", "se", "control_share"]].reset_index(drop=True)

    @part
    def worksheet(self) -> Table:
        """The comparisons for a person to check, as `write_worksheet` takes them."""
        return choose(self.audit.rows, self._plan(self.metrics).extended(self.audit.metrics), self.rng("worksheet"))

    @cached_property
    def review(self) -> Review:
        """How much is in use, and how much of it a person has checked."""
        return take_stock(self.history.table, self.audit.rows, self.worksheet)

    @cached_property
    def splits(self) -> Splits:
        """Whether users were split as planned, and when they were not."""
        return summarise_splits(self.history.split)

    @part
    def lasso(self) -> Lasso | None:
        """Whether the size of an effect on the first metric predicts its audited validity, if enough were audited."""
        rows, lead = self.audit.rows, self.metrics[0]
        seen = rows[(rows["metric"] == lead) & rows["valid_prob"].notna()]
        if seen.empty:
            return None
        weighed_by = self.audit.metrics[lead].lasso
        return weighed_by or fit_lasso(seen["effect"].to_numpy(), seen["valid_prob"].to_numpy(), self.rng("lasso"))

    @property
    def _named_goal(self) -> str | None:
        if self.params.goal or not self.simulated:
            return self.params.goal
        return self.recipe.goal.name if self.recipe else company.GOAL

    def _goal_among(self, metrics: list[str]) -> str | None:
        return self._named_goal or (metrics[0] if len(metrics) == 1 and not self.proxies else None)

    def _in_order(self, metrics: list[str]) -> list[str]:
        return [metric for metric in dict.fromkeys([self._named_goal, *self.proxies, *metrics]) if metric is not None]

    def _plan(self, metrics: list[str]) -> AuditPlan:
        return self.params.audit.plan(self._in_order(metrics), self._named_goal)

    @cached_property
    def _simulation(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The export, and the truth under the signs that these parameters give its effects."""
        if self.recipe:
            export, truth = simulate_with_truth(self.recipe, self.rng("history"))
        else:
            export, truth = company.simulate_company(self.rng("history"), self.params.simulate.experiments)
            truth *= company.SIGNS
        return export, truth * [-1 if metric in self.params.lower_is_better else 1 for metric in truth]

    def _read_simulation(self) -> History:
        export, truth = self._simulation
        scores = self.recipe.offline_names if self.recipe else company.OFFLINE_SCORES
        known = {"offline_scores": scores, "effects_are": "pooled_percent" if self.recipe else None}
        hidden = export.columns.intersection(["true_effect", "fluke"])
        history = self.params.model_copy(update=known).load(export.drop(columns=hidden))
        true = truth.melt(var_name="metric", value_name="true_effect", ignore_index=False)
        table = history.table.join(true.set_index("metric", append=True), on=[*KEY, "metric"])
        return replace(history, table=table.join(export.groupby(KEY)["fluke"].first(), on=KEY))

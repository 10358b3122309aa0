"""From parameters to the history that a report studies, and the roles of its metrics."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from abtails.audit.filters import require_known
from abtails.audit.screen import History
from abtails.audit.validity import KEY, AuditPlan, choose
from abtails.audit.worksheet import apply_worksheet
from abtails.errors import InputError
from abtails.parameters.model import Parameters
from abtails.simulate.history import Recipe, audit_by_truth, simulate_history


@dataclass(frozen=True)
class Inputs:
    """A history with its metrics, the goal first. `recipe` is how it was simulated, if it was."""

    history: History
    metrics: list[str]
    goal: str | None
    proxies: list[str]
    plan: AuditPlan
    recipe: Recipe | None

    @property
    def used(self) -> pd.DataFrame:
        return self.history.table[self.history.table["excluded_by"] == ""]


def load_inputs(params: Parameters, rng: Callable[[str], np.random.Generator]) -> Inputs:
    """Read `data`, or simulate a history if there is none, and apply a filled-in worksheet."""
    goal, proxies, recipe = params.goal, params.proxies, None
    if params.data is None:
        recipe = params.simulate.build()
        history = _simulated(params, recipe, rng("history"))
        goal = goal or recipe.goal.name
        if recipe.proxy and recipe.proxy.name != goal and not proxies:
            proxies = [recipe.proxy.name]
    else:
        history = params.load(params.data)
    if params.audit.worksheet:
        history = replace(history, table=apply_worksheet(history.table, params.audit.worksheet))
    table = history.table
    metrics = list(table["metric"].unique())
    named = {"goal": [goal] if goal else [], "proxy": proxies, "labels": list(params.labels)}
    for key, names in (named | {"audit.key_metrics": params.audit.key_metrics}).items():
        require_known(key, names, metrics)
    if not (table["excluded_by"] == "").any():
        reasons = "; ".join(f"{label}: {rows:,}" for label, rows in history.funnel[["label", "rows"]].to_numpy()[:-1])
        raise InputError(f"No row is left to study. {reasons}.")
    if goal is None and len(metrics) == 1 and not proxies:
        goal = metrics[0]
    metrics = [metric for metric in dict.fromkeys([goal, *proxies, *metrics]) if metric is not None]
    inputs = Inputs(history, metrics, goal, proxies, params.audit.plan(metrics, goal), recipe)
    if recipe and params.simulate.audited:
        audited = audit_by_truth(table, choose(inputs.used, inputs.plan, rng("worksheet")))
        return replace(inputs, history=replace(history, table=audited))
    return inputs


def _simulated(params: Parameters, recipe: Recipe, rng: np.random.Generator) -> History:
    export = simulate_history(recipe, rng)
    truth = export.set_index([*KEY, "metric"])[["true_effect", "fluke"]]
    reading = params.model_copy(update={"offline_scores": recipe.offline_names, "effects_are": "pooled_percent"})
    history = reading.load(export.drop(columns=truth.columns))
    table = history.table.join(truth, on=[*KEY, "metric"])
    return replace(history, table=table.assign(true_effect=table["true_effect"] * table["sign"]))

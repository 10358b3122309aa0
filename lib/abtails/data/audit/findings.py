"""Everything that the audit finds, and the one decision on which metrics can carry advice."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from abtails.arrays import Estimate, Table
from abtails.data.audit.habits import (
    AATests,
    Holdbacks,
    Reruns,
    Stopping,
    check_errors,
    find_holdbacks,
    find_reruns,
    find_stopping,
    is_rerun,
)
from abtails.data.audit.screen import History
from abtails.data.audit.selection import (
    ExportCheck,
    check_exports,
    find_launch_log,
    find_missing_errors,
    has_only_winners,
)
from abtails.data.audit.validity import MetricAudit, weigh
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import by_role
from abtails.parameters.data import AuditPlan

_EXPORT_ALL = "Export every result, whatever it showed; if you have, set `complete_export`."


@dataclass(frozen=True, repr=False)
class Audit(Displayed):
    """Which results are in use, how far each is trusted, and the habits that the history shows.

    Attributes:
        rows: The rows of the history's table that are in use, under the same index, with `validity` and `weight`.
        metrics: What the worksheet's answers say of each metric.
        checks: Whether each metric's export is whole and its effects are of a kind that can be modelled.
        obstacles: The metrics on which no advice can rest, and why.
        only_winners: Whether nearly every test won or shipped, though nothing shows that any result is missing.
    """

    rows: Table
    metrics: dict[str, MetricAudit]
    checks: dict[str, ExportCheck]
    obstacles: dict[str, Withheld]
    only_winners: bool
    aa: AATests
    stopping: Stopping
    reruns: Reruns
    holdbacks: Holdbacks

    @property
    def verdict(self) -> Literal["withheld", "corrected", "sound"]:
        """Whether some advice is withheld, or the history has habits that the estimates must allow for, or neither."""
        if self.obstacles:
            return "withheld"
        return "corrected" if self.stopped_early or self.aa.too_small or self.reruns.ideas else "sound"

    @property
    def error_factors(self) -> dict[str, Estimate]:
        """By how much A/A tests show each metric's errors to be too small, where they doubt them. Never below 1."""
        return self.aa.factors

    @property
    def stopped_early(self) -> bool:
        """Whether the history shows signs of stopping tests on a good result."""
        return self.stopping.found


def examine(
    history: History,
    plan: AuditPlan,
    names: dict[str, str],
    key: list[str],
    *,
    complete: bool,
    rng: np.random.Generator,
) -> Audit:
    """Audit a history. `names` has what to call each metric to check, and `key` lists the goal and its proxies."""
    used, metrics = weigh(history.table[history.table["excluded_by"] == ""], plan, rng)
    table, rows = (each[each["metric"].isin(names)] for each in (by_role(history.table), by_role(used)))
    rerun = is_rerun(rows)
    checks = check_exports(
        rows[~rerun] if rerun.any() else rows, key, lift_declared=history.lift_declared, complete=complete
    )
    launch_log = None
    if not complete:
        lacking = find_missing_errors(table)
        for metric, missing in lacking.items():
            checks[metric] = replace(checks[metric], selected=True, missing_errors=missing)
        # What is left of a metric that lacks errors would pass for a log of launches.
        launch_log = _only_launches(used[~used["role"].isin(lacking)])
    if launch_log:
        checks = {metric: replace(check, selected=True) for metric, check in checks.items()}
    found = {m: launch_log or _obstacle(m, checks[m], metrics[m], names, key) for m in names if m in checks}
    obstacles = {metric: obstacle for metric, obstacle in found.items() if obstacle}
    return Audit(
        rows=used,
        metrics=metrics,
        checks=checks,
        obstacles=obstacles,
        only_winners=not complete and not obstacles.keys() & key and has_only_winners(used, key),
        aa=check_errors(by_role(history.table)),
        stopping=find_stopping(rows, [metric for metric in found if checks[metric].piled_up]),
        reruns=find_reruns(rows, rerun),
        holdbacks=find_holdbacks(history.table),
    )


def _only_launches(rows: pd.DataFrame) -> Withheld | None:
    if (sign := find_launch_log(rows)) is None:
        return None
    return Withheld(f"{sign} The data seems to hold only launches, which would bias every estimate.", _EXPORT_ALL)


def _obstacle(
    metric: str, check: ExportCheck, audit: MetricAudit, names: dict[str, str], key: list[str]
) -> Withheld | None:
    name = f"“{names[metric]}”" if len(names) > 1 else "the metric"
    if missing := check.missing_errors:
        return Withheld(
            f"The standard errors on {name} are missing or unusable for {missing.count:,} of {missing.results:,} "
            f"results, and mostly for the {missing.kind}. What is left was chosen by its outcome, which would bias "
            "every estimate.",
            "Export an unadjusted standard error for every result, in place of corrected intervals or p-values such "
            "as `<0.001` and `n.s.`; if the errors are missing for another reason, set `complete_export`.",
        )
    if check.selected:
        return Withheld(
            f"The results on {name} look chosen by their outcome, which would bias every estimate: "
            f"{check.positive_share:.0%} are positive and {check.significant_share:.0%} significant.",
            _EXPORT_ALL,
        )
    if check.chosen_by:
        name = name if metric in key else "other metrics"  # One warning then serves for them all.
        return Withheld(
            f"The results on {name} look chosen by the outcome on “{names[check.chosen_by]}”, which would bias "
            "every estimate.",
            _EXPORT_ALL,
        )
    if check.ratio_lifts:
        way = "rise" if check.effect_error_corr.mean > 0 else "fall"
        return Withheld(
            f"Effects on {name} {way} with their standard errors, as they do when an error is computed from the "
            "result itself. The model would shrink them wrongly.",
            "Export each arm's users, mean and variance, or say what the effects are with `effects_are`.",
        )
    if audit.outrun:
        return Withheld(
            f"Flukes on {name} outrun the audit: the smallest extremes that it checked are "
            f"{audit.edge_validity:.0%} valid, far below what it assumes of the rest.",
            "Fill in this run's `audit.xlsx`, which reaches further.",
        )
    return None

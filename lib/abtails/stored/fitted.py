"""A fitted history, from a stored run or an analysis, and the reading of new tests against it."""

import os
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import pandas as pd

from abtails.advice.weekly.reasons import LOSSES
from abtails.advice.weekly.scorer import Judge, Scorer
from abtails.data.audit.screen import History, screen
from abtails.data.init.directions import falling_metrics
from abtails.data.read.results import Results, read_results
from abtails.errors import InputError, Withheld, required
from abtails.estimators.effects.weighted import formula
from abtails.parameters.model import Parameters
from abtails.stored.run import FORMAT_VERSION, REBUILD, Run

if TYPE_CHECKING:
    from abtails.analysis import Analysis

Source: TypeAlias = "str | Path | Analysis"
"""A run's folder, or an analysis."""
_EARLIER_MODEL = (
    "This run was made by an earlier abtails. Its model may take a large result on a quiet metric for noise, and its "
    "rule ships any expected gain, however small. Build the report again from the run's params.yml."
)


@dataclass(frozen=True)
class Fitted:
    """What a history taught, with its parameters. `run` is None for an analysis that was never stored."""

    judge: Judge
    params: Parameters
    run: Run | None

    @classmethod
    def of(cls, source: Source) -> Self:
        if isinstance(source, str | os.PathLike):
            run = Run.open(source)
            return cls(_load(run), run.params, run)
        if not hasattr(type(source), "scorer"):
            raise InputError(f"The first argument must be a run's folder or an Analysis, not {type(source).__name__}.")
        return cls(source.scorer, source.params, None)

    @property
    def scorer(self) -> Scorer:
        """The `judge`, for any use that the first format cannot serve."""
        return required(self.judge if isinstance(self.judge, Scorer) else REBUILD)

    @property
    def labels(self) -> dict[str, str]:
        """What to call each metric that has a label, and a weighted goal."""
        labels = self.params.labels
        if isinstance(self.judge, Scorer) and (goal := self.judge.roles.goal):
            name = formula(goal.weights, self.judge.terms.turned, lambda part: labels.get(part, part))
            return labels | {goal.name: name}
        return labels

    def read(self, data: str | Path | pd.DataFrame) -> History:
        """New tests as the history would have had them, with a warning of anything that might be misread."""
        judge, params, run = self.judge, self.params, self.run
        known = judge.terms.metrics
        if isinstance(judge, Scorer):
            results, new = read_new_tests(judge, params, data)
            if run:
                refuse_contradiction(run, params, judge, new)
            if run and run.version < FORMAT_VERSION:
                warnings.warn(_EARLIER_MODEL, stacklevel=3)
            if judge.terms.loses:
                warnings.warn(f"{LOSSES[judge.terms.loses]} The run's report has the figures.", stacklevel=3)
            if judge.terms.has_test_types and not results.rows.has("test_type"):
                warnings.warn(
                    "The data has no `test_type`, as the history had, so each test must show a gain.", stacklevel=3
                )
            _check_directions(results.table, [*known, *params.lower_is_better], run)
        else:
            assert run
            weekly = _for_any_date(params)
            new = screen(read_results(data, weekly, partial=True), weekly)
            known = [*known, *(run.results.get("audit") or {}).get("metrics", [])]
        metrics = new.table["metric"]
        primaries = set(metrics[metrics == new.table["primary_metric"]])
        _check_names(list(metrics.unique()), list(dict.fromkeys(known)), primaries)
        return new


def read_new_tests(scorer: Scorer, params: Parameters, data: str | Path | pd.DataFrame) -> tuple[Results, History]:
    """What the data says, and the same as the run's history would have had it."""
    falling = list(dict.fromkeys([*scorer.terms.turned, *_falling_and_new(params, scorer)]))
    known = {"lower_is_better": falling, "rates_are": params.rates_are or scorer.yardstick.rates_are}
    weekly = _for_any_date(params).model_copy(update=known)
    spellings = scorer.yardstick.spellings
    results = read_results(
        data, weekly, partial=True, spellings=spellings | {"metric": [*falling, *spellings["metric"]]}
    )
    return results, scorer.prepared(screen(results, weekly, scorer.yardstick))


def _for_any_date(params: Parameters) -> Parameters:
    """Dates that bounded the history must not bar the experiments that came after it."""
    return params.model_copy(update={"filters": params.filters.model_copy(update={"since": None, "until": None})})


def _load(run: Run) -> Judge:
    if not (run.folder / "models.json").exists():
        raise InputError(
            f"The run in {str(run.folder)!r} has no models.json: it fitted no model, or the file was removed. Build "
            "the report again with all its chapters, and without `--only`."
        )
    if run.version < FORMAT_VERSION:
        # Only the earlier formats need the papers' fits, which are slow to import.
        from abtails.stored import earlier
    if run.version == 1:
        return run.load("models.json", earlier.Released)
    scorer = run.load("models.json", Scorer)
    if run.version == 2:
        scorer = earlier.from_format_2(scorer, run)
    if run.version <= 3:
        scorer = earlier.from_format_3(scorer, run)
    if not isinstance(scorer.model, Withheld) and scorer.model.warning:
        warnings.warn(scorer.model.warning, RuntimeWarning, stacklevel=4)
    if scorer.doubt:
        warnings.warn(scorer.doubt, RuntimeWarning, stacklevel=4)
    return scorer


def refuse_contradiction(run: Run, params: Parameters, scorer: Scorer, new: History) -> None:
    """The stored model was fitted under these keys, so changing one in the run's file cannot change what it says."""
    terms = scorer.terms
    stated, turned = set(params.lower_is_better) - set(_falling_and_new(params, scorer)), set(terms.turned)
    goal = scorer.roles.goal.weights if scorer.roles.goal else terms.goal
    from_the_export = terms.turned_by_data or params.preset is not None or bool(params.columns.get("higher_is_better"))
    agrees = {
        "lower_is_better": stated <= turned if from_the_export else stated == turned,
        "goal": params.goal == goal or (params.goal is None and (len(terms.metrics) == 1 or not params.data)),
        "effect_scale": params.effect_scale == "lift" or not terms.percent or new.percent,
        "least_days": params.least_days == scorer.course.least_days,
    }
    if not isinstance(terms.rule, Withheld):
        agrees["guardrails"] = params.guardrails == terms.rule.guardrails
        agrees["guardrail_risk"] = params.guardrail_risk == terms.rule.guardrail_risk
        agrees["least_gain"] = params.least_gain in (None, terms.rule.least_gain)
        agrees["ship_cost"] = params.ship_cost == terms.rule.bar
        agrees["harm_margin"] = params.harm_margin in (None, terms.rule.margin)
        agrees["rule"] = params.rule in (None, (terms.rule.threshold or terms.rule).name)
    for key in (key for key, holds in agrees.items() if not holds):
        raise InputError(
            f"`{key}` in {str(run.folder / 'params.yml')!r} contradicts the run's model. Restore the file, or to "
            "change that key, build the report again."
        )


def _falling_and_new(params: Parameters, scorer: Scorer) -> list[str]:
    """A user may add a new test's primary metric to the run's `lower_is_better`."""
    return [metric for metric in params.lower_is_better if metric not in scorer.terms.metrics]


def _check_directions(table: pd.DataFrame, known: list[str], run: Run | None) -> None:
    """A new primary metric decides its test, so a wrong guess at its direction would reverse the decision."""
    is_primary = table["metric"].astype(str) == table["primary_metric"]
    stated = table.loc[table["higher_is_better"].notna(), "metric"]
    unknown = sorted(set(table.loc[is_primary, "metric"]) - {*known, *stated})
    how = "add it to `lower_is_better` in the run's params.yml" if run else "say so in a column `higher_is_better`"
    for metric in chain(*falling_metrics(unknown)):
        raise InputError(
            f"The primary metric {metric!r} is new, and its name suggests that a fall may be good. If so, {how}. "
            "If not, give the data a column `higher_is_better` that says yes."
        )
    if unknown:
        names = ", ".join(map(repr, unknown[:5])) + f" and {len(unknown) - 5:,} more" * (len(unknown) > 5)
        warnings.warn(f"A rise counts as good on each new primary metric: {names}. If it is not, {how}.", stacklevel=4)


def _check_names(given: list[str], known: list[str], primaries: Collection[str]) -> None:
    """A metric that the run does not know is left unscored, so a misspelt one must not pass for a new one."""
    if not set(given) & {*known, *primaries}:
        raise InputError(f"The run knows the metrics {sorted(known)}, but the new data has {sorted(given)}.")
    absent = {metric.casefold(): metric for metric in known if metric not in given}
    for metric in sorted(set(given) - {*known, *primaries}):
        near = get_close_matches(metric.casefold(), absent, n=1, cutoff=0.5)
        hint = f" If it is the run's {absent[near[0]]!r}, spell it so." if near else ""
        warnings.warn(f"{metric!r} is not scored, since the run does not know it.{hint}", stacklevel=4)

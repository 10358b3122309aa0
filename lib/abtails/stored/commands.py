"""The weekly commands, which use a stored run with no refit."""

import math
import warnings
from collections.abc import Collection
from difflib import get_close_matches
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import TypeVar

import pandas as pd

from abtails.advice.planning.sizing import Size
from abtails.advice.weekly.reasons import LOSSES
from abtails.advice.weekly.scorer import Judge, Scorer
from abtails.advice.weekly.scoring import score_history
from abtails.arrays import Estimate
from abtails.data.audit.screen import History, screen
from abtails.data.init.directions import falling_metrics
from abtails.data.read.names import require_known
from abtails.data.read.results import Results, read_results
from abtails.errors import InputError, Withheld
from abtails.estimators.effects.comparisons import PRIMARY, as_role
from abtails.estimators.effects.weighted import formula
from abtails.parameters.model import Parameters
from abtails.stored.run import FORMAT_VERSION, REBUILD, Run

_T = TypeVar("_T")
_BOUNDS = {"users": (1, 1e12), "se": (1e-30, 1e30), "effect": (1e-30, 1e30), "win_rate": (0, 1)}
_EARLIER_MODEL = (
    "This run was made by an earlier abtails. Its model may take a large result on a quiet metric for noise, and its "
    "rule ships any expected gain, however small. Build the report again from the run's params.yml."
)
_MEANINGS = {"users": "a count of 2 or more", "win_rate": "a share between 0 and 1, such as 0.2"}


def score(run: str | Path, data: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Judge new experiments by a stored run.

    Args:
        run: The run's folder.
        data: The new experiments, laid out as the run's own data was, or a run's `experiments.csv`.

    Returns:
        A row for each comparison and metric, with its posterior, the recommended rule's `decision` and its `reason`.

    >>> new = pd.DataFrame({"experiment": ["banner"], "metric": "revenue_120d", "effect": -9.0, "se": 1.0})
    >>> score(run, new)["decision"].tolist()
    ['do_not_ship']
    """
    stored = Run.open(run)
    judge, params = _load(stored), stored.params
    labels = params.labels
    if isinstance(judge, Scorer):
        results, new = read_new_tests(judge, params, data)
        _refuse_contradiction(stored, params, judge, new)
        if stored.version < FORMAT_VERSION:
            warnings.warn(_EARLIER_MODEL, stacklevel=2)
        if judge.terms.loses:
            warnings.warn(f"{LOSSES[judge.terms.loses]} The run's report has the figures.", stacklevel=2)
        if judge.terms.has_test_types and not results.rows.has("test_type"):
            warnings.warn(
                "The data has no `test_type`, as the history had, so each test must show a gain.", stacklevel=2
            )
        known = judge.terms.metrics
        _check_directions(results.table, [*known, *params.lower_is_better], stored)
        if goal := judge.roles.goal:
            name = formula(goal.weights, judge.terms.turned, lambda part: params.labels.get(part, part))
            labels = labels | {goal.name: name}
    else:
        weekly = _for_any_date(params)
        new = screen(read_results(data, weekly, partial=True), weekly)
        known = [*judge.terms.metrics, *(stored.results.get("audit") or {}).get("metrics", [])]
    primaries = new.table["metric"] == new.table["primary_metric"]
    _check_names(list(new.table["metric"].unique()), list(dict.fromkeys(known)), set(new.table["metric"][primaries]))
    return score_history(judge, new, labels, params.tags)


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


def plan(
    run: str | Path,
    *,
    users: float | None = None,
    se: float | None = None,
    effect: float | None = None,
    win_rate: float | None = None,
    metric: str | None = None,
    area: str | None = None,
) -> pd.DataFrame:
    """What a new test would detect, and what its wins would be worth, for an idea like the run's past ones.

    Give at most one of the first four. With none, there is a row for each of the history's usual sizes.

    Args:
        users: The users in both arms together.
        se: The test's standard error.
        effect: The effect to detect with 80% power, in the metric's effect units: with lifts, 2 is 2%.
        win_rate: The share of ideas that should win.
        metric: By default, the goal. `primary_metric` stands for a typical primary metric.
        area: Take ideas, noise and traffic from this area alone.

    >>> test = plan(run, effect=2.0).iloc[0]
    >>> test["metric"], round(float(test["mde"]), 6)
    ('revenue_120d', 2.0)
    """
    sizes = {"users": users, "se": se, "effect": effect, "win_rate": win_rate}
    given = {name: value for name, value in sizes.items() if value is not None}
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(f'`{name}`' for name in given)}: each sets the test's size.")
    for name, value in given.items():
        if not (isinstance(value, Real) and _BOUNDS[name][0] < value < _BOUNDS[name][1]):
            raise InputError(f"`{name}` must be {_MEANINGS.get(name, 'a positive number')}, not {value!r}.")
    scorer = _scorer(run)
    if (metric := scorer.terms.goal if metric is None else str(metric)) is None:
        raise InputError(f"The run has no goal, so name a `metric`: one of {scorer.terms.metrics}.")
    metric = as_role(metric, scorer.terms.metrics)
    if metric == PRIMARY and PRIMARY not in scorer.caps:
        raise InputError("This run pools no primary metrics, so name the `metric` itself.")
    require_known("metric", [metric], [*scorer.terms.metrics, PRIMARY])
    planner = _required(scorer.planner(metric, None if area is None else str(area)))
    if se:
        se /= planner.unit
    elif users:
        se = planner.error_with(users)
    elif effect:
        se = effect / planner.unit / planner.detects
    elif win_rate:
        se = planner.error_to_win(win_rate)
    tests = [planner.at(se)] if se else planner.usual()
    found = pd.DataFrame({"metric": metric, "area": area or ""} | _columns(test) for test in tests)
    found[["se", "mde"]] *= planner.unit
    found.attrs["percent"] = scorer.terms.percent
    return found


def priors(run: str | Path) -> pd.DataFrame:
    """Each metric's normal prior for a platform, as a fraction of the control, in the metric's own direction.

    >>> list(priors(run).columns)
    ['metric', 'mean', 'sd', 'sd_at_zero', 'fitted_to']
    """
    normals = _required(_scorer(run).priors).metrics
    columns = ["mean", "sd", "sd_at_zero", "fitted_to"]
    return pd.DataFrame({"metric": name} | {key: vars(each)[key] for key in columns} for name, each in normals.items())


def _columns(size: Size) -> dict[str, object]:
    figures = {name: value for name, value in vars(size).items() if isinstance(value, Estimate)}
    counts = {name: int(n) if math.isfinite(n) else n for name, n in {"users": size.users, "days": size.days}.items()}
    ends = {f"{name}_{end}": getattr(each, end) for name, each in figures.items() for end in ("lower", "upper")}
    return counts | {"se": size.se, "mde": size.mde} | {name: each.mean for name, each in figures.items()} | ends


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
        warnings.warn(scorer.model.warning, RuntimeWarning, stacklevel=3)
    if scorer.doubt:
        warnings.warn(scorer.doubt, RuntimeWarning, stacklevel=3)
    return scorer


def _scorer(run: str | Path) -> Scorer:
    stored = Run.open(run)
    if stored.version == 1:
        raise InputError(str(REBUILD))
    scorer = _load(stored)
    assert isinstance(scorer, Scorer)
    return scorer


def _required(result: _T | Withheld) -> _T:
    if isinstance(result, Withheld):
        raise InputError(str(result))
    return result


def _refuse_contradiction(run: Run, params: Parameters, scorer: Scorer, new: History) -> None:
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


def _check_directions(table: pd.DataFrame, known: list[str], run: Run) -> None:
    """A new primary metric decides its test, so a wrong guess at its direction would reverse the decision."""
    is_primary = table["metric"].astype(str) == table["primary_metric"]
    stated = table.loc[table["higher_is_better"].notna(), "metric"]
    unknown = sorted(set(table.loc[is_primary, "metric"]) - {*known, *stated})
    how = f"add it to `lower_is_better` in {str(run.folder / 'params.yml')!r}"
    for metric in chain(*falling_metrics(unknown)):
        raise InputError(
            f"The primary metric {metric!r} is new, and its name suggests that a fall may be good. If so, {how}. "
            "If not, give the data a column `higher_is_better` that says yes."
        )
    if unknown:
        names = ", ".join(map(repr, unknown[:5])) + f" and {len(unknown) - 5:,} more" * (len(unknown) > 5)
        warnings.warn(f"A rise counts as good on each new primary metric: {names}. If it is not, {how}.", stacklevel=3)


def _check_names(given: list[str], known: list[str], primaries: Collection[str]) -> None:
    """A metric that the run does not know is left unscored, so a misspelt one must not pass for a new one."""
    if not set(given) & {*known, *primaries}:
        raise InputError(f"The run knows the metrics {sorted(known)}, but the new data has {sorted(given)}.")
    absent = {metric.casefold(): metric for metric in known if metric not in given}
    for metric in sorted(set(given) - {*known, *primaries}):
        near = get_close_matches(metric.casefold(), absent, n=1, cutoff=0.5)
        hint = f" If it is the run's {absent[near[0]]!r}, spell it so." if near else ""
        warnings.warn(f"{metric!r} is not scored, since the run does not know it.{hint}", stacklevel=3)

"""The weekly commands, which use a stored run with no refit."""

import math
from numbers import Real
from pathlib import Path

import pandas as pd

from abtails.advice.planning.sizing import Size
from abtails.advice.weekly.contributions import COLUMNS, Contributions
from abtails.advice.weekly.scoring import infer, score_table
from abtails.arrays import Estimate
from abtails.data.read.names import require_known
from abtails.errors import InputError, required
from abtails.estimators.effects.comparisons import PRIMARY, as_role
from abtails.stored.fitted import Fitted, Source

_BOUNDS = {"users": (1, 1e12), "se": (1e-30, 1e30), "effect": (1e-30, 1e30), "win_rate": (0, 1)}
_MEANINGS = {"users": "a count of 2 or more", "win_rate": "a share between 0 and 1, such as 0.2"}


def score(run: Source, data: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Judge new experiments by a stored run.

    Args:
        run: The run's folder, or an `Analysis`.
        data: The new experiments, laid out as the run's own data was, or a run's `experiments.csv`.

    Returns:
        A row for each comparison and metric, with its posterior, the recommended rule's `decision` and its `reason`.

    >>> new = pd.DataFrame({"experiment": ["banner"], "metric": "revenue_120d", "effect": -9.0, "se": 1.0})
    >>> score(run, new)["decision"].tolist()
    ['do_not_ship']
    """
    fitted = Fitted.of(run)
    new = fitted.read(data)
    return score_table(infer(fitted.judge, new), fitted.judge.terms, new, fitted.labels, fitted.params.tags)


def explain(run: Source, data: str | Path | pd.DataFrame) -> pd.DataFrame:
    """What moved the estimate of each new variant's effect on the goal. The arguments are those of `score`.

    Returns:
        For each variant, a row whose `metric` is "starting point", and one for each result that the estimate rests
        on. The starting point is the estimate that the variant would have if all those results were exactly zero.
        A variant's `contribution`s add up to its `goal_posterior_mean` in `score`, and positive is good.

    >>> new = pd.DataFrame({"experiment": ["banner"], "metric": "revenue_120d", "effect": -9.0, "se": 1.0})
    >>> explain(run, new)["metric"].tolist()
    ['starting point', 'revenue_120d']
    """
    fitted = Fitted.of(run)
    required(fitted.scorer.terms.rule)
    found = infer(fitted.judge, fitted.read(data))
    return Contributions.of(found).table() if found else pd.DataFrame(columns=COLUMNS)


def plan(
    run: Source,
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
    scorer = Fitted.of(run).scorer
    if (metric := scorer.terms.goal if metric is None else str(metric)) is None:
        raise InputError(f"The run has no goal, so name a `metric`: one of {scorer.terms.metrics}.")
    metric = as_role(metric, scorer.terms.metrics)
    if metric == PRIMARY and PRIMARY not in scorer.caps:
        raise InputError("This run pools no primary metrics, so name the `metric` itself.")
    require_known("metric", [metric], [*scorer.terms.metrics, PRIMARY])
    planner = required(scorer.planner(metric, None if area is None else str(area)))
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


def priors(run: Source) -> pd.DataFrame:
    """Each metric's normal prior for a platform, as a fraction of the control, in the metric's own direction.

    >>> list(priors(run).columns)
    ['metric', 'mean', 'sd', 'sd_at_zero', 'fitted_to']
    """
    normals = required(Fitted.of(run).scorer.priors).metrics
    columns = ["mean", "sd", "sd_at_zero", "fitted_to"]
    return pd.DataFrame({"metric": name} | {key: vars(each)[key] for key in columns} for name, each in normals.items())


def _columns(size: Size) -> dict[str, object]:
    figures = {name: value for name, value in vars(size).items() if isinstance(value, Estimate)}
    counts = {name: int(n) if math.isfinite(n) else n for name, n in {"users": size.users, "days": size.days}.items()}
    ends = {f"{name}_{end}": getattr(each, end) for name, each in figures.items() for end in ("lower", "upper")}
    return counts | {"se": size.se, "mde": size.mde} | {name: each.mean for name, each in figures.items()} | ends

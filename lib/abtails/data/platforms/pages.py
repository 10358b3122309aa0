"""Saved pages of GrowthBook's API as sheets of arms: its results, and any list of experiments or projects."""

import json
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from abtails.data.read.files import check_bytes, input_files
from abtails.data.read.sheet import Sheet, tidy
from abtails.errors import InputError

Record = dict[str, Any]

# The key that holds a page's records, the key of a single one, and what a message calls them all.
_KINDS = {
    "experimentResults": ("result", "history"),
    "experiments": ("experiment", "list of experiments"),
    "projects": ("project", "list of projects"),
}


@dataclass(frozen=True)
class _Saved:
    """Everything in the pages. `results` are by file, and the others by id."""

    results: dict[str, list[Record]] = field(default_factory=dict)
    experiments: dict[str, Record] = field(default_factory=dict)
    projects: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, str] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """Each experiment's tracking key."""
    last_phases: dict[str, int] = field(default_factory=dict)


def holds_pages(source: str | Path | pd.DataFrame) -> bool:
    """Whether `source` is a JSON file, or a folder with some."""
    return bool(_json_files(source))


def read_pages(source: str | Path | pd.DataFrame, *, partial: bool, named: Collection[str] = ()) -> Iterator[Sheet]:
    """A sheet for each page that has results, with each experiment's last phase.

    Unless `partial`, no page may be missing. An experiment whose id or key is in `named` goes by that.
    """
    saved = _load(source, partial=partial)
    names = {key: next((n for n in known if n in named), known[0]) for key, known in _names(saved).items()}
    metrics = dict(zip(saved.metrics, _told_apart(list(saved.metrics.values()), list(saved.metrics)), strict=True))
    for file, results in saved.results.items():
        with _reading(file):
            last = [result for result in results if _phase(result) == saved.last_phases[str(result["experimentId"])]]
            arms = pd.DataFrame(arm for result in last for arm in _arms(result, saved))
        if len(arms):
            cells = arms.assign(experiment=arms["experimentId"].map(names), metric=arms["metric"].map(metrics))
            cells["primary_metric"] = arms["primary_metric"].map(metrics).fillna("")
            yield Sheet(file, cells.set_axis(cells.index + 1), ".", prefers_point=True)


def other_names(source: str | Path | pd.DataFrame | None) -> dict[str, list[str]]:
    """For an experiment's name, key or id in any saved pages, all three."""
    if source is None or not holds_pages(source):
        return {}
    return {name: known for known in _names(_load(source, partial=True)).values() for name in known}


def _json_files(source: str | Path | pd.DataFrame) -> list[Path]:
    files = [] if isinstance(source, pd.DataFrame) else input_files(source)
    return [file for file in files if file.suffix.lower() == ".json"]


@contextmanager
def _reading(file: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{file} is not a page of GrowthBook's experiment results, or of its list of experiments "
            f"({type(error).__name__}: {error}). Save it again, or remove it."
        ) from None


def _load(source: str | Path | pd.DataFrame, *, partial: bool) -> _Saved:
    files = _json_files(source)
    check_bytes(sum(file.stat().st_size for file in files))
    saved = _Saved()
    pages: dict[str, dict[str, Record]] = {kind: {} for kind in _KINDS}
    for file in files:
        with _reading(file.name):
            page = json.loads(file.read_bytes())
            records = {kind: [page[single]] for kind, (single, _) in _KINDS.items() if single in page}
            records |= {kind: page[kind] for kind in _KINDS if kind in page}
            if not records:
                raise LookupError("it has no `experimentResults`")
            for kind in records:
                pages[kind][file.name] = page
            _add(saved, file.name, records)
    if not pages["experimentResults"]:
        raise InputError("The pages hold no results. Save those of `/api/v1/experiments/results` beside them.")
    for kind, (_, whole) in () if partial else _KINDS.items():
        _refuse_gaps(pages[kind], whole)
    return saved


def _add(saved: _Saved, file: str, records: Mapping[str, list[Record]]) -> None:
    for project in records.get("projects", []):
        saved.projects[project["id"]] = project.get("name") or project["id"]
    for experiment in records.get("experiments", []):
        key = str(experiment["id"])
        saved.experiments[key] = _described(experiment)
        saved.keys[key] = str(experiment.get("trackingKey") or saved.keys.get(key, ""))
    saved.results[file] = records.get("experimentResults", [])
    for result in saved.results[file]:
        key = str(result["experimentId"])
        saved.keys[key] = str(saved.keys.get(key) or (result.get("settings") or {}).get("experimentId") or "")
        saved.last_phases[key] = max(_phase(result), saved.last_phases.get(key, 0))
        for _, metric in _computed_metrics(result):
            metric_id = str(metric["metricId"])
            saved.metrics[metric_id] = str(metric.get("metricName") or saved.metrics.get(metric_id, ""))


def _phase(result: Record) -> int:
    return int(result.get("phase") or 0)


def _described(experiment: Record) -> Record:
    """What is used of an entry in the list. `released` is "" if nothing was, and `None` if that is not known."""
    status, summary = experiment.get("status"), experiment.get("resultSummary") or {}
    running = None if status is None else status != "stopped"
    # A win may have been launched in code, and marking a test as inconclusive clears its released variation.
    released = summary.get("releasedVariationId") or {"lost": "", "dnf": ""}.get(summary.get("status") or "")
    settings = experiment.get("settings") or {}
    tuning = settings.get("sequentialTestingTuningParameter")
    return {
        "name": str(experiment.get("name") or ""),
        "project": str(experiment.get("project") or ""),
        "released": None if running else released,
        "splits": [
            {arm["variationId"]: float(arm["weight"]) for arm in phase.get("trafficSplit") or []}
            for phase in experiment.get("phases") or []
        ],
        "columns": {
            "running": running,
            "bandit": "bandit" in (experiment.get("type") or ""),
            "abandoned": not running and summary.get("status") == "dnf",
            "cuped": settings.get("regressionAdjustmentEnabled"),
            "postStratified": settings.get("postStratificationEnabled"),
            "sequentialTuning": tuning if settings.get("sequentialTestingEnabled") else None,
        },
    }


def _names(saved: _Saved) -> dict[str, list[str]]:
    """For each experiment: a name that no other has, its key likewise, and its id."""
    ids = list(saved.keys)
    keys = _told_apart([saved.keys[each] for each in ids], ids)
    names = _told_apart([saved.experiments.get(each, {}).get("name", "") for each in ids], keys)
    return {each: [name, key, each] for each, name, key in zip(ids, names, keys, strict=True)}


def _told_apart(names: Sequence[str], ids: Sequence[str]) -> list[str]:
    """Each name, with its id where two share a name, or its id alone where it has none."""
    names = list(tidy(pd.Series(names, dtype=object)))
    counts = Counter(name.casefold().rstrip(".") for name in names)
    return [
        key if not name else f"{name} ({key})" if counts[name.casefold().rstrip(".")] > 1 else name
        for name, key in zip(names, ids, strict=True)
    ]


def _computed_metrics(result: Record) -> Iterator[tuple[str, Record]]:
    """Each metric, with its dimension. A missing number is written as 0, so one that was never computed is all 0."""
    for part in result["results"]:
        for metric in part["metrics"]:
            analyses = (stats for arm in metric["variations"] for stats in arm["analyses"] or [])
            if any(stats.get(key) for stats in analyses for key in ("denominator", "mean", "stddev")):
                yield part.get("dimension"), metric


def _arms(result: Record, saved: _Saved) -> Iterator[Record]:
    # The results stop where they were last refreshed, even if the phase ran on.
    end = min(filter(None, (result.get("dateEnd"), result.get("dateUpdated"))), default=None)
    test = {"experimentId": str(result["experimentId"]), "dateStart": result.get("dateStart"), "dateEnd": end}
    # Of several goal metrics, the first that has a result counts as the primary.
    goals = [str(goal["metricId"]) for goal in (result.get("settings") or {}).get("goals") or []]
    computed = {str(metric["metricId"]) for _, metric in _computed_metrics(result)}
    test["primary_metric"] = next((goal for goal in goals if goal in computed), "")
    for dimension, metric in _computed_metrics(result):
        arms, metric_id = metric["variations"], str(metric["metricId"])
        shared = test | {"dimension": dimension, "metric": metric_id, "slice": metric_id.partition("?")[2]}
        is_ratio = any(stats.get("denominator") for arm in arms for stats in arm["analyses"] or [])
        names = [str(arm.get("variationName") or arm.get("variationId") or i) for i, arm in enumerate(arms)]
        for position, (name, arm) in enumerate(zip(names, arms, strict=True)):
            variant = name if names.count(name) == 1 else f"{name} ({position})"
            own = {"variant": variant, "is_control": position == 0} | _numbers(arm, is_ratio=is_ratio)
            yield shared | own | _from_the_list(result, arm, saved)


def _numbers(arm: Record, *, is_ratio: bool) -> Record:
    """One arm's analysis. `total` is the mean times the users, except for a quantile or a funnel."""
    stats, users = (arm["analyses"] or [{}])[0], arm["users"]
    mean, sd, numerator, denominator = (stats.get(key) for key in ("mean", "stddev", "numerator", "denominator"))
    users_per_unit = users / denominator if denominator else 1.0
    total = numerator and numerator * users_per_unit
    # The deviation of a quantile of events is per event, and its denominator counts them.
    is_quantile = bool(mean and total is not None and not math.isclose(total, mean * users, rel_tol=1e-4))
    return {
        "users": users,
        "mean": None if is_ratio and not (denominator or mean) else mean,
        "stddev": sd and sd * math.sqrt(users_per_unit if is_quantile else 1.0),
        "total": total,
        "frequentist": {"frequentist": 1.0, "bayesian": 0.0}.get(stats.get("engine") or ""),
        "chanceToBeatControl": stats.get("chanceToBeatControl"),
        **{key: stats.get(key) or None for key in ("percentChange", "ciLow", "ciHigh", "pValue")},
    }


def _from_the_list(result: Record, arm: Record, saved: _Saved) -> Record:
    listed = saved.experiments.get(str(result["experimentId"]))
    if listed is None:
        return {"area": ""} if saved.experiments else {}
    split = dict(enumerate(listed["splits"])).get(_phase(result), {})
    # A bandit has no planned split, so whichever it reached is no fault.
    weight = arm["users"] if listed["columns"]["bandit"] else split.get(arm.get("variationId"))
    shipped = None if listed["released"] is None else listed["released"] == arm.get("variationId")
    numbers = listed["columns"] | {"shipped": shipped, "planned_share": weight or None}
    area = saved.projects.get(listed["project"], listed["project"])
    return {name: math.nan if value is None else float(value) for name, value in numbers.items()} | {"area": area}


def _refuse_gaps(pages: dict[str, Record], whole: str) -> None:
    offsets = [page["offset"] for page in pages.values() if "offset" in page]
    ends = not all(page.get("hasMore") for page in pages.values())
    if offsets and 0 not in offsets:
        raise InputError(f"The {whole} is incomplete: the first page, at offset 0, is missing.")
    for name, page in reversed(pages.items()):
        followed = page.get("nextOffset") in offsets if offsets else ends
        if page.get("hasMore") and not followed:
            raise InputError(
                f"The {whole} is incomplete: {name} says `hasMore`, but the page at offset "
                f"{page.get('nextOffset')} is missing. Save pages until `hasMore` is false."
            )

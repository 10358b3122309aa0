"""What has changed since an earlier run, and what could have caused it."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from abtails import form
from abtails.arrays import Estimate
from abtails.parameters.model import Parameters
from abtails.stored.run import Run, input_hashes, paths_in, with_paths


@dataclass(frozen=True)
class Setting:
    """A parameter, by its dotted key, with two values. A path is cut to the name of its file."""

    key: str
    before: Any
    now: Any


def portable(params: Parameters) -> dict[str, Any]:
    """The parameters as plain data, with no local path."""
    return with_paths(params.model_dump(mode="json"), lambda _, path: path.resolve().name)


def differences(before: Parameters, now: Parameters) -> list[Setting]:
    return list(_differences(now, portable(before), portable(now), ""))


def _differences(section: BaseModel, before: dict[str, Any], now: dict[str, Any], prefix: str) -> Iterator[Setting]:
    for key, value in now.items():
        inner = getattr(section, key)
        if isinstance(inner, BaseModel) and isinstance(before.get(key), dict):
            yield from _differences(inner, before[key], value, f"{prefix}{key}.")
        elif value != before.get(key):
            yield Setting(prefix + key, before.get(key), value)


Headline = Estimate | int | float | str
Cause = Literal["data", "audit", "settings", "code"]
_MOVE_NOTHING = ("title", "source", "workers")


@dataclass(frozen=True)
class Figure:
    """A headline figure in both runs; None in one that does not have it."""

    figure: str
    before: Headline | None
    now: Headline | None


@dataclass(frozen=True)
class Changes:
    """This run against an earlier one.

    Attributes:
        since: The earlier run's version, and `built` when it was made.
        figures: Every headline figure of either run; none if the earlier one has no summary.
        settings: The parameters that differ.
        causes: What differs that can move a figure: the `data`, the `audit` worksheet, `settings`, or the `code`.
    """

    since: str
    figures: list[Figure]
    settings: list[Setting]
    causes: list[Cause]
    built: str = ""


def earlier_headlines(run: Run) -> dict[str, Headline]:
    stored = (run.results.get("summary") or {}).get("headlines", {})
    try:
        found = form.load(dict[str, dict[str, float | None] | int | float | str | None], form.dump(stored))
        return {k: _estimate(**v) if isinstance(v, dict) else v for k, v in found.items() if v is not None}
    except (ValueError, TypeError):
        raise run.damaged("results.json", "its headline figures cannot be read") from None


def compare(
    earlier: Run,
    params: Parameters,
    headlines: Mapping[str, Headline],
    code: Mapping[str, Any],
    name: Callable[[str], str] = str,
) -> Changes:
    """`code` has this run's `code_hash` and `packages`. `name` writes a metric's label as the headlines do."""
    before, then = _relabelled(earlier_headlines(earlier), earlier.params, params, name), earlier.manifest
    figures = [Figure(label, before.get(label), headlines.get(label)) for label in {**headlines, **before}]
    settings = [setting for setting in differences(earlier.params, params) if setting.key != "previous"]
    moved = {key for key, digest in input_hashes(params).items() if digest != then.get(key)}
    # A file counts by what it holds, and not by its name.
    files = {*paths_in(portable(params)), *paths_in(portable(earlier.params))}
    packages = then.get("packages") or {}
    differs: dict[Cause, bool] = {
        "data": "data_hash" in moved,
        "audit": "worksheet_hash" in moved,
        "settings": "noise_hash" in moved or any(s.key not in (*files, *_MOVE_NOTHING) for s in settings),
        "code": code["code_hash"] != then.get("code_hash")
        or any(number != packages.get(name) for name, number in code["packages"].items()),
    }
    causes = [cause for cause, found in differs.items() if found]
    return Changes(then["run"], figures if before else [], settings, causes, str(then.get("created", "")))


def _relabelled(
    headlines: dict[str, Headline], before: Parameters, now: Parameters, name: Callable[[str], str]
) -> dict[str, Headline]:
    """With each metric called what it is now, so that a new label moves no figure."""
    names = {
        name(before.labels.get(metric, metric)): name(now.labels.get(metric, metric))
        for metric in before.labels | now.labels
    }
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))

    def renamed(text: str) -> str:
        return re.sub(rf"(?<!\w)(?:{longest_first})(?!\w)", lambda found: names[found[0]], text) if names else text

    return {renamed(key): renamed(value) if isinstance(value, str) else value for key, value in headlines.items()}


def _estimate(mean: float | None, lower: float | None, upper: float | None) -> Estimate:
    return Estimate(
        math.nan if mean is None else mean, -math.inf if lower is None else lower, math.inf if upper is None else upper
    )

"""Saved pages of GrowthBook's `GET /api/v1/experiments/results`, as sheets of arms."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from abtails.errors import InputError
from abtails.reader.read import input_files
from abtails.reader.sheet import Sheet, check_bytes


def holds_pages(source: str | Path | pd.DataFrame) -> bool:
    """Whether `source` is a JSON file, or a folder with some."""
    return bool(_json_files(source))


def read_pages(source: str | Path | pd.DataFrame, *, partial: bool) -> Iterator[Sheet]:
    """A sheet for each page that has results. Unless `partial`, the pages must be the whole history."""
    files = _json_files(source)
    check_bytes(sum(file.stat().st_size for file in files))
    pages, tables = {}, {}
    for file in files:
        try:
            page = json.loads(file.read_bytes())
            tables[file.name] = pd.DataFrame([arm for result in page.pop("experimentResults") for arm in _arms(result)])
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{file.name} is not a page of GrowthBook's experiment results ({type(error).__name__}: {error}). "
                "Save it again, or remove it."
            ) from None
        pages[file.name] = page
    if not partial:
        _refuse_gaps(pages)
    tables = {name: table for name, table in tables.items() if not table.empty}
    names = _metric_names(list(tables.values()))
    for name, table in tables.items():
        cells = table.assign(metric=table["metricId"].map(names)).drop(columns=["metricId", "metricName"])
        yield Sheet(name, cells.set_axis(cells.index + 1), ".", prefers_point=True)


def _json_files(source: str | Path | pd.DataFrame) -> list[Path]:
    files = [] if isinstance(source, pd.DataFrame) else input_files(source)
    return [file for file in files if file.suffix.lower() == ".json"]


def _arms(result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for part in result["results"]:
        for metric in part["metrics"]:
            arms = [(arm, (arm["analyses"] or [{}])[0]) for arm in metric["variations"]]
            # A missing number is written as 0, so a metric that was never computed is all zeros.
            if not any(stats.get(key) for _, stats in arms for key in ("denominator", "mean", "stddev")):
                continue
            names = [str(arm.get("variationName") or arm.get("variationId") or i) for i, (arm, _) in enumerate(arms)]
            for position, (name, (arm, stats)) in enumerate(zip(names, arms, strict=True)):
                measured = stats.get("denominator") != 0 or stats.get("mean")
                yield {
                    "experiment": str(result["experimentId"]),
                    "phase": result.get("phase") or 0,
                    "dateStart": result.get("dateStart"),
                    "dateEnd": result.get("dateEnd"),
                    "dimension": part.get("dimension"),
                    "metricId": str(metric["metricId"]),
                    "metricName": metric.get("metricName") or None,
                    "slice": str(metric["metricId"]).partition("?")[2],
                    "variant": name if names.count(name) == 1 else f"{name} ({position})",
                    "is_control": position == 0,
                    "users": arm["users"],
                    "mean": stats.get("mean") if measured else None,
                    "stddev": stats.get("stddev"),
                    "numerator": stats.get("numerator"),
                    "frequentist": stats.get("engine") == "frequentist",
                    **{key: stats.get(key) or None for key in ("percentChange", "ciLow", "ciHigh")},
                }


def _metric_names(tables: Sequence[pd.DataFrame]) -> dict[str, str]:
    """Each metric's name, with its id where two share a name, or its id alone where it has none."""
    if not tables:
        return {}
    names = pd.concat(tables).groupby("metricId")["metricName"].last()
    shared = names.duplicated(keep=False)
    return {
        str(key): str(key) if pd.isna(name) else f"{name} ({key})" if twice else str(name)
        for key, name, twice in zip(names.index, names, shared, strict=True)
    }


def _refuse_gaps(pages: dict[str, dict[str, Any]]) -> None:
    offsets = [page["offset"] for page in pages.values() if "offset" in page]
    ends = not all(page.get("hasMore") for page in pages.values())
    if offsets and 0 not in offsets:
        raise InputError("The history is incomplete: the first page, at offset 0, is missing.")
    for name, page in reversed(pages.items()):
        followed = page.get("nextOffset") in offsets if offsets else ends
        if page.get("hasMore") and not followed:
            raise InputError(
                f"The history is incomplete: {name} says `hasMore`, but the page at offset "
                f"{page.get('nextOffset')} is missing. Save pages until `hasMore` is false."
            )

"""The plain files that a finished run leaves, and reading them back."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from abtails.decisions.scoring import JointModel, Models
from abtails.errors import InputError
from abtails.papers.prior import Prior
from abtails.papers.shrinkage import Shrinkage
from abtails.parameters.load import read_file, validate
from abtails.parameters.model import Parameters
from abtails.reader.export import write_csv
from abtails.report.workspace import Workspace

FORMAT_VERSION = 1
_EXPERIMENT_COLUMNS = [
    *("experiment", "variant", "metric", "effect", "se", "weight", "excluded_by", "posterior_mean", "prob_positive"),
    *("area", "date", "noise_corr", "valid_prob", "idea", "shipped"),
]
_PROXY_COLUMNS = ["experiment", "variant", "proxy_posterior_mean", "goal_posterior_mean", "goal_prob_positive"]


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it, with None for what is unbounded or unknown."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def store(workspace: Workspace, chapters: list[str], params: Parameters, manifest: dict[str, Any]) -> None:
    """Write a run's files from what its chapters kept. A chapter that did not run is null."""
    folder = workspace.folder
    findings = {chapter: workspace.finding(chapter) for chapter in chapters}
    _write_json(folder / "results.json", {chapter: found and found.results for chapter, found in findings.items()})
    _write_json(folder / "manifest.json", {"format_version": FORMAT_VERSION} | manifest)
    resolved = yaml.safe_dump(params.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    (folder / "params.yml").write_text(resolved, "utf-8")

    audit, tails, proxy = (workspace.kept(chapter) for chapter in ("audit", "tails", "proxy"))
    if not audit:
        return
    table = audit["history"].table
    table = table.assign(weight=audit["rows"]["weight"], noise_corr=proxy.get("noise_by_row", math.nan))
    table = table.fillna({"weight": 0.0}).join(tails.get("posteriors", pd.DataFrame()))
    write_csv(table.reindex(columns=_EXPERIMENT_COLUMNS), folder / "experiments.csv")
    write_csv(
        proxy.get("posteriors", pd.DataFrame()).reset_index().reindex(columns=_PROXY_COLUMNS), folder / "proxy.csv"
    )
    if tails:
        models = Models(tails["priors"], audit["goal"], next(iter(audit["proxies"]), None), proxy.get("joint"))
        _write_json(folder / "models.json", models, indent=None)


@dataclass(frozen=True)
class Run:
    """A finished run's folder."""

    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder).expanduser()
        if folder.suffix in (".failed", ".running") or not (folder / "manifest.json").is_file():
            raise InputError(f"{str(folder)!r} is not the folder of a finished run.")
        manifest = _read_json(folder / "manifest.json")
        if (found := manifest.get("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"The run in {str(folder)!r} has format {found}, and this abtails reads format {FORMAT_VERSION}. "
                "Upgrade abtails to open it."
            )
        return cls(folder, manifest)

    @property
    def results(self) -> dict[str, Any]:
        return _read_json(self.folder / "results.json")

    @property
    def metrics(self) -> list[str]:
        return list(self.results["audit"]["metrics"])

    @property
    def params(self) -> Parameters:
        return validate(read_file(self.folder / "params.yml"))

    @property
    def models(self) -> Models:
        if "tails" not in self.manifest["chapters"]:
            raise InputError(f"The run in {str(self.folder)!r} fitted no model: it left out the chapter `tails`.")
        stored = _read_json(self.folder / "models.json")
        priors = {
            metric: Shrinkage(_prior(fit["best"]), tuple(map(_prior, fit["draws"])), fit["rows"])
            for metric, fit in stored["priors"].items()
        }
        if joint := stored["joint"]:
            draws = np.array(joint["draws"], dtype=float)  # Only the normal model's ν is null.
            joint = JointModel(**joint | {"draws": np.where(np.isnan(draws), math.inf, draws)})
        return Models(priors, stored["goal"], stored["proxy"], joint)


def _prior(stored: dict[str, Any]) -> Prior:
    low, high = stored["se_range"]
    return replace(Prior(**stored), se_range=(low, high or math.inf))


def _write_json(path: Path, value: object, indent: int | None = 1) -> None:
    path.write_text(json.dumps(plain(value), indent=indent, allow_nan=False, ensure_ascii=False) + "\n", "utf-8")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {str(path)!r}: {error}") from None

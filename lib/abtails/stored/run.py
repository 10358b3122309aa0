"""A finished run's folder: reading its files, writing them, and finding its inputs again."""

import contextlib
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import yaml
from pydantic import BaseModel, ValidationError

from abtails import form
from abtails.data.read.files import input_files, write_csv
from abtails.errors import InputError, Withheld
from abtails.parameters.load import read_file, validate
from abtails.parameters.model import Parameters

if TYPE_CHECKING:
    from abtails.analysis import Analysis

FORMAT_VERSION = 4
REBUILD = Withheld(
    "This run was made by an earlier abtails, which stored neither a rule nor a model of all metrics.",
    "Build the report again from the run's params.yml.",
)
PATH_KEYS = {"data": "data", "audit.worksheet": "worksheet", "previous": "previous", "noise_correlation": "noise"}
"""Each key that can hold a path, with the word for it in the manifest."""
_T = TypeVar("_T")


@dataclass(frozen=True)
class Run:
    """A finished run's folder, in this format or any earlier one. A damaged file raises `InputError`."""

    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder).expanduser()
        if folder.suffix in (".failed", ".running") or not (folder / "manifest.json").is_file():
            raise InputError(f"{str(folder)!r} is not the folder of a finished run.")
        manifest = cls(folder, {}).read("manifest.json")
        found = manifest.get("format_version")
        if isinstance(found, int) and found > FORMAT_VERSION:
            raise InputError(
                f"The run in {str(folder)!r} has format {found}, and this abtails reads formats up to "
                f"{FORMAT_VERSION}. Upgrade abtails to open it."
            )
        for key, kind in {"format_version": int, "run": str, "chapters": list}.items():
            if not isinstance(manifest.get(key), kind):
                raise cls(folder, manifest).damaged("manifest.json", f"it has no valid `{key}`")
        return cls(folder, manifest)

    @property
    def version(self) -> int:
        return int(self.manifest["format_version"])

    @property
    def results(self) -> dict[str, Any]:
        return self.load("results.json", dict[str, dict[str, Any] | None])

    @property
    def params(self) -> Parameters:
        return validate(whole_parameters(self.folder / "params.yml"))

    def read(self, name: str) -> dict[str, Any]:
        """One of the run's JSON files, as plain data."""
        return self.load(name, dict[str, Any])

    def load(self, name: str, kind: type[_T]) -> _T:
        """One of the run's JSON files, as a `kind` (see `form`)."""
        try:
            return form.load(kind, (self.folder / name).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {str(self.folder / name)!r}: {error.strerror}.") from None
        except ValidationError as error:
            causes = [str(each["ctx"]["error"]) for each in error.errors() if each["type"] == "value_error"]
            raise self.damaged(name, causes[0] if causes else "it is not what a run writes") from None

    def require_inputs(self, params: Parameters) -> None:
        """That the files which these parameters name are the ones that the run read."""
        for key, path in paths_in(params.model_dump(mode="json")).items():
            recorded, file = self.manifest.get(f"{PATH_KEYS[key]}_hash"), Path(path).expanduser()
            if key != "previous" and not (file.exists() and recorded in (None, _hash_input(key, file))):
                raise InputError(
                    f"The run's `{key}`, {path!r}, {'has changed' if file.exists() else 'is no longer there'}. Give "
                    "the path of a copy of the original, or use `analyse` to fit the model to today's data."
                )

    def damaged(self, name: str, how: str) -> InputError:
        return InputError(
            f"{str(self.folder / name)!r} is damaged: {how}. Restore it, or build the report again from the run's "
            "params.yml."
        )


def store_record(folder: Path, params: Parameters, results: dict[str, Any], manifest: dict[str, Any]) -> None:
    """What every run has. Paths are stored in full, so that its parameters work from any directory."""
    values = with_paths(params.model_dump(mode="json"), lambda _, path: path.absolute())
    (folder / "params.yml").write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), "utf-8")
    for name, value in {"results": results, "manifest": {"format_version": FORMAT_VERSION} | manifest}.items():
        text = json.dumps(plain(value), indent=1, allow_nan=False, ensure_ascii=False)
        (folder / f"{name}.json").write_text(text + "\n", "utf-8")


def store_analysis(folder: Path, analysis: "Analysis", *, fitted: bool) -> None:
    """The worksheet and the tables, and the model unless none is to be `fitted`. What is withheld has no file."""
    from abtails.data.audit.worksheet import write_worksheet

    write_worksheet(analysis.worksheet, folder / "audit.xlsx")
    if not fitted:
        write_csv(analysis.experiments_unfitted, folder / "experiments.csv")
        return
    tables = {"experiments": analysis.experiments, "proxy": analysis.proxy_table, "impact": analysis.impact_table}
    for name, table in tables.items():
        if not isinstance(table, Withheld):
            write_csv(table, folder / f"{name}.csv")
    (folder / "models.json").write_bytes(form.dump(analysis.scorer))


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it, with None for what is unbounded or unknown."""
    if is_dataclass(value):
        names = [field.name for field in fields(value) if field.metadata.get("in_results", True)]
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value.isoformat() if isinstance(value, date) else value


def paths_in(values: Mapping[str, Any]) -> dict[str, str]:
    """The paths among some parameters, by dotted key."""
    audit = values.get("audit")
    given = {key: values.get(key) for key in PATH_KEYS} | {
        "audit.worksheet": audit.get("worksheet") if isinstance(audit, dict) else None
    }
    if given["noise_correlation"] in ("nested", "aa"):
        del given["noise_correlation"]
    return {key: path for key, path in given.items() if isinstance(path, str) and path}


def with_paths(values: Mapping[str, Any], change: Callable[[str, Path], object]) -> dict[str, Any]:
    """The parameters, with each path replaced by `change(key, path)`."""
    changed = {key: str(change(key, Path(path).expanduser())) for key, path in paths_in(values).items()}
    worksheet = changed.pop("audit.worksheet", None)
    return {**values, **changed, **({"audit": values["audit"] | {"worksheet": worksheet}} if worksheet else {})}


def input_hashes(params: Parameters) -> dict[str, str | None]:
    """A hash of each kind of input file, or None where there is none."""
    paths = paths_in(params.model_dump(mode="json"))
    return {
        f"{kind}_hash": _hash_input(key, Path(paths[key])) if key in paths else None for key, kind in PATH_KEYS.items()
    }


def whole_parameters(file: Path) -> dict[str, Any]:
    """The values in a run's own parameter file. A run writes every key, so one that lacks the last was cut short."""
    values = read_file(file)
    if "published" not in values:
        raise InputError(
            f"{str(file)!r} is damaged: it is cut short, and defaults in place of the keys that it lost could reverse "
            "signs. Restore it, or build the report again from your own parameter file."
        )
    return values


def parameters_for(source: str | Path | None) -> dict[str, Any]:
    """Those that a path stands for, whether it is a parameter file, a run's folder or some data."""
    if source is not None and Path(source).suffix.lower() in (".yml", ".yaml"):
        return read_parameters(Path(source))
    if source is not None and (Path(source).expanduser() / "manifest.json").is_file():
        return read_parameters(Path(source) / "params.yml")
    return {"data": source}


def read_parameters(file: Path) -> dict[str, Any]:
    """A parameter file's values. In a run's own file, the paths lead to that run's inputs from any directory.

    A run of format 1 recorded paths as they were given, so each is looked for here and in the folders above the
    run. A file with the hash that the run recorded comes first.
    """
    folder = file.expanduser().resolve().parent
    try:
        manifest = dict(json.loads((folder / "manifest.json").read_bytes())) if file.name == "params.yml" else {}
    except (OSError, ValueError, TypeError):
        manifest = {}
    values = whole_parameters(file) if "format_version" in manifest else read_file(file)

    def find(key: str, path: Path) -> Path:
        places = [place for place in (path, *(above / path for above in folder.parents)) if place.exists()]
        for place in places:
            with contextlib.suppress(InputError):
                if _hash_input(key, place) == manifest.get(f"{PATH_KEYS[key]}_hash"):
                    return place
        return next(iter(places), path)

    return with_paths(values, find) if manifest.get("format_version") == 1 else values


def hash_files(paths: Iterable[Path]) -> str:
    """One file's SHA-256, or that of the names and hashes of several."""
    digests = []
    for path in paths:
        try:
            with path.expanduser().open("rb") as file:
                digests.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
        except OSError as error:
            raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    return digests[0][1] if len(digests) == 1 else hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def _hash_input(key: str, path: Path) -> str:
    return hash_files(input_files(path) if key == "data" else [path / "results.json" if key == "previous" else path])

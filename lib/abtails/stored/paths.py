"""The parameters that name files: their hashes, and finding the files again from another directory."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from abtails.errors import InputError
from abtails.parameters.load import read_file
from abtails.parameters.model import Parameters
from abtails.reader.read import input_files

PATH_KEYS = {"data": "data", "audit.worksheet": "worksheet", "previous": "previous", "noise_correlation": "noise"}
"""Each key that can hold a path, with the word for it in the manifest."""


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

"""What went into a run: the hash that names it, and the manifest and the page that record it."""

import hashlib
import json
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from abtails.errors import InputError
from abtails.parameters.model import Parameters
from abtails.reader.read import input_files
from abtails.report.project import PACKAGE, Project
from abtails.text.markdown import pipe_table

_PACKAGES = (
    "abtails",
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "pymc",
    "arviz",
    "scikit-learn",
    "statsmodels",
    "papermill",
)


def input_hashes(params: Parameters) -> dict[str, str | None]:
    """A hash of each kind of input file, or None where there is none."""
    previous = [Path(params.previous, "results.json")] if params.previous else []
    worksheet = [Path(params.audit.worksheet)] if params.audit.worksheet else []
    files = {"data": input_files(params.data) if params.data else [], "worksheet": worksheet, "previous": previous}
    return {f"{kind}_hash": _hash_files(paths) if paths else None for kind, paths in files.items()}


def describe(params: Parameters, project: Project, chapters: list[str], quarto: str | None) -> dict[str, Any]:
    """The manifest, less the run's name and time. `hash` covers the inputs, the parameters and the code."""
    code = [*sorted(PACKAGE.rglob("*.py")), *project.files, project.quarto_file]
    settings = json.dumps([params.model_dump(mode="json"), chapters], sort_keys=True).encode()
    hashes = input_hashes(params) | {
        "params_hash": hashlib.sha256(settings).hexdigest(),
        "code_hash": _hash_files(code),
    }
    return {
        "hash": hashlib.sha256(json.dumps(hashes).encode()).hexdigest(),
        **hashes,
        "simulated": params.data is None,
        "seed": params.seed,
        "chapters": chapters,
        "packages": {name: version(name) for name in _PACKAGES}
        | {"python": platform.python_version(), "quarto": quarto},
    }


def provenance_page(manifest: dict[str, Any], params: Parameters) -> str:
    """The report's last section. It names files, but not the folders that they are in."""
    facts = {
        "Version": manifest["run"],
        "Built": manifest["created"],
        "Data": f"{Path(params.data).name}, SHA-256 {manifest['data_hash'][:16]}" if params.data else "Simulated",
        "Audit worksheet": params.audit.worksheet and Path(params.audit.worksheet).name,
        "Parameters": f"params.yml in the run's folder, with seed {params.seed}",
        "Code": f"SHA-256 {manifest['code_hash'][:16]}",
        "Software": ", ".join(f"{name} {number}" for name, number in manifest["packages"].items()),
    }
    rows = [{"Item": item, "Record": record} for item, record in facts.items() if record]
    return (
        f"# Provenance {{.unnumbered}}\n\n{pipe_table(rows, text_columns=2)}\n\n# References "
        f"{{.unnumbered}}\n\n::: {{#refs}}\n:::"
    )


def _hash_files(paths: Iterable[Path]) -> str:
    """One file's SHA-256, or that of the names and hashes of several."""
    digests = []
    for path in paths:
        try:
            with path.expanduser().open("rb") as file:
                digests.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
        except OSError as error:
            raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    return digests[0][1] if len(digests) == 1 else hashlib.sha256(json.dumps(digests).encode()).hexdigest()

"""What went into a run: the hash that names it, and the manifest that records it."""

import hashlib
import json
import platform
from importlib.metadata import version
from typing import Any

from abtails.parameters.model import Parameters
from abtails.report.project import PACKAGE, Project
from abtails.stored.paths import hash_files, input_hashes
from abtails.stored.settings import portable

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


def software(project: Project) -> dict[str, Any]:
    """A hash of the package and the chapters, and the versions of what computes for them."""
    return {
        "code_hash": hash_files([*sorted(PACKAGE.rglob("*.py")), *project.files, project.quarto_file]),
        "packages": {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()},
    }


def describe(params: Parameters, project: Project, chapters: list[str], quarto: str | None) -> dict[str, Any]:
    """The manifest, less the run's name and time. `hash` covers the inputs, the parameters and the code."""
    settings, code = json.dumps([portable(params), chapters], sort_keys=True).encode(), software(project)
    hashes = input_hashes(params) | {
        "params_hash": hashlib.sha256(settings).hexdigest(),
        "code_hash": code["code_hash"],
    }
    return {
        "hash": hashlib.sha256(json.dumps(hashes).encode()).hexdigest(),
        **hashes,
        "simulated": params.data is None,
        "seed": params.seed,
        "chapters": chapters,
        "packages": code["packages"] | {"quarto": quarto},
    }

"""What a report is made from: its notebooks and settings, and the manifest that records them."""

import hashlib
import json
import platform
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from abtails.errors import InputError
from abtails.parameters.load import read_file
from abtails.parameters.model import Parameters
from abtails.stored.changes import portable
from abtails.stored.run import hash_files, input_hashes

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the project inside the package; a checkout has it at its root.
HOME = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parents[1]
_INDEX = "chapters.yml"


@dataclass(frozen=True)
class Project:
    """A folder of notebooks. `needs` lists them in the order shown, each with the chapters that it draws on."""

    folder: Path
    needs: dict[str, list[str]]

    @classmethod
    def open(cls, folder: str | Path | None = None) -> "Project":
        folder = Path(folder or HOME / "reports").resolve()
        if not (folder / _INDEX).is_file():
            raise InputError(f"There is no {_INDEX} in {str(folder)!r}. `abtails copy FOLDER` makes a copy to edit.")
        listed = read_file(folder / _INDEX)
        if not listed or not all(isinstance(needs, list | None) for needs in listed.values()):
            raise InputError(f"Each line of {_INDEX} must be a chapter and its needs, such as `largest: [audit]`.")
        project = cls(folder, {str(name): list(map(str, needs or [])) for name, needs in listed.items()})
        for name in project.order(project.needs):
            if not project.notebook(name).is_file():
                raise InputError(f"{_INDEX} lists the chapter {name!r}, but there is no {name}.ipynb beside it.")
        return project

    @classmethod
    def nearby(cls) -> "Project":
        """The project in the working directory, as in JupyterLab, or else the package's own."""
        return cls.open(Path.cwd() if Path(_INDEX).is_file() else None)

    @property
    def built_in(self) -> bool:
        return self.folder.resolve().is_relative_to((HOME / "reports").resolve())

    def notebook(self, chapter: str) -> Path:
        return self.folder / f"{chapter}.ipynb"

    def order(self, chapters: Iterable[str], _waiting: tuple[str, ...] = ()) -> list[str]:
        """These chapters and all that they need, each after its needs."""
        ordered: list[str] = []
        for name in chapters:
            if name not in self.needs:
                nearest = get_close_matches(name, self.needs, n=1, cutoff=0)
                raise InputError(f"There is no chapter {name!r}. The nearest is {nearest[0]!r}.")
            if name in _waiting:
                raise InputError(f"In {_INDEX}, the chapter {name!r} needs itself, by way of {_waiting[-1]!r}.")
            ordered += [*self.order(self.needs[name], (*_waiting, name)), name]
        return list(dict.fromkeys(ordered))

    @property
    def quarto_file(self) -> Path:
        own = self.folder / "_quarto.yml"
        return own if own.is_file() else HOME / "_quarto.yml"

    @property
    def quarto_settings(self) -> dict[str, Any]:
        return {key: value for key, value in read_file(self.quarto_file).items() if key != "project"}

    @property
    def files(self) -> list[Path]:
        """Everything in the folder that can affect a report."""
        return sorted(path for path in self.folder.iterdir() if path.is_file() and not path.name.startswith("."))

    def copy_to(self, folder: Path) -> None:
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{str(folder)!r} is not an empty folder, so nothing was copied.")
        folder.mkdir(parents=True, exist_ok=True)
        for path in self.files:
            shutil.copyfile(path, folder / path.name)
        (folder / "_quarto.yml").write_text(yaml.safe_dump(self.quarto_settings, sort_keys=False), "utf-8")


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


def new_manifest(params: Parameters, project: Project, chapters: list[str], quarto: str | None) -> dict[str, Any]:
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

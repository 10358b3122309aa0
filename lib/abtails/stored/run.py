"""Reading a finished run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from abtails import form
from abtails.errors import InputError
from abtails.parameters.load import validate
from abtails.parameters.model import Parameters
from abtails.stored.paths import whole_parameters

FORMAT_VERSION = 3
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
        except ValueError:
            raise self.damaged(name, "it is not what a run writes") from None

    def damaged(self, name: str, how: str) -> InputError:
        return InputError(
            f"{str(self.folder / name)!r} is damaged: {how}. Restore it, or build the report again from the run's "
            "params.yml."
        )

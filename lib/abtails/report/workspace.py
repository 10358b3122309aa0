"""The working folder through which one run's chapters share what they conclude and keep."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from abtails import form
from abtails.arrays import Estimate, Table
from abtails.errors import InputError
from abtails.parts import lock, publish
from abtails.stored.changes import Headline


@dataclass(frozen=True)
class Action:
    """A change that a chapter recommends. The first page shows the three that are worth most.

    Attributes:
        what: What to do, in a short sentence of Markdown.
        gain: What it gains over today's practice, in Markdown.
        risk: What could go wrong, in Markdown.
        worth: The gain, in the goal's units at the history's pace. It ranks the actions; one with none comes last.
        how: How to carry it out, in Markdown.
    """

    what: str
    gain: str = ""
    risk: str = ""
    worth: float | None = None
    how: str = ""


@dataclass(frozen=True)
class Finding:
    """What a chapter concluded. All its text is Markdown.

    Attributes:
        question: What it asks, and `answer` its reply.
        action: What to do about it, if anything.
        warnings: What must stand at the top of the summary.
        notes: Advice for whoever builds the report, which an appendix gathers.
        headlines: The figures to compare between runs, by label: an estimate, a count or a word.
        results: Its part of `results.json`; None if it had nothing to say.
        stopped: Whether the data could not support it.
    """

    question: str
    answer: str
    action: Action | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    headlines: dict[str, Headline] = field(default_factory=dict)
    results: dict[str, Any] | None = None
    stopped: bool = False


_MARK = "abtails:kind"


def dump_kept(kept: dict[str, Any]) -> str:
    return json.dumps(kept, default=_marked)


def load_kept(stored: str) -> dict[str, Any]:
    return dict(json.loads(stored, object_hook=_restored))


def _marked(value: object) -> object:
    match value:
        case np.generic():
            return value.item()
        case np.ndarray():
            return {_MARK: "array", "value": value.tolist()}
        case Estimate():
            return {_MARK: "estimate", "value": vars(value)}
        case pd.Series():
            return {_MARK: "series", "value": value.to_frame("value"), "name": value.name}
        case pd.DataFrame():
            return {_MARK: "table", "value": form.dump(value).decode()}
    raise InputError(
        f"`finish` cannot keep a {type(value).__name__}. It keeps numbers, text, lists, dictionaries, estimates, "
        "arrays and data frames."
    )


def _restored(stored: dict[str, Any]) -> object:
    match stored.get(_MARK):
        case "array":
            return np.array(stored["value"])
        case "estimate":
            return Estimate(**stored["value"])
        case "series":
            return stored["value"]["value"].rename(stored["name"])
        case "table":
            return form.load(Table, stored["value"].encode())
    return stored


WORK_VARIABLE, PROJECT_VARIABLE = "ABTAILS_WORK", "ABTAILS_PROJECT"


@dataclass(frozen=True)
class Workspace:
    """A run's folder. Its `scratch` folder is there only while the run lasts."""

    folder: Path

    @property
    def scratch(self) -> Path:
        scratch = self.folder / "scratch"
        scratch.mkdir(exist_ok=True)
        return scratch

    @property
    def parts(self) -> Path:
        """Where the analysis shares its parts."""
        parts = self.scratch / "parts"
        parts.mkdir(exist_ok=True)
        return parts

    @property
    def notice(self) -> Path:
        """Where a chapter leaves a message for the person who is waiting."""
        return self.scratch / "notice.txt"

    def executed(self, chapter: str) -> Path:
        return self.folder / "notebooks" / f"{chapter}.ipynb"

    def has(self, chapter: str) -> bool:
        return self._finding(chapter).exists()

    def save(self, chapter: str, finding: Finding, values: dict[str, Any]) -> None:
        publish(self.scratch / f"{chapter}.kept", dump_kept(values).encode())
        publish(self._finding(chapter), form.dump(finding))

    def expect(self, chapter: str) -> TextIO:
        """Hold up whoever waits for a chapter, until the file returned is closed."""
        return lock(self._finding(chapter))

    def skip(self, chapter: str) -> None:
        (self.scratch / f"{chapter}.skipped").touch()

    def skips(self, chapter: str) -> bool:
        return (self.scratch / f"{chapter}.skipped").exists()

    def wait_for(self, chapter: str) -> None:
        self.expect(chapter).close()

    def finding(self, chapter: str) -> Finding | None:
        return form.load(Finding, self._finding(chapter).read_bytes()) if self.has(chapter) else None

    def kept(self, chapter: str) -> dict[str, Any]:
        return load_kept((self.scratch / f"{chapter}.kept").read_text()) if self.has(chapter) else {}

    def clear(self) -> None:
        shutil.rmtree(self.folder / "scratch", ignore_errors=True)

    def _finding(self, chapter: str) -> Path:
        return self.scratch / f"{chapter}.finding"

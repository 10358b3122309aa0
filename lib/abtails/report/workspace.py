"""The working folder through which one run's chapters pass their results on."""

import json
import os
import pickle
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abtails.arrays import Estimate


@dataclass(frozen=True)
class Finding:
    """What a chapter concluded.

    Attributes:
        question: What it asks, and `answer` its reply, in Markdown.
        action: What to do about it, if anything.
        warnings: What must stand at the top of the summary.
        headlines: The figures to compare between runs, by label: an estimate, a count or a word.
        results: Its part of `results.json`; None if it was skipped.
    """

    question: str
    answer: str
    action: str | None = None
    warnings: tuple[str, ...] = ()
    headlines: dict[str, Estimate | int | str] = field(default_factory=dict)
    results: dict[str, Any] | None = None


@dataclass(frozen=True)
class Workspace:
    """Pickles live here only while the run does; what a run stores is plain data."""

    folder: Path

    @property
    def scratch(self) -> Path:
        scratch = self.folder / "scratch"
        scratch.mkdir(exist_ok=True)
        return scratch

    def has(self, chapter: str) -> bool:
        return (self.scratch / f"{chapter}.finding").exists()

    def save(self, chapter: str, finding: Finding, kept: dict[str, Any]) -> None:
        with (self.scratch / f"{chapter}.kept").open("wb") as file:
            pickle.dump(kept, file, pickle.HIGHEST_PROTOCOL)
        self._publish(f"{chapter}.finding", pickle.dumps(finding))

    def mark_ended(self, chapter: str) -> None:
        (self.scratch / f"{chapter}.ended").touch()

    def wait_for(self, chapter: str) -> None:
        while not (self.has(chapter) or (self.scratch / f"{chapter}.ended").exists()):
            time.sleep(0.02)

    def finding(self, chapter: str) -> Finding | None:
        return pickle.loads((self.scratch / f"{chapter}.finding").read_bytes()) if self.has(chapter) else None

    def kept(self, chapter: str) -> dict[str, Any]:
        if not self.has(chapter):
            return {}
        with (self.scratch / f"{chapter}.kept").open("rb") as file:
            return dict(pickle.load(file))

    def report_progress(self, label: str, done: int, total: int) -> None:
        self._publish("progress", json.dumps([label, done, total]).encode())

    def progress(self) -> tuple[str, int, int]:
        """The label, steps done and steps in all of the latest long piece of work."""
        path = self.scratch / "progress"
        label, done, total = json.loads(path.read_text()) if path.exists() else ("", 0, 0)
        return label, done, total

    def clear(self) -> None:
        shutil.rmtree(self.scratch)

    def _publish(self, name: str, content: bytes) -> None:
        """Write a file that another process may be waiting to read, so that it appears whole."""
        draft = self.scratch / f"{name}.{os.getpid()}"
        draft.write_bytes(content)
        draft.replace(self.scratch / name)

"""The working folder through which one run's chapters share what they compute and conclude."""

import fcntl
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from abtails import form
from abtails.report import kept
from abtails.report.finding import Finding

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

    def executed(self, chapter: str) -> Path:
        return self.folder / "notebooks" / f"{chapter}.ipynb"

    def has(self, chapter: str) -> bool:
        return (self.scratch / f"{chapter}.finding").exists()

    def save(self, chapter: str, finding: Finding, values: dict[str, Any]) -> None:
        self._publish(f"{chapter}.kept", kept.dump(values).encode())
        self._publish(f"{chapter}.finding", form.dump(finding))

    def expect(self, chapter: str) -> TextIO:
        """Hold up whoever waits for a chapter, until the file returned is closed or this process dies."""
        lock = (self.scratch / f"{chapter}.lock").open("a")
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def wait_for(self, chapter: str) -> None:
        with (self.scratch / f"{chapter}.lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)

    def finding(self, chapter: str) -> Finding | None:
        return form.load(Finding, (self.scratch / f"{chapter}.finding").read_bytes()) if self.has(chapter) else None

    def kept(self, chapter: str) -> dict[str, Any]:
        return kept.load((self.scratch / f"{chapter}.kept").read_text()) if self.has(chapter) else {}

    def report_progress(self, label: str, done: int, total: int) -> None:
        self._publish("progress", json.dumps([label, done, total]).encode())

    def progress(self) -> tuple[str, int, int]:
        """The label, steps done and steps in all of the latest long piece of work."""
        path = self.scratch / "progress"
        label, done, total = json.loads(path.read_text()) if path.exists() else ("", 0, 0)
        return label, done, total

    def clear(self) -> None:
        shutil.rmtree(self.folder / "scratch", ignore_errors=True)

    def _publish(self, name: str, content: bytes) -> None:
        """Write a file that another process may read at any time, so that it appears whole."""
        draft = self.scratch / f"{name}.{os.getpid()}"
        draft.write_bytes(content)
        draft.replace(self.scratch / name)

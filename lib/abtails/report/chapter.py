"""A notebook's link to its run: its parameters, earlier chapters' results, and a place for its own."""

import os
import tempfile
import zlib
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from abtails.arrays import Estimate
from abtails.errors import InputError
from abtails.parameters.load import validate
from abtails.report.project import Project
from abtails.report.workspace import Finding, Workspace
from abtails.simulate.replicates import Progress
from abtails.text import show

WORK_VARIABLE, PROJECT_VARIABLE = "ABTAILS_WORK", "ABTAILS_PROJECT"
_PLAIN_VALUES = (str, int, float, list, dict, type(None))


class Chapter:
    """The first step of every notebook.

    Args:
        name: The notebook's name, without `.ipynb`.
        question: What the chapter asks, for the summary.
        namespace: The notebook's `globals()`. Every plain value that it holds by now is a parameter.
    """

    def __init__(self, name: str, question: str, namespace: dict[str, Any]) -> None:
        self.name, self.question = name, question
        self.params = validate(_injected(namespace))
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        if WORK_VARIABLE in os.environ:
            self._project = Project.open(os.environ[PROJECT_VARIABLE])
            self.folder = Path(os.environ[WORK_VARIABLE])
        else:
            self._project, self._temporary = Project.nearby(), tempfile.TemporaryDirectory(prefix="abtails-")
            self.folder = Path(self._temporary.name)
        self._workspace = Workspace(self.folder)

    def rng(self, *purpose: str) -> np.random.Generator:
        """A stream of random numbers that depends only on the seed and on what it is for."""
        return np.random.default_rng([self.params.seed, *(zlib.crc32(word.encode()) for word in purpose)])

    def progress(self, label: str) -> Progress:
        return partial(self._workspace.report_progress, label)

    def earlier(self, chapter: str) -> SimpleNamespace:
        """What an earlier chapter kept. In a notebook that runs alone, that chapter is run first."""
        self._ensure(chapter)
        return SimpleNamespace(**self._workspace.kept(chapter))

    def findings(self) -> dict[str, Finding]:
        """The conclusions of the chapters that this one needs."""
        for chapter in self._project.needs[self.name]:
            self._ensure(chapter)
        found = {chapter: self._workspace.finding(chapter) for chapter in self._project.needs[self.name]}
        return {chapter: finding for chapter, finding in found.items() if finding}

    def finish(
        self,
        answer: str,
        *,
        results: dict[str, Any] | None,
        action: str | None = None,
        warnings: tuple[str, ...] = (),
        headlines: dict[str, Estimate | int | str] | None = None,
        **kept: Any,
    ) -> None:
        """Record the chapter's conclusion (see `Finding`), and keep any other arguments for later chapters."""
        finding = Finding(self.question, answer, action, warnings, headlines or {}, results)
        self._workspace.save(self.name, finding, kept)

    def stop(self, answer: str, *, results: dict[str, Any] | None = None, **more: Any) -> NoReturn:
        """End a chapter that the data cannot support, saying why. The cells after this one are left out."""
        show.say(answer)
        self.finish(answer, results=results, **more)
        raise SystemExit(0)

    def _ensure(self, chapter: str) -> None:
        if self._temporary is None:
            if chapter not in self._project.order(self._project.needs.get(self.name, [])):
                raise InputError(f"It draws on {chapter!r}, so chapters.yml must list that among its needs.")
            self._workspace.wait_for(chapter)
            return
        from abtails.report.execute import execute

        for name in self._project.order([chapter]):
            if not self._workspace.has(name):
                execute(self._project, name, self.params, self._workspace)


def _injected(namespace: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in namespace.items()
        if isinstance(value, _PLAIN_VALUES) and not name.startswith("_") and name not in ("In", "Out")
    }

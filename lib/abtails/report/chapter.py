"""A notebook's link to its run: its parameters, its analysis, and the conclusions that make the first page."""

import logging
import math
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from abtails.errors import InputError, Withheld
from abtails.parameters.load import validate
from abtails.parameters.model import Parameters
from abtails.parts import Parts
from abtails.report.project import Project, software
from abtails.report.workspace import PROJECT_VARIABLE, WORK_VARIABLE, Action, Finding, Workspace
from abtails.stored.changes import Changes, Headline, compare
from abtails.stored.run import Run, plain
from abtails.text import Wording, prose, show
from abtails.text.markdown import metric_name

if TYPE_CHECKING:
    from abtails.analysis import Analysis

MOST_ACTIONS = 3
# Their advice comes from the model's distribution of effects on the goal, which with no signal is only its prior.
_NEED_SIGNAL = ("proxy", "release", "impact", "planning", "areas")


@dataclass(frozen=True)
class Summary:
    """The findings of several chapters.

    Attributes:
        findings: Each chapter's, by name.
        actions: The few that are worth most, best first, by the name of the chapter with the evidence.
        warnings: Every chapter's, each once, with those of the check of fit and the audit first.
        headlines: The figures to compare between runs.
        changes: How they differ from those of the run named by `previous`.
        unsupported: The chapters whose advice is left out, since the goal shows no signal.
    """

    findings: dict[str, Finding]
    actions: dict[str, Action]
    warnings: list[str]
    headlines: dict[str, Headline]
    changes: Changes | None
    unsupported: list[str]

    @property
    def own_answers(self) -> dict[str, Finding]:
        """The findings of the chapters that a user added, if they had something to say."""
        built_in = Project.open().needs
        own = {name: found for name, found in self.findings.items() if name not in built_in}
        return {name: found for name, found in own.items() if found.answer and found.results is not None}


def summarise(findings: dict[str, Finding], params: Parameters, project: Project) -> Summary:
    fit = findings.get("fit", Finding("", ""))
    no_signal = (fit.results or {}).get("signal") is False
    unsupported = [name for name in findings if no_signal and name in _NEED_SIGNAL]
    # A fault in the data or in the model goes before what rests on them.
    faults_first = {name: findings[name] for name in ("audit", "fit", *findings) if name in findings}
    advice = [(name, found.action) for name, found in faults_first.items() if found.action and name not in unsupported]
    actions = sorted(advice, key=_rank)
    warnings = dict.fromkeys(warning for found in (fit, *faults_first.values()) for warning in found.warnings)
    headlines = {label: value for found in findings.values() for label, value in found.headlines.items()}
    earlier = Run.open(params.previous) if params.previous else None
    changes = compare(earlier, params, headlines, software(project), metric_name) if earlier else None
    return Summary(findings, dict(actions[:MOST_ACTIONS]), list(warnings), headlines, changes, unsupported)


def _rank(named: tuple[str, Action]) -> float:
    worth = named[1].worth
    return math.inf if worth is None or math.isnan(worth) else -worth


_T = TypeVar("_T")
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
        self._notes: list[str] = []
        self._stopped = False

    @cached_property
    def analysis(self) -> "Analysis":
        """The run's one analysis. Whichever chapter first asks for a part computes it for them all."""
        from abtails.analysis import Analysis
        from abtails.estimators.compiled import COMPILING

        if not self._temporary and not COMPILING.handlers:  # The notice belongs beside the run's progress.
            COMPILING.addHandler(logging.FileHandler(self._workspace.notice, "w", delay=True))
        return Analysis(self.params, self._workspace.parts)

    @cached_property
    def words(self) -> Wording:
        """The names of the metrics, and the units of their effects."""
        return Wording(self.analysis)

    def rng(self, *purpose: str) -> np.random.Generator:
        """A stream of random numbers that depends only on the seed and on what it is for."""
        return Parts(self.params).rng(*purpose)

    def has(self, result: object) -> bool:
        """Whether a result is there, and not withheld: for a section that the chapter can do without."""
        return not isinstance(result, Withheld)

    def in_run(self, chapter: str) -> bool:
        """Whether another chapter is part of this run, so that using its results costs no extra time."""
        return chapter in self._project.needs and not self._workspace.skips(chapter)

    def require(self, result: _T | Withheld, **finding: Any) -> _T:
        """The result. If it is withheld, say why and end the chapter, passing any other arguments to `finish`."""
        if isinstance(result, Withheld):
            self.stop(prose(result), **finding)
        return result

    def earlier(self, chapter: str) -> SimpleNamespace:
        """What an earlier chapter kept. `audit` gives the `rows` in use, and the `units` of their effects."""
        self._ensure([chapter])
        audited = {"rows": self.analysis.audit.rows, "units": self.words.units} if chapter == "audit" else {}
        return SimpleNamespace(**audited | self._workspace.kept(chapter))

    def findings(self) -> dict[str, Finding]:
        """The conclusions of the chapters that this one needs."""
        self._ensure(self._project.needs[self.name])
        found = {chapter: self._workspace.finding(chapter) for chapter in self._project.needs[self.name]}
        return {chapter: finding for chapter, finding in found.items() if finding}

    def summary(self) -> Summary:
        """Those conclusions as a first page needs them: the best actions, the warnings, and what has changed."""
        return summarise(self.findings(), self.params, self._project)

    def note(self, sentence: str) -> None:
        """Keep a sentence of Markdown for the analyst's appendix, as `finish(notes=)` does."""
        self._notes.append(sentence)

    def finish(
        self,
        answer: str,
        *,
        results: dict[str, Any] | None,
        action: Action | str | None = None,
        warnings: Iterable[object] = (),
        notes: Iterable[object] = (),
        headlines: Mapping[str, Headline] | None = None,
        **kept: Any,
    ) -> None:
        """Record the chapter's conclusion (see `Finding`), and keep any other arguments for later chapters.

        A warning or a note that is not text, or is empty, is dropped.
        """
        if action and isinstance(action, str):
            action = Action(action)
        finding = Finding(
            self.question,
            answer,
            action=action if isinstance(action, Action) else None,
            warnings=_texts(warnings),
            notes=(*self._notes, *_texts(notes)),
            headlines=dict(headlines or {}),
            results=plain(results),
            stopped=self._stopped,
        )
        self._workspace.save(self.name, finding, kept)

    def stop(self, answer: str, *, results: dict[str, Any] | None = None, **more: Any) -> NoReturn:
        """End a chapter that the data cannot support, saying why. The cells after this one are left out."""
        show.say(answer)
        self._stopped = True
        self.finish(answer, results=results, **more)
        raise SystemExit(0)

    def _ensure(self, chapters: list[str]) -> None:
        """Wait for other chapters to end. A notebook that runs alone has to run them."""
        if self._temporary is None:
            for chapter in chapters:
                if chapter not in self._project.order(self._project.needs.get(self.name, [])):
                    raise InputError(f"It draws on {chapter!r}, so chapters.yml must list that among its needs.")
                self._workspace.wait_for(chapter)
            return
        from abtails.report.execute import Kernels

        with Kernels(self._project, self.params, self._workspace) as kernels:
            for chapter in self._project.order(chapters):
                if not self._workspace.has(chapter):
                    kernels.execute(chapter)


def _texts(given: Iterable[object]) -> tuple[str, ...]:
    return tuple(text for text in ([given] if isinstance(given, str) else given) if isinstance(text, str) and text)


def _injected(namespace: dict[str, Any]) -> dict[str, Any]:
    """A section such as `audit` starts as an empty namespace, so that `papermill -p audit.largest 5` can add to it."""
    sections = {
        name: vars(each) for name, each in namespace.items() if isinstance(each, SimpleNamespace) and vars(each)
    }
    return {
        name: value
        for name, value in (namespace | sections).items()
        if isinstance(value, _PLAIN_VALUES) and not name.startswith("_") and name not in ("In", "Out")
    }

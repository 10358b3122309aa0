"""What the first page says: the chapters' findings, ranked and set against an earlier run's."""

import math
from dataclasses import dataclass

from abtails.parameters.model import Parameters
from abtails.report.finding import Action, Finding
from abtails.report.project import Project
from abtails.report.provenance import software
from abtails.stored.changes import Changes, Headline, compare
from abtails.stored.run import Run

MOST_ACTIONS = 3


@dataclass(frozen=True)
class Summary:
    """The findings of several chapters.

    Attributes:
        findings: Each chapter's, by name.
        actions: The few that are worth most, best first, by the name of the chapter with the evidence.
        warnings: Every chapter's, each once.
        headlines: The figures to compare between runs.
        changes: How they differ from those of the run named by `previous`.
    """

    findings: dict[str, Finding]
    actions: dict[str, Action]
    warnings: list[str]
    headlines: dict[str, Headline]
    changes: Changes | None

    @property
    def answered(self) -> dict[str, Finding]:
        """The findings of the chapters that had something to say."""
        return {name: found for name, found in self.findings.items() if found.answer and found.results is not None}


def summarise(findings: dict[str, Finding], params: Parameters, project: Project) -> Summary:
    actions = sorted(((name, found.action) for name, found in findings.items() if found.action), key=_rank)
    warnings = dict.fromkeys(warning for found in findings.values() for warning in found.warnings)
    headlines = {label: value for found in findings.values() for label, value in found.headlines.items()}
    changes = compare(Run.open(params.previous), params, headlines, software(project)) if params.previous else None
    return Summary(findings, dict(actions[:MOST_ACTIONS]), list(warnings), headlines, changes)


def _rank(named: tuple[str, Action]) -> float:
    worth = named[1].worth
    return math.inf if worth is None or math.isnan(worth) else -worth

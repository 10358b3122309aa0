"""What a chapter concludes, and what it advises."""

from dataclasses import dataclass, field
from typing import Any

from abtails.stored.changes import Headline


@dataclass(frozen=True)
class Action:
    """A change that a chapter recommends. The first page shows the three that are worth most.

    Attributes:
        what: What to do, in a short sentence of Markdown.
        gain: What it gains over today's practice, in Markdown.
        risk: What could go wrong, in Markdown.
        worth: The gain, in the goal's units at the history's pace. It ranks the actions; one with none comes last.
    """

    what: str
    gain: str = ""
    risk: str = ""
    worth: float | None = None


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
    """

    question: str
    answer: str
    action: Action | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    headlines: dict[str, Headline] = field(default_factory=dict)
    results: dict[str, Any] | None = None

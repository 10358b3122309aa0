"""The tables and sentences of the check of fit."""

from datetime import date

from abtails.advice.checks.fit_check import FitCheck, Group
from abtails.text import PLAIN, SHARE, escape, number, percent, shorten

_VERDICTS = {"fits": "Fits", "noisy": "Too noisy", "quiet": "Too quiet", "missed": "Too many misses"}
_RIVALS = {"goal_only": "A fit of the goal alone", "normal": "A plain normal prior"}


def label(group: Group) -> str:
    """A group's name, as plain text.

    >>> [label(group) for group in analysis.fit_check.groups[:2]]
    ['All experiments', 'Lessons']
    """
    match group.kind:
        case "all":
            return "All experiments"
        case "area":
            return shorten(group.name, 30)
        case "size":
            return f"{group.name.capitalize()} tests"
        case "latest":
            return f"Latest, from {date.fromisoformat(group.name):%b %Y}"


def groups(check: FitCheck) -> list[dict[str, object]]:
    """A row for each group of held-out experiments.

    >>> list(groups(analysis.fit_check)[0])
    ['Held out', 'Verdict', 'Experiments', 'Coverage', 'Spread of residuals']
    """
    return [
        {
            "Held out": label(group),
            "Verdict": _VERDICTS[group.verdict],
            "Experiments": group.experiments,
            "Coverage": SHARE.cell(group.coverage),
            "Spread of residuals": PLAIN.cell(group.spread),
        }
        for group in check.groups
    ]


def leads(check: FitCheck) -> list[dict[str, object]]:
    """A row for each simpler model, with the model's lead in log score over 100 experiments.

    >>> [row["Against"] for row in leads(analysis.fit_check)]
    ['A fit of the goal alone', 'A plain normal prior']
    """
    return [
        {
            "Against": name,
            "The model is": ("Not clearly different", "Clearly better", "Clearly worse")[check.leads[rival].sign],
            "Its lead": PLAIN.cell(check.leads[rival].times(100)),
        }
        for rival, name in _RIVALS.items()
    ]


def failure(check: FitCheck) -> str:
    """Where a model fails, and what to do about it, as Markdown. It is empty if the model fits.

    >>> failure(analysis.fit_check)
    ''
    """
    if not check.causes:
        beaten = "A simpler prior predicts the goal clearly better. Lean on a holdback, and on tests' own results."
        return beaten if check.beaten else ""
    remedy = {
        "area": "Check how the errors are computed there, with A/A tests, or leave the area out with `filters.drop`.",
        "latest": "Find out what changed then, in the ideas or in how results are computed.",
        "size": "Check how the errors are computed in those tests, with A/A tests.",
        "all": "Check how the errors are computed, with A/A tests.",
    }
    return " ".join([*map(_misfit, check.causes), remedy[check.causes[0].kind]])


def _misfit(group: Group) -> str:
    if group.kind == "latest":
        where = f"tests from {date.fromisoformat(group.name):%B %Y} on"
    else:
        where = escape(label(group)) if group.kind == "area" else label(group).lower()
    if group.verdict == "missed" or group.factor is None:
        return f"In {where}, only {percent(group.coverage.mean)} of the goal's results fall in their 95% intervals."
    return f"In {where}, results scatter as if their standard errors were {number(group.factor)} times those stated."

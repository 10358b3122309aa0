"""The tables and sentences of the check of fit."""

from datetime import date

from abtails.advice.checks.fit_check import FitCheck, Group
from abtails.text import Wording, escape, number, percent, shorten


def label(group: Group) -> str:
    """A group's name, as plain text."""
    match group.kind:
        case "all":
            return "All experiments"
        case "area":
            return shorten(group.name, 30)
        case "size":
            return f"{group.name.capitalize()} tests"
        case "latest":
            return f"Latest, from {date.fromisoformat(group.name):%b %Y}"


def against_baselines(check: FitCheck, words: Wording) -> str:
    """A sentence on whether the model predicts better than simpler ones that read only the goal."""
    signs = [check.leads[baseline].sign for baseline in ("goal_only", "normal")]
    worse = "clearly worse than" if check.beaten else "a little worse than"
    how = ("about as well as", "clearly better than", worse)[min(signs)]
    return f"It predicts {words.goal_itself} {how} simpler models that look at that metric alone."


def failure(check: FitCheck) -> str:
    """Where a model fails, and what to do about it, as Markdown. It is empty if the model fits."""
    if not check.causes:
        beaten = "A simpler model predicts the goal clearly better, so rely on holdbacks and on the tests' own results."
        return beaten if check.beaten else ""
    remedy = {
        "area": "Check how the errors are computed there, with A/A tests, or leave the area out with `filters.drop`.",
        "latest": "Find out what changed at that time, either in the ideas or in how results are computed.",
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

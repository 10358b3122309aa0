"""What holdbacks measured, beside their launches' own tests."""

import math
from collections.abc import Collection

from abtails.advice.impact.holdbacks import HoldbackCheck
from abtails.text import Wording, count, escape, listing, quoted, shorten

# Added and compounded lifts are told apart once they differ by this share.
_NOTICEABLE = 0.05


def covered(check: HoldbackCheck) -> str:
    """The launches that a holdback measures, in words."""
    scope, launches = check.scope, count(check.modelled.launches, "launch", "launches")
    if scope.launches:
        return f"the {launches} named for it"
    area = f" in {escape(shorten(scope.area))}" if scope.area else ""
    return f"the {launches} tested{area} from {scope.first:%B %Y} to {scope.last:%B %Y}"


def compared(check: HoldbackCheck, words: Wording) -> str:
    """Sentences on what a holdback and its launches' own tests each show."""
    sign, metric = words.sign(check.metric), escape(words.own(check.metric))
    measured = words.units.phrase(check.measured.times(sign))
    said = f"The holdback {quoted(check.experiment)} measured {measured} on {metric}."
    if check.verdict == "unmatched":
        return f"{said} It covers none of the launches in the total, so check its entry in `holdbacks`."
    by_tests = words.units.phrase(check.modelled.delivered.times(sign))
    return f"{said} For {covered(check)}, the estimate from their own tests is {by_tests}."


def conclusion(check: HoldbackCheck) -> str:
    """Whether the two agree, and what follows for the total."""
    if check.role == "question":
        confirm = "" if check.scope.held_back else " If the entry is right, confirm it by setting `held_back`."
        return (
            "These are too far apart to take the holdback on trust, so the total mostly ignores it. Check in "
            f"`holdbacks` that it covers those launches, and that its arms are the right way round.{confirm}"
        )
    role = {"leads": " The total mostly follows the holdback.", "joined": " The total uses both."}.get(check.role, "")
    match check.verdict:
        case "agrees":
            return f"The two agree.{role}"
        case "less":
            return f"The holdback shows clearly less, so the launches' effects may fade or overlap.{role}"
        case "more":
            return f"The holdback shows clearly more, so some launches may be missing from the data.{role}"
        case "unmatched":
            return ""


def compounded(check: HoldbackCheck, words: Wording) -> str:
    """A sentence on a large lift as a dashboard would show it, or nothing if that is about the same."""
    sign, added = words.sign(check.metric), check.measured.mean
    lift = 100 * sign * math.expm1(sign * added / 100) if words.are_lifts else added
    if abs(lift - added) <= _NOTICEABLE * abs(added):
        return ""
    return f"This report adds lifts without compounding them. A dashboard would show {words.units(sign * lift)}."


def warning(checks: list[HoldbackCheck]) -> str:
    """For the first page: those of the goal's holdbacks that clearly disagree with their launches' tests."""
    odd = [check for check in checks if check.verdict in ("more", "less") or check.role == "question"]
    said = []
    for check in odd[:1]:
        name = quoted(check.experiment)
        if check.role == "question":
            said.append(f"**Does the holdback {name} cover the launches that you listed, and is its sign right?**")
            said.append("It is far from their own tests, so the total mostly ignores it.")
        else:
            said.append(f"**The holdback {name} shows clearly {check.verdict} than its launches' own tests.**")
            said += ["The total mostly follows the holdback."] * (check.role == "leads")
        said += [f"In all, {len(odd)} holdbacks disagree."] * (len(odd) > 1) + ["[Details](#sec-impact)."]
    return " ".join(said)


def harm(checks: list[HoldbackCheck], goal: str | Collection[str], words: Wording) -> str:
    """A sentence on the metrics that a holdback shows were clearly harmed, or nothing if there are none.

    A holdback whose result on the `goal`, or on one of its parts, is a question shows nothing.
    """
    parts = [goal] if isinstance(goal, str) else goal
    in_question = {check.experiment for check in checks if check.role == "question" and check.metric in parts}
    harms = [
        f"{'lowered' if words.sign(check.metric) > 0 else 'raised'} {escape(words.own(check.metric))} by "
        f"{words.units.phrase(check.measured.times(-1))}"
        for check in checks
        if check.measured.sign < 0 and check.experiment not in in_question
    ]
    return f"A holdback found that its launches {listing(harms, most=3)}." if harms else ""

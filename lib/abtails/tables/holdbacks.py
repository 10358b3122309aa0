"""What holdbacks measured, beside their launches' own tests."""

import math

from abtails.advice.impact.holdbacks import HoldbackCheck
from abtails.text import Wording, count, escape, listing, shorten

# Added and compounded lifts are told apart once they differ by this share.
_NOTICEABLE = 0.05


def covered(check: HoldbackCheck) -> str:
    """The launches that a holdback measures, in words.

    >>> covered(analysis.holdbacks[0])
    'the ... launches tested from January 2023 to December 2023'
    """
    scope, launches = check.scope, count(check.modelled.launches, "launch", "launches")
    if scope.launches:
        return f"the {launches} named for it"
    area = f" in {escape(shorten(scope.area))}" if scope.area else ""
    return f"the {launches} tested{area} from {scope.first:%B %Y} to {scope.last:%B %Y}"


def compared(check: HoldbackCheck, words: Wording) -> str:
    """Sentences on what a holdback and its launches' own tests each show.

    >>> compared(analysis.holdbacks[0], words)
    '“Holdback of 2023 launches” measured ... on 120...day revenue. The tests of the ... launches ... point to ...'
    """
    said = f"“{escape(shorten(check.experiment))}” measured {words.units.phrase(check.measured)} on {words.goal}."
    if check.verdict == "unmatched":
        return f"{said} It covers no launch that counts, so check its entry in `holdbacks`."
    return f"{said} The tests of {covered(check)} point to {words.units.phrase(check.modelled.delivered)}."


def conclusion(check: HoldbackCheck) -> str:
    """Whether the two agree, and what follows for the total.

    >>> conclusion(analysis.holdbacks[0])
    '**The two agree.**'
    """
    if check.role == "question":
        settle = "" if check.scope.held_back else " If that is right, confirm it by setting `held_back`."
        return (
            "**Does this holdback cover those launches, and is its sign right?** It is too far from the other evidence "
            f"to be taken on trust, so the total mostly ignores it. Check its entry in `holdbacks`.{settle}"
        )
    if check.verdict in ("agrees", "unmatched"):
        return "**The two agree.**" * (check.verdict == "agrees")
    why = "their effects may fade or overlap" if check.verdict == "less" else "some may be missing from the data"
    others = "" if check.scope.launches else ", and allows that the tests of other launches are as far off"
    then = {"leads": f"The total mostly follows the holdback{others}.", "joined": "The total draws on both."}
    finding = f"**The holdback shows clearly {check.verdict} than the tests of its launches:** {why}."
    return f"{finding} {then.get(check.role, '')}".strip()


def compounded(check: HoldbackCheck, words: Wording) -> str:
    """A sentence on a large lift as a dashboard would show it, or nothing if that is about the same.

    >>> compounded(replace(analysis.holdbacks[0], measured=abtails.Estimate.from_error(58.5, 1)), words)
    'Totals add lifts up without compounding them. Compounded, as on a dashboard, the holdback shows 79% on ...'
    """
    sign, added = words.sign(check.metric), check.measured.mean
    lift = 100 * sign * math.expm1(sign * added / 100) if words.are_lifts else added
    if abs(lift - added) <= _NOTICEABLE * abs(added):
        return ""
    shown = f"Compounded, as on a dashboard, the holdback shows {words.units(lift)} on {words.goal}."
    return f"Totals add lifts up without compounding them. {shown}"


def warning(checks: list[HoldbackCheck], words: Wording) -> str:
    """For the first page: those of the goal's holdbacks that clearly disagree with their launches' tests.

    >>> warning([replace(analysis.holdbacks[0], verdict="less", role="question")], words)
    '“Holdback of 2023 launches” measured ... **Does this holdback cover those launches, and is its sign right?** ...'
    """
    odd = [check for check in checks if check.verdict in ("more", "less") or check.role == "question"]
    return " ".join(f"{compared(check, words)} {conclusion(check)}" for check in odd)


def harm(checks: list[HoldbackCheck], goal: str, words: Wording) -> str:
    """A sentence on the metrics that a holdback shows were clearly harmed, or nothing if there are none.

    A holdback whose result on the goal is a question shows nothing.

    >>> harm([replace(analysis.holdbacks[0], measured=abtails.Estimate(-2, -3, -1))], analysis.goal, words)
    'A holdback shows clear harm: its launches lowered 120...day revenue by 2.0% (95% interval 1.0% to 3.0%).'
    """
    in_question = {check.experiment for check in checks if check.role == "question" and check.metric == goal}
    harms = [
        f"{'lowered' if words.sign(check.metric) > 0 else 'raised'} {escape(words.own(check.metric))} by "
        f"{words.units.phrase(check.measured.times(-1))}"
        for check in checks
        if check.measured.sign < 0 and check.experiment not in in_question
    ]
    return f"A holdback shows clear harm: its launches {listing(harms)}." if harms else ""


def by_metric(checks: list[HoldbackCheck], words: Wording) -> list[dict[str, object]]:
    """Each holdback beside its launches' tests, in the metric's own direction.

    >>> list(by_metric(analysis.holdbacks, words)[0])
    ['Metric', 'Agree?', 'Holdback', 'Tests']
    """
    several = len({check.experiment for check in checks}) > 1
    return [
        {
            "Metric": words.own(check.metric) + f" ({shorten(check.experiment, 24)})" * several,
            "Agree?": "yes" if check.verdict == "agrees" else "no",
            "Holdback": words.units.cell(check.measured.times(words.sign(check.metric))),
            "Tests": words.units.cell(check.modelled.delivered.times(words.sign(check.metric))),
        }
        for check in checks
        if check.verdict != "unmatched"
    ]

"""The tables and sentences on how long to run a test."""

from abtails.advice.planning.duration import Duration, Life
from abtails.advice.planning.replay import Shortened
from abtails.text import SHARE, Wording, escape, listing, number, percent

_VERDICTS = {"fades": "Fade", "grows": "Grow", "steady": "No clear change"}
_MOST_NAMED = 3


def lives(duration: Duration, words: Wording) -> list[dict[str, object]]:
    """A row for each metric that has snapshots.

    >>> lives(weekly.duration, abtails.text.Wording(weekly))[0]["Effects"]
    'Fade'
    """
    return [
        {
            "Metric": words.own(metric),
            "Effects": _verdict(life),
            "Tests": life.experiments,
            "Movement": f"{life.moves:.1f}",
            "Surprises": percent(life.outside),
        }
        | ({"Of the first week's effect, lasts": SHARE.cell(life.lasts)} if duration.verdict == "fades" else {})
        for metric, life in duration.metrics.items()
    ]


def named(duration: Duration, words: Wording) -> str:
    """The metrics that have the history's verdict, as Markdown.

    >>> named(weekly.duration, abtails.text.Wording(weekly)).count("return")
    2
    """
    alike = {metric: life for metric, life in duration.metrics.items() if life.verdict == duration.verdict}
    plainly = [metric for metric, life in alike.items() if not life.lasts or life.lasts.upper < 1]
    names = [escape(words.own(metric)) for metric in plainly or alike]
    if len(names) > _MOST_NAMED + 1:
        return listing([*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} other metrics"])
    return listing(names)


def sooner(duration: Duration) -> str:
    """When a test can end, and what stopping early would have done.

    >>> sooner(weekly.duration)
    'A test can end as soon as `abtails score` says so. Asking every week would have used ...'
    """
    weekly = duration.weekly
    cost = f"changed {percent(weekly.changed)} of the decisions"
    if weekly.kept:
        cost = f"kept {SHARE.phrase(weekly.kept)} of the gain"
    return (
        "A test can end as soon as `abtails score` says so. Asking every week would have used "
        f"{percent(weekly.days)} of the days, and {cost}."
    )


def on_the_goal(duration: Duration, goal: str, words: Wording) -> str:
    """What fading means for the goal's figures, as Markdown. It is empty if they are as the tests measured them.

    >>> on_the_goal(weekly.duration, weekly.goal, abtails.text.Wording(weekly))
    "**Effects on d7...return fade.** Totals and rules here are for what lasts, ..."
    """
    if duration.goal == "may_fade":
        return (
            f"**Effects on {words.goal} may not last.** They clearly fade on other metrics, and the goal has no "
            "snapshots to show whether its own do. So its totals and gains in this report are those during the tests, "
            "and what lasts may be far less. Snapshots of the goal would settle it, and so would a holdback that runs "
            "long after the launches."
        )
    if duration.goal == "lasting" and (lasts := duration.metrics[goal].lasts):
        if duration.metrics[goal].dips:
            return f"**Early losses on {words.goal} wear off.** Totals and rules here are for what lasts."
        return (
            f"**Effects on {words.goal} fade.** Totals and rules here are for what lasts, which is "
            f"{SHARE.phrase(lasts)} of a first week's gain or loss."
        )
    if duration.verdict == "cannot_tell":
        return (
            "**Nothing shows that effects last.** Tests ended on what they showed, so their snapshots cannot tell a "
            "lasting effect from a burst. Totals and rules take effects to last, and are too high if they fade. A "
            "holdback would settle it, or 30 tests in a row that run for their planned length."
        )
    return ""


def replays(duration: Duration) -> list[dict[str, object]]:
    """A row for each way of ending tests sooner.

    >>> [row["Tests end"] for row in replays(weekly.duration)][:2]
    ['When score says so', 'By 25% of their length']
    """
    ways = {f"By {percent(share)} of their length": each for share, each in duration.cut}
    return [_row(name, each) for name, each in ({"When score says so": duration.weekly} | ways).items()]


def growth(duration: Duration) -> str:
    """How users accumulate.

    >>> growth(weekly.duration)
    'Twice the users take twice the days.'
    """
    if duration.growth > 0.95:
        return "Twice the users take twice the days."
    longer = number(2 ** (1 / duration.growth))
    return f"Users return, so twice as many take {longer} times the days. Plans allow for that."


def _verdict(life: Life) -> str:
    if life.dips:
        return "Early losses fade"
    return "Start higher" if life.lasts and life.lasts.upper >= 1 else _VERDICTS[life.verdict]


def _row(name: str, each: Shortened) -> dict[str, object]:
    figures = {"Days used": percent(each.days), "Decisions changed": percent(each.changed)}
    return {"Tests end": name} | figures | ({"Gain kept": SHARE.cell(each.kept)} if each.kept else {})

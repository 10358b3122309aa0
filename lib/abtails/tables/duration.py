"""The tables and sentences on how long to run a test."""

from abtails.advice.planning.duration import Duration, Life
from abtails.advice.planning.replay import Shortened
from abtails.text import SHARE, Wording, escape, listing, percent

_VERDICTS = {"fades": "Fade", "grows": "Grow", "steady": "No clear change"}


def lives(duration: Duration, words: Wording) -> list[dict[str, object]]:
    """A row for each metric that has snapshots."""
    return [
        {
            "Metric": words.own(metric),
            "Effects": _verdict(life),
            "Tests": life.experiments,
        }
        | ({"Share of the first week's effect that lasts": SHARE.cell(life.lasts)} if life.lasts else {})
        for metric, life in duration.metrics.items()
        if words.common([metric])
    ]


def named(duration: Duration, words: Wording) -> str:
    """The metrics that have the history's verdict, as Markdown."""
    alike = {metric: life for metric, life in duration.metrics.items() if life.verdict == duration.verdict}
    plainly = [metric for metric, life in alike.items() if not life.lasts or life.lasts.upper < 1]
    names = [escape(words.own(metric)) for metric in plainly or alike]
    return listing(names, most=3)


def sooner(duration: Duration) -> str:
    """What stopping tests as soon as `score` allows would have done."""
    weekly = duration.weekly
    cost = f"changed {percent(weekly.changed)} of the decisions"
    if weekly.kept:
        cost = f"kept {SHARE.phrase(weekly.kept)} of the gain"
    return (
        "Checking each test weekly with `abtails score`, and stopping when it says so, would have used "
        f"{percent(weekly.days)} of the testing days and {cost}."
    )


def on_the_goal(duration: Duration, goal: str, words: Wording) -> str:
    """What fading means for the goal's figures, as Markdown. It is empty if they are as the tests measured them."""
    if duration.goal == "may_fade":
        return (
            f"**Effects on {words.goal} may not last.** They fade on other metrics, and the goal has no interim "
            "results to check. Weekly results on the goal, or a long holdback, would settle it."
        )
    if duration.goal == "lasting" and (lasts := duration.metrics[goal].lasts):
        if duration.metrics[goal].dips:
            return f"**Early losses on {words.goal} wear off.** This report counts only the lasting effect."
        return (
            f"**Effects on {words.goal} fade.** This report counts only the lasting part, which is "
            f"{SHARE.phrase(lasts)} of the first week's effect."
        )
    if duration.verdict == "cannot_tell":
        return (
            "**Effects may fade.** Tests were stopped because of their results, which hides any fading. If effects do "
            "fade, the totals are too high. A holdback would settle it."
        )
    return ""


def replays(duration: Duration) -> list[dict[str, object]]:
    """A row for each way of ending tests sooner."""
    ways = {f"After {percent(share)} of their length": each for share, each in duration.cut}
    return [_row(name, each) for name, each in ({"When abtails score says so": duration.weekly} | ways).items()]


def _verdict(life: Life) -> str:
    if life.dips:
        return "Early losses fade"
    return "Start higher" if life.lasts and life.lasts.upper >= 1 else _VERDICTS[life.verdict]


def _row(name: str, each: Shortened) -> dict[str, object]:
    figures = {"Days used": percent(each.days), "Decisions changed": percent(each.changed)}
    return {"Tests stop": name} | figures | ({"Gain kept": SHARE.cell(each.kept)} if each.kept else {})

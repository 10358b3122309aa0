"""The tables and sentences on how long to run a test."""

from abtails.decisions.duration import Duration, Shortened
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
            "Effects": _VERDICTS[life.verdict],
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
    names = [escape(words.own(metric)) for metric, life in duration.metrics.items() if life.verdict == duration.verdict]
    if len(names) > _MOST_NAMED + 1:
        return listing([*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} other metrics"])
    return listing(names)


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


def _row(name: str, each: Shortened) -> dict[str, object]:
    figures = {"Days used": percent(each.days), "Decisions changed": percent(each.changed)}
    return {"Tests end": name} | figures | {"Gain kept": SHARE.cell(each.kept)}

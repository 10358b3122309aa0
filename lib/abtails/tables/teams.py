"""The table of the areas' records, and the kinds of ideas in words."""

from abtails.decisions.kinds import Kind
from abtails.decisions.teams import Teams
from abtails.text import DASH, Wording, escape, listing, number, percent, shorten


def records(teams: Teams, words: Wording) -> list[dict[str, object]]:
    """Each area's experiments, wins and gains.

    >>> [(row["Area"], row["Experiments"]) for row in records(analysis.teams, words)][:2]
    [('Lessons', 94), ('Onboarding', 67)]
    """
    return [
        {
            "Area": shorten(team.area, 30),
            "Experiments": team.experiments,
            "Win rate": percent(team.win_rate),
            "Gain for each test": words.units.cell(team.gain),
            "Size of effects": f"× {number(team.size.mean)}" if team.size else DASH,
        }
        for team in teams.teams
    ]


def kind_in_words(kind: Kind, words: Wording) -> str:
    """Such as "lifts payers and lowers spend, mostly in Store".

    >>> kind_in_words(analysis.kinds[0], words)
    'l...s ...'
    """
    moved: dict[str, list[str]] = {}
    for metric in kind.moves:
        verb = "lifts" if kind.effects[metric].sign == words.sign(metric) else "lowers"
        moved.setdefault(verb, []).append(escape(words.own(metric)))
    joint = " and " if len(kind.moves) == len(moved) else ", and "
    said = joint.join(f"{verb} {listing(names)}" for verb, names in moved.items())
    said += "" if kind.one_way else ", or does the reverse"
    return said + (f", mostly in {escape(shorten(kind.area))}" if kind.area else "")

"""The table of the areas' records."""

from abtails.advice.impact.teams import Teams
from abtails.text import DASH, Wording, number, percent, shorten


def records(teams: Teams, words: Wording) -> list[dict[str, object]]:
    """Each area's experiments, wins and gains.

    >>> [(row["Area"], row["Experiments"]) for row in records(analysis.teams, words)][:2]
    [('Lessons', 84), ('Engagement', 70)]
    """
    differ = len({team.won_on for team in teams.teams}) > 1
    return [
        {
            "Area": shorten(team.area, 30),
            "Experiments": team.experiments,
            **({"Wins on": shorten(words.own(team.won_on), 20) if team.win_rate >= 0 else DASH} if differ else {}),
            "Win rate": percent(team.win_rate),
            "Gain for each test": words.units.cell(team.gain),
            "Size of effects": f"× {number(team.size.mean)}" if team.size else DASH,
        }
        for team in teams.teams
    ]

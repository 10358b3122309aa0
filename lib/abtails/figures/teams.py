"""The figure of the areas' records."""

from matplotlib.figure import Figure

from abtails.decisions.teams import Teams
from abtails.figures.theme import forest
from abtails.text import Wording


def gains(teams: Teams, words: Wording) -> Figure:
    """What each area's launches delivered, for each experiment that it ran.

    >>> gains(analysis.teams, words).axes[0].get_xlabel()
    'Gain on the goal for each experiment (%)'
    """
    ranked = sorted(teams.teams[:20], key=lambda team: -team.gain.mean)
    label = words.units.axis("Gain on the goal for each experiment")
    return forest([team.area for team in ranked], {"Gain": [team.gain for team in ranked]}, xlabel=label)

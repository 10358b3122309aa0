"""The figures of the areas' records, and of the trend."""

import numpy as np
from matplotlib.figure import Figure

from abtails.advice.impact.teams import Teams
from abtails.figures.theme import BLUE, GREY, forest, panels
from abtails.text import Wording


def gains(teams: Teams, words: Wording) -> Figure:
    """What each area's launches delivered, for each experiment that it ran.

    >>> gains(analysis.teams, words).axes[0].get_xlabel()
    'Gain on the goal for each experiment (%)'
    """
    ranked = sorted(teams.teams[:20], key=lambda team: -team.gain.mean)
    label = words.units.axis("Gain on the goal for each experiment")
    return forest([team.area for team in ranked], {"Gain": [team.gain for team in ranked]}, xlabel=label)


def trend(teams: Teams, words: Wording) -> Figure | None:
    """The size of effects, and a typical idea's effect, against those at the history's start. None with no dates.

    >>> [axes.get_title("left") for axes in trend(analysis.teams, words).axes]
    ['Size of effects, as a multiple', "Change in a typical idea's effect (%)"]
    """
    if not (teams.growth and teams.drift and teams.years):
        return None
    years = np.linspace(0, teams.years, 30)
    size = [(1 + rate) ** years for rate in vars(teams.growth).values()]
    level = [rate * years for rate in vars(teams.drift).values()]
    titles = "Size of effects, as a multiple", words.units.axis("Change in a typical idea's effect")
    figure, both = panels(2, height=2.2)
    for axes, (middle, lower, upper), title in zip(both, (size, level), titles, strict=True):
        axes.axhline(middle[0], color=GREY, linestyle="--", linewidth=0.9)
        axes.fill_between(years, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(years, middle, color=BLUE)
        axes.set(title=title, xlabel="Years since the first test")
    return figure

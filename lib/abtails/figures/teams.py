"""The figure of the areas' ideas."""

from matplotlib.figure import Figure

from abtails.advice.impact.teams import Teams
from abtails.figures.theme import MAX_ROWS, forest
from abtails.text import Wording


def gains(teams: Teams, words: Wording) -> Figure:
    """The true effect of the average idea in each of the largest areas, best first."""
    compared = [(team.area, team.mean_effect) for team in teams.teams if team.mean_effect][:MAX_ROWS]
    areas, effects = zip(*sorted(compared, key=lambda each: -each[1].mean), strict=True)
    return forest(areas, {"Effect": effects}, xlabel=words.units.axis("Gain from the average idea"))

"""Figures of the release rule and of the early metrics."""

import numpy as np
from matplotlib.figure import Figure

from abtails.advice.release.choice import Release
from abtails.advice.release.policy import Policy
from abtails.advice.release.ranking import Ranking
from abtails.arrays import Flags, Floats
from abtails.estimators.effects.weighted import WeightedGoal
from abtails.figures.theme import BLUE, GREY, ORANGE, central_range, forest, legend_above, panels, thinned
from abtails.text import Wording, shorten


def trade(release: Release, words: Wording) -> Figure:
    """The gain over today's practice as the threshold falls and launches grow."""
    figure, (axes,) = panels(height=2.3)
    pace, launches = release.pace, [each.launches for each in release.curve]
    leads = [words.paced(each.lead, pace) for each in release.curve]
    lower, upper = [lead.lower for lead in leads], [lead.upper for lead in leads]
    axes.fill_between(launches, lower, upper, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(launches, [lead.mean for lead in leads], "o-", color=BLUE, label="The model's rule, at each threshold")
    axes.plot(release.today.launches, 0, "s", color=ORANGE, markersize=6, label="Today's practice")
    axes.axhline(0, color=GREY, linestyle="--", linewidth=0.9)
    axes.set(xlabel=f"Launches {words.span(pace)}", xlim=(0, None), ylabel=words.units.axis("Gain over today"))
    legend_above(figure, axes)
    return figure


def between_parts(likely: Floats, launched: Flags, goal: WeightedGoal, words: Wording) -> Figure:
    """Each variant's `likely` effects on the first two parts of the goal, with the line on which they cancel."""
    figure, (axes,) = panels(height=2.8)
    (across, first), (up, second) = list(goal.weights.items())[:2]
    signs = np.array([words.sign(across), words.sign(up)])
    for chosen, colour, label in (~launched, GREY, "Not launched"), (launched, BLUE, "Launched"):
        points = (likely * signs)[chosen][thinned(int(chosen.sum()))]
        axes.plot(*points.T, "o", color=colour, alpha=0.4 if colour == GREY else 0.8, label=label)
    axes.set(xlim=central_range(likely[:, 0] * signs[0]), ylim=central_range(likely[:, 1] * signs[1]))
    axes.axline((0, 0), slope=-first / second * signs.prod(), color=ORANGE, label="The two cancel")
    axes.set_xlabel(words.units.axis(f"Likely effect on {words.own(across)}"))
    axes.set_ylabel(words.units.axis(f"Likely effect on {shorten(words.own(up), 20)}"))
    legend_above(figure, axes)
    return figure


def candidates(ranking: Ranking, release: Release, words: Wording) -> Figure:
    """What shipping on each common early metric would gain over today's practice, under the model's rule's gain."""
    shown = words.common(each.metric for each in ranking.candidates)
    leads = [(Policy.title, release.best.lead)]
    if len(ranking.composite.weights) > 1:
        leads.append(("The weighted score", ranking.composite.lead))
    leads += [(f"{words.own(each.metric)} alone", each.lead) for each in ranking.candidates if each.metric in shown]
    return forest(
        [name for name, _ in leads],
        {"Gain": [words.paced(lead, ranking.pace) for _, lead in leads]},
        xlabel=words.units.axis(f"Gain {words.span(ranking.pace, gain=True)} over today's practice"),
    )

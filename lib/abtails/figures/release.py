"""Figures of the release rule and of the early metrics."""

from matplotlib.figure import Figure

from abtails.advice.release.choice import Release
from abtails.advice.release.policy import Policy
from abtails.advice.release.ranking import Ranking
from abtails.figures.theme import BLUE, GREY, ORANGE, forest, legend_above, panels
from abtails.text import Wording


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

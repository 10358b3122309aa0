"""Figures of the release rule and of the early metrics."""

from matplotlib import ticker
from matplotlib.figure import Figure

from abtails.advice.release.choice import Release
from abtails.advice.release.ranking import Ranking
from abtails.figures.theme import BLUE, ORANGE, forest, legend_above, panels
from abtails.text import Wording


def trade(release: Release, words: Wording) -> Figure:
    """The gain and the risk as the bar falls and launches grow, with today's practice as a point.

    >>> [axes.get_ylabel() for axes in trade(analysis.release, words).axes]
    ['Gain a year (%)', 'Launches that harm the goal']
    """
    figure, (left, right) = panels(2, height=2.7)
    pace, today, launches = release.pace, release.today, [each.launches for each in release.curve]
    gains, now = [words.paced(each.gain, pace) for each in release.curve], words.paced(today.gain, pace)
    left.fill_between(launches, [g.lower for g in gains], [g.upper for g in gains], color=BLUE, alpha=0.15, linewidth=0)
    left.plot(launches, [g.mean for g in gains], "o-", color=BLUE, label="The model's rule, as its bar falls")
    margins = [[now.mean - now.lower], [now.upper - now.mean]]
    left.errorbar(today.launches, now.mean, margins, fmt="s", color=ORANGE, markersize=6, label="Today")
    right.plot(launches, [each.harmful for each in release.curve], "o-", color=BLUE)
    right.plot(today.launches, today.harmful, "s", color=ORANGE, markersize=6)
    right.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    right.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    top = max((each.harmful for each in (*release.curve, today) if each.launches), default=0.0)
    right.set(ylabel="Launches that harm the goal", ylim=(0, 1.1 * top or None))
    left.set(ylabel=words.units.axis(f"Gain {words.span(pace, gain=True)}"))
    for axes in left, right:
        axes.set(xlabel=f"Launches {words.span(pace)}", xlim=(0, None))
    legend_above(figure, left)
    return figure


def candidates(ranking: Ranking, words: Wording) -> Figure:
    """What deciding on each early metric would gain, under what all of them together would.

    >>> candidates(analysis.ranking, words).axes[0].get_xlabel()
    'Gain over random launches a year (%)'
    """
    rows = [(words.own(each.metric), each.gain) for each in ranking.candidates]
    if len(rows) > 1:
        rows = [
            ("All together", ranking.together),
            ("The weighted score" + ", checked" * bool(ranking.composite.checks), ranking.composite.gain),
            *rows,
        ]
    return forest(
        [name for name, _ in rows],
        {"Gain": [words.paced(gain, ranking.pace) for _, gain in rows]},
        xlabel=words.units.axis(f"Gain over random launches {words.span(ranking.pace, gain=True)}"),
    )

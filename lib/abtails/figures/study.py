"""The figures of the study of four release rules."""

from matplotlib import ticker
from matplotlib.figure import Figure

from abtails.arrays import Estimate
from abtails.figures.theme import BLUE, SERIES, forest, legend_above, panels
from abtails.simulators.study import THRESHOLDS, RuleContest
from abtails.tables.study import RULE_NAMES, RULES_IN_WORDS, units
from abtails.text import Wording


def gains(contest: RuleContest, words: Wording) -> Figure:
    """What each of the four rules gains in the average simulated experiment, best first."""
    study, xlabel = contest.main, units(contest, words).axis("Simulated gain per experiment")
    names = [RULES_IN_WORDS[rule].capitalize() for rule in study.ranking]
    return forest(names, {"Gain": [study.gain(rule) for rule in study.ranking]}, xlabel=xlabel)


def frontier(contest: RuleContest, words: Wording) -> Figure:
    """Gain against Type S error as the bar on the posterior probability moves, with the significance rules."""
    study, ylabel = contest.main, units(contest, words).axis("Gain per experiment")
    figure, (axes,) = panels(height=2.7)

    def points(rules: list[str] | list[float], style: str, colour: str, label: str) -> list[tuple[float, float]]:
        risk, gain = [study.score(rule).type_s for rule in rules], [study.gain(rule) for rule in rules]
        x, y = [e.mean for e in risk], [e.mean for e in gain]
        axes.errorbar(x, y, _margins(gain), _margins(risk), style, color=colour, elinewidth=0.7, label=label)
        return list(zip(x, y, strict=True))

    curve = points(list(THRESHOLDS), "o-", BLUE, "Chance of a gain above the bar shown")
    for threshold, point in zip(THRESHOLDS, curve, strict=True):
        axes.annotate(f"{threshold:.0%}", point, (-5, 5), textcoords="offset points", color=BLUE, ha="right")
    for rule, (colour, marker) in zip(study.rules[:-2], SERIES[1:], strict=False):
        points([rule], marker, colour, RULE_NAMES[rule])
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.margins(0.08, 0.12)
    axes.set(xlabel="Type S error: releases that do harm", ylabel=ylabel)
    legend_above(figure, axes)
    return figure


def _margins(estimates: list[Estimate]) -> list[list[float]]:
    return [[e.mean - e.lower for e in estimates], [e.upper - e.mean for e in estimates]]

"""The judgements that the report leads with. They are kept apart from its prose so that they can be tested."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abtails.arrays import Estimate
from abtails.decisions.backtest import Backtest
from abtails.papers.estimates import Estimates
from abtails.papers.tails import TailFit

ProxyVerdict = Literal[
    "tracks", "weak", "unrelated", "opposes", "no_help", "tails_differ", "no_variation", "cannot_tell"
]
# A proxy whose true effects correlate with the goal's by less than this explains under a quarter of them.
STRONG = 0.5


def shows_effects(data: Estimates, fit: TailFit) -> bool:
    """Whether the history differs from pure noise. Unless it does, no gain is claimed."""
    if fit.status != "no_signal":
        return fit.status != "too_few"
    precision = data.weight / data.se**2
    mean = Estimate.from_ratio(precision * data.effect, precision, data.cluster)
    return abs(mean.mean) > mean.upper - mean.lower


def tails_differ(proxy: TailFit, goal: TailFit) -> bool:
    """Whether the two metrics' own intervals for α are disjoint, so that one ν cannot serve both."""
    (proxy_low, proxy_high), (goal_low, goal_high) = proxy.alpha_interval, goal.alpha_interval
    return proxy_high < goal_low or goal_high < proxy_low


def proxy_helps(proxy: TailFit, goal: TailFit, benefit: Estimate | None) -> bool:
    """Whether advice may rest on the joint model: its tails suit both metrics, and it predicts no worse."""
    return not tails_differ(proxy, goal) and (benefit is None or benefit.mean > 0)


def judge_proxy(
    correlations: Iterable[Estimate], proxy: TailFit, goal: TailFit, benefit: Estimate | None
) -> ProxyVerdict:
    """What holds for every one of `correlations`: the true correlation under each plausible noise correlation."""
    if "no_signal" in (proxy.status, goal.status):
        return "no_variation"
    if tails_differ(proxy, goal):
        return "tails_differ"
    mean, lower, upper = np.array([(e.mean, e.lower, e.upper) for e in correlations]).T
    if upper.max() < 0:
        return "opposes"
    if lower.min() <= 0 and upper.max() < STRONG:
        return "unrelated"
    if not proxy_helps(proxy, goal, benefit):
        return "no_help"
    if lower.min() > 0 and mean.min() >= STRONG:
        return "tracks"
    return "weak" if lower.min() > 0 and mean.max() < STRONG else "cannot_tell"


@dataclass(frozen=True)
class Recommendation:
    """The rule to use, and what the backtest says of it.

    Attributes:
        rule: The simulation's best, unless the backtest clearly prefers another; `overruled` then names it.
        gain: Its gain in the backtest, for the average comparison.
        gains: Whether that gain is clearly above zero, in a history that differs from noise.
        beats: The rules that it clearly leads in the backtest.
    """

    rule: str
    gain: Estimate
    gains: bool
    beats: tuple[str, ...]
    overruled: str | None


def recommend(favourite: str, backtest: Backtest, *, has_effects: bool) -> Recommendation:
    better = [rule for rule in backtest.rules if backtest.gain(rule, over=favourite).lower > 0]
    rule = max(better, key=lambda rule: backtest.gain(rule).mean, default=favourite)
    gain = backtest.gain(rule)
    beats = tuple(other for other in backtest.rules if backtest.gain(rule, over=other).lower > 0)
    return Recommendation(rule, gain, has_effects and gain.lower > 0, beats, favourite if better else None)

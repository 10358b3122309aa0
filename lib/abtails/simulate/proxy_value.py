"""What a proxy is worth under the fitted model, found by simulating experiments from it."""

from dataclasses import dataclass, replace

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.papers.rules import SIGNIFICANT_Z
from abtails.papers import marginal2d
from abtails.papers.pairs import Pairs
from abtails.simulate.world import World

_TRAFFIC = np.array([1.0, 1.25, 1.6, 2.5, 5.0, 12.0, 50.0])
_EXPERIMENTS = 1500


@dataclass(frozen=True)
class ProxyValue:
    """Medians over draws of the fit, with their central 95%.

    Attributes:
        narrowing: The share by which the proxy narrows the goal's posterior, on average.
        extra_traffic: The extra share of traffic that would narrow it as much without the proxy; infinite
            beyond 50 times the traffic.
        goal_improved: The chance that the goal truly improved, given a significant gain in the proxy.
    """

    narrowing: Estimate
    extra_traffic: Estimate
    goal_improved: Estimate


def proxy_value(draws: Floats, history: Pairs, rng: np.random.Generator) -> ProxyValue:
    world, seed = World.from_fit(draws, history, np.inf), rng.integers(2**63)
    figures = []
    for k, parameters in enumerate(draws):
        # One seed for every draw keeps simulation noise out of the intervals.
        corpus, (_, true) = world.corpus(_EXPERIMENTS, np.random.default_rng(seed), truth=k)
        joint, alone = marginal2d.posterior(corpus, parameters), corpus.without_proxy()
        widths = np.array(
            [
                marginal2d.posterior(
                    replace(alone, goal=true + (alone.goal - true) / root, goal_se=alone.goal_se / root), parameters
                ).goal_sd.mean()
                for root in np.sqrt(_TRAFFIC)
            ]
        )
        width = min(joint.goal_sd.mean(), widths[0])
        traffic = np.exp(np.interp(-np.log(width), -np.log(widths), np.log(_TRAFFIC), right=np.inf))
        significant = corpus.proxy / corpus.proxy_se > SIGNIFICANT_Z
        improved = joint.goal_prob_positive[significant].mean() if significant.any() else np.nan
        figures.append((1 - width / widths[0], traffic - 1, improved))
    return ProxyValue(*(Estimate.from_median(column) for column in np.array(figures).T))

"""The four release rules of Gazvoda and Katsimerou."""

import numpy as np

from abtails.arrays import Flags, Floats
from abtails.papers.pairs import Pairs

RULES = ("proxy_significant", "goal_significant", "posterior_95", "posterior_mean")
# Two-sided 0.1, on the positive side.
SIGNIFICANT_Z = 1.645


def decide(pairs: Pairs, goal_mean: Floats, goal_prob_positive: Floats) -> Flags:
    """Whether to release: a row for each of `RULES`. A rule that lacks its evidence does not release."""
    return np.array(
        [
            pairs.proxy / pairs.proxy_se > SIGNIFICANT_Z,
            pairs.goal / pairs.goal_se > SIGNIFICANT_Z,
            goal_prob_positive >= 0.95,
            goal_mean > 0,
        ]
    )

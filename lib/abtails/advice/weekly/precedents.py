"""The past tests that looked most like a new one, going by their results on metrics other than the goal."""

import numpy as np
import pandas as pd

from abtails.arrays import Ints
from abtails.estimators.effects.comparisons import Comparisons

_SHOWN = 3


def most_alike(new: Comparisons, past: Comparisons, goal_parts: list[str], among: list[str]) -> list[Ints]:
    """For each of the `new`, the places of a few of the `past`, from different experiments, with the nearest first.

    Results on the metrics `among` are compared in units of the metric's typical standard error, on an arcsinh scale,
    so that two large wins are alike even if one is twice the other. Each counts in proportion to the new test's
    z-score on it, and a past result that is missing is as far off as that metric's are on average.
    Only tests with a result on the goal count, and that result plays no part.
    """
    early = [metric for metric in among if metric not in goal_parts and metric != past.metrics[0]]
    typical = pd.DataFrame(past.on(early).se).median().to_numpy()
    theirs, ours = (np.arcsinh(each.on(early).effect / typical) for each in (past, new))
    has_goal = np.isfinite(past.on(goal_parts).effect).any(axis=1)

    found = []
    for own, z, experiment in zip(ours, new.on(early).z, new.about["experiment"], strict=True):
        gaps = pd.DataFrame(abs(z) * (theirs - own) ** 2)
        comparable = has_goal & gaps.loc[:, z != 0].notna().any(axis=1) & (past.about["experiment"] != experiment)
        distance = gaps.fillna(gaps.mean()).sum(axis=1)[comparable].sort_values(kind="stable")
        found.append(past.about["experiment"][distance.index].drop_duplicates().index[:_SHOWN].to_numpy())
    return found

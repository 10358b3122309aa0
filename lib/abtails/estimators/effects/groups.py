"""Which metrics are modelled together, if there are too many for one fit or some are made of others, and how."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from abtails.arrays import Floats
from abtails.estimators.effects.comparisons import Comparisons

MOST_TOGETHER = 16
_OTHERS, _COMPANIONS = 6, 3
# A metric that others predict to within this many of its standard errors is a copy or a sum of them.
_COPY = 0.15
_LEAST_PAIRS, _MOST_WAYS = 10, 3


def group_metrics(comparisons: Comparisons, needed: Sequence[str]) -> list[tuple[list[str], int]]:
    """Groups of metrics, each with the number of its first ones that it speaks for.

    The first has the goal, the `needed` metrics and those that tell most about the goal. Each of the others also
    sees the first few needed metrics, since launches chosen on them carry their luck into every other.
    """
    metrics = comparisons.metrics
    needed = [metric for metric in dict.fromkeys(needed) if metric in metrics]
    main = _distinct(comparisons, metrics if len(metrics) <= MOST_TOGETHER else _most_telling(comparisons, needed))
    groups, rest = [(main, len(main))], [metric for metric in metrics if metric not in main]
    while rest:
        own = _distinct(comparisons, rest[:_OTHERS])
        companions = [metric for metric in dict.fromkeys([*needed, metrics[0]]) if metric not in own][:_COMPANIONS]
        groups.append((_distinct(comparisons, [*own, *companions]), len(own)))
        rest = [metric for metric in rest if metric not in own]
    return groups


def _most_telling(comparisons: Comparisons, needed: list[str]) -> list[str]:
    """The goal and the needed metrics, then each metric that best predicts what those before leave of the goal."""
    goal = comparisons.metrics[0]
    chosen = list(dict.fromkeys([goal, *needed]))[:MOST_TOGETHER]
    ranks = pd.DataFrame(comparisons.z, columns=comparisons.metrics).rank()
    # Scoring a missing result as average discounts a metric that is seldom measured.
    left = ((ranks - ranks.mean()) / ranks.std()).fillna(0.0)[ranks[goal].notna()]
    for place in range(1, MOST_TOGETHER):
        if place == len(chosen):
            candidates = left.drop(columns=chosen)
            gain = (left[goal] @ candidates) ** 2 / ((candidates**2).sum() + 0.1 * len(left))
            chosen.append(str(gain.idxmax()))
        taken = left[chosen[place]]
        left = left - np.outer(taken, taken @ left / (taken @ taken + 1e-9))
    return chosen


def _distinct(comparisons: Comparisons, metrics: list[str]) -> list[str]:
    """Those that are not made of the ones before them, as revenue is of orders and their average value."""
    found, kept = comparisons.on(metrics), [0]
    seen = np.isfinite(found.effect)
    for j in range(1, len(metrics)):
        others = [k for k in kept if (seen[:, k] & seen[:, j]).sum() > 0.5 * seen[:, j].sum()]
        rows = seen[:, [j, *others]].all(axis=1)
        if others and rows.sum() >= 2 * len(others) + 8:
            own, theirs = found.z[rows, j], found.effect[np.ix_(rows, others)] / found.se[rows, j, None]
            theirs /= np.abs(theirs).max(axis=0) + 1e-300
            if 1.4826 * np.median(np.abs(own - theirs @ np.linalg.lstsq(theirs, own)[0])) < _COPY:
                continue
        kept.append(j)
    return [metrics[j] for j in kept]


def moving_together(comparisons: Comparisons) -> Floats:
    """The main ways in which results on several metrics move together, by luck or in truth, a row each.

    They are the principal components of the z-scores' rank correlations, each as long as its variance exceeds 1.
    """
    corr = pd.DataFrame(comparisons.z).corr("spearman", min_periods=_LEAST_PAIRS).fillna(0.0).to_numpy(copy=True)
    np.fill_diagonal(corr, 1.0)
    variances, vectors = np.linalg.eigh(corr)
    largest = np.flatnonzero(variances > 1.01)[-_MOST_WAYS:]
    ways = (vectors[:, largest] * np.sqrt(variances[largest] - 1)).T
    return np.asarray(ways * np.sign(ways.sum(axis=1, keepdims=True) + 1e-9))

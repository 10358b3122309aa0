"""Which metrics are modelled together, when there are too many for one fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from abtails.model.comparisons import Comparisons

MOST_TOGETHER = 12
_OTHERS, _COMPANIONS = 6, 3


def group_metrics(comparisons: Comparisons, needed: Sequence[str]) -> list[tuple[list[str], int]]:
    """Groups of metrics, each with the number of its first ones that it speaks for.

    The first has the goal, the `needed` metrics and those that tell most about the goal. Each of the others also
    sees the first few needed metrics, since launches chosen on them carry their luck into every other.
    """
    metrics = comparisons.metrics
    if len(metrics) <= MOST_TOGETHER:
        return [(metrics, len(metrics))]
    needed = [metric for metric in dict.fromkeys(needed) if metric in metrics]
    main = list(dict.fromkeys([metrics[0], *needed]))[:MOST_TOGETHER]
    ranks = pd.DataFrame(comparisons.z, columns=metrics).rank()
    # Scoring a missing result as average discounts a metric that is seldom measured.
    left = ((ranks - ranks.mean()) / ranks.std()).fillna(0.0)[ranks[metrics[0]].notna()]
    for place in range(1, MOST_TOGETHER):
        if place == len(main):
            candidates = left.drop(columns=main)
            gain = (left[metrics[0]] @ candidates) ** 2 / ((candidates**2).sum() + 0.1 * len(left))
            main.append(str(gain.idxmax()))
        taken = left[main[place]]
        left = left - np.outer(taken, taken @ left / (taken @ taken + 1e-9))
    rest = [metric for metric in metrics if metric not in main]
    companions = [metric for metric in dict.fromkeys([*needed, metrics[0]]) if metric in main][:_COMPANIONS]
    others = [rest[start : start + _OTHERS] for start in range(0, len(rest), _OTHERS)]
    return [(main, len(main)), *(([*own, *companions], len(own)) for own in others)]

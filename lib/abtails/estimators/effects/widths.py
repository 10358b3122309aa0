"""The prior of the *columns*: the patterns over the metrics of which true effects are a sum.

They are the skew, the centre's coefficients, the dense factors and the levers, in that order. The goal lies downstream,
so each also reaches it by a *link* from every other metric.
"""

from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats

_MOST_FACTORS, _MOST_KINDS = 3, 8


class Columns(NamedTuple):
    """The prior of some columns. An entry is `lean ± 1` times its `width`, and times three log-normal factors: one for
    its place in a column, one for its column and one of its own.

    A column has an entry for each of the `directions`. Any after those are its tilts, one for each area.
    """

    directions: Floats  # by direction and metric: each metric alone, and then any ways in which they move together
    width: Floats  # by column and entry; 0 for an entry that is fixed at 0
    lean: Floats  # the same
    entry_sd: Floats  # the same
    place_sd: float
    column_sd: float
    dense: int = 0  # the first dense factor
    levers: int = 0  # the first lever


def columns_for(together: Floats, centres: int, areas: int, *, other: bool = False) -> Columns:
    """The `other` prior has no levers, and is three times as wide.

    Args:
        together: A row for each way in which the metrics move together, and a column a metric, with the goal first.
        centres: How many coefficients the centre has. The last are those of the `areas`.
    """
    k = together.shape[1]
    factors, kinds = min(k - 1, _MOST_FACTORS), 0 if other else min(2 * (k - 1), _MOST_KINDS)
    groups = {  # Their widths on each metric, and the standard deviation of the log of an entry's own factor.
        "skew": (np.full((1, k), 0.06), 0.7),
        "centre": (np.full((centres, k), 0.6), 0.7),
        "dense factors": (np.full((factors, k), 0.15), 0.5),
        "each metric's own factor": (np.eye(k) * (0.035 if k > 1 else 0.15), 0.5),
        "levers of kinds": (np.full((kinds, k), 0.15), 1.0),
        "each metric's own lever": (np.eye(k if kinds else 0, k) * 0.15, 0.5),
    }
    width = np.vstack([widths for widths, _ in groups.values()])
    entry_sd = np.vstack([np.full(widths.shape, sd) for widths, sd in groups.values()])
    dense, levers = 1 + centres, 1 + centres + factors + k
    of_kinds = slice(levers, levers + kinds)
    if k > 1:  # The goal's entries are only what the links leave.
        width[:, 0], entry_sd[:, 0] = np.where(width[:, 0] > 0, 0.7 * width[:, 0], 0.02), 0.7
        width[of_kinds, 0] = 0.05
    # What an area's ideas do for the goal may show in no other metric.
    width[dense - areas : dense, 0] *= 3
    # No metric follows the others exactly, so its own factor stays clear of zero.
    lean = np.zeros(width.shape)
    lean[levers - k : levers] = 3 * np.eye(k)

    # Without these entries, a kind that moves several noisy metrics alike would be taken for their shared luck.
    on_several = np.zeros((len(width), len(together)))
    on_several[of_kinds] = 0.2
    # A kind that pays in one area may not in another.
    tilts = np.zeros((len(width), areas + 1))
    tilts[of_kinds] = 0.1 if areas else 0.0
    return Columns(
        directions=np.vstack([np.eye(k), together]),
        width=np.hstack([width, on_several, tilts]) * (3 if other else 1),
        lean=np.hstack([lean, np.zeros(on_several.shape), np.zeros(tilts.shape)]),
        entry_sd=np.hstack([entry_sd, np.full(on_several.shape, 0.5), np.ones(tilts.shape)]),
        place_sd=0.3,
        column_sd=0.6,
        dense=dense,
        levers=levers,
    )


def links_for(k: int, *, other: bool = False) -> Columns:
    """Few links are strong. Metrics are signed so that a rise is good, so a link is likelier to be positive, except
    under the `other` prior."""
    free = np.array([np.arange(k) > 0], dtype=float)
    return Columns(np.eye(k), 0.07 * free, (0.0 if other else 0.6) * free, np.full((1, k), 1.3), 0.01, 0.5)

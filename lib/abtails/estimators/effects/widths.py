"""The prior of the *columns*: the patterns over the metrics of which true effects are a sum.

They are the skew, the centre's coefficients, the dense factors and the levers, in that order. The goal lies downstream,
so each also reaches it by a *link* from every other metric.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from abtails.arrays import Floats

OVERALL_SD = 0.5
"""The standard deviation of the log of a factor on all the effects."""
_MOST_LEVERS = 8
# The goal's entries are only what the links leave: this share of the others' width, or this width if they have none.
_LEFT_BY_LINKS, _STRAY_WIDTH = 0.7, 0.02
SENSITIVITY = 4.0
"""A primary metric is picked because the idea should move it, so its unit is this many times its typical size."""
# It is also picked as the way in which the idea should reach the goal. So its link is wide and probably positive, and
# the goal's own entries and tilts lose this share of their width.
_PRIMARY_LINK, _THROUGH_PRIMARY = (0.5, 1.0, 0.5), 0.5


class Columns(NamedTuple):
    """The prior of some columns. An entry is `location ± 1` times its `width`, and times three log-normal factors: one
    for its place in a column, one for its column and one of its own.

    A column has an entry for each of the `directions`: each metric alone, any ways in which they move together, and
    then each area. An area's entry is a *tilt*, which is added to the column's effect on the goal in that area.
    """

    directions: Floats  # by direction: what it does to each metric, and then to each area's tilt
    width: Floats  # by column and entry; 0 for an entry that is fixed at 0
    location: Floats  # the same
    entry_sd: Floats  # the same
    place_sd: float
    column_sd: float
    dense: int = 0  # the first dense factor
    levers: int = 0  # the first lever


class _Column(NamedTuple):
    """The prior of one column."""

    goal: float  # the width of its entry on the goal
    others: float  # that on each other metric
    sd: float  # the standard deviation of the log of an entry's own factor
    only: int | None = None  # the one metric that it belongs to, if any
    location: float = 0.0  # on that metric
    several: float = 0.0  # the width on each way in which metrics move together
    tilt: float = 0.0  # that on each area

    def entries(self, metrics: int, ways: int, areas: int) -> list[tuple[float, float, float]]:
        """The width, the location and the `entry_sd` of each."""
        widths = [self.goal] + [self.others if self.only in (None, j) else 0.0 for j in range(1, metrics)]
        locations = [self.location if self.only == j else 0.0 for j in range(metrics)]
        sds = [0.7 if metrics > 1 else self.sd] + [self.sd] * (metrics - 1)
        on_metrics = list(zip(widths, locations, sds, strict=True))
        return on_metrics + [(self.several, 0.0, 0.5)] * ways + [(self.tilt, 0.0, 1.0)] * areas


def columns_for(together: Floats, centres: int, areas: int, *, other: bool = False, primaries: float = 0.0) -> Columns:
    """The `other` prior has no levers, and is three times as wide.

    Args:
        together: A row for each way in which the metrics move together, and a column a metric, with the goal first.
        centres: How many coefficients the centre has. The last are those of the `areas`.
        primaries: The share of the tests that have a pooled primary metric.
    """
    ways, k = together.shape
    goal_share = _LEFT_BY_LINKS if k > 1 else 1.0

    def on_all(width: float, sd: float) -> _Column:
        return _Column(goal_share * width, width, sd)

    skew, centre, dense_factor = on_all(0.06, sd=0.7), on_all(0.6, sd=0.7), on_all(0.15, sd=0.5)
    # What an area's ideas do for the goal may show in no other metric.
    area_centre = centre._replace(goal=3 * centre.goal)
    # No metric follows the others exactly, so its own factor stays clear of zero.
    width = 0.035 if k > 1 else 0.15
    on_goal = [goal_share * width] + [_STRAY_WIDTH] * (k - 1)
    own_factors = [_Column(goal, width, sd=0.5, only=j, location=3.0) for j, goal in enumerate(on_goal)]
    # A kind of idea may move several noisy metrics alike, which would otherwise be taken for their shared luck. And a
    # kind that pays in one area may not in another.
    lever = _Column(goal=0.05, others=0.15, sd=1.0, several=0.2, tilt=0.1 if areas else 0.0)

    shifts = [skew] + [centre] * (centres - areas) + [area_centre] * areas
    factors = [dense_factor] * (k > 1) + own_factors
    levers = [lever] * min(2 * k, _MOST_LEVERS) if k > 1 and not other else []
    entries = np.array([column.entries(k, ways, areas + 1) for column in shifts + factors + levers])
    width, location, entry_sd = entries.transpose(2, 0, 1).copy()
    width[:, [0, *range(k + ways, width.shape[1])]] *= 1 - _THROUGH_PRIMARY * primaries
    return Columns(
        directions=block_diag(np.vstack([np.eye(k), together]), np.eye(areas + 1)),  # The last is any other area.
        width=width * (3 if other else 1),
        location=location,
        entry_sd=entry_sd,
        place_sd=0.3,
        column_sd=0.6,
        dense=len(shifts),
        levers=len(shifts) + len(factors),
    )


def links_for(k: int, *, other: bool = False, primary: int | None = None) -> Columns:
    """Few links are strong. Metrics are signed so that a rise is good, so a link is likelier to be positive, except
    under the `other` prior. `primary` is the place of the pooled primary metrics."""
    free = np.array([np.arange(k) > 0], dtype=float)
    width, location, entry_sd = 0.07 * free, 0.6 * free, np.full((1, k), 1.3)
    if primary:
        width[0, primary], location[0, primary], entry_sd[0, primary] = _PRIMARY_LINK
    return Columns(np.eye(k), width, location * (not other), entry_sd, 0.01, 0.5)

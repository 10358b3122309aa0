"""Cliffs in a metric's z-scores, and whether a filter or early stopping made them.

Noise smooths the distribution of z, so a cliff in it is someone's doing: a filter's, or a stopping rule's.

Filters are fitted to the histogram of z-scores, against histories from which nothing is missing. With right errors,
the density of z is a mixture of unit normals, whatever the true effects are:

    f(z) = Σ πₖ φ(z − μₖ)

so it has no bump or edge sharper than the noise. A filter multiplies a density by the chance of being exported:

    f(z) ∝ w(z) Σ πₖ gₖ(z)        w(z) = (1 − h) Φ((z − bar) / blur) + h Φ((z − floor) / 0.5)

Results past `bar` are kept, and so is the share h of the rest, if they are above `floor`. Each model is a mixture
of fixed components, whose weights π are fitted to the counts in bins, so the cost does not grow with the history.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from abtails.arrays import Z95, Estimate, Flags, Floats

Z90 = 1.645
"""The lower of the two usual bars of significance."""
_MILDEST = 0.32
"""The largest share of the other results that a filter keeps. A milder one is not looked for."""
# The bins meet at 0 and at both usual bars of significance, 1.96 and very nearly 1.645. The outer two are open.
_WIDTH = Z95 / 6
_EDGES = np.r_[-np.inf, _WIDTH * np.arange(-18, 19), np.inf]
_CENTRES = _WIDTH * np.arange(-18.5, 19)
_SHARP = 0.01
_EM_STEPS = 100
# The complete histories that are most like a filter, whose ideas all have much the same effect, reach this log
# likelihood ratio about once in 100.
EVIDENCE = 4.0
# Histories with early stopping reach this one, for a floor under the results, at most about as often.
_EVIDENCE_OF_FLOOR = 2.0
# Stopping that makes a cliff leaves the results past it with log errors larger by at least this. The errors themselves
# show less of it than the days do, since tests that were planned to be large win more often.
_STOPPING_IN_DAYS, _STOPPING_IN_ERRORS = 0.3, 0.2
# Stopping leaves in the tests that never win, so no more than this share of the results is significant.
_MOST_THAT_STOP = 0.85


@dataclass(frozen=True)
class Filter:
    """One rule for what is exported.

    Attributes:
        bar, blur: The z-score past which every result is kept, and how much that varies between tests.
        two_sided: Whether the bar is on |z|.
        others: The share of the other results that is kept.
        floor: The z-score under which none is kept, as when a change only had to do no harm.
    """

    bar: float
    blur: float
    two_sided: bool
    others: float
    floor: float = -np.inf

    def chance_kept(self, z: Floats) -> Floats:
        passes = special.ndtr(((np.abs(z) if self.two_sided else z) - self.bar) / self.blur)
        harmless = special.ndtr((z - self.floor) / 0.5)
        # No filter is perfect, so a stray result does not refute one.
        return np.asarray((1 - self.others) * passes + self.others * harmless + 1e-4)


@dataclass(frozen=True)
class FilterFit:
    """The filter that fits best, and its log likelihood ratio against each rival.

    Attributes:
        over_complete: Against a complete history with right errors.
        over_narrow_peak: Against a complete one with errors that are too large, whose effects trail off from zero.
        over_two_groups: Against the same, with a second group of effects well away from zero.
        over_no_floor: Against the best filter that has no floor.
    """

    filter: Filter
    over_complete: float
    over_narrow_peak: float
    over_two_groups: float
    over_no_floor: float


def find_cliff(
    effect: Floats, se: Floats, days: Floats | None, *, weights: Floats | None = None, evidence: float = EVIDENCE
) -> Literal["filter", "pile_up", "none"]:
    """Whether results are missing for their outcome, or only crowd past a bar of significance.

    `evidence` is the log likelihood ratio by which a filter must beat a complete history.
    """
    if not effect.any():
        return "none"
    z = _unrounded(effect) / se
    fit = fit_shape(z, weights)
    # Two groups can imitate a log of launches closely, so that account has to be clearly the better one.
    errors_too_large = fit.over_narrow_peak < 0 or fit.over_two_groups < -EVIDENCE
    if fit.over_complete <= evidence or errors_too_large:
        return "none"
    return "pile_up" if _could_be_stopping(fit, z, se, days) else "filter"


def _unrounded(effect: Floats) -> Floats:
    """Effects spread evenly over the unit that they were rounded to, since rounding makes cliffs of its own."""
    gaps = np.diff(np.unique(effect))
    unit = gaps.min() if gaps.size else 0.0
    # Multiples of the golden ratio fill an interval evenly, with no random numbers.
    offsets = (np.arange(effect.size) * (1 + math.sqrt(5)) / 2) % 1 - 0.5
    return np.asarray(effect + unit * offsets)


def _could_be_stopping(fit: FilterFit, z: Floats, se: Floats, days: Floats | None) -> bool:
    """Stopping keeps the losses and puts shorter tests past the bar. A filter leaves like tests on both sides."""
    fitted = fit.filter
    judged = np.abs(z) if fitted.two_sided else z
    past_bar = judged - fitted.bar
    lacks_losses = fitted.bar == 0 or fit.over_no_floor > _EVIDENCE_OF_FLOOR
    if lacks_losses or (judged > Z90).mean() > _MOST_THAT_STOP:
        return False
    # A few looks make a low cliff, and shorten the tests by too little to show.
    if fitted.others == _MILDEST:
        return True
    below, above = (past_bar >= -1) & (past_bar < 0), (past_bar >= 0) & (past_bar < 0.5)
    by_error = _jump(np.log(se), below, above)
    # The days may be only the plan, so the errors can always speak for stopping.
    if by_error.sign > 0:
        return True
    # An unknown jump is NaN, and does not rule stopping out.
    if days is None:
        return not by_error.upper < _STOPPING_IN_ERRORS
    by_days = _jump(-np.log(np.where(days > 0, days, np.nan)) / 2, below, above)
    return not by_days.mean + by_days.error < _STOPPING_IN_DAYS


def _jump(values: Floats, below: Flags, above: Flags) -> Estimate:
    """The mean of the values above the bar, less that of those below."""
    before, after = (values[side & np.isfinite(values)] for side in (below, above))
    if min(before.size, after.size) < 2:
        return Estimate(np.nan, np.nan, np.nan)
    error = np.sqrt(before.var(ddof=1) / before.size + after.var(ddof=1) / after.size)
    return Estimate.from_error(after.mean() - before.mean(), error)


def fit_shape(z: Floats, weights: Floats | None = None) -> FilterFit:
    """Fit every filter, and the complete histories, to these z-scores."""
    counts = np.histogram(z, _EDGES, weights=weights)[0].astype(float)
    filters, components = _filtered()
    filtered = _max_loglik(counts, components)
    best = float(filtered.max())
    has_no_floor = [np.isinf(each.floor) for each in filters]
    narrow_peak, two_groups = _conservative()
    return FilterFit(
        filter=filters[filtered.argmax()],
        over_complete=best - float(_max_loglik(counts, _complete())),
        over_narrow_peak=best - float(_max_loglik(counts, narrow_peak)),
        over_two_groups=best - float(_max_loglik(counts, two_groups)),
        over_no_floor=best - float(filtered[has_no_floor].max()),
    )


def _max_loglik(counts: Floats, components: Floats) -> Floats:
    """The log likelihood of a mixture, with its weights fitted by EM. The axes are (models, bins, components)."""
    seen = counts > 0
    counts, components = counts[seen], components[..., seen, :]
    transposed = np.swapaxes(components, -1, -2)
    shares = (counts / counts.sum())[:, None]
    weights = np.ones_like(transposed[..., :1])
    for _ in range(_EM_STEPS):
        weights *= transposed @ (shares / (components @ weights))
    return np.asarray(np.log(components @ weights)[..., 0] @ counts)


def _normals(means: ArrayLike, spreads: ArrayLike) -> Floats:
    """The chance of each bin under each normal distribution, with a column for each."""
    cumulative = special.ndtr((_EDGES[:, None] - np.asarray(means)) / np.asarray(spreads))
    return np.asarray(np.diff(cumulative, axis=0))


@cache
def _complete() -> Floats:
    return _normals(np.arange(-7, 7.1, 0.5), 1)


@cache
def _conservative() -> tuple[Floats, Floats]:
    """Errors that are too large leave a narrow peak at zero. The other effects trail off from it, or stand apart.

    Narrow components that could lie anywhere would fit any filter too.
    """
    at_zero = _normals(0, [0.05, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10])
    trailing = [_normals(np.linspace(0, end, 12), 0.7).mean(axis=1) for end in (-6, -3, -1.5, 1.5, 3, 6)]
    far = np.arange(2, 7.1, 0.5)
    return np.column_stack([at_zero, *trailing]), np.column_stack([at_zero, _normals(np.r_[-far, far], 1)])


@cache
def _filtered() -> tuple[list[Filter], Floats]:
    """The filters, and for each the components of what it lets through."""
    shares, floors = (0.02, 0.04, 0.08, 0.16, _MILDEST), (-1.6, -1.1, -0.6, 0.0)
    wins = [(Z90, _SHARP, False), (Z95, _SHARP, False), (Z95, 0.3, False), (2.4, 0.3, False)]
    bars = [*wins, (Z90, _SHARP, True), (Z95, _SHARP, True)]
    filters = [Filter(*bar, others) for bar, others in product(bars, (0.0, *shares))]
    filters += [Filter(*bar, others, floor) for bar, others, floor in product(wins, shares, floors)]
    # The mildest filter at zero is left out: the noise of a skewed metric under an unequal split looks like it.
    filters += [Filter(0.0, _SHARP, False, others) for others in (0.0, *shares[:-1])]

    anywhere = np.column_stack([_normals(0, [1, 1.4, 2, 3, 5, 10]), _normals([-2, -1, 1, 2, 3], 1)])
    # A floor under ideas that are mostly good would mimic errors that are too large, so these centre on zero.
    centred = _normals(0, np.geomspace(1, 10, anywhere.shape[1]))
    after = np.array(
        [each.chance_kept(_CENTRES)[:, None] * (anywhere if np.isinf(each.floor) else centred) for each in filters]
    )
    return filters, after / after.sum(axis=1, keepdims=True)

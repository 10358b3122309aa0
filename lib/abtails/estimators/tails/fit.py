"""Weighted maximum likelihood for the location `M`, scale `s` and tail index `α` of true effects.

Standard errors come from the sandwich `H⁻¹BH⁻¹`, with scores summed within each experiment. The interval
for `α`, and the verdict, come from the profile likelihood, which holds its level in small samples and at
boundaries where the sandwich does not. The optimiser works on the point `(M, log s, log α)`.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from abtails.arrays import Z95, Estimate, Floats, cluster_sums
from abtails.estimators.compiled import LOG_ROOT_2PI
from abtails.estimators.tails import marginal
from abtails.estimators.tails.prior import Observations, Prior, design_effect

FAT_BELOW = 3.0
MIN_EXPERIMENTS = 20
# Beyond the upper end, no history tells a Student-t from a normal.
ALPHA_RANGE = (0.2, 100.0)
LOWER = np.array([-np.inf, math.log(1e-18), math.log(ALPHA_RANGE[0])])
UPPER = np.array([np.inf, math.log(1e12), math.log(ALPHA_RANGE[1])])
# How far the log-likelihood falls at the ends of a 95% interval.
_HALF_CHI_SQUARE = Z95**2 / 2

Status = Literal["ok", "no_signal", "normal_tails", "too_few", "failed"]
Verdict = Literal["fat", "thin", "cannot_tell"]


@dataclass(frozen=True)
class TailFit:
    """A fitted distribution of true effects. What the data does not determine is NaN.

    Attributes:
        n: The number of comparisons used.
        status: `ok`; `no_signal` if the estimates vary no more than their noise explains; `normal_tails` if
            a normal distribution fits best; `too_few` with fewer than 20 experiments; `failed` if the
            maximum was not found, or lies at the smallest `α` allowed. Only `ok` has standard errors.
        verdict: `fat` or `thin` if the interval for `α` lies wholly below or above 3, else `cannot_tell`.
        location, scale, alpha: `M`, `s` and `α`; the first two are in the units of the effects.
        location_se, scale_se, alpha_se: Their sandwich standard errors.
        alpha_interval: The 95% profile-likelihood interval; an unbounded end is NaN below and infinite above.
        loglik: The weighted log-likelihood at the maximum.
        normal_loglik: The same for the best normal distribution.
    """

    n: int
    status: Status
    verdict: Verdict = "cannot_tell"
    location: float = math.nan
    scale: float = math.nan
    alpha: float = math.nan
    location_se: float = math.nan
    scale_se: float = math.nan
    alpha_se: float = math.nan
    alpha_interval: tuple[float, float] = (math.nan, math.inf)
    loglik: float = math.nan
    normal_loglik: float = math.nan

    @property
    def prior(self) -> Prior | None:
        """The fitted distribution, where there is one."""
        if self.status not in ("ok", "normal_tails"):
            return None
        return Prior(self.location, self.scale, self.alpha if self.status == "ok" else math.inf)

    @property
    def alpha_estimate(self) -> Estimate:
        lower, upper = self.alpha_interval
        return Estimate(self.alpha, 0.0 if math.isnan(lower) else lower, upper)

    @property
    def wald_p(self) -> float:
        """The appendix's one-sided t-test of α = 3 against α < 3."""
        return float(special.ndtr((self.alpha - FAT_BELOW) / self.alpha_se))

    def withheld(self) -> "TailFit":
        return replace(self, verdict="cannot_tell")


def fit_tails(
    effect: ArrayLike, se: ArrayLike, *, weight: ArrayLike | None = None, cluster: ArrayLike | None = None
) -> TailFit:
    """Fit a Student-t distribution to the true effects behind noisy estimates.

    Args:
        effect: The estimated effects.
        se: Their standard errors.
        weight: The chance that each is valid. Only ratios matter, and 0 drops a row.
        cluster: The experiment of each, where variants share a control.

    >>> rows = analysis.audit.rows.query("metric == 'trial_starts'")
    >>> abtails.fit_tails(rows["effect"], rows["se"], cluster=rows["experiment"]).status
    'ok'
    """
    return fit(Observations.of(effect, se, weight, cluster))


def fit(data: Observations, *, interval: bool = True) -> TailFit:
    """As `fit_tails`. Without `interval`, there is no verdict."""
    if data.experiments < MIN_EXPERIMENTS:
        return TailFit(len(data), "too_few")
    unit, mean_weight = data.unit, float(data.weight.mean())
    scaled = replace(data.in_units_of(unit), weight=data.weight / mean_weight)
    normal, normal_loglik = fit_normal(scaled)
    best = _global_maximum(scaled, normal, normal_loglik)
    top = max(best.loglik, normal_loglik)
    jacobian = len(data) * math.log(unit)
    result = TailFit(
        len(data),
        "failed",
        loglik=mean_weight * (top - jacobian),
        normal_loglik=mean_weight * (normal_loglik - jacobian),
    )

    is_normal = best.point[2] >= UPPER[2] or normal_loglik >= best.loglik
    interior = not is_normal and np.all(best.point > LOWER) and np.linalg.eigvalsh(-best.hessian).min() > 0
    inflation, stride = scaled.weight_inflation, 1.5
    if interior:
        influence = cluster_sums(_influence(scaled, _prior_at(best.point)), scaled.cluster)
        errors = np.sqrt((influence**2).sum(axis=0))
        model_variance = np.linalg.inv(-best.hessian)[2, 2]
        inflation = max(inflation, errors[2] ** 2 / model_variance)
        stride = min(1.1 * Z95 * errors[2], 1.0)  # One stride should pass each end of the interval.
    floor = top - inflation * _HALF_CHI_SQUARE

    # A scale of 0 is open to every α. If it fits nearly as well, the profile rules nothing out.
    centre, no_spread = _normal_profile(scaled, 0.0)
    if no_spread >= min(floor, top - _spread_inflation(scaled, centre) * _HALF_CHI_SQUARE):
        return replace(result, status="no_signal", location=centre * unit)
    if is_normal:
        result = replace(result, status="normal_tails", location=normal.location * unit, scale=normal.scale * unit)
    elif interior and best.converged:
        found = _prior_at(best.point)
        result = replace(
            result,
            status="ok",
            location=found.location * unit,
            scale=found.scale * unit,
            alpha=found.alpha,
            location_se=float(errors[0] * unit),
            scale_se=float(errors[1] * found.scale * unit),
            alpha_se=float(errors[2] * found.alpha),
        )
    if not interval:
        return result

    start = replace(best, point=_start(normal, ALPHA_RANGE[1]), converged=False) if is_normal else best
    lower = _profile_end(scaled, start, top, floor, -stride)
    upper = math.inf if is_normal or normal_loglik >= floor else _profile_end(scaled, start, top, floor, stride)
    result = replace(result, alpha_interval=(lower, upper))
    if result.status == "failed" or not (upper < FAT_BELOW or lower > FAT_BELOW):
        return result
    return replace(result, verdict="fat" if upper < FAT_BELOW else "thin")


def fit_across(data: Observations, stretches: tuple[float, ...]) -> TailFit:
    """The fit, with the interval and verdict that also hold with the errors multiplied by each of `stretches`."""
    found = fit(data)
    if found.prior is None:
        return found
    fits = [found, *(fit(replace(data, se=data.se * stretch)) for stretch in stretches)]
    lower, upper = np.array([each.alpha_interval for each in fits]).T
    found = replace(found, alpha_interval=(float(lower.min()), float(upper.max())))
    return found if all(each.verdict == found.verdict for each in fits) else found.withheld()


def influence_on_alpha(data: Observations, prior: Prior) -> Floats:
    """To first order, how much each entry adds to the fitted log α."""
    unit = data.unit
    return _influence(data.in_units_of(unit), prior.times(1 / unit))[:, 2]


def fit_normal(data: Observations) -> tuple[Prior, float]:
    """The best normal distribution of true effects, and its weighted log-likelihood."""
    smallest = 1e-4 * data.se.min()
    grid = np.linspace(math.log(smallest), math.log(max(np.ptp(data.effect), data.se.max())), 12)

    def loss(log_scale: float) -> float:
        return -_normal_profile(data, math.exp(log_scale))[1]

    k = int(np.argmin([loss(x) for x in grid]))
    bounds = grid[max(k - 1, 0)], grid[min(k + 1, grid.size - 1)]
    scale = math.exp(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-6}).x)
    location, value = _normal_profile(data, scale)
    return Prior(location, scale, math.inf), max(value, _normal_profile(data, 0.0)[1])


def _normal_profile(data: Observations, scale: float) -> tuple[float, float]:
    variance = data.se**2 + scale**2
    precision = data.weight / variance
    location = float(precision @ data.effect / precision.sum())
    misfit = precision @ (data.effect - location) ** 2 + data.weight @ np.log(variance)
    return location, float(-misfit / 2 - LOG_ROOT_2PI * data.weight.sum())


def _spread_inflation(data: Observations, centre: float) -> float:
    """What to divide the evidence of spread by. Variants that share a control stray together, which looks like it."""
    z_squared = (data.effect - centre) ** 2 / data.se**2
    variance_scores = data.weight * (z_squared - 1) / data.se**2
    return data.weight_inflation * design_effect(variance_scores[:, None], data.cluster)


@dataclass(frozen=True)
class _Maximum:
    """Where the optimiser stopped, with the weighted log-likelihood and its Hessian there."""

    point: Floats
    loglik: float
    hessian: Floats
    converged: bool


def _prior_at(point: Floats) -> Prior:
    return Prior(float(point[0]), math.exp(point[1]), math.exp(point[2]))


def _start(normal: Prior, alpha: float) -> Floats:
    return np.array([normal.location, math.log(max(normal.scale, 0.05)), math.log(alpha)])


def _global_maximum(data: Observations, normal: Prior, normal_loglik: float) -> _Maximum:
    """Start from fat tails, and again from thin ones unless the first maximum is far above the normal fit."""
    if len(data) > 20_000:
        sample = data[np.arange(0, len(data), len(data) // 5000)]
        start = _global_maximum(sample, *fit_normal(sample)).point
        start = np.clip(start, [-np.inf, -5, -0.5], [np.inf, np.inf, 3])
    else:
        start = np.array([np.median(data.effect), math.log(0.3), math.log(1.5)])
    from_fat = _maximise(data, start)
    if from_fat.converged and from_fat.loglik > normal_loglik + 10:
        return from_fat
    from_thin = _maximise(data, _start(normal, 20.0))
    return max(from_fat, from_thin, key=lambda found: found.loglik)


def _maximise(data: Observations, start: Floats, *, fix_alpha: bool = False) -> _Maximum:
    """L-BFGS-B, in coordinates in which the curvature at the start is 1."""

    @cache
    def at(*point: float) -> tuple[float, Floats, Floats]:
        found = marginal.derivatives(data.effect, data.se, _prior_at(np.array(point)), data.weight)
        return float(data.weight @ found.log_density), data.weight @ found.scores, found.hessian

    start = np.clip(start, LOWER, UPPER)
    origin, _, hessian = at(*start)
    curvature, axes = np.linalg.eigh(-hessian)
    information = (axes * np.maximum(np.abs(curvature), 1.0)) @ axes.T
    # Being triangular, the basis leaves α a coordinate of its own, and so keeps its bounds simple.
    basis = np.linalg.inv(np.linalg.cholesky(information).T)
    room = (np.array([LOWER[2], UPPER[2]]) - start[2]) * (1 + 1e-12) / basis[2, 2]

    def place(step: Floats) -> Floats:
        return np.asarray(np.clip(start + basis @ step, LOWER, UPPER))

    def loss(step: Floats) -> tuple[float, Floats]:
        loglik, gradient, _ = at(*place(step))
        return origin - loglik, -gradient @ basis

    # With every coordinate bounded, the first step is a whole Newton step.
    bounds = [(-1e4, 1e4), (-1e4, 1e4), (0.0, 0.0) if fix_alpha else room]
    options = {"gtol": 1e-2 if fix_alpha else 1e-4, "ftol": 0.0}
    point = place(optimize.minimize(loss, np.zeros(3), jac=True, bounds=bounds, options=options).x)
    loglik, gradient, hessian = at(*point)
    free = (point > LOWER) & (point < UPPER) & [True, True, not fix_alpha]
    left_to_gain = gradient[free] @ np.linalg.pinv(-hessian[free][:, free]) @ gradient[free] / 2
    return _Maximum(point, loglik, hessian, bool(abs(left_to_gain) < 1e-2))


def _influence(data: Observations, prior: Prior) -> Floats:
    at = marginal.derivatives(data.effect, data.se, prior, data.weight)
    return np.asarray((at.scores * data.weight[:, None]) @ np.linalg.inv(-at.hessian))


def _profile_end(data: Observations, start: _Maximum, top: float, floor: float, stride: float) -> float:
    """The α at which the profile likelihood falls to `floor`, walking from `start` in steps of log α."""
    visited, gaps = [start], {float(start.point[2]): -1.0}

    def gap(log_alpha: float) -> float:
        if log_alpha not in gaps:
            near = min(visited, key=lambda other: abs(other.point[2] - log_alpha))
            found = _maximise(data, _along_ridge(near, log_alpha), fix_alpha=True)
            visited.append(found)
            gaps[log_alpha] = math.sqrt(max(top - found.loglik, 0.0) / (top - floor)) - 1
        return gaps[log_alpha] if abs(gaps[log_alpha]) > 1e-3 else 0.0

    inner = float(start.point[2])
    while (outer := float(np.clip(inner + stride, LOWER[2], UPPER[2]))) != inner:
        if gap(outer) >= 0:
            return math.exp(optimize.brentq(gap, inner, outer, xtol=1e-3 * abs(stride)))
        inner = outer
    return math.inf if stride > 0 else math.nan


def _along_ridge(near: _Maximum, log_alpha: float) -> Floats:
    """A start at another α. A short step follows the curvature, and a long one keeps the share of effects
    large enough to show through the noise."""
    step, curvature = log_alpha - near.point[2], -near.hessian[:2, :2]
    if near.converged and abs(step) < 0.1 and np.linalg.eigvalsh(curvature).min() > 1:
        return np.asarray(near.point + step * np.append(np.linalg.solve(curvature, near.hessian[:2, 2]), 1.0))
    old = _prior_at(near.point)
    visible = max(2.0, 1.2 * old.scale)
    share = max(special.stdtr(old.alpha, -visible / old.scale), 1e-4)
    return np.array([old.location, math.log(-visible / special.stdtrit(math.exp(log_alpha), share)), log_alpha])

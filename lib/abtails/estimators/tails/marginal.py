"""The marginal likelihood of one metric, with its derivatives and posterior summaries.

A true effect is `t = M + s·T` with `T` Student-t on `α` degrees of freedom, and `y ~ Normal(t, se²)`. A
Student-t is a normal whose variance is divided by `λ ~ Gamma(α/2, rate α/2)`, so

    m(y) = ∫ Normal(y; M, s²/λ + se²) Gamma(λ) dλ,

which the trapezoid rule in `log λ` turns into a finite mixture of normals. A prior with two sides is a
mixture of half-normals in the same way. With the mixture's variances held fixed, `s` and `α` move only its
weights, so every derivative is a posterior average over the same nodes.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from abtails.arrays import Floats
from abtails.errors import InputError
from abtails.estimators import compiled, quadrature
from abtails.estimators.compiled import LOG_ROOT_2PI, exp, kernel, normal_cdf, scaled_tail
from abtails.estimators.quadrature import FINE, LANES
from abtails.estimators.tails.prior import Observations, Prior

_CHUNK = 128 * LANES


@dataclass(frozen=True)
class Posterior:
    """What is known of each true effect, given its estimate."""

    mean: Floats
    sd: Floats
    prob_positive: Floats


@dataclass(frozen=True)
class Derivatives:
    """Derivatives with respect to `M`, `log s` and `log α`."""

    log_density: Floats
    scores: Floats  # a row for each estimate, unweighted
    hessian: Floats  # of the weighted sum


def log_density(effect: ArrayLike, se: ArrayLike, prior: Prior) -> Floats:
    """The log marginal density of each estimate."""
    return _Mixture(effect, se, prior).averages()[0, :]


def moments(effect: ArrayLike, se: ArrayLike, prior: Prior) -> tuple[Floats, Floats]:
    """Each true effect's posterior mean and standard deviation, by Tweedie's formulas."""
    mixture = _Mixture(effect, se, prior)
    _, slope, curve = mixture.averages()
    noise = mixture.se**2
    variance = np.maximum(noise + noise**2 * (curve - slope**2), 0.0)
    return prior.location + mixture.unit * (mixture.residual - noise * slope), mixture.unit * np.sqrt(variance)


def prob_above(effect: ArrayLike, se: ArrayLike, prior: Prior, bar: ArrayLike = 0.0) -> Floats:
    """The posterior probability that each true effect exceeds `bar`."""
    m = _Mixture(effect, se, prior)
    level = (np.asarray(bar, dtype=float) - prior.location) / m.unit
    out = np.empty(m.se.size)
    compiled.in_chunks(lambda at: _survival(m.residual[at], m.se[at], level[at], m.nodes, out[at]), out.size, _CHUNK)
    return np.clip(out, 0.0, 1.0)


def posterior(effect: ArrayLike, se: ArrayLike, prior: Prior) -> Posterior:
    """Posterior summaries of the true effects behind the estimates `effect`, under `prior`.

    >>> fat_tailed = abtails.Prior(location=0.0, scale=1.0, alpha=1.5)
    >>> abtails.posterior([2.0, 10.0], [1.0, 1.0], fat_tailed).mean.round(1).tolist()
    [1.2, 9.7]
    """
    if not isinstance(prior, Prior):
        raise InputError(
            f"`prior` must be a Prior, not {type(prior).__name__}. A tail fit has one, as `fit.prior`, only if its "
            "status is `ok` or `normal_tails`."
        )
    if not (math.isfinite(prior.location) and all(0 < s < math.inf and alpha > 0 for _, s, alpha in prior.sides)):
        raise InputError(f"The prior needs a finite location, and a positive scale and tail index: {prior}.")
    data = Observations.of(np.atleast_1d(effect), np.atleast_1d(se))
    return Posterior(*moments(data.effect, data.se, prior), prob_above(data.effect, data.se, prior))


def derivatives(effect: ArrayLike, se: ArrayLike, prior: Prior, weight: Floats) -> Derivatives:
    """Analytic scores and Hessian, for a plain Student-t prior with a finite `α`."""
    mixture = _Mixture(effect, se, prior)
    out = mixture.averages(mixture.weight_derivatives(), crossed=2)
    scores = np.vstack([out[1] / mixture.unit, out[3:5]])
    upper = np.zeros((3, 3))
    upper[0, 0], upper[0, 1:] = out[2] / mixture.unit**2 @ weight, out[8:] / mixture.unit @ weight
    upper[[1, 1, 2], [1, 2, 2]] = out[5:8] @ weight
    return Derivatives(out[0], scores.T, upper + np.triu(upper, 1).T - (scores * weight) @ scores.T)


class _Mixture:
    """The prior as a mixture of normals, and the data in units of the prior's scale."""

    def __init__(self, effect: ArrayLike, se: ArrayLike, prior: Prior) -> None:
        effect, se = np.atleast_1d(np.asarray(effect, dtype=float), np.asarray(se, dtype=float))
        self.unit = prior.scale * prior.stretch(se)
        self.residual, self.se = (effect - prior.location) / self.unit, se / self.unit
        squared, noise = self.residual**2, self.se**2
        extent = float((squared + noise).max(initial=1.0))
        self._sides: list[tuple[float, Floats]] = []
        parts = []
        for side, scale, alpha in prior.sides:
            variance = (scale / prior.scale) ** 2
            if math.isinf(alpha):
                parts.append(np.array([[variance], [0.0], [side]]))
                continue
            shape = alpha / 2
            neg_loglik = 0.5 * (squared / (noise + variance)).max(initial=0.0)
            neg_loglik += 0.5 * math.log1p(variance / noise.min(initial=1.0))
            step = quadrature.grid_step(shape, FINE)
            bottom = quadrature.grid_bottom(shape, neg_loglik, extent / variance, FINE)
            x = np.arange(quadrature.grid_top(shape, FINE), bottom, -step)
            log_weight = quadrature.log_gamma_constant(shape) + math.log(step) + shape * (x - np.exp(x))
            parts.append(np.array([variance * np.exp(-x), log_weight, np.full(x.size, side)]))
            self._sides.append((shape, x))
        self.nodes = np.hstack(parts)

    def weight_derivatives(self) -> Floats:
        """Each node's w′/w in `log s` and `log α`, then its w″/w in both, as the upper triangle has them."""
        ((a, x),) = self._sides
        lam = np.exp(x)
        by_scale, by_alpha = 2 * a * (1 - lam), a * (math.log(a) + 1 - special.digamma(a) + x - lam)
        twice_by_alpha = by_alpha * (by_alpha + 1) + a - a * a * special.zeta(2, a)
        return np.array([by_scale, by_alpha, by_scale**2 - 4 * a * lam, by_scale * (by_alpha + 1), twice_by_alpha])

    def averages(self, features: Floats | None = None, *, crossed: int = 0) -> Floats:
        """Rows: log m; m′/m and m″/m in the location; each feature's posterior mean; and the first
        `crossed` features' again, times the node's m′/m."""
        given = np.empty((0, self.nodes.shape[1])) if features is None else features
        out = np.empty((3 + len(given) + crossed, self.se.size))
        compiled.in_chunks(
            lambda at: _averages(self.residual[at], self.se[at], self.nodes, given, out, at.start),
            self.se.size,
            _CHUNK,
        )
        out[0] -= np.log(self.unit)
        return out


@kernel
def _load(values: Floats, start: int, into: Floats) -> None:
    for j in range(LANES):
        into[j] = values[min(start + j, values.size - 1)]


@kernel
def _weigh(r: Floats, se: Floats, nodes: Floats, mass: Floats, slope: Floats, sums: Floats) -> None:
    """Fill each node's share of the density and its slope in the location, for one block of rows.

    Shares are relative to `exp(sums[0])`; `sums[1:]` get their total and its two derivatives.
    """
    peak, total, total_slope, total_curve = sums[0], sums[1], sums[2], sums[3]
    sums[:] = 0.0
    peak[:] = -np.inf
    for k in range(nodes.shape[1]):
        v, log_weight, side = nodes[0, k], nodes[1, k], nodes[2, k]
        p, inverse = mass[k], slope[k]
        for j in range(LANES):
            # A half-normal that points away from the estimate can reach it by noise alone.
            inverse[j] = 1.0 / (se[j] * se[j] + (0.0 if side * r[j] < 0 else v))
            p[j] = log_weight - 0.5 * r[j] * r[j] * inverse[j]
            peak[j] = p[j] if p[j] > peak[j] else peak[j]
    for k in range(nodes.shape[1]):
        v, side = nodes[0, k], nodes[2, k]
        p, d = mass[k], slope[k]
        if side == 0:
            for j in range(LANES):
                precision = d[j]
                share = exp(p[j] - peak[j]) * math.sqrt(precision)
                pull = r[j] * precision
                p[j], d[j] = share, share * pull
                total_curve[j] += share * (pull * pull - precision)
        else:
            for j in range(LANES):
                precision = 1.0 / (se[j] * se[j] + v)
                root = math.sqrt(precision)
                tilt = side * math.sqrt(v) * root / se[j]
                z = tilt * r[j]
                tail, bell = scaled_tail(abs(z)), 1.0 if z < 0 else exp(-0.5 * z * z)
                base = exp(p[j] - peak[j]) * root
                share = base * (tail if z < 0 else 1.0 - tail * bell)
                edge, pull = base * bell * tilt * math.exp(-LOG_ROOT_2PI), r[j] * precision
                p[j], d[j] = share, share * pull - edge
                total_curve[j] += share * (pull * pull - precision) - edge * (2.0 * pull + tilt * z)
        for j in range(LANES):
            total[j] += p[j]
            total_slope[j] += d[j]


@kernel
def _averages(residual: Floats, error: Floats, nodes: Floats, features: Floats, out: Floats, at: int) -> None:
    count, plain = nodes.shape[1], features.shape[0]
    r, se, sums, average = np.empty(LANES), np.empty(LANES), np.empty((4, LANES)), np.empty(LANES)
    mass, slope = np.empty((count, LANES)), np.empty((count, LANES))
    for start in range(0, residual.size, LANES):
        _load(residual, start, r)
        _load(error, start, se)
        _weigh(r, se, nodes, mass, slope, sums)
        used, first = min(LANES, residual.size - start), at + start
        for j in range(used):
            out[0, first + j] = sums[0, j] + math.log(sums[1, j]) - LOG_ROOT_2PI
            out[1, first + j] = sums[2, j] / sums[1, j]
            out[2, first + j] = sums[3, j] / sums[1, j]
        for f in range(out.shape[0] - 3):
            source, feature = (mass, features[f]) if f < plain else (slope, features[f - plain])
            average[:] = 0.0
            for k in range(count):
                value = feature[k]
                if value != 0.0:
                    for j in range(LANES):
                        average[j] += value * source[k, j]
            for j in range(used):
                out[3 + f, first + j] = average[j] / sums[1, j]


@kernel
def _survival(residual: Floats, error: Floats, level: Floats, nodes: Floats, out: Floats) -> None:
    count = nodes.shape[1]
    r, se, bar, above = np.empty(LANES), np.empty(LANES), np.empty(LANES), np.empty(LANES)
    mass, slope, sums = np.empty((count, LANES)), np.empty((count, LANES)), np.empty((4, LANES))
    for start in range(0, residual.size, LANES):
        _load(residual, start, r)
        _load(error, start, se)
        _load(level, start, bar)
        _weigh(r, se, nodes, mass, slope, sums)
        above[:] = 0.0
        for k in range(count):
            v, side, p = nodes[0, k], nodes[2, k], mass[k]
            if side == 0:
                for j in range(LANES):
                    total = v + se[j] * se[j]
                    above[j] += p[j] * normal_cdf((v * r[j] - bar[j] * total) / (se[j] * math.sqrt(v * total)))
            else:
                for j in range(LANES):
                    total = v + se[j] * se[j]
                    sharpness = 1.0 / (se[j] * math.sqrt(v * total))
                    centre, cut = side * v * r[j], side * bar[j] * total
                    beyond = normal_cdf((centre - (cut if cut > 0 else 0.0)) * sharpness)
                    beyond /= normal_cdf(centre * sharpness)
                    above[j] += p[j] * (beyond if side > 0 else 1.0 - beyond)
        for j in range(min(LANES, residual.size - start)):
            out[start + j] = above[j] / sums[1, j]

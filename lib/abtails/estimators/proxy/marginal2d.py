"""The marginal likelihood of a proxy and a goal together, with its scores and posterior summaries.

True effects are bivariate Student-t with location `μ`, scale matrix `S` and `ν` degrees of freedom, and the
noise has a known precision matrix `P`. Given `v = 1/λ` (see `marginal`), with `r = y − μ`:

    D = det(I + v·S·P) = 1 + v·tr(S·P) + v²·det S·det P
    density ∝ exp(−(r′P·r + v·det P·r′adj(S)·r) / 2D) / √D
    posterior covariance C = v·(S + v·det S·adj P) / D,   posterior mean = μ + C·P·r

A metric that was not observed has zero precision, and needs no formulas of its own. One lane holds one
experiment under one set of parameters, on its own grid.
"""

import math
from dataclasses import dataclass

import numpy as np

from abtails.arrays import Floats
from abtails.estimators import compiled
from abtails.estimators.compiled import exp, kernel, normal_cdf
from abtails.estimators.proxy.pairs import Pairs
from abtails.estimators.quadrature import FINE, LANES, grid_bottom, grid_step, grid_top, log_gamma_constant

PARAMETERS = ("scale_proxy", "scale_goal", "true_corr", "nu", "location_proxy", "location_goal")
_CHUNK = 1024 * LANES


@dataclass(frozen=True)
class JointPosterior:
    """What is known of each experiment's true effects. `goal_sd` is NaN where the goal was not observed."""

    proxy_mean: Floats
    goal_mean: Floats
    goal_sd: Floats
    goal_prob_positive: Floats


def log_density(pairs: Pairs, parameters: Floats, *, depth: float = FINE) -> Floats:
    """Log densities, a row for each row of `parameters` (see `PARAMETERS`) and a column an experiment."""
    return _evaluate(pairs, parameters, _DENSITY, 1, depth)[0, :]


def scores(pairs: Pairs, parameters: Floats) -> tuple[Floats, Floats]:
    """Log densities as above, and their derivatives in each of `PARAMETERS` along a new first axis."""
    out = _evaluate(pairs, parameters, _SCORES, 7, FINE)
    return out[0], out[1:]


def posterior(
    pairs: Pairs, parameters: Floats, weights: Floats | None = None, *, depth: float = FINE
) -> JointPosterior:
    """Posterior summaries, averaged over the rows of `parameters`."""
    parameters = np.atleast_2d(parameters)
    weights = np.full(len(parameters), 1 / len(parameters)) if weights is None else weights
    total = np.zeros((4, len(pairs)))
    batch = max(1, 8 * _CHUNK // max(len(pairs), 1))
    for start in range(0, len(parameters), batch):
        at = slice(start, start + batch)
        total += weights[at] @ _evaluate(pairs, parameters[at], _POSTERIOR, 5, depth)[1:]
    proxy, goal, square, positive = total
    sd = np.where(np.isnan(pairs.goal), np.nan, np.sqrt(np.maximum(square - goal**2, 0.0)))
    return JointPosterior(proxy, goal, sd, np.clip(positive, 0.0, 1.0))


_DENSITY, _POSTERIOR, _SCORES = range(3)


def _evaluate(pairs: Pairs, parameters: Floats, what: int, outputs: int, depth: float) -> Floats:
    parameters = np.ascontiguousarray(np.atleast_2d(parameters), dtype=float)
    total = len(parameters) * len(pairs)
    out, data = np.empty((outputs, total)), pairs.packed
    compiled.in_chunks(
        lambda at: _run(data, parameters, what, depth, out, at.start, min(at.stop, total)), total, _CHUNK
    )
    return out.reshape(outputs, len(parameters), len(pairs))


# The rows of a block, each holding one quantity for every lane: the parameters, the data, and what follows.
(
    _S1, _S2, _RHO, _SHAPE, _MU1, _MU2, _TOP, _STEP, _CONSTANT,
    _R1, _R2, _P11, _P12, _P22, _DET_P, _NOISE_CONSTANT,
    _S11, _S12, _S22, _DET_S, _TRACE, _Q0, _Q1, _SPAN, _ROWS,
) = range(25)  # fmt: skip


@kernel
def _run(data: Floats, parameters: Floats, what: int, depth: float, out: Floats, begin: int, end: int) -> None:
    block, result = np.empty((_ROWS, LANES)), np.empty((out.shape[0], LANES))
    nodes = np.empty((3, 64, LANES))
    for start in range(begin, end, LANES):
        _load(data, parameters, start, min(LANES, end - start), depth, block)
        count = _set_up(block, depth)
        if count > nodes.shape[1]:
            nodes = np.empty((3, 2 * count, LANES))
        total = _weigh(block, count, nodes, result[0])
        if what == _POSTERIOR:
            _summarise(block, count, nodes, total, result)
        elif what == _SCORES:
            _differentiate(block, count, nodes, total, result)
        for f in range(out.shape[0]):
            source, target = result[f], out[f, start:end]
            for j in range(min(LANES, end - start)):
                target[j] = source[j]


@kernel
def _load(data: Floats, parameters: Floats, start: int, used: int, depth: float, b: Floats) -> None:
    """Copy in a run of experiments for each set of parameters that the block reaches."""
    draw, row = divmod(start, data.shape[1])
    lane = 0
    while lane < used:
        run = min(used - lane, data.shape[1] - row)
        s1, s2, rho, nu, mu1, mu2 = parameters[draw]
        # The normal model has a shape of 0 here, and a grid of one point.
        shape, top, step, constant = 0.0, 0.0, 1.0, 0.0
        if not math.isinf(nu):
            shape = nu / 2
            top, step, constant = grid_top(shape, depth), grid_step(shape, depth), log_gamma_constant(shape)
        for k, value in enumerate((s1, s2, rho, shape, mu1, mu2, top, step, constant)):
            target = b[k, lane:]
            for j in range(run):
                target[j] = value
        for k in range(data.shape[0]):
            source, target = data[k, row:], b[_R1 + k, lane:]
            for j in range(run):
                target[j] = source[j]
        draw, row, lane = draw + 1, 0, lane + run
    for j in range(used, LANES):
        for k in range(_S11):
            b[k, j] = b[k, 0]


@kernel
def _set_up(block: Floats, depth: float) -> int:
    """Work out the rest of a block, and return the number of nodes that its most demanding lane needs."""
    b = block.reshape(_ROWS, LANES)  # A shape known to the compiler shows it that the rows do not overlap.
    for j in range(LANES):
        s1, s2, rho, shape = b[_S1, j], b[_S2, j], b[_RHO, j], b[_SHAPE, j]
        r1, r2 = b[_R1, j] - b[_MU1, j], b[_R2, j] - b[_MU2, j]
        p11, p12, p22, det_p = b[_P11, j], b[_P12, j], b[_P22, j], b[_DET_P, j]
        s11, s12, s22, rest = s1 * s1, rho * s1 * s2, s2 * s2, (1 - rho) * (1 + rho)
        det_s, trace = s11 * s22 * rest, s11 * p11 + 2 * s12 * p12 + s22 * p22
        q0 = p11 * r1 * r1 + 2 * p12 * r1 * r2 + p22 * r2 * r2
        across = s2 * r1 - rho * s1 * r2
        q1 = det_p * (across * across + s11 * r2 * r2 * rest)
        d = 1 + trace + det_s * det_p
        extent = 1 / trace + (q1 / (det_s * det_p) if det_p > 0 else q0 / trace)
        bottom = grid_bottom(shape, 0.5 * ((q0 + q1) / d + math.log(d)), extent, depth)
        b[_R1, j], b[_R2, j], b[_S11, j], b[_S12, j], b[_S22, j] = r1, r2, s11, s12, s22
        b[_DET_S, j], b[_TRACE, j], b[_Q0, j], b[_Q1, j] = det_s, trace, q0, q1
        b[_SPAN, j] = b[_TOP, j] - bottom if shape > 0 else 0.0
        b[_STEP, j] = b[_SPAN, j] / b[_STEP, j]
    count = max(math.ceil(b[_STEP].max()), 1)
    for j in range(LANES):
        b[_STEP, j] = b[_SPAN, j] / count
    return count


@kernel
def _weigh(b: Floats, count: int, nodes: Floats, log_density: Floats) -> Floats:
    """Fill each node's share of the density, its v and its 1/D, and return the total of the shares."""
    lam, v, down, up = np.empty(LANES), np.empty(LANES), np.empty(LANES), np.empty(LANES)
    peak, total = np.full(LANES, -np.inf), np.zeros(LANES)
    for j in range(LANES):
        lam[j], down[j] = exp(b[_TOP, j]), exp(-b[_STEP, j])
        v[j], up[j] = 1 / lam[j], 1 / down[j]
    for k in range(count):
        p, variance, inverse = nodes[0, k], nodes[1, k], nodes[2, k]
        for j in range(LANES):
            variance[j] = v[j]
            inverse[j] = 1 / (1 + v[j] * (b[_TRACE, j] + v[j] * b[_DET_S, j] * b[_DET_P, j]))
        for j in range(LANES):
            log_weight = b[_SHAPE, j] * (b[_TOP, j] - k * b[_STEP, j] - lam[j])
            p[j] = log_weight - 0.5 * (b[_Q0, j] + v[j] * b[_Q1, j]) * inverse[j]
            peak[j] = p[j] if p[j] > peak[j] else peak[j]
            lam[j] *= down[j]
            v[j] *= up[j]
    for k in range(count):
        p, inverse = nodes[0, k], nodes[2, k]
        for j in range(LANES):
            p[j] = exp(p[j] - peak[j]) * math.sqrt(inverse[j])
            total[j] += p[j]
    for j in range(LANES):
        width = b[_STEP, j] if b[_SHAPE, j] > 0 else 1 / count
        log_density[j] = b[_CONSTANT, j] + b[_NOISE_CONSTANT, j] + peak[j] + math.log(total[j] * width)
    return total


@kernel
def _summarise(b: Floats, count: int, nodes: Floats, total: Floats, result: Floats) -> None:
    """The proxy's mean, then the goal's mean, mean square and chance of being positive."""
    linear, quadratic = np.empty((3, LANES)), np.empty((3, LANES))
    for j in range(LANES):
        g1 = b[_P11, j] * b[_R1, j] + b[_P12, j] * b[_R2, j]
        g2 = b[_P12, j] * b[_R1, j] + b[_P22, j] * b[_R2, j]
        both = b[_DET_S, j] * b[_DET_P, j]
        linear[0, j], quadratic[0, j] = b[_S11, j] * g1 + b[_S12, j] * g2, both * b[_R1, j]
        linear[1, j], quadratic[1, j] = b[_S12, j] * g1 + b[_S22, j] * g2, both * b[_R2, j]
        linear[2, j], quadratic[2, j] = b[_S22, j], b[_DET_S, j] * b[_P11, j]
    proxy, goal, square, positive = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
    for k in range(count):
        p, v, inverse = nodes[0, k], nodes[1, k], nodes[2, k]
        for j in range(LANES):
            factor = v[j] * inverse[j]
            mean = b[_MU2, j] + factor * (linear[1, j] + v[j] * quadratic[1, j])
            variance = factor * (linear[2, j] + v[j] * quadratic[2, j])
            proxy[j] += p[j] * factor * (linear[0, j] + v[j] * quadratic[0, j])
            goal[j] += p[j] * mean
            square[j] += p[j] * (mean * mean + variance)
            positive[j] += p[j] * normal_cdf(mean / math.sqrt(variance))
    for j in range(LANES):
        result[1, j], result[2, j] = b[_MU1, j] + proxy[j] / total[j], goal[j] / total[j]
        result[3, j], result[4, j] = square[j] / total[j], positive[j] / total[j]


@kernel
def _differentiate(b: Floats, count: int, nodes: Floats, total: Floats, result: Floats) -> None:
    """With W the marginal precision and u = W·r, the score of μ is E[u] and that of S is E[v·(uu′ − W)]/2."""
    for j in range(LANES):
        s11, s12, s22, r1, r2 = b[_S11, j], b[_S12, j], b[_S22, j], b[_R1, j], b[_R2, j]
        by11 = by12 = by22 = by_nu = by_mu1 = by_mu2 = 0.0
        for k in range(count):
            p, v, inverse = nodes[0, k, j] / total[j], nodes[1, k, j], nodes[2, k, j]
            w11 = (b[_P11, j] + v * b[_DET_P, j] * s22) * inverse
            w12 = (b[_P12, j] - v * b[_DET_P, j] * s12) * inverse
            w22 = (b[_P22, j] + v * b[_DET_P, j] * s11) * inverse
            u1, u2 = w11 * r1 + w12 * r2, w12 * r1 + w22 * r2
            by11 += p * v * (u1 * u1 - w11)
            by12 += p * v * (u1 * u2 - w12)
            by22 += p * v * (u2 * u2 - w22)
            by_nu += p * (b[_TOP, j] - k * b[_STEP, j] - 1 / v)
            by_mu1 += p * u1
            by_mu2 += p * u2
        result[1, j] = (by11 * s11 + by12 * s12) / math.sqrt(s11)
        result[2, j] = (by22 * s22 + by12 * s12) / math.sqrt(s22)
        result[3, j] = by12 * math.sqrt(s11 * s22)
        result[4, j] = 0.5 * (by_nu + 1 + _log_minus_digamma(b[_SHAPE, j])) if b[_SHAPE, j] > 0 else 0.0
        result[5, j], result[6, j] = by_mu1, by_mu2


@kernel
def _log_minus_digamma(a: float) -> float:
    """log a − ψ(a), from the recurrence and the asymptotic series; SciPy's cannot be called from here."""
    x, total = a, 0.0
    while x < 12:
        total += 1 / x
        x += 1
    y = 1 / (x * x)
    return total + math.log(a / x) + 0.5 / x + y * (1 / 12 - y * (1 / 120 - y / 252))

"""The joint model of a proxy and a goal, fitted by importance sampling with the true effects integrated out.

The priors are exponential on both scales and on `ν` above its floor, flat on the correlation, and normal on
the locations. The sampler works on the normal scores of those priors, where a parameter that the data says
nothing about is exactly standard normal.

Its proposal is a multivariate Student-t, moved to the weighted mean and covariance of its own draws until
it fits. Draws are a randomly shifted Sobol sequence, so averages converge faster than with independent
draws, and come out the same on any processor.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from abtails.arrays import Estimate, Floats, Ints, typical_size
from abtails.estimators.display import as_inference_data
from abtails.estimators.proxy import marginal2d
from abtails.estimators.proxy.marginal2d import PARAMETERS, JointPosterior
from abtails.estimators.proxy.pairs import Pairs
from abtails.estimators.quadrature import FINE
from abtails.estimators.tails.prior import design_effect

LogDensity = Callable[[Floats], Floats]
"""An unnormalised log density at each row of its argument."""

MAX_PARETO_K = 0.7
_PILOT = 128
MIN_EXPERIMENTS = 10
# With more comparisons than this, sampling starts from the posterior's mode instead of from the prior.
_FROM_MODE_ABOVE = 150
# A grid that is good enough to find where the posterior lies.
_PILOT_DEPTH = 4.0


@dataclass(frozen=True)
class Hyperpriors:
    """Priors in the units of the data, each pair being the proxy's and then the goal's.

    Attributes:
        scale_mean: The means of the exponential priors on the scales.
        location_sd: The standard deviations of the locations' priors, which centre on 0; None fixes both at 0.
        nu_floor, nu_mean: `ν` is the floor plus an exponential with this mean.
        nu: A fixed `ν` instead; infinity gives the normal model.
    """

    scale_mean: tuple[float, float]
    location_sd: tuple[float, float] | None
    nu_floor: float
    nu_mean: float
    nu: float | None

    @classmethod
    def for_pairs(
        cls,
        pairs: Pairs,
        *,
        scale_proxy: float | None,
        scale_goal: float | None,
        locations: str,
        location_width: float,
        nu: float | str | None,
        nu_floor: float,
        nu_mean: float,
    ) -> Self:
        """From the keys of the parameter `priors`. A scale that is None follows that metric's typical size."""
        proxy = scale_proxy or typical_size(pairs.proxy, pairs.proxy_se)
        goal = scale_goal or typical_size(pairs.goal, pairs.goal_se)
        return cls(
            scale_mean=(proxy, goal),
            location_sd=(location_width * proxy, location_width * goal) if locations == "estimate" else None,
            nu_floor=nu_floor,
            nu_mean=nu_mean,
            nu=math.inf if isinstance(nu, str) else nu,
        )

    @property
    def free(self) -> list[int]:
        """The positions in `PARAMETERS` of those that are estimated."""
        return [0, 1, 2] + [3] * (self.nu is None) + [4, 5] * (self.location_sd is not None)

    def from_scores(self, scores: Floats) -> Floats:
        """The parameters whose prior quantiles are those of these standard normal values."""
        z = np.zeros((len(scores), 6))
        z[:, self.free] = scores
        # The bounds keep a scale off 0 and the correlation off ±1 in floating point.
        exponential = -special.log_ndtr(-np.maximum(z[:, [0, 1, 3]], -7.0))
        z[:, :2] = exponential[:, :2] * self.scale_mean
        z[:, 2] = special.erf(np.clip(z[:, 2], -6.0, 6.0) / math.sqrt(2))
        z[:, 3] = self.nu or self.nu_floor + self.nu_mean * exponential[:, 2]
        z[:, 4:] *= self.location_sd or 0.0
        return z


@dataclass(frozen=True)
class ProxyFit:
    """The posterior of the joint model.

    Attributes:
        draws: A row a draw, and a column for each of `PARAMETERS`.
        weights: Their weights, which sum to 1.
        engine: `importance` or `nuts`.
        sound: Whether the diagnostics passed. A fit that is not sound is not an answer.
        diagnostics: `ess`, and `pareto_k` and `retries`, or `rhat` and `divergences`.
        design_effect: The likelihood was raised to one over this, to allow for shared controls.
        trace: The sampler's own record, for `nuts`.
    """

    draws: Floats
    weights: Floats
    engine: str
    sound: bool
    diagnostics: dict[str, float]
    design_effect: float = 1.0
    trace: Any = field(default=None, repr=False, compare=False)

    def estimate(self, parameter: str) -> Estimate:
        values = self.draws[:, PARAMETERS.index(parameter)]
        ends = np.quantile(values, [0.025, 0.975], weights=self.weights, method="inverted_cdf")
        return Estimate(float(values[0] if ends[0] == ends[1] else self.weights @ values), *map(float, ends))

    def equal_draws(self, count: int) -> Floats:
        return self.draws[resample(self.weights, count)]

    def thinned(self, count: int) -> "ProxyFit":
        """The fit resampled to `count` draws, or 16 if that is more. One that is drawn again stands once."""
        count = max(count, 16)
        kept, times = np.unique(resample(self.weights, count), return_counts=True)
        return replace(self, draws=self.draws[kept], weights=times / count)

    def posterior(self, pairs: Pairs, *, depth: float = FINE) -> JointPosterior:
        order = _by_tails(self.draws)
        return marginal2d.posterior(pairs, self.draws[order], self.weights[order], depth=depth)

    def to_arviz(self) -> Any:
        """The posterior for ArviZ; weighted draws are resampled into one chain."""
        if self.trace is not None:
            return self.trace
        draws = self.equal_draws(int(self.diagnostics["ess"]))
        return as_inference_data({name: draws[None, :, k] for k, name in enumerate(PARAMETERS)})


def fit_importance(
    pairs: Pairs,
    priors: Hyperpriors,
    rng: np.random.Generator,
    *,
    draws: int,
    inflation: float = 1.0,
    depth: float = FINE,
) -> ProxyFit:
    """Sample the posterior, with the log-likelihood divided by `inflation`."""

    def log_posterior(scores: Floats, depth: float = depth) -> Floats:
        parameters, likelihood = priors.from_scores(scores), np.empty(len(scores))
        order = _by_tails(parameters)
        likelihood[order] = marginal2d.log_density(pairs, parameters[order], depth=depth).sum(axis=1)
        return np.asarray(likelihood / inflation - (scores**2).sum(axis=1) / 2)

    size = len(priors.free)
    if len(pairs) > _FROM_MODE_ABOVE:
        found = importance_sample(log_posterior, *_laplace(pairs, priors, inflation), draws=draws, rng=rng)
    else:
        rough = partial(log_posterior, depth=_PILOT_DEPTH)
        found = importance_sample(log_posterior, np.zeros(size), np.eye(size), draws=draws, rng=rng, rough=rough)
    diagnostics = {"ess": found.ess, "pareto_k": found.pareto_k, "retries": float(found.retries)}
    return ProxyFit(priors.from_scores(found.points), found.weights, "importance", found.sound, diagnostics, inflation)


def shared_control_inflation(pairs: Pairs, priors: Hyperpriors) -> float:
    """The design effect of variants that share a control, at the posterior's mode."""
    if np.bincount(pairs.cluster).max(initial=0) <= 1:
        return 1.0
    scores = marginal2d.scores(pairs, priors.from_scores(_laplace(pairs, priors, 1.0)[0][None]))[1]
    return design_effect(scores[priors.free, 0].T, pairs.cluster)


def log_likelihood_and_gradient(pairs: Pairs, priors: Hyperpriors, scores: Floats) -> tuple[Floats, Floats]:
    """The log-likelihood at each row of normal scores, and its gradient in them."""
    density, by_parameter = marginal2d.scores(pairs, priors.from_scores(scores))
    # Each parameter depends on its own score alone, so one difference gives the whole Jacobian.
    above, below = (priors.from_scores(scores + step)[:, priors.free] for step in (1e-5, -1e-5))
    return density.sum(axis=1), by_parameter.sum(axis=2).T[:, priors.free] * (above - below) / 2e-5


def _by_tails(parameters: Floats) -> Ints:
    """An order in which neighbouring draws need grids of like size, since a block of lanes takes its largest."""
    return parameters[:, PARAMETERS.index("nu")].argsort(kind="stable")


def _laplace(pairs: Pairs, priors: Hyperpriors, inflation: float) -> tuple[Floats, Floats]:
    """The posterior's mode in normal scores, and the covariance that its curvature implies."""
    size, step = len(priors.free), 1e-3

    def loss(z: Floats) -> tuple[Floats, Floats]:
        value, gradient = log_likelihood_and_gradient(pairs, priors, z)
        return (z**2).sum(axis=1) / 2 - value / inflation, z - gradient / inflation

    def scaled(z: Floats) -> tuple[float, Floats]:
        value, gradient = loss(z[None])
        return (value[0] - origin) / len(pairs), gradient[0] / len(pairs)

    origin = loss(np.zeros((1, size)))[0][0]
    options = {"gtol": 1e-3 / math.sqrt(len(pairs)), "ftol": 0.0, "maxiter": 200}
    mode = optimize.minimize(scaled, np.zeros(size), jac=True, bounds=[(-30, 30)] * size, options=options).x
    gradients = loss(np.vstack([mode, mode + step * np.eye(size)]))[1]
    hessian = (gradients[1:] - gradients[0]) / step
    curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    return mode, (axes / np.maximum(curvature, 0.5)) @ axes.T


@dataclass(frozen=True)
class Sample:
    """Weighted draws, and the diagnostics of the weights."""

    points: Floats
    weights: Floats
    ess: float
    pareto_k: float
    retries: int
    sound: bool


def importance_sample(
    log_density: LogDensity,
    mean: Floats,
    covariance: Floats,
    *,
    draws: int,
    rng: np.random.Generator,
    rough: LogDensity | None = None,
) -> Sample:
    """Sample from `log_density`, starting from a proposal with this mean and covariance.

    The result is sound if its effective sample size is at least a quarter of `draws` and its Pareto k is
    below 0.7. Otherwise the proposal is refitted and the draws are tripled, at most twice. `rough` is a cheaper
    stand-in for the density, to place the first proposal by.
    """
    for _ in range(12):
        points, log_weights = _propose(rough or log_density, mean, covariance, _PILOT, rng)
        mean, covariance = _refit(points, log_weights, covariance)
        if _ess(_normalise(log_weights)) > 0.3 * _PILOT:
            break
    if draws >= 16 * _PILOT:
        mean, covariance = _refit(*_propose(log_density, mean, covariance, draws // 4, rng), covariance)
    for retries in range(3):
        # The more draws, the further they see into the target's tails, and the heavier the proposal's must be.
        count = draws * 3**retries
        points, log_weights = _propose(log_density, mean, covariance, count, rng, df=8 if count <= 512 else 4)
        weights = _normalise(log_weights)
        ess, k = _ess(weights), pareto_k(weights)
        if sound := ess >= draws / 4 and k < MAX_PARETO_K:
            break
        mean, covariance = _refit(points, log_weights, covariance)
        covariance = 1.15 * covariance
    return Sample(points, weights, ess, k, retries, sound)


def resample(weights: Floats, count: int) -> Ints:
    """The indices of `count` equally weighted draws, by systematic resampling."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count).clip(max=weights.size - 1)


def pareto_k(weights: Floats) -> float:
    """The shape of the weights' upper tail, as in Pareto smoothed importance sampling.

    This is Zhang and Stephens's estimate. ArviZ has it too, but at a cost that the study's target cannot bear.
    """
    size = int(min(weights.size / 5, 3 * math.sqrt(weights.size)))
    top = np.sort(weights)[-size - 1 :]
    excess = top[1:] - top[0]
    quartile = excess[int(size / 4 + 0.5) - 1]
    if not quartile > 1e-100:
        return math.inf
    count = 30 + int(math.sqrt(size))
    rates = 1 / excess[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = _normalise(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float((np.log1p(-rate * excess).sum() + 5) / (size + 10))


@cache
def _sobol(count: int, dimension: int) -> Floats:
    from scipy.stats import qmc

    sequence = qmc.Sobol(dimension, rng=0).random_base2(math.ceil(math.log2(count)))
    return np.asarray(sequence[:count])


def _propose(
    log_density: LogDensity, mean: Floats, covariance: Floats, count: int, rng: np.random.Generator, *, df: int = 8
) -> tuple[Floats, Floats]:
    size = mean.size
    uniform = _sobol(count, size + df // 2) + rng.random(size + df // 2)
    uniform -= np.floor(uniform)
    # Minus twice the log of a uniform draw is a chi-square on two degrees of freedom.
    chi_square = -2 * np.log(uniform[:, size:].prod(axis=1, keepdims=True))
    standard = special.ndtri(uniform[:, :size]) * np.sqrt(df / chi_square)
    points = mean + standard @ np.linalg.cholesky(covariance).T
    return points, log_density(points) + (df + size) / 2 * np.log1p((standard**2).sum(axis=1) / df)


def _normalise(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def _ess(weights: Floats) -> float:
    return float(1 / (weights @ weights))


def _refit(points: Floats, log_weights: Floats, previous: Floats) -> tuple[Floats, Floats]:
    """The weighted moments, with the weights flattened until enough draws count to estimate them."""
    for halvings in range(40):
        weights = _normalise(log_weights / 2**halvings)
        if (ess := _ess(weights)) >= 16:
            break
    mean = weights @ points
    centred = points - mean
    covariance = (centred.T * weights) @ centred
    keep = min(1 / ess, 0.1)
    return mean, (1 - keep) * covariance + keep * previous

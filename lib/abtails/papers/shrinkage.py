"""The prior that shrinks estimates and informs decisions, with its own uncertainty.

It is the Student-t of `tails`, unless held-out likelihood clearly asks for a scale that grows with the
standard error, for separate sides, or for both. Its parameters have weak normal priors, in units of the data,
so that a history with little signal gives wide intervals instead of a fit at a boundary.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import elementwise

from abtails.arrays import Estimate, Floats, cluster_sums
from abtails.lanes import COARSE
from abtails.papers import importance, marginal
from abtails.papers.estimates import Estimates, at_most, design_effect, folds
from abtails.papers.marginal import Posterior
from abtails.papers.newton import Maximum, maximise
from abtails.papers.prior import Prior
from abtails.papers.tail_checks import HELD_OUT_ROWS
from abtails.papers.tails import ALPHA_RANGE

DRAWS = 200
# With more comparisons than this, the parameters' posterior is taken to be normal.
_SAMPLED_UP_TO = 5_000


@dataclass(frozen=True)
class Form:
    """Which departures from the plain Student-t a prior has."""

    se_power: bool = False
    two_sided: bool = False

    def within(self, other: "Form") -> bool:
        return self != other and self.se_power <= other.se_power and self.two_sided <= other.two_sided


@dataclass(frozen=True)
class Shrinkage:
    """A fitted prior: its most likely parameters, and equally weighted draws that carry their uncertainty.

    `rows`, the size of the history, sets how many of the draws a posterior is averaged over.
    """

    best: Prior
    draws: tuple[Prior, ...]
    rows: int

    @property
    def form(self) -> Form:
        return Form(self.best.se_power is not None, self.best.loss_scale is not None)

    @property
    def _averaged(self) -> tuple[Prior, ...]:
        return self.draws[: max(400_000 // self.rows, 4)]

    def posterior(self, effect: Floats, se: Floats) -> Posterior:
        total = np.zeros((3, effect.size))
        for prior in self._averaged:
            each = marginal.posterior(effect, se, prior)
            total += each.mean, each.mean**2 + each.sd**2, each.prob_positive
        mean, square, positive = total / len(self._averaged)
        return Posterior(mean, np.sqrt(np.maximum(square - mean**2, 0.0)), positive)

    def intervals(self, effect: Floats, se: Floats, posterior: Posterior) -> tuple[Floats, Floats]:
        """The ends of each true effect's central 95% interval."""

        def excess(x: Floats, y: Floats, error: Floats, mean: Floats, sd: Floats, level: Floats) -> Floats:
            above = [marginal.prob_above(y, error, prior, mean + x * sd) for prior in self._averaged]
            return np.asarray(np.mean(above, axis=0) - level)

        # By Cantelli's inequality, both ends are within 6.25 standard deviations of the mean.
        lower, upper = (
            posterior.mean
            + posterior.sd
            * elementwise.find_root(
                excess,
                (-6.3, 6.3),
                args=(effect, se, posterior.mean, posterior.sd, level),
                tolerances={"xatol": 1e-3, "fatol": 1e-4},
            ).x
            for level in (0.975, 0.025)
        )
        return lower, upper

    def estimate(self, parameter: str) -> Estimate:
        return Estimate.from_median([getattr(prior, parameter) for prior in self.draws])


def choose_form(data: Estimates, rng: np.random.Generator) -> tuple[Form, dict[Form, Estimate]]:
    """The simplest form that no richer one clearly beats, and each form's held-out gain on the plain one.

    "Clearly" is by more than 2 in total held-out log-likelihood and by more than its standard error.
    """
    data = data[at_most(HELD_OUT_ROWS, data.cluster, rng)]
    weight = data.weight / data.weight_inflation
    held_out = list(folds(data.cluster, rng))
    score: dict[Form, Floats] = {}
    for two_sided, se_power in product((False, True), repeat=2):
        if se_power and np.ptp(np.log(data.se)) < 1e-6:
            continue
        form, density = Form(se_power, two_sided), np.empty(len(data))
        for held in held_out:
            density[held] = marginal.log_density(data.effect[held], data.se[held], best_prior(data[~held], form))
        score[form] = cluster_sums(weight * density, data.cluster)

    def gain(form: Form, over: Form) -> tuple[float, float]:
        difference = score[form] - score[over]
        return float(difference.sum()), float(math.sqrt(difference.size) * difference.std())

    chosen = Form()
    while better := [f for f in score if chosen.within(f) and (g := gain(f, chosen))[0] > max(2.0, g[1])]:
        simplest = [f for f in better if not any(other.within(f) for other in better)]
        chosen = max(simplest, key=lambda form: score[form].sum())
    return chosen, {form: Estimate.from_error(*gain(form, Form())) for form in score}


def best_prior(data: Estimates, form: Form) -> Prior:
    """The most likely prior of this form."""
    model = _Model(data, form)
    return model.in_user_units(model.mode().point)


def fit_shrinkage(data: Estimates, form: Form, rng: np.random.Generator) -> Shrinkage:
    """Fit a prior of this form, allowing for weights and for shared controls in its uncertainty."""
    model = _Model(data, form)
    scores = marginal.derivatives(model.effect, model.se, model.prior(model.mode().point), model.weight).scores
    model.weight = model.weight / design_effect(scores * model.weight[:, None], data.cluster)
    mode = model.mode()
    covariance = np.linalg.inv(-mode.hessian)
    if len(data) > _SAMPLED_UP_TO:
        # Mirrored pairs keep an average over a few draws centred.
        offsets = rng.standard_normal((DRAWS // 2, 1, mode.point.size)) @ np.linalg.cholesky(covariance).T
        points = mode.point + (offsets * [[1], [-1]]).reshape(DRAWS, -1)
    else:
        found = importance.sample(model.log_posterior, mode.point, covariance, draws=2 * DRAWS, rng=rng)
        points = found.points[rng.permutation(importance.resample(found.weights, DRAWS))]
    draws = tuple(model.in_user_units(point) for point in np.clip(points, model.lower, model.upper))
    return Shrinkage(model.in_user_units(mode.point), draws, len(data))


class _Model:
    """The posterior of M, each side's log s and log α, and the power, in units of the data."""

    def __init__(self, data: Estimates, form: Form) -> None:
        self.form, self.unit = form, data.unit
        self.effect, self.se = data.effect / self.unit, data.se / self.unit
        self.weight = data.weight / data.weight_inflation
        self.se_reference, self.se_range = float(np.median(self.se)), (float(self.se.min()), float(self.se.max()))
        # Prior mean, prior standard deviation, and bounds.
        location = (np.median(self.effect), 2.0, -np.inf, np.inf)
        side = [(math.log(0.3), 2.0, -14.0, 14.0), (math.log(3.0), 1.2, *np.log(ALPHA_RANGE))]
        power = [(0.0, 1.0, -3.0, 3.0)]
        table = np.array([location, *side * (1 + form.two_sided), *power * form.se_power])
        self.centre, self.spread, self.lower, self.upper = table.T

    def prior(self, point: Floats) -> Prior:
        scale, alpha, *loss = (math.exp(x) for x in point[1 : 5 if self.form.two_sided else 3])
        prior = Prior(float(point[0]), scale, alpha)
        if loss:
            prior = replace(prior, loss_scale=loss[0], loss_alpha=loss[1])
        if self.form.se_power:
            prior = replace(prior, se_power=float(point[-1]), se_reference=self.se_reference, se_range=self.se_range)
        return prior

    def in_user_units(self, point: Floats) -> Prior:
        return self.prior(point).times(self.unit)

    def mode(self) -> Maximum:
        def objective(point: Floats) -> tuple[float, Floats, Floats]:
            at = marginal.derivatives(self.effect, self.se, self.prior(point), self.weight)
            z = (point - self.centre) / self.spread
            value = float(self.weight @ at.log_density - z @ z / 2)
            return value, self.weight @ at.scores - z / self.spread, at.hessian - np.diag(self.spread**-2)

        return maximise(objective, self.centre, self.lower, self.upper, tolerance=1e-6)

    def log_posterior(self, points: Floats) -> Floats:
        inside = np.all((points >= self.lower) & (points <= self.upper), axis=1)
        value = np.full(len(points), -np.inf)
        value[inside] = [
            self.weight @ marginal.log_density(self.effect, self.se, self.prior(point), depth=COARSE)
            for point in points[inside]
        ]
        return np.asarray(value - (((points - self.centre) / self.spread) ** 2).sum(axis=1) / 2)

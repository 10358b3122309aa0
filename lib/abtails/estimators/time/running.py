"""What the results of tests that are still running say of their final ones."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from abtails.arrays import Z95, Array, Floats
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel, Posterior
from abtails.estimators.time.movement import Course

# Final results are sought at these many errors from their estimates.
_GRID = 0.3 * np.sinh(np.linspace(-5.5, 5.5, 401))
_LEAST_SPAN = 1e-4


@dataclass(frozen=True)
class Running:
    """Some comparisons, of which those with days `left` have not reached their end.

    Attributes:
        so_far: With their results as they stand.
        projected: With each early result as an estimate of the effect over the whole test. Its `se` allows for how far
            results move, its `own_se` is the final result's, and its `days` are the whole test's.
        days: How long each has run. `left` is 0 for one that has finished or is due to, and NaN if it is not known.
        span: For each result, the log of the whole test's days over its own.
        wander: For each result, the share of itself by which its effect may still change; 0 if no day is left.
    """

    so_far: Comparisons
    projected: Comparisons
    days: Floats
    left: Floats
    span: Floats
    wander: Floats

    @classmethod
    def of(cls, comparisons: Comparisons, course: Course, result_days: Floats | float = np.nan) -> Self:
        """`result_days` has each result's own days, where one may lag behind the rest of its comparison's.

        A test with no `planned_days` gets the median of the past lengths that are at least its days so far. One
        that has reached its plan before `least_days` may or may not go on, so its days left are not known.
        """
        about, past = comparisons.about, np.array(course.lengths)
        given = about[["days", "planned_days"]].where(lambda each: each > 0)
        days, (longest, planned) = (
            given["days"].to_numpy(),
            given.groupby(comparisons.experiment).transform("max").T.values,
        )
        middle = (np.searchsorted(past, longest) + past.size) // 2
        usual = np.fmax(longest, past[middle.clip(max=past.size - 1)]) if past.size else np.nan
        ends_too_soon = (planned <= longest) & (longest < course.least_days)
        planned = np.maximum(np.where(np.isnan(planned), usual, planned), course.least_days)
        left = np.where(about["running"], np.where(ends_too_soon, np.nan, np.maximum(planned - days, 0.0)), 0.0)

        own_days = np.where(np.greater(result_days, 0), result_days, days[:, None]) + np.zeros(comparisons.se.shape)
        at, span = left > 0, np.log(planned[:, None] / own_days).clip(_LEAST_SPAN)
        effect, se, own_se = (each.copy() for each in (comparisons.effect, comparisons.se, comparisons.own_se))
        wander = np.zeros(effect.shape)
        for j, metric in enumerate(comparisons.metrics):
            projection = course.of(metric).towards_the_end(effect[at, j], se[at, j], span[at, j])
            effect[at, j], se[at, j], own_se[at, j], wander[at, j] = projection
        about = about.assign(days=about["days"].mask(at, planned))
        projected = replace(comparisons, effect=effect, se=se, own_se=own_se, about=about)
        return cls(comparisons, projected, days, left, span, wander)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))

    def widened(self, posterior: Posterior) -> Posterior:
        """The `posterior` of the `projected` results, with intervals that allow for the `wander`."""
        wander = self.wander[:, [self.so_far.metrics.index(metric) for metric in posterior.metrics]]
        mean, more = posterior.mean, Z95 * wander * posterior.mean
        lower, upper = mean - np.hypot(mean - posterior.lower, more), mean + np.hypot(posterior.upper - mean, more)
        return replace(posterior, lower=lower, upper=upper)

    def intervals(self, model: EffectModel, course: Course) -> Floats:
        """The ends of the 95% interval for each final result, by comparison and metric of the `model`; NaN if there is
        no result so far, or no day left.

        Each rests on its own metric alone, which lets it have the whole of the movement's fat tails.
        """
        found, at = np.full((2, len(self.left), len(model.metrics)), np.nan), self.left > 0
        if not at.any():
            return found
        own, so_far = self.projected[at].on(model.metrics), self.so_far[at].on(model.metrics)
        noise = model.noise(model.metrics).diagonal()
        for j, (metric, unseen) in enumerate(model.mixtures(own.knowing([]), model.metrics).items()):
            prior = model.with_surprises(unseen, metric, own.se[:, j])
            finals, move = own.effect[:, j] + np.outer(_GRID, own.se[:, j]), course.of(metric)
            density = np.array([prior.log_density(each, noise[j] * own.own_se[:, j] ** 2) for each in finals])
            span = self.span[at, self.so_far.metrics.index(metric)]
            density += move.log_density(so_far.effect[:, j], so_far.se[:, j], finals, own.own_se[:, j], span)
            mass = (np.exp(density - density.max(axis=0)) * np.gradient(_GRID)[:, None]).cumsum(axis=0)
            ends = [(mass > share * mass[-1]).argmax(axis=0) for share in (0.025, 0.975)]
            found[:, at, j] = np.take_along_axis(finals, np.array(ends), axis=0)
        return found

    def endings(self, model: EffectModel, pooled: Comparisons, count: int, goal_se: Floats) -> Comparisons:
        """So many ways in which each test could end, one after the other, each as experiments of its own.

        A part of the goal that has no result so far gets one with the error in its column of `goal_se`, unless that is
        NaN. The random numbers of a test follow from its own results.
        """
        own, true = self.projected, _true_effects(model, pooled, count)
        others = np.nan_to_num(1 / pooled.se**2) - np.nan_to_num(1 / own.se**2)
        se = np.where(np.isnan(own.se), pooled.se, (others + 1 / own.own_se**2) ** -0.5)
        share = np.minimum(se / pooled.se, 1.0) ** 2

        # A weighted goal is left out here, and added up from its parts at the end.
        covariance = model.with_goal(None).noise(own.metrics)
        covariance += np.diag(covariance.diagonal() == 0)
        later, unseen, drift = _normals(own, count) @ np.linalg.cholesky(covariance).T
        earlier = (pooled.effect - true) / pooled.se
        for part, part_se in zip(model.goal_parts, goal_se.T, strict=True):
            j = own.metrics.index(part)
            arrives = np.isnan(pooled.se[:, j]) & np.isfinite(part_se)
            se[arrives, j], share[arrives, j] = part_se[arrives], np.nanmean(share[arrives], axis=1)
            earlier[:, arrives, j] = _noise_on(j, earlier[:, arrives], unseen[:, arrives], covariance)
        effect = true * (1 + self.wander * drift) + se * (np.sqrt(share) * earlier + np.sqrt(1 - share) * later)

        each = np.tile(np.arange(len(own)), count)
        names = np.repeat(np.arange(count) * len(own), len(own)) + own.experiment[each]
        own_se = np.where(np.isnan(own.own_se), se, own.own_se)
        about = pooled.about.iloc[each].assign(experiment=names, idea="", running=False).reset_index(drop=True)
        ended = Comparisons(own.metrics, effect.reshape(each.size, -1), se[each], own_se[each], about)
        return model.weighted_goal.summed(ended) if model.weighted_goal else ended


def _true_effects(model: EffectModel, comparisons: Comparisons, count: int) -> Floats:
    """By draw, comparison and metric. A metric that has no model is taken at its result."""
    true = np.repeat(comparisons.effect[None], count, axis=0)
    for block in model.blocks:
        places = [comparisons.metrics.index(metric) for metric in block.metrics[: block.own]]
        true[..., places] = np.resize(block.draw(comparisons, None, count)[..., : block.own], true[..., places].shape)
    return true


def _normals(comparisons: Comparisons, count: int) -> Floats:
    """Three sets, by draw, comparison and metric. Siblings share their control's part."""
    found, control = np.empty((3, count, *comparisons.effect.shape)), comparisons.about["control_share"].to_numpy()
    for at in comparisons.about.groupby("experiment").indices.values():
        rng = np.random.default_rng(zlib.crc32((np.nan_to_num(comparisons.z[at]).round(2) + 0.0).tobytes()))
        normal = rng.standard_normal((3, count, len(at) + 1, len(comparisons.metrics)))
        shared = control[at, None].clip(0, 1)
        found[:, :, at] = np.sqrt(shared) * normal[:, :, :1] + np.sqrt(1 - shared) * normal[:, :, 1:]
    return found


def _noise_on(j: int, known: Floats, fresh: Floats, covariance: Floats) -> Floats:
    """One metric's noise so far, given that on the others where it is `known`, from a `fresh` draw of them all."""
    seen = np.isfinite(known[0])
    among = np.where(seen[:, :, None] & seen[:, None], covariance, np.eye(len(covariance)))
    slopes = np.linalg.solve(among, (seen * covariance[j])[..., None])[..., 0]
    return np.asarray(fresh[..., j] + (slopes * np.nan_to_num(known - fresh)).sum(axis=-1))

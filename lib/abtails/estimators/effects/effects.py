"""A fitted distribution of true effects, and what it makes of any comparisons."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from abtails.arrays import Flags, Floats
from abtails.estimators.display import Displayed
from abtails.estimators.effects.block import Block
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.inference import in_experiments
from abtails.estimators.effects.inference_data import inference_data
from abtails.estimators.effects.mixture import Mixture
from abtails.estimators.effects.reruns import pooled
from abtails.estimators.effects.weighted import WeightedGoal

_CHUNK = 4096


@dataclass(frozen=True, repr=False)
class Posterior(Displayed):
    """What is known of each true effect: a row a comparison and a column a metric.

    Attributes:
        lower, upper: The ends of the 95% interval.
        prob_positive, prob_harm: The chances of a gain and of harm. The rest is the chance of no real effect.
    """

    metrics: list[str]
    mean: Floats
    lower: Floats
    upper: Floats
    prob_positive: Floats
    prob_harm: Floats

    def __getitem__(self, rows: Flags) -> "Posterior":
        arrays = self.mean, self.lower, self.upper, self.prob_positive, self.prob_harm
        return Posterior(self.metrics, *(each[rows] for each in arrays))


@dataclass(frozen=True, repr=False)
class EffectModel(Displayed):
    """The model of all metrics. docs/methods.md has its equations.

    Attributes:
        blocks: The goal's group of metrics, then any that did not fit in it.
        disagreement: For each metric, how far runs of one idea differ beyond their noise.
        unaudited_validity: The chance that a result which nobody audited is sound. One that is not counts as no effect.
    """

    blocks: list[Block]
    disagreement: dict[str, float]
    unaudited_validity: float

    @property
    def metrics(self) -> list[str]:
        return [metric for block in self.blocks for metric in block.speaks_for]

    @property
    def weighted_goal(self) -> WeightedGoal | None:
        return self.blocks[0].goal

    @property
    def goal_parts(self) -> list[str]:
        """The measured metrics of which the goal is made. Unless it is weighted, that is the goal itself."""
        return self.weighted_goal.parts if self.weighted_goal else self.metrics[:1]

    def with_goal(self, goal: WeightedGoal | None) -> Self:
        """The same fit, speaking for another sum of its metrics, or for none."""
        return replace(self, blocks=[replace(self.blocks[0], goal=goal), *self.blocks[1:]])

    @property
    def converged(self) -> bool:
        return all(block.convergence.converged for block in self.blocks)

    @property
    def warning(self) -> str | None:
        """What to tell the reader if the sampler did not converge."""
        failed = next((block for block in self.blocks if not block.convergence.converged), None)
        if failed is None:
            return None
        what = "its estimates" if failed is self.blocks[0] else "its estimates of the less important metrics"
        # The mean gap between two runs is 1.13 Monte Carlo errors, and a 95% range spans 3.92 standard deviations.
        gap = 1.13 / 3.92 / np.sqrt(failed.convergence.ess)
        how_far = f", typically by {max(gap, 0.01):.0%} of the width of their ranges" if np.isfinite(gap) else ""
        reached = f"R-hat {failed.convergence.rhat:.3f}, effective sample size {failed.convergence.ess:.0f}"
        return (
            f"The model's sampler did not converge in the time allowed ({reached}). "
            f"Another `seed` would change {what}{how_far}. Try one before you act on a narrow result."
        )

    def pooled(self, comparisons: Comparisons) -> Comparisons:
        """With reruns pooled. Every method does this; do it first before taking some of the comparisons."""
        return pooled(comparisons, np.array([self.disagreement.get(metric, 0.0) for metric in comparisons.metrics]))

    def posterior(self, comparisons: Comparisons) -> Posterior:
        """Every true effect on `metrics`, measured or not, from all of its experiment's results."""
        comparisons, metrics = self.pooled(comparisons), self.metrics
        out = np.empty((5, len(comparisons), len(metrics)))
        for at in in_experiments(comparisons, _CHUNK):
            for place, each in enumerate(self.mixtures(comparisons[at], metrics).values()):
                out[:, at, place] = each.mean, *each.interval(), each.above(0.0), each.below(0.0)
        return Posterior(metrics, *out)

    def mixtures(
        self, comparisons: Comparisons, metrics: Sequence[str], draws: int | None = None
    ) -> dict[str, Mixture]:
        """The whole posterior on each of `metrics`. Fewer `draws` of the parameters give it roughly and quickly."""
        comparisons = self.pooled(comparisons)
        valid = self._validity(comparisons)
        found: dict[str, Mixture] = {}
        for block, own in self._owners(metrics):
            found |= dict(
                zip(own, block.mixtures(comparisons, own, min(draws or block.averaged, block.averaged)), strict=True)
            )
        return {metric: replace(found[metric], weight=found[metric].weight * valid) for metric in metrics}

    def moments(self, comparisons: Comparisons, metrics: Sequence[str]) -> dict[str, tuple[Floats, Floats]]:
        """Posterior means and variances, with a row for each draw of the parameters, to add up into totals."""
        comparisons, found = self.pooled(comparisons), {}
        valid = self._validity(comparisons)
        for block, own in self._owners(metrics):
            moments = block.moments(comparisons, own)
            moments *= valid  # In place, here and below, since these are a large history's largest arrays.
            for metric, mean, square in zip(own, *moments, strict=True):
                square -= mean**2
                found[metric] = mean, np.maximum(square, 0.0, out=square)
        return found

    def draw(self, comparisons: Comparisons, metrics: Sequence[str], rng: np.random.Generator) -> dict[str, Floats]:
        """Joint draws of the true effects from their posterior, with a row for each draw of the parameters."""
        comparisons = self.pooled(comparisons)
        found: dict[str, Floats] = {}
        for block, own in self._owners(metrics):
            true = block.draw(comparisons, rng)
            true *= (rng.random(true.shape[:2]) < self._validity(comparisons))[..., None]
            found |= {metric: true @ block.weights_of(metric) for metric in own}
        return found

    def ideas(self, comparisons: Comparisons, metrics: Sequence[str], rng: np.random.Generator) -> dict[str, Floats]:
        """The same for fresh ideas, tested as these comparisons were: at their sizes and dates, and in their areas."""
        unseen = comparisons.knowing([])
        return self.draw(replace(unseen, about=unseen.about.assign(valid_prob=1.0, idea="")), metrics, rng)

    def priors(self, comparisons: Comparisons, metric: str) -> Iterator[Mixture]:
        """The distribution of those fresh ideas on one metric, for each draw of the parameters.

        Its largest sizes are far beyond any effect seen, so cut it off before taking a mean.
        """
        ((block, _),) = self._owners([metric])
        return block.priors(comparisons, metric)

    def with_surprises(self, prior: Mixture, metric: str, se: Floats) -> Mixture:
        """The `prior` of effects on a metric that was not measured, for tests that measure it with these errors."""
        ((block, _),) = self._owners([metric])
        return block.with_surprises(prior, metric, se)

    def noise(self, metrics: Sequence[str]) -> Floats:
        """The covariance of the noise in z-scores. Its diagonal is above 1 where A/A tests show errors too small."""
        out = np.zeros((len(metrics), len(metrics)))
        for block, own in self._owners(metrics):
            at = [list(metrics).index(metric) for metric in own]
            out[np.ix_(at, at)] = block.noise_among(own)
        return out

    def to_arviz(self, comparisons: Comparisons | None = None) -> Any:
        """The draws for the goal's group of metrics, by chain, with the true effects of any `comparisons`."""
        return inference_data(self.blocks[0], comparisons and self.pooled(comparisons))

    def _owners(self, metrics: Sequence[str]) -> list[tuple[Block, list[str]]]:
        owned = ((block, [m for m in metrics if m in block.speaks_for]) for block in self.blocks)
        return [(block, own) for block, own in owned if own]

    def _validity(self, comparisons: Comparisons) -> Floats:
        return comparisons.about["valid_prob"].fillna(self.unaudited_validity).to_numpy(float)

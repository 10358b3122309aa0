"""The model of all metrics, speaking of the effects that last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Floats
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.mixture import Mixture
from abtails.estimators.time.fading import Bursts, Fading, burst_share

# A mixture gets its components again for each of so many groups of the draws of `Fading`.
_GROUPS = 4


def lasting(model: EffectModel, fading: Fading | None, looks: pd.DataFrame) -> EffectModel:
    """`model` itself if nothing fades. `looks` has the thinned looks of any comparisons that it will judge."""
    if fading is None:
        return model
    paces, draws = np.unique(fading.pace, return_inverse=True)
    own = {}
    for metric, rows in looks[looks["metric"].isin(fading.metrics)].groupby("metric"):
        size, variance, *_ = np.stack([Bursts.of(rows, pace) for pace in paces], axis=1)
        own[str(metric)] = pd.MultiIndex.from_frame(rows[KEY]).unique(), size[draws], variance[draws]
    return Lasting(model.blocks, model.disagreement, model.unaudited_validity, fading, own)


@dataclass(frozen=True)
class Lasting(EffectModel):
    """Each true effect is what will be left of it. The `blocks` and `priors` are still those of effects as measured.

    Attributes:
        bursts: For each metric, the comparisons that have looks, and their own bursts' estimates and variances, by
            draw of `fading`.
        by_own_looks: Take those estimates as they are. That is noisy, but right on average whatever chose the launches.
    """

    fading: Fading
    bursts: dict[str, tuple[pd.MultiIndex, Floats, Floats]]
    by_own_looks: bool = False

    def mixtures(
        self, comparisons: Comparisons, metrics: Sequence[str], draws: int | None = None
    ) -> dict[str, Mixture]:
        found = super().mixtures(comparisons, metrics, draws)
        for metric in self._faded(metrics):
            factor, shift, variance = self._left(comparisons, metric)
            groups = np.array_split(np.argsort(factor[:, 0], kind="stable"), _GROUPS)
            each = [
                found[metric].mapped(factor[at].mean(0), shift[at].mean(0), variance[at].mean(0) + shift[at].var(0))
                for at in groups
            ]
            whole = Mixture(*(np.vstack(arrays) for arrays in zip(*(vars(x).values() for x in each), strict=True)))
            found[metric] = replace(whole, weight=whole.weight / _GROUPS)
        return found

    def moments(self, comparisons: Comparisons, metrics: Sequence[str]) -> dict[str, tuple[Floats, Floats]]:
        found = super().moments(comparisons, metrics)
        for metric in self._faded(metrics):
            means, variances = found[metric]
            factor, shift, variance = (np.resize(each, means.shape) for each in self._left(comparisons, metric))
            found[metric] = factor * means + shift, factor**2 * variances + variance
        return found

    def draw(self, comparisons: Comparisons, metrics: Sequence[str], rng: np.random.Generator) -> dict[str, Floats]:
        found = super().draw(comparisons, metrics, rng)
        for metric in self._faded(metrics):
            true = found[metric]
            factor, shift, variance = (np.resize(each, true.shape) for each in self._left(comparisons, metric))
            found[metric] = rng.normal(factor * true + shift, np.sqrt(variance))
        return found

    def _faded(self, metrics: Sequence[str]) -> list[str]:
        return [metric for metric in metrics if metric in self.fading.metrics]

    def _left(self, comparisons: Comparisons, metric: str) -> tuple[Floats, Floats, Floats]:
        """What lasts is normal around a factor times the effect plus a shift: those and its variance, by draw."""
        fading, nothing = self.fading, np.zeros((self.fading.pace.size, len(comparisons)))
        days = comparisons.about["days"].where(comparisons.about["days"] > 0).fillna(fading.days).to_numpy()
        parts, counts = fading.metrics[metric], burst_share(days, fading.pace[:, None])
        intercept, slope, residual = parts.burst_given(counts)
        trust, own, noise = nothing, nothing, nothing
        if metric in self.bursts:
            keys, size, variance = self.bursts[metric]
            at = keys.get_indexer(comparisons.index)
            own, noise = size[:, at], parts.dispersion * variance[:, at]
            seen = (at >= 0) & np.isfinite(comparisons.z_on(metric))
            trust = seen * (1.0 if self.by_own_looks else residual / (residual + noise)) + nothing
        shift = -counts * (trust * own + (1 - trust) * intercept)
        return 1 - counts * (1 - trust) * slope, shift, counts**2 * (trust**2 * noise + (1 - trust) ** 2 * residual)

"""What one fit is told of the noise, and a summary of the fit for its reader."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from abtails.estimators.display import Displayed
from abtails.estimators.effects.effects import EffectModel


@dataclass(frozen=True, repr=False)
class Fitting(Displayed):
    """What the model saw, what it was told, and how its sampler did.

    Attributes:
        together: The metrics that were modelled with the first, and `apart` those for which there was no room,
            or that are made of the others.
        noise: Whether the correlations of the first metric's noise with theirs were all `measured`, `partly` so, or
            all `learnt`; `alone` with one metric.
        noise_corr: Those correlations, as the model has them.
        rhat, ess, retries: The R-hat and the effective sample size of their fit, and how often it was run on.
        warning: What to tell the reader if it did not converge.
    """

    together: list[str]
    apart: list[str]
    noise: Literal["measured", "partly", "learnt", "alone"]
    noise_corr: dict[str, float]
    rhat: float
    ess: float
    retries: int
    warning: str | None

    @classmethod
    def of(cls, model: EffectModel, measured: pd.DataFrame) -> Self:
        first, *others = together = model.blocks[0].metrics
        known, covariance = measured.loc[others, first].notna(), model.noise(together)
        corr = covariance[0, 1:] / np.sqrt(covariance[0, 0] * covariance.diagonal()[1:])
        convergence = model.blocks[0].convergence
        return cls(
            together=together,
            apart=model.metrics[len(together) :],
            noise="alone" if not others else "measured" if known.all() else "partly" if known.any() else "learnt",
            noise_corr=dict(zip(others, corr.tolist(), strict=True)),
            rhat=convergence.rhat,
            ess=convergence.ess,
            retries=convergence.retries,
            warning=model.warning,
        )


def known_noise(matrix: pd.DataFrame | None, signs: pd.Series, with_first: Mapping[str, float]) -> pd.DataFrame:
    """The noise's correlations, for effects signed so that positive is good; NaN on the diagonal and where unknown.

    Args:
        matrix: Correlations of the metrics in their own directions.
        signs: By metric, with the goal first: −1 where a fall is good.
        with_first: Some metrics' correlations with the goal, already signed. They go before the matrix's.
    """
    metrics = list(signs.index)
    noise = (pd.DataFrame() if matrix is None else matrix).reindex(index=metrics, columns=metrics)
    noise = noise.astype(float) * np.outer(signs.to_numpy(float), signs.to_numpy(float))
    for metric, corr in with_first.items():
        noise.loc[metric, metrics[0]] = noise.loc[metrics[0], metric] = corr
    return noise.mask(np.eye(len(metrics), dtype=bool))

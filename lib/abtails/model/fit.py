"""Fitting the model. The report, the backtest's folds and the validation studies all call `fit_model`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from abtails.arrays import Floats, typical_size
from abtails.model.block import Block, Convergence, scores_of
from abtails.model.comparisons import Comparisons
from abtails.model.covariates import Covariates
from abtails.model.effects import EffectModel
from abtails.model.groups import group_metrics
from abtails.model.likelihood import bundled, components
from abtails.model.prior import Evidence, law, point
from abtails.model.reruns import disagreement, pooled
from abtails.model.sampler import CHAINS, Chains

DRAWS = 200
MAX_RHAT = 1.1
# Variants of an experiment share half their noise, and usually about as much of their idea.
_SHARED = 0.5
_LEAPS = 8
# A measured noise correlation is taken to be right to about this, on Fisher's scale.
_MEASURED_TO = 0.02

_Known = tuple[Floats, Floats]
"""What is known of the noise: the `measured` and `doubted` of an `Evidence`."""


def fit_model(
    comparisons: Comparisons,
    rng: np.random.Generator,
    *,
    noise: pd.DataFrame | None = None,
    doubted: Sequence[str] = (),
    needed: Sequence[str] = (),
    errors: bool = True,
    only_needed: bool = False,
) -> EffectModel:
    """Fit the distribution of true effects.

    Args:
        comparisons: The history, with its A/A tests and with the goal first.
        noise: Measured correlations of the noise, for effects signed so that positive is good; NaN where unknown.
        doubted: Metrics whose standard errors may be too small, by a factor that the A/A tests measure.
        needed: Metrics to model with the goal ahead of any others, starting with the one that the team ships on.
        errors: Whether the size of effects may follow the planned standard error.
        only_needed: Leave out the metrics that are not modelled with the goal.
    """
    ideas = comparisons[~comparisons.about["aa"].to_numpy()]
    apart = disagreement(ideas)
    blocks: list[Block] = []
    together = pooled(comparisons, apart)
    for metrics, own in group_metrics(ideas, needed)[: 1 if only_needed else None]:
        order = _strongest_first(ideas, metrics, needed)
        given = (pd.DataFrame() if noise is None else noise).reindex(index=order, columns=order).to_numpy(float)
        measured = np.array([np.arctanh(np.nan_to_num(given).clip(-0.999, 0.999)), ~np.isnan(given) / _MEASURED_TO**2])
        part = together.on(order)
        part = part[np.isfinite(part.effect).any(axis=1)]
        kept = DRAWS // 4 if blocks else DRAWS
        known = _single(measured), np.isin(order, doubted).astype(float)
        blocks.append(_fit_block(part, known, errors, kept, rng).speaking_for(metrics, own))
    unaudited = ideas.about.loc[ideas.about["valid_prob"].isna(), "validity"]
    validity = float(unaudited.mean()) if len(unaudited) else 1.0
    return EffectModel(blocks, dict(zip(comparisons.metrics, apart.tolist(), strict=True)), validity)


def _strongest_first(comparisons: Comparisons, metrics: list[str], needed: Sequence[str]) -> list[str]:
    """The order that the priors of the correlations suit: what the team ships on, then the clearest, then the goal."""
    strength = pd.DataFrame(comparisons.z, columns=comparisons.metrics).abs().mean().round(4).fillna(0.0)
    return sorted(metrics, key=lambda m: (m == comparisons.metrics[0], m not in needed[:1], -strength[m]))


def _fit_block(comparisons: Comparisons, known: _Known, errors: bool, draws: int, rng: np.random.Generator) -> Block:
    real = ~comparisons.about["aa"].to_numpy()
    ideas, k = comparisons[real], len(comparisons.metrics)
    units, covariates = _typical_sizes(ideas), Covariates.of(ideas, without=[] if errors else ["error"])
    sample = comparisons[comparisons.sample(int(np.clip(3e5 / k**2, 2500, 20_000)), rng) | ~real]
    # Comparisons that are alike in size share a bundle, and so the sizes that it can skip.
    sample = sample[np.argsort(np.nansum(sample.z**2, axis=1).astype(np.float32), kind="stable")]
    evidence = _evidence(sample, units, covariates, known)
    best = ideas[np.argsort(-np.nan_to_num(ideas.z, nan=-9.0).max(axis=1), kind="stable")[:48]]
    watched = _evidence(best, units, covariates, known)

    chains = Chains.start(evidence, rng)
    for retries in range(3):
        # A small problem can afford to keep only one draw in several.
        thinning = int(np.clip(12_000 / (len(sample) * k), 1, 6)) * 2**retries
        length, leaps = DRAWS // CHAINS * thinning, _LEAPS * (1 + retries)
        chains.warm_up((length // 10, length // 5, length // 14), leaps, rng)
        points = [point(x, evidence) for x in np.concatenate(chains.run(length, leaps, rng)[0][:, ::thinning])]
        totals = []
        for at in points:
            here = law(at, watched.for_scale, watched.for_centre, watched.real)
            _, share, mean, _ = components(watched.scores, here, np.arange(k))
            totals.append(np.einsum("gbl,gkbl->k", share, mean))
        if (rhat := _split_rhat(np.array(totals))) <= MAX_RHAT:
            break
    kept = rng.permutation(len(points))[:draws]
    fields = (_single(np.array(field)[kept]) for field in zip(*points, strict=True))
    averaged = int(np.clip(1e6 / (len(ideas) * k), 12, draws))
    convergence = Convergence(rhat, retries, rhat <= MAX_RHAT)
    return Block(comparisons.metrics, k, units, covariates, convergence, averaged, *fields)


def _single(values: Floats) -> Floats:
    return values.astype(np.float32).astype(float, order="C")


def _typical_sizes(comparisons: Comparisons) -> Floats:
    return np.array(list(map(typical_size, comparisons.effect.T, comparisons.se.T)))


def _evidence(comparisons: Comparisons, units: Floats, covariates: Covariates, known: _Known) -> Evidence:
    about, experiment = comparisons.about, comparisons.experiment
    aa = about["aa"].to_numpy()
    # Variants that are named as one idea already share their weight.
    ideas = about["weight"].div(about["validity"].clip(lower=1e-9)).groupby([experiment, aa]).transform("sum")
    weight = about["weight"].to_numpy() / (1 + _SHARED * np.maximum(ideas.to_numpy() - 1, 0))
    for_scale, for_centre = (bundled(_single(each)) for each in covariates.design(comparisons))
    scores = scores_of(comparisons, units)
    return Evidence(scores, bundled(weight), bundled(~aa), for_scale, for_centre, *known)


def _split_rhat(values: Floats) -> float:
    """The largest over the columns, on ranks, with each chain cut in two."""
    ranks = values.argsort(axis=0).argsort(axis=0)[: len(values) // (2 * CHAINS) * 2 * CHAINS]
    parts = ranks.reshape(2 * CHAINS, -1, values.shape[1])
    within, between = parts.var(axis=1, ddof=1).mean(axis=0), parts.mean(axis=1).var(axis=0, ddof=1)
    return float(np.sqrt(1 - 1 / parts.shape[1] + between / within).max())

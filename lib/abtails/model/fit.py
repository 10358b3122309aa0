"""Fitting the model. The report, the backtest's folds and the validation studies all call `fit_model`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd

from abtails.arrays import Floats, typical_size
from abtails.model import sampler
from abtails.model.block import Block, Convergence
from abtails.model.comparisons import Comparisons
from abtails.model.covariates import Covariates
from abtails.model.effects import EffectModel
from abtails.model.groups import group_metrics
from abtails.model.inference import side_by_side, tests_of
from abtails.model.prior import TUNE, Evidence, Point, columns_for, links_for
from abtails.model.reruns import disagreement, pooled

CHAINS, DRAWS = TUNE.get("chains", 4), 200
MAX_RHAT = 1.1
# A measured noise correlation is taken to be right to about this, on Fisher's scale.
_MEASURED_TO = 0.02
# The prior's standard deviation for a factor on all the effects, in logs.
_OVERALL_SD = TUNE.get("so", 0.5)
_WATCHED = 48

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
    other_prior: bool = False,
) -> EffectModel:
    """Fit the distribution of true effects.

    Args:
        comparisons: The history, with its A/A tests and with the goal first.
        noise: Measured correlations of the noise, for effects signed so that positive is good; NaN where unknown.
        doubted: Metrics whose standard errors may be too small, by a factor that the A/A tests measure.
        needed: Metrics to model with the goal ahead of any others, starting with the one that the team ships on.
        errors: Whether the size of effects may follow the planned standard error.
        only_needed: Leave out the metrics that are not modelled with the goal.
        other_prior: Fit no levers, and make the priors on the effects' size and centre three times as wide.
    """
    ideas = comparisons[~comparisons.about["aa"].to_numpy()]
    apart = disagreement(ideas)
    blocks: list[Block] = []
    together = pooled(comparisons, apart)
    for metrics, own in group_metrics(ideas, needed)[: 1 if only_needed else None]:
        given = (pd.DataFrame() if noise is None else noise).reindex(index=metrics, columns=metrics).to_numpy(float)
        measured = np.array([np.arctanh(np.nan_to_num(given).clip(-0.999, 0.999)), ~np.isnan(given) / _MEASURED_TO**2])
        part = together.on(metrics)
        part = part[np.isfinite(part.effect).any(axis=1)]
        known = _single(measured), np.isin(metrics, doubted).astype(float)
        blocks.append(_fit_block(part, own, known, errors, other_prior, DRAWS // 4 if blocks else DRAWS, rng))
    unaudited = ideas.about.loc[ideas.about["valid_prob"].isna(), "validity"]
    validity = float(unaudited.mean()) if len(unaudited) else 1.0
    return EffectModel(blocks, dict(zip(comparisons.metrics, apart.tolist(), strict=True)), validity)


def _fit_block(
    comparisons: Comparisons, own: int, known: _Known, errors: bool, other: bool, draws: int, rng: np.random.Generator
) -> Block:
    real = ~comparisons.about["aa"].to_numpy()
    ideas, k = comparisons[real], len(comparisons.metrics)
    units, covariates = _typical_sizes(ideas), Covariates.of(ideas, without=[] if errors else ["error"])
    sample = comparisons[comparisons.sample(int(np.clip(3e5 / k**2, 2500, 20_000)), rng) | ~real]
    evidence = evidence_of(sample[side_by_side(sample)], units, covariates, known, other=other)
    points, convergence = sample_posterior(evidence, rng)
    fields = (_single(np.array(field)) for field in zip(*map(_as_stored, points[:draws]), strict=True))
    averaged = int(np.clip(1e6 / (len(ideas) * k), 12, draws))
    return Block(comparisons.metrics, own, units, covariates, convergence, averaged, *fields, chains=CHAINS)


def evidence_of(
    comparisons: Comparisons, units: Floats, covariates: Covariates, known: _Known, *, other: bool = False
) -> Evidence:
    """Of comparisons whose siblings lie `side_by_side`. The first coefficient of the log scale is its level."""
    for_scale, for_centre = map(_single, covariates.design(comparisons))
    for_scale = np.vstack([np.full(len(comparisons), _OVERALL_SD), for_scale])
    tests, real = tests_of(comparisons, units, covariates), (~comparisons.about["aa"]).to_numpy(float)
    columns = columns_for(len(units), len(for_centre), other=other)
    return Evidence(tests, real, for_scale, for_centre, *known, len(covariates.areas) + 1, columns, links_for(len(units)))


def sample_posterior(evidence: Evidence, rng: np.random.Generator) -> tuple[list[Point], Convergence]:
    """Draws of the parameters, from each chain in turn. The first few are spread over the chains' whole length."""
    z = evidence.tests.z
    # A small problem can afford more sweeps between the draws that it keeps.
    thinning = int(np.clip(30_000 / (z.size + 1500), TUNE.get("thin", 6), 24))
    watched = np.argsort(-z.max(axis=0), kind="stable")[:_WATCHED]
    streams, kept = rng.spawn(CHAINS), -(-DRAWS // CHAINS)
    chains = [sampler.start(evidence, stream) for stream in streams]

    def advance(chain: sampler.Chain, stream: np.random.Generator, warm_up: int) -> tuple[list[Point], Floats]:
        for step in range(warm_up):
            sampler.run(chain, evidence, thinning, 1 / (2 + step * thinning / 20), stream)
        points, totals = [], []
        for _ in range(kept):
            totals.append(sampler.run(chain, evidence, thinning, 0.0, stream)[:, :, watched])
            totals[-1] = (totals[-1] * evidence.tests.seen[:, watched]).sum(axis=2)
            points.append(sampler.point(chain, evidence))
        return points, np.concatenate(totals)

    for retries, warm_up in enumerate([kept * TUNE.get("warm", 2) // 3, 0]):
        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
            points, totals = zip(*pool.map(advance, chains, streams, [warm_up] * CHAINS), strict=True)
        convergence = _diagnose(np.array(totals), retries)
        if convergence.converged or TUNE.get("noretry"):
            break
        thinning *= 2
    return [chain[at] for at in rng.permutation(kept) for chain in points], convergence


def _diagnose(totals: Floats, retries: int) -> Convergence:
    """From draws by chain, sweep and metric."""
    from arviz_stats.base import array_stats  # Slow to import, and the weekly commands never need it.

    rhat = float(array_stats.rhat(totals, chain_axis=0, draw_axis=1).max())
    ess = float(array_stats.ess(totals, chain_axis=0, draw_axis=1).min())
    return Convergence(rhat, retries, rhat <= MAX_RHAT, ess)


def _as_stored(at: Point) -> Point:
    """With the scale's level in the columns, and a square `root`."""
    level = np.exp(_OVERALL_SD * at.slopes[0])
    root = level * np.linalg.cholesky(at.root @ at.root.T)
    return at._replace(root=root, shifts=level * at.shifts, slopes=at.slopes[1:], levers=level * at.levers)


def _single(values: Floats) -> Floats:
    return values.astype(np.float32).astype(float, order="C")


def _typical_sizes(comparisons: Comparisons) -> Floats:
    return np.array(list(map(typical_size, comparisons.effect.T, comparisons.se.T)))

"""Fitting the model. The report, its held-out folds and the validation studies all call `fit_model`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from abtails.arrays import Z95, Flags, Floats, typical_size
from abtails.errors import InputError
from abtails.estimators.effects import chains, surprises
from abtails.estimators.effects.block import Block
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.groups import group_metrics, moving_together
from abtails.estimators.effects.inference import sibling_order, single_precision, tests_of
from abtails.estimators.effects.point import Point
from abtails.estimators.effects.reruns import disagreement, pooled
from abtails.estimators.effects.sampler import Evidence
from abtails.estimators.effects.weighted import WeightedGoal
from abtails.estimators.effects.widths import OVERALL_SD, SENSITIVITY, columns_for, links_for

# A measured noise correlation is taken to be right to about this, on Fisher's scale.
_MEASURED_TO = 0.02
# A history's results times the draws that its posterior is averaged over may not pass this.
_MOST_AVERAGED = 4e6


@dataclass(frozen=True)
class Options:
    """How to fit.

    Attributes:
        noise: Measured correlations of the noise, for effects signed so that positive is good; NaN where unknown.
        doubted: Metrics whose standard errors may be too small, by a factor that the A/A tests measure.
        other_prior: Fit no levers, and make the priors on the effects' size and centre three times as wide.
        rough: Run the sampler only briefly, as a fit that only checks another may.
        goal: The weights, if the first metric is a sum of others.
    """

    noise: pd.DataFrame = field(default_factory=pd.DataFrame)
    doubted: Sequence[str] = ()
    other_prior: bool = False
    rough: bool = False
    goal: WeightedGoal | None = None


def fit_model(
    comparisons: Comparisons,
    rng: np.random.Generator,
    options: Options | None = None,
    *,
    needed: Sequence[str] = (),
    errors: bool = True,
    only_needed: bool = False,
) -> EffectModel:
    """Fit the distribution of true effects.

    Args:
        comparisons: The history, with its A/A tests and with the goal first.
        needed: Metrics to model with the goal ahead of any others, starting with the one that the team ships on.
        errors: Whether the size of effects may follow the planned standard error.
        only_needed: Leave out the metrics that are not modelled with the goal.
    """
    options = options or Options()
    ideas = comparisons[~comparisons.about["aa"].to_numpy()]
    apart = disagreement(ideas)
    groups = _groups_for_sum(ideas, options.goal, needed) if options.goal else group_metrics(ideas, needed)
    with_reruns = pooled(comparisons, apart)
    blocks: list[Block] = []
    for metrics, own in groups[: 1 if only_needed else None]:
        part = with_reruns.on(metrics)
        part = part[np.isfinite(part.effect).any(axis=1)]
        real = part[~part.about["aa"].to_numpy()]
        units = np.array(list(map(typical_size, real.effect.T, real.se.T))) * np.where(
            np.equal(metrics, PRIMARY), SENSITIVITY, 1.0
        )
        covariates = Covariates.of(real, without=[] if errors else ["error"])
        effort = chains.ROUGH if options.rough else chains.APART if blocks else chains.SETTLED
        blocks.append(fit_block(part, own, units, moving_together(real), covariates, options, effort, rng))
    unaudited = ideas.about.loc[ideas.about["valid_prob"].isna(), "validity"]
    validity = float(unaudited.mean()) if len(unaudited) else 1.0
    model = EffectModel(blocks, dict(zip(comparisons.metrics, apart.tolist(), strict=True)), validity)
    return model.with_goal(options.goal)


def _groups_for_sum(ideas: Comparisons, goal: WeightedGoal, needed: Sequence[str]) -> list[tuple[list[str], int]]:
    """The model links every metric to its first, so the part that adds most noise to the goal goes there."""
    errors = pd.DataFrame(ideas.on(goal.parts).se, columns=goal.parts).median()
    parts = list((errors * pd.Series(goal.weights)).sort_values(ascending=False, kind="stable").index)
    groups = group_metrics(ideas.on(list(dict.fromkeys([*parts, *ideas.metrics[1:]]))), [*parts, *needed])
    for part in (part for part in parts if part not in groups[0][0]):
        raise InputError(f"`goal` has the part {part!r}, which is a copy or a sum of its other parts. Leave it out.")
    return groups


def fit_block(
    comparisons: Comparisons,
    own: int,
    units: Floats,
    together: Floats,
    covariates: Covariates,
    options: Options,
    effort: chains.Effort,
    rng: np.random.Generator,
) -> Block:
    """One group of metrics, in these `units`, which may move `together`. It speaks for the first `own` of them."""
    aa, k = comparisons.about["aa"].to_numpy(), len(units)
    sample = comparisons[comparisons.sample(int(np.clip(3e5 / k**2, 2500, 10_000)), rng) | aa]
    sample = sample[sibling_order(sample)]
    evidence = evidence_of(sample, units, together, covariates, options, comparisons.metrics[:own])
    points, convergence = chains.sample(evidence, _launched(sample), effort, rng)
    fields = [single_precision(np.array(each)) for each in zip(*map(_as_stored, points), strict=True)]
    averaged = int(np.clip(_MOST_AVERAGED / ((~aa).sum() * k), 24, len(points)))
    draws = dict(zip(Point._fields, fields, strict=True))
    return Block(
        comparisons.metrics, own, units, covariates, convergence, averaged, chains=effort.chains, goal=None, **draws
    )


def _launched(comparisons: Comparisons) -> Flags:
    """Those that shipped, or where that is not recorded, that won on some metric."""
    shipped = comparisons.about["shipped"].astype("boolean")
    return shipped.fillna(pd.Series((comparisons.z > Z95).any(axis=1))).to_numpy(bool)


def evidence_of(
    comparisons: Comparisons,
    units: Floats,
    together: Floats,
    covariates: Covariates,
    options: Options,
    own: Sequence[str] = (),
) -> Evidence:
    """The first coefficient of the log scale is its level. `own` has the metrics that the block speaks for."""
    primary = own.index(PRIMARY) if PRIMARY in own else None
    primaries = float(np.isfinite(comparisons.effect[:, primary]).mean()) if primary else 0.0
    for_scale, for_centre = map(single_precision, covariates.design(comparisons))
    given = options.noise.reindex(index=comparisons.metrics, columns=comparisons.metrics).to_numpy(float)
    measured = np.array([np.arctanh(np.nan_to_num(given).clip(-0.999, 0.999)), ~np.isnan(given) / _MEASURED_TO**2])
    tests, together = tests_of(comparisons, units, covariates), single_precision(together)
    return Evidence(
        tests=tests,
        real=1.0 - comparisons.about["aa"].to_numpy(),
        for_scale=np.vstack([np.full(len(comparisons), OVERALL_SD), for_scale]),
        for_centre=for_centre,
        measured=single_precision(measured),
        doubted=np.isin(comparisons.metrics, options.doubted).astype(float),
        areas=len(covariates.areas) + 1,
        columns=columns_for(
            together, len(for_centre), len(covariates.areas), other=options.other_prior, primaries=primaries
        ),
        links=links_for(len(units), other=options.other_prior, primary=primary),
        surprising=surprises.chances(tests),
    )


def _as_stored(at: Point) -> Point:
    """With the scale's level in the columns, and a square `root`."""
    level = np.exp(OVERALL_SD * at.slopes[0])
    root = level * np.linalg.qr(at.root.T, mode="r").T
    shifts, levers, tilts = (level * each for each in (at.shifts, at.levers, at.tilts))
    return at._replace(root=root, shifts=shifts, slopes=at.slopes[1:], levers=levers, tilts=tilts)

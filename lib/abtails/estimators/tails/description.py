"""The tail fits of a history, by metric and by area, with the verdict on the first and the checks behind it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Estimate, Floats, Table
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.tails import fit as tails
from abtails.estimators.tails import marginal
from abtails.estimators.tails.fit import ALPHA_RANGE, TailFit
from abtails.estimators.tails.prior import Observations, Prior, design_effect

MOST_METRICS = 10
"""How many of a history's metrics are fitted by area, starting with the goal and its proxies."""

TailsVerdict = Literal[
    "fat", "fat_losses", "thin", "cannot_tell", "uncertain_errors", "no_signal", "too_few", "failed", "withheld"
]


@dataclass(frozen=True)
class Envelope:
    """A statistic of the data at several points, beside its 95% band, median and mean under the fitted model."""

    at: Floats
    observed: Floats
    lower: Floats
    median: Floats
    upper: Floats
    mean: Floats


@dataclass(frozen=True)
class Checks:
    """How well a tail fit describes its data.

    Attributes:
        quantiles, survival: The z-scores' quantiles, and the share above each size, against the fit.
        normal_survival: The second of those against the best normal distribution.
    """

    quantiles: Envelope
    survival: Envelope
    normal_survival: Envelope


def check(data: Observations, prior: Prior, rng: np.random.Generator) -> Checks:
    normal, _ = tails.fit_normal(data)
    return Checks(*envelopes(data, prior, rng), normal_survival=envelopes(data, normal, rng)[1])


def envelopes(data: Observations, prior: Prior, rng: np.random.Generator) -> tuple[Envelope, Envelope]:
    """The weighted quantiles of z = effect / se, and the weighted share of |z| above each threshold."""
    n, z = len(data), data.effect / data.se
    outer = np.unique(np.round(np.geomspace(1, n / 2, 40))) - 0.5
    levels = np.concatenate([outer / n, 1 - outer[::-1] / n])
    thresholds = np.geomspace(0.5, max(np.abs(z).max(), 3.0), 50) * (1 - 1e-9)
    share = data.weight / data.weight.sum()

    def summaries(z: Floats) -> tuple[Floats, Floats]:
        order = np.argsort(z)
        quantiles = z[order][np.searchsorted(np.cumsum(share[order]), levels).clip(max=n - 1)]
        passed = np.bincount(np.searchsorted(thresholds, np.abs(z)), share, thresholds.size + 1)
        return quantiles, np.cumsum(passed[::-1])[::-1][1:]

    copies = [
        summaries(prior.draw(data.se, rng) / data.se + rng.standard_normal(n))
        for _ in range(int(np.clip(2e6 / n, 40, 300)))
    ]

    def envelope(k: int, at: Floats) -> Envelope:
        simulated = np.array([copy[k] for copy in copies])
        lower, median, upper = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0)
        return Envelope(at, summaries(z)[k], lower, median, upper, simulated.mean(axis=0))

    return envelope(0, levels), envelope(1, thresholds)


@dataclass(frozen=True)
class MetricRows:
    """One metric's rows in use, as the papers' fits take them.

    Attributes:
        rows: Their standard errors are already multiplied by the factor that A/A tests measured.
        stretches: What more to multiply them by, to reach each end of that factor's interval.
        obstacle: Why the metric can have no verdict, if it cannot.
    """

    rows: pd.DataFrame
    stretches: tuple[float, ...] = ()
    obstacle: Withheld | None = None

    def fit(self, data: Observations) -> TailFit:
        """The fit of some or all of these rows, with only the verdict that the audit allows."""
        return tails.fit(data).withheld() if self.obstacle else tails.fit_across(data, self.stretches)


@dataclass(frozen=True, repr=False)
class Tails(Displayed):
    """How true effects are distributed.

    Attributes:
        lead: The metric that the verdict and the checks are about: the goal, or else the first.
        verdict: Its fit's verdict, or the status that prevents one. `fat_losses` is `fat` where only the losses
            show it; `uncertain_errors` is a verdict that fails somewhere in the range of errors that A/A tests
            allow; `withheld` is for a metric in `obstacles`.
        experiments: How many have a result on the lead metric.
        fits: Each metric's fit, and `unweighted` the same without the audit's weights, if it gave any.
        error_factor: What the lead metric's standard errors were multiplied by, if A/A tests measured that.
        rests_on_one: Whether the lead metric's verdict goes with the one experiment that does most to lower α.
        unchecked: The five most extreme unaudited results on it, if one is among the ten most extreme of all.
    """

    lead: str
    verdict: TailsVerdict
    experiments: int
    fits: dict[str, TailFit]
    unweighted: dict[str, TailFit]
    obstacles: dict[str, Withheld]
    error_factor: Estimate | None
    rests_on_one: bool
    unchecked: Table

    @property
    def fit(self) -> TailFit:
        return self.fits[self.lead]

    @property
    def standing(self) -> dict[str, TailFit]:
        """The fits that found a distribution, for metrics with no obstacle."""
        return {metric: fit for metric, fit in self.fits.items() if fit.prior and metric not in self.obstacles}


def describe_tails(metrics: Mapping[str, MetricRows], error_factor: Estimate | None) -> Tails:
    """Fit each metric, and check the first."""
    data = {metric: Observations.from_rows(each.rows) for metric, each in metrics.items()}
    fits = {metric: each.fit(data[metric]) for metric, each in metrics.items()}
    unweighted = {}
    if any((each.rows["weight"] < 1).any() for each in metrics.values()):
        for metric, each in metrics.items():
            alike = each.rows["weight"].nunique() <= 1
            unweighted[metric] = (
                fits[metric] if alike else each.fit(Observations.from_rows(each.rows.drop(columns="weight")))
            )
    lead, first = next(iter(metrics.items()))
    fit = fits[lead]
    tells = not first.obstacle and fit.status not in ("no_signal", "too_few")
    return Tails(
        lead=lead,
        verdict=_verdict(first, data[lead], fit),
        experiments=data[lead].experiments,
        fits=fits,
        unweighted=unweighted,
        obstacles={metric: each.obstacle for metric, each in metrics.items() if each.obstacle},
        error_factor=error_factor,
        rests_on_one=_rests_on_one(first, data[lead], fit),
        unchecked=_unchecked(first.rows if tells else first.rows[:0]),
    )


def _verdict(metric: MetricRows, data: Observations, fit: TailFit) -> TailsVerdict:
    if metric.obstacle:
        return "withheld"
    if fit.status != "ok" and fit.status != "normal_tails":
        return fit.status
    if fit.verdict == "cannot_tell" and metric.stretches and tails.fit(data).verdict != "cannot_tell":
        return "uncertain_errors"
    return "fat_losses" if fit.verdict == "fat" and _only_losses_are_fat(data, fit.location) else fit.verdict


def _rests_on_one(metric: MetricRows, data: Observations, fit: TailFit) -> bool:
    if fit.verdict == "cannot_tell" or fit.status != "ok" or fit.prior is None:
        return False
    pull = np.bincount(data.cluster, tails.influence_on_alpha(data, fit.prior))
    return metric.fit(data[data.cluster != pull.argmin()]).verdict != fit.verdict


def _only_losses_are_fat(data: Observations, centre: float) -> bool:
    """Each side of the centre is mirrored in it, and fitted as a whole distribution."""

    def side(chosen: Observations) -> TailFit:
        twice = chosen[np.tile(np.arange(len(chosen)), 2)]
        return tails.fit(replace(twice, effect=np.concatenate([chosen.effect, 2 * centre - chosen.effect])))

    gains = side(data[data.effect > centre])
    if gains.status in ("too_few", "failed") or gains.alpha < tails.FAT_BELOW:
        return False
    return side(data[data.effect < centre]).verdict == "fat"


def _unchecked(rows: pd.DataFrame) -> pd.DataFrame:
    size = (rows["effect"] / rows["se"]).abs()
    unaudited = size[rows["valid_prob"].isna()].nlargest(5)
    among_the_ten = unaudited.max() >= size.nlargest(10).min()
    top = rows.loc[unaudited.index if among_the_ten else []]
    columns = ["experiment", "variant", "effect", "control_share"]
    return top[columns].assign(z=top["effect"] / top["se"]).reset_index(drop=True)


@dataclass(frozen=True, repr=False)
class AreaFits(Displayed):
    """One metric's fit in each area, largest first, and the likelihood-ratio test that all share one distribution.

    The test covers the `compared` areas that are large enough to fit. `p_value` is NaN without two of them, and
    for a metric that can have no verdict.
    """

    fits: dict[str, TailFit]
    compared: int
    p_value: float

    @property
    def verdict(self) -> Literal["differ", "alike", "too_few"]:
        if math.isnan(self.p_value):
            return "too_few"
        return "differ" if self.p_value < 0.05 else "alike"


def fit_areas(metric: MetricRows) -> AreaFits:
    """Fit one metric's rows area by area. Rows with no area are left out."""
    rows = metric.rows[metric.rows["area"] != ""]
    fits = {str(area): metric.fit(Observations.from_rows(part)) for area, part in rows.groupby("area")}
    fits = dict(sorted(fits.items(), key=lambda item: -item[1].n))
    large = [area for area, fit in fits.items() if fit.status != "too_few"]
    untested = AreaFits(fits, len(large), math.nan)
    if len(large) < 2 or metric.obstacle:
        return untested
    data = Observations.from_rows(rows[rows["area"].isin(large)])
    pooled = tails.fit(data, interval=False)
    scores = ((data.effect - pooled.location) / data.se**2)[:, None]
    if pooled.prior is not None:
        finite = min(pooled.prior.alpha, ALPHA_RANGE[1])
        prior = Prior(pooled.location, pooled.scale, finite)
        scores = marginal.derivatives(data.effect, data.se, prior, data.weight).scores
    inflation = data.weight_inflation * design_effect(scores * data.weight[:, None], data.cluster)
    statistic = 2 * (sum(fits[area].loglik for area in large) - pooled.loglik) / inflation
    return replace(untested, p_value=float(special.chdtrc(3 * (len(large) - 1), max(statistic, 0.0))))

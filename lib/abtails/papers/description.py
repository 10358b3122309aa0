"""The tail fit of every metric, with the verdict on the first and the checks behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from abtails.arrays import Estimate
from abtails.form import Table
from abtails.papers import tail_checks, tails
from abtails.papers.estimates import Observations
from abtails.papers.tail_checks import Checks
from abtails.papers.tails import TailFit
from abtails.withheld import Withheld

TailsVerdict = Literal[
    "fat", "fat_losses", "thin", "cannot_tell", "uncertain_errors", "no_signal", "too_few", "failed", "withheld"
]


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


@dataclass(frozen=True)
class Tails:
    """How true effects are distributed.

    Attributes:
        lead: The metric that the verdict and the checks are about: the goal, or else the first.
        verdict: Its fit's verdict, or the status that prevents one. `fat_losses` is `fat` where only the losses
            show it; `uncertain_errors` is a verdict that fails somewhere in the range of errors that A/A tests
            allow; `withheld` is for a metric in `obstacles`.
        experiments: How many have a result on the lead metric.
        fits: Each metric's fit, and `unweighted` the same without the audit's weights, if it gave any.
        error_factor: What the lead metric's standard errors were multiplied by, if A/A tests measured that.
        checks: How well the lead metric's fit describes it, where there is a fit to check.
        unchecked: The five most extreme unaudited results on it, if one is among the ten most extreme of all.
    """

    lead: str
    verdict: TailsVerdict
    experiments: int
    fits: dict[str, TailFit]
    unweighted: dict[str, TailFit]
    obstacles: dict[str, Withheld]
    error_factor: Estimate | None
    checks: Checks | None
    unchecked: Table

    @property
    def fit(self) -> TailFit:
        return self.fits[self.lead]

    @property
    def standing(self) -> dict[str, TailFit]:
        """The fits that found a distribution, for metrics with no obstacle."""
        return {metric: fit for metric, fit in self.fits.items() if fit.prior and metric not in self.obstacles}

    @property
    def rests_on_one(self) -> bool:
        """Whether the lead metric has a verdict that goes with one experiment."""
        return self.fit.verdict != "cannot_tell" and self.checks is not None and self.checks.changes_without == 1

    def metrics_that_are(self, verdict: tails.Verdict) -> list[str]:
        return [metric for metric, fit in self.fits.items() if fit.verdict == verdict]


def describe_tails(metrics: Mapping[str, MetricRows], error_factor: Estimate | None, rng: np.random.Generator) -> Tails:
    """Fit each metric, and check the first."""
    data = {metric: Observations.from_rows(each.rows) for metric, each in metrics.items()}
    fits = {metric: each.fit(data[metric]) for metric, each in metrics.items()}
    unweighted = {}
    if any((each.rows["weight"] < 1).any() for each in metrics.values()):
        for metric, each in metrics.items():
            alike = each.rows["weight"].nunique() <= 1
            unweighted[metric] = fits[metric] if alike else each.fit(_without_weights(each.rows))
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
        checks=tail_checks.check(data[lead], fit, first.fit, rng) if tells else None,
        unchecked=_unchecked(first.rows if tells else first.rows[:0]),
    )


def _without_weights(rows: pd.DataFrame) -> Observations:
    return Observations.from_rows(rows.drop(columns="weight"))


def _verdict(metric: MetricRows, data: Observations, fit: TailFit) -> TailsVerdict:
    if metric.obstacle:
        return "withheld"
    if fit.status != "ok" and fit.status != "normal_tails":
        return fit.status
    if fit.verdict == "cannot_tell" and metric.stretches and tails.fit(data).verdict != "cannot_tell":
        return "uncertain_errors"
    return "fat_losses" if fit.verdict == "fat" and _only_losses_are_fat(data, fit.location) else fit.verdict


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
    top = rows.loc[unaudited.index if unaudited.max() >= size.nlargest(10).min() else []]
    columns = ["experiment", "variant", "effect", "control_share"]
    return top[columns].assign(z=top["effect"] / top["se"]).reset_index(drop=True)

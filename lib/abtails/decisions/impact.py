"""What launches claimed, what they delivered, and whether a holdback agrees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Estimate, Flags, Floats
from abtails.audit.validity import KEY
from abtails.decisions.launches import Counted, Launches
from abtails.form import Table
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel, Posterior

Moments = tuple[Floats, Floats]
"""Posterior means and variances, with a row for each draw of the parameters and a column a comparison."""

TOO_MUCH_TO_ADD = 500.0
"""Launches on one product never add up to this many percent. Those on separate items, such as headlines, soon do."""
_LISTED = 8


@dataclass(frozen=True)
class Total:
    """What some launches claimed and what they delivered, on one metric. Effects add up, and do not compound.

    Attributes:
        measured: How many of the launches have a result on it. Only those make a claim.
        claimed: The sum of those results.
        delivered: The sum of all the launches' true effects.
    """

    launches: int
    measured: int
    claimed: float
    delivered: Estimate

    @property
    def each(self) -> "Total":
        """The same for the average launch."""
        delivered = self.delivered.times(1 / max(self.launches, 1))
        return replace(self, claimed=self.claimed / max(self.measured, 1), delivered=delivered)


@dataclass(frozen=True)
class LaunchEffects:
    """Some launches' results on one metric, and the posterior of their true effects.

    Attributes:
        effect: Their results, NaN where not measured.
        mean: Their posterior means, whose sum is a total's.
        moments: The model's `Moments`, then those under any other account that the history cannot rule out.
    """

    effect: Floats
    mean: Floats
    moments: Sequence[Moments]

    def total(self, where: Flags) -> Total:
        """The total of the launches in `where`. Its interval spans what any of the accounts allows."""
        effect, centre = self.effect[where], float(self.mean[where].sum())
        claimed = float(np.nansum(effect))
        ends = [centre]
        for means, variances in self.moments:
            ends += _interval(means @ where, np.sqrt(variances @ where))
        return Total(effect.size, int(np.isfinite(effect).sum()), claimed, Estimate(centre, min(ends), max(ends)))


def _interval(mean: Floats, sd: Floats) -> list[float]:
    """The central 95% of an equal mixture of normals."""
    if not sd.any():
        return [float(mean.mean())]
    grid = np.linspace((mean - 3 * sd).min(), (mean + 3 * sd).max(), 400)
    below = special.ndtr((grid[:, None] - mean) / np.maximum(sd, 1e-9 * sd.max())).mean(axis=1)
    return [float(end) for end in np.interp([0.025, 0.975], below, grid)]


@dataclass(frozen=True)
class Breakdown:
    """One metric's total, and its totals by the year in which launches were tested and by area."""

    total: Total
    by_year: dict[str, Total]
    by_area: dict[str, Total]


@dataclass(frozen=True)
class Impact(Counted):
    """What launches delivered, and how they were `Counted`. Unless said otherwise, a total is on the goal.

    Attributes:
        verdict: `gain` or `loss` if the total is clearly one, `unclear` if not, and `none` with no launch.
        clear_gain: Whether the verdict is `gain`.
        overclaimed: Whether the launches that have a result on the goal clearly delivered less than they claimed.
        additive: Whether effects add up. If not, only the total for the average launch means something.
        total: Of all the launches. An unconfirmed outlier counts as no effect, but the interval allows that it is real.
        confirmed: The total without such outliers, as all the breakdowns are, and `if_real` the total with them.
        inferred: The launches that are not on record, and are counted for their results.
        by_period: By quarter for a history of up to three years, and otherwise by year.
        metrics: Every metric's totals, the goal's first. Another metric's cover the launches that measured it.
        measured: The launches that have a result on the goal.
        unexplained: The launches that no exported result accounts for. Every interval that holds them also spans
            their having been chosen on luck, for a reason that misleads.
        spans_stopping: Whether intervals span the fits with and without test size, since durations are not known.
        expected_harmful: The expected number of launches that harmed the goal, with half of those too small to tell.
        largest, riskiest: The launches with the largest likely effects, and those that probably did harm.
        dominant: The experiment whose launch outweighs all the others together, if there is one.
    """

    verdict: Literal["gain", "loss", "unclear", "none"]
    clear_gain: bool
    overclaimed: bool
    additive: bool
    total: Total
    confirmed: Total
    if_real: Total
    inferred: Total
    by_period: dict[str, Total]
    by_year: dict[str, Total]
    by_area: dict[str, Total]
    metrics: dict[str, Breakdown]
    measured: Total
    unexplained: Total
    spans_stopping: bool
    expected_harmful: float
    largest: Table
    riskiest: Table
    dominant: str | None


class Delivery:
    """The launches' true effects on every metric, ready to be added up in any grouping.

    `rival` is the model fitted without test size, where early stopping cannot be ruled out.
    """

    def __init__(
        self,
        model: EffectModel,
        rival: EffectModel | None,
        comparisons: Comparisons,
        posterior: Posterior,
        launches: Launches,
    ) -> None:
        at = launches.launched
        self.launches, self.about, self.spans_stopping = launches, comparisons[at].about, rival is not None
        self._confirmed = ~comparisons.unconfirmed[at]
        self._posterior, self._own = posterior, comparisons[at].on(model.metrics)
        pooled = model.pooled(comparisons).on(model.metrics)
        self._goal = model.metrics[0]
        # A launch is judged with its siblings.
        beside = np.isin(comparisons.experiment, comparisons.experiment[at])
        moments = [_moments_of(each, pooled[beside], at[beside]) for each in (model, rival) if each]
        self._prob_harm = model.mixtures(pooled[beside], [self._goal])[self._goal].below(0.0)[at[beside]]
        if launches.unexplained.any():
            moments.append(_if_chosen_on_luck(model, pooled, launches, beside))
        self._effects = {}
        for j, metric in enumerate(model.metrics):
            own = [each[metric] for each in moments if metric in each]
            self._effects[metric] = LaunchEffects(self._own.effect[:, j], posterior.mean[at, j], own)

    def total(self, metric: str, where: pd.Series | np.ndarray | bool = True) -> Total:
        """With each unconfirmed outlier as no effect, and an interval that spans its being real too."""
        confirmed, if_real = self._sum(metric, where & self._confirmed), self._sum(metric, where)
        ends = [end for each in (confirmed, if_real) for end in (each.delivered.lower, each.delivered.upper)]
        delivered = Estimate(confirmed.delivered.mean, min(ends), max(ends))
        return replace(if_real, claimed=confirmed.claimed, delivered=delivered)

    def by(self, metric: str, labels: pd.Series) -> dict[str, Total]:
        """A total for each label, in order. Launches with an empty label are left out, and so are outliers."""
        named = sorted(set(labels[self._confirmed]) - {""})
        return {label: self._sum(metric, (labels == label) & self._confirmed) for label in named}

    def _sum(self, metric: str, where: pd.Series | np.ndarray | bool) -> Total:
        effects = self._effects[metric]
        return effects.total(np.asarray(where) & (np.isfinite(effects.effect) | (metric == self._goal)))

    def impact(self, *, additive: bool) -> Impact:
        goal, date, launches = self._goal, self.about["date"], self.launches
        years = _periods(date, "Y")
        long = date.max() - date.min() > pd.Timedelta(days=3 * 365)
        metrics = {
            m: Breakdown(self.total(m), self.by(m, years), self.by(m, self.about["area"])) for m in self._effects
        }
        total = metrics[goal].total
        measured = self._sum(goal, np.isfinite(self._own.effect[:, 0]) & self._confirmed)
        each = self._each()[self._confirmed]
        sizes = each["posterior_mean"].abs()
        dominated = len(each) > 2 and sizes.max() > sizes.sum() / 2
        return Impact(
            **{field.name: getattr(launches, field.name) for field in fields(Counted)},
            verdict=("unclear", "gain", "loss")[total.delivered.sign] if total.launches else "none",
            clear_gain=total.delivered.sign > 0,
            overclaimed=measured.claimed > max(measured.delivered.upper, 0),
            additive=additive,
            total=total,
            confirmed=self._sum(goal, self._confirmed),
            if_real=self._sum(goal, True),
            inferred=self.total(goal, launches.inferred[launches.launched]),
            by_period=metrics[goal].by_year if long else self.by(goal, _periods(date, "Q")),
            by_year=metrics[goal].by_year,
            by_area=metrics[goal].by_area,
            metrics=metrics,
            measured=measured,
            unexplained=self.total(goal, launches.unexplained[launches.launched]),
            spans_stopping=self.spans_stopping,
            expected_harmful=float((1 + each["prob_harm"] - each["prob_positive"]).sum() / 2),
            largest=each[each["posterior_mean"] > 0].nlargest(_LISTED, "posterior_mean"),
            riskiest=each[each["prob_harm"] > 0.5].nlargest(_LISTED, "prob_harm"),
            dominant=each["experiment"].iloc[int(sizes.argmax())] if dominated else None,
        )

    def _each(self) -> pd.DataFrame:
        found, at = self._posterior, self.launches.launched
        return self.about[[*KEY, "control_share"]].assign(
            effect=self._own.effect[:, 0],
            se=self._own.se[:, 0],
            posterior_mean=found.mean[at, 0],
            lower=found.lower[at, 0],
            upper=found.upper[at, 0],
            prob_positive=found.prob_positive[at, 0],
            prob_harm=self._prob_harm,
        )


def _moments_of(model: EffectModel, comparisons: Comparisons, chosen: Flags) -> dict[str, Moments]:
    found = model.moments(comparisons, model.metrics)
    return {metric: (means[:, chosen], variances[:, chosen]) for metric, (means, variances) in found.items()}


def _if_chosen_on_luck(
    model: EffectModel, comparisons: Comparisons, launches: Launches, beside: Flags
) -> dict[str, Moments]:
    """The launches' `Moments` if the unexplained ones were chosen on something unseen that shares the goal's noise.

    That reason may be as wrong as it seems right: their true effects then trail their peers' by as much as their
    results lead. But no choice of a share of the peers can be luckier than taking the luckiest.
    """
    odd, z = launches.unexplained, pd.Series(comparisons.z[:, 0])
    lead = np.nan_to_num(z[odd].mean() - z[launches.peers].mean())
    share = odd.sum() / launches.peers.sum()
    luckiest = np.exp(-(special.ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi) / share
    noise = model.noise(model.metrics)
    luck = np.clip(2 * lead, -luckiest, luckiest) * np.outer(odd, noise[0] / noise[0, 0])
    without_luck = replace(comparisons, effect=comparisons.effect - luck * comparisons.se)
    return _moments_of(model, without_luck[beside], launches.launched[beside])


def adds_up(likely_effects: Floats, *, percent: bool) -> bool:
    """Whether launches with these effects can all be on one product."""
    return not (percent and likely_effects.sum() > TOO_MUCH_TO_ADD)


def _periods(date: pd.Series, length: str) -> pd.Series:
    labels: pd.Series = date.dt.to_period(length).astype(str)
    return labels.where(date.notna(), "")


@dataclass(frozen=True)
class HoldbackCheck:
    """One holdback on one metric, beside the launches that were tested between its dates.

    Attributes:
        verdict: `agrees` unless it clearly measured `more` or `less` than the modelled total.
        rules_out_claim: Whether it clearly measured less than the launches claimed.
    """

    experiment: str
    metric: str
    first: date
    last: date
    measured: Estimate
    modelled: Total
    verdict: Literal["agrees", "more", "less"]
    rules_out_claim: bool


def check_holdbacks(
    table: pd.DataFrame,
    spans: Mapping[str, tuple[date, date]],
    delivery: Delivery,
    factors: Mapping[str, float],
) -> list[HoldbackCheck]:
    """`factors` has each modelled metric, the goal first, with the factor by which its errors are too small."""
    rows, checks = table[(table["excluded_by"] == "holdback") & table["experiment"].isin(spans)], []
    day = delivery.about["date"].dt.normalize()
    for metric, factor in factors.items():
        own = rows[rows["metric"] == metric].sort_values("se").drop_duplicates("experiment").sort_values("experiment")
        for experiment, effect, se in own[["experiment", "effect", "se"]].to_numpy():
            first, last = spans[experiment]
            total = delivery.total(metric, day.between(pd.Timestamp(first), pd.Timestamp(last)))
            measured = Estimate.from_error(effect, se * factor)
            verdict, rules_out_claim = _compare(measured, total.delivered), total.claimed > max(measured.upper, 0)
            checks.append(HoldbackCheck(experiment, metric, first, last, measured, total, verdict, rules_out_claim))
    return checks


def _compare(measured: Estimate, modelled: Estimate) -> Literal["agrees", "more", "less"]:
    """The modelled interval may be lopsided, so the side that faces the measurement counts."""
    more = measured.mean > modelled.mean
    facing = modelled.upper if more else 2 * modelled.mean - modelled.lower
    if not measured.differs_from(replace(modelled, upper=facing)):
        return "agrees"
    return "more" if more else "less"

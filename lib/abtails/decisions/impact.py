"""What launches claimed, and what they delivered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Estimate, Flags, Floats, cluster_sums
from abtails.audit.validity import KEY
from abtails.decisions.folds import in_first_experiment
from abtails.decisions.holdbacks import Holdback, HoldbackCheck
from abtails.decisions.launches import Counted, Launches
from abtails.decisions.totals import LaunchEffects, Measured, Moments, Tally, Total, central
from abtails.form import Table
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel, Posterior
from abtails.model.lasting import Lasting
from abtails.parameters.model import GoalValue

TOO_MUCH_TO_ADD = 500.0
"""Launches on one product never add up to this many percent. Those on separate items, such as headlines, soon do."""
_LISTED = 8
_UNLIKE_POOLED = 1.1


@dataclass(frozen=True)
class Money:
    """What the launches claimed and delivered in a year, at the goal's stated worth."""

    currency: str
    claimed: float
    delivered: Estimate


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
        additive: Whether effects add up, and their reach is settled. If not, only the average launch means something.
        holdback: Whether the totals rest on the model and a holdback `joined`, or on one that `leads` since the two
            clearly disagree, or on the model alone (`none`).
        total: Of all the launches. An unconfirmed outlier counts as no effect, but the interval allows that it is real.
        confirmed: The total without such outliers, as all the breakdowns are, and `if_real` the total with them.
        modelled: `confirmed` by the model alone.
        money: `total` in money, if the goal's worth is given.
        testing: What testing was worth: the model's gain over having shipped one variant of every idea, at random.
        non_inferiority: The launches that only had to do no harm.
        inferred: The launches that are not on record, and are counted for their results.
        by_period: By quarter for a history of up to three years, and otherwise by year.
        metrics: Every metric's totals, the goal's first. Another metric's cover the launches that measured it.
        measured: The launches that have a result on the goal.
        unexplained: The launches that no exported result accounts for. Every interval that holds them also spans
            their having been chosen on luck, for a reason that misleads.
        spans_stopping: Whether intervals span the fits with and without test size, since durations are not known.
        spans_heavy_users: Whether they span errors from each arm's own variance, which on the goal are clearly larger.
        expected_harmful: The expected number of launches that harmed the goal, with half of those too small to tell.
        largest, riskiest: The launches that likely did most for the company, and those that probably did harm.
        dominant: The experiment whose launch outweighs all the others together, if there is one.
    """

    verdict: Literal["gain", "loss", "unclear", "none"]
    clear_gain: bool
    overclaimed: bool
    additive: bool
    holdback: Literal["none", "joined", "leads"]
    total: Total
    confirmed: Total
    if_real: Total
    modelled: Total
    money: Money | None
    testing: Estimate | None
    non_inferiority: Total
    inferred: Total
    by_period: dict[str, Total]
    by_year: dict[str, Total]
    by_area: dict[str, Total]
    metrics: dict[str, Breakdown]
    measured: Total
    unexplained: Total
    spans_stopping: bool
    spans_heavy_users: bool
    expected_harmful: float
    largest: Table
    riskiest: Table
    dominant: str | None

    def shown(self, total: Total) -> Tally:
        """A total, or its average launch where effects do not add up."""
        return total if self.additive else total.each


class Delivery:
    """The launches' true effects on every metric, ready to be added up in any grouping.

    Args:
        rival: The model fitted without test size, where early stopping cannot be ruled out.
        reach: Every comparison's on each metric; NaN if it is unsettled.
        unpooled: The factor on each error if its arms keep their own variances, by comparison and metric.
        additive: Whether effects add up, so that a holdback measures their sum.

    Attributes:
        checks: Each of the holdbacks beside the model alone. Every other total rests on both.
    """

    def __init__(
        self,
        model: EffectModel,
        rival: EffectModel | None,
        comparisons: Comparisons,
        posterior: Posterior,
        launches: Launches,
        reach: Mapping[str, Floats],
        holdbacks: Sequence[Holdback],
        unpooled: Floats,
        *,
        additive: bool,
    ) -> None:
        at = launches.launched
        self._model, self._comparisons, self._posterior, self._launches = model, comparisons, posterior, launches
        self._additive, self._spans_stopping = additive, rival is not None
        self._own, self._goal = comparisons[at].on(model.metrics), model.metrics[0]
        self._confirmed = ~self._own.unconfirmed
        pooled = model.pooled(comparisons).on(model.metrics)
        # A launch is judged with its siblings.
        beside = np.isin(comparisons.experiment, comparisons.experiment[at])
        own_looks = replace(model, by_own_looks=True) if isinstance(model, Lasting) else None
        moments = [_moments_of(each, pooled[beside], at[beside]) for each in (model, rival, own_looks) if each]
        self._prob_harm = model.mixtures(pooled[beside], [self._goal])[self._goal].below(0.0)[at[beside]]
        if launches.unexplained.any():
            moments.append(_if_chosen_on_luck(model, pooled, launches, beside))
        self._heavy = (unpooled[at] > _UNLIKE_POOLED).any(axis=0)
        if self._heavy.any():
            # A few heavy spenders in a small arm look like a win, but they show in that arm's own variance.
            moments.append(_moments_of(model, replace(pooled, se=pooled.se * unpooled)[beside], at[beside]))
        self._alone = {}
        for j, metric in enumerate(model.metrics):
            own = [each[metric] for each in moments if metric in each]
            self._alone[metric] = LaunchEffects(self._own.effect[:, j], posterior.mean[at, j], own, reach[metric][at])

        self._effects, self.checks = dict(self._alone), [self._check(holdback) for holdback in holdbacks]
        for check in self.checks:
            inside, effects = check.holds(self._own.about["date"]), self._effects[check.metric]
            # What a holdback measures of an unconfirmed outlier must not be credited to the other launches.
            if additive and check.verdict != "unmatched" and self._confirmed[inside].all():
                measured = Measured(inside, check.of_the_valued, leads=check.verdict != "agrees")
                self._effects[check.metric] = replace(effects, holdbacks=[*effects.holdbacks, measured])

    def _check(self, holdback: Holdback) -> HoldbackCheck:
        dates, left_out = self._own.about["date"], self._launches.left_out["date"]
        inside, alone = holdback.holds(dates), self._alone[holdback.metric]
        unvalued = dates.isna().sum() + left_out.isna().sum() + holdback.holds(left_out).sum()
        means, variances = alone.moments[0]
        squares = (means**2 + variances).mean(axis=0) @ (alone.reach * (inside & self._confirmed)) ** 2
        return HoldbackCheck.of(holdback, self._either_way(alone, inside), int(unvalued), float(squares))

    def impact(self, value: GoalValue | None, valued: Flags) -> Impact:
        """`value` turns percent lifts into money. What testing was worth is taken from the `valued` comparisons."""
        goal, about, launches, additive = self._goal, self._own.about, self._launches, self._additive
        effects, years = self._effects[goal], _periods(about["date"], "Y")
        long = about["date"].max() - about["date"].min() > pd.Timedelta(days=3 * 365)
        metrics = {m: Breakdown(self._total(m), self._by(m, years), self._by(m, about["area"])) for m in self._effects}
        total = metrics[goal].total
        sign = (total if additive else total.each).delivered.sign
        measured = effects.total(np.isfinite(effects.effect) & self._confirmed)
        leads = [each.leads for each in effects.holdbacks]
        money = None
        if value and additive:
            percent = value.per_year / 100
            money = Money(value.currency, total.claimed * percent, total.delivered.times(percent))
        each = self._each()[self._confirmed]
        gains = each["posterior_mean"] * each["reach"].fillna(1.0)
        dominated = len(each) > 2 and gains.abs().max() > gains.abs().sum() / 2
        return Impact(
            **{field.name: getattr(launches, field.name) for field in fields(Counted)},
            verdict=("unclear", "gain", "loss")[sign] if total.launches else "none",
            clear_gain=sign > 0,
            overclaimed=measured.each.claimed > max(measured.each.delivered.upper, 0),
            additive=additive,
            holdback="leads" if any(leads) else "joined" if leads else "none",
            total=total,
            confirmed=effects.total(self._confirmed),
            if_real=effects.total(np.ones_like(self._confirmed)),
            modelled=self._alone[goal].total(self._confirmed),
            money=money,
            testing=self._over_everything(valued) if additive else None,
            non_inferiority=self._total(goal, self._own.non_inferiority),
            inferred=self._total(goal, launches.inferred[launches.launched]),
            by_period=metrics[goal].by_year if long else self._by(goal, _periods(about["date"], "Q")),
            by_year=metrics[goal].by_year,
            by_area=metrics[goal].by_area,
            metrics=metrics,
            measured=measured,
            unexplained=self._total(goal, launches.unexplained[launches.launched]),
            spans_stopping=self._spans_stopping,
            spans_heavy_users=bool(self._heavy[0]),
            expected_harmful=float((1 + each["prob_harm"] - each["prob_positive"]).sum() / 2),
            largest=each.loc[gains[gains > 0].nlargest(_LISTED).index],
            riskiest=each[each["prob_harm"] > 0.5].nlargest(_LISTED, "prob_harm"),
            dominant=each["experiment"].iloc[int(gains.abs().argmax())] if dominated else None,
        )

    def _total(self, metric: str, where: Flags | bool = True) -> Total:
        return self._either_way(self._effects[metric], where & self._counted(metric))

    def _by(self, metric: str, labels: pd.Series) -> dict[str, Total]:
        """A total for each label, in order. Launches with an empty label are left out, and so are outliers."""
        effects, counted = self._effects[metric], self._counted(metric) & self._confirmed
        named = sorted(set(labels[self._confirmed]) - {""})
        return {label: effects.total((labels == label).to_numpy() & counted) for label in named}

    def _counted(self, metric: str) -> Flags:
        return np.isfinite(self._effects[metric].effect) | (metric == self._goal)

    def _either_way(self, effects: LaunchEffects, where: Flags) -> Total:
        """With each unconfirmed outlier as no effect, and an interval that spans its being real too."""
        confirmed = effects.total(where & self._confirmed)
        if self._confirmed.all():
            return confirmed
        if_real = effects.total(where)
        share = confirmed.launches / max(if_real.launches, 1)
        claimed = confirmed.each.claimed * confirmed.measured / max(if_real.measured, 1)
        each = confirmed.each.delivered.times(share).spanning(if_real.each.delivered)
        delivered = confirmed.delivered.spanning(if_real.delivered)
        counts = if_real.launches, if_real.measured
        return Total(*counts, confirmed.claimed, delivered, Tally(*counts, claimed, each))

    def _over_everything(self, valued: Flags) -> Estimate:
        """Each other account of the launches moves the interval as far as it moves their total."""
        comparisons, alone = self._comparisons[valued], self._alone[self._goal]
        first = in_first_experiment(comparisons)
        at_random = first / np.bincount(comparisons.experiment, first).clip(1)[comparisons.experiment]
        scale = self._comparisons.settled.sum() / valued.sum()
        weights = scale * comparisons.reach * (self._launches.launched[valued] - at_random)
        means, variances = self._model.moments(comparisons, [self._goal])[self._goal]
        by_idea = cluster_sums(weights * means.mean(axis=0), comparisons.idea)
        from_sampling = (1 - 1 / scale) * by_idea @ by_idea
        lower, upper = central(means @ weights, np.sqrt(variances @ weights**2 + from_sampling))
        totals = np.array([(account[0] @ (alone.reach * self._confirmed)).mean() for account in alone.moments])
        return Estimate(
            float((means @ weights).mean()), lower + totals.min() - totals[0], upper + totals.max() - totals[0]
        )

    def _each(self) -> pd.DataFrame:
        found, at = self._posterior, self._launches.launched
        return self._own.about[[*KEY, "control_share", "reach"]].assign(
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


def unpooled_errors(comparisons: Comparisons, rows: pd.DataFrame) -> Floats:
    """How many times larger each error is with each arm's own variance, if it is. Only an unequal split has that."""
    control, treated = (rows[f"{side}_variance"] for side in ("control", "treatment"))
    share = rows["treatment_n"] / (rows["control_n"] + rows["treatment_n"])
    ratio = (share * control + (1 - share) * treated) / ((1 - share) * control + share * treated)
    ratios = rows.assign(ratio=ratio).pivot(index=KEY, columns="metric", values="ratio")
    ratios = ratios.reindex(index=comparisons.index, columns=comparisons.metrics)
    return np.asarray(np.fmax(ratios.to_numpy(float), 1.0) ** 0.5)


def adds_up(likely_effects: Floats, *, percent: bool) -> bool:
    """Whether launches with these effects can all be on one product."""
    return not (percent and likely_effects.sum() > TOO_MUCH_TO_ADD)


def _periods(date: pd.Series, length: str) -> pd.Series:
    labels: pd.Series = date.dt.to_period(length).astype(str)
    return labels.where(date.notna(), "")

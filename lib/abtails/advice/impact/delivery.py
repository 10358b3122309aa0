"""What launches claimed, and what they delivered."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd

from abtails.advice.checks.folds import in_first_experiment
from abtails.advice.impact.explanations import Role
from abtails.advice.impact.holdbacks import Holdback, HoldbackCheck, Observation, observe
from abtails.advice.impact.launches import Counted, Launches
from abtails.advice.impact.totals import LaunchDraws, Moments, ScenarioName, Tally, Total
from abtails.arrays import KEY, Estimate, Flags, Floats, Table, cluster_sums
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.effects import EffectModel, Posterior
from abtails.estimators.effects.weighted import WeightedGoal
from abtails.parameters.model import GoalValue

TOO_MUCH_TO_ADD = 500.0
"""Launches on one product never add up to this many percent. Those on separate items, such as headlines, soon do."""
_LISTED, _MOSTLY_DATED = 8, 0.8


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
class Scenario:
    """One way to read the launches' results, with its share of the headline's draws and their mean and interval."""

    name: ScenarioName
    share: float
    delivered: Estimate


@dataclass(frozen=True, repr=False)
class Impact(Counted):
    """What launches delivered, and how they were `Counted`. Unless said otherwise, a total is on the goal.

    Attributes:
        verdict: `gain` or `loss` if the total is clearly one, `unclear` if not, and `none` with no launch. It is
            `may_fade` if other metrics fade and the goal has no snapshots, so that no lasting total is known.
        clear_gain: Whether the verdict is `gain`.
        overclaimed: Whether the launches that have a result on the goal clearly delivered less than they claimed.
        additive: Whether effects add up, and their reach is settled. If not, only the average launch means something.
        holdback: The weightiest `role` that any of the `checks` has in the total.
        total: Of the launches that are still live, with any unconfirmed outlier in only a share of the draws.
        outliers: That share, for each such launch's experiment.
        confirmed: The total without those launches, and `if_real` the total with them in full, by the tests alone.
        while_tested: The total during the launches' tests, if the verdict is `may_fade`. `total` then has only its
            claim, and the goal's other totals are also those during the tests.
        scenarios: The parts of the headline's draws.
        modelled: The total by the launches' own tests, with no holdback.
        money: `total` in money, if the goal's worth is given.
        testing: What testing was worth: the gain over having shipped one variant of every idea, at random.
        non_inferiority: The launches that only had to do no harm.
        inferred: The launches that are not on record, and are counted for their results.
        rolled_back: What the launches that were later taken back did while they were live. They are in no other total.
        period: The dates of the first and the last finished test, if most tests have one.
        last_year: The launches tested in the last twelve months of that period, if it is longer.
        by_period: By quarter for a history of up to three years, and otherwise by year.
        metrics: Every metric's totals, the goal's first. Those of a weighted goal's parts cover all the launches, and
            another metric's those that measured it. The pooled primary has none.
        measured: The launches that have a result on the goal.
        unexplained: The launches that no exported result accounts for.
        checks: Each holdback beside its launches' own tests, on each metric, with the goal's first.
        expected_harmful: The expected number of launches that harmed the goal, with half of those too small to tell.
        largest, riskiest: The launches that likely did most for the company, and those that probably did harm.
        dominant: The experiment whose launch outweighs all the others together, if there is one.
    """

    verdict: Literal["gain", "loss", "unclear", "may_fade", "none"]
    clear_gain: bool
    overclaimed: bool
    additive: bool
    holdback: Role
    total: Total
    outliers: dict[str, float]
    confirmed: Total = field(repr=False)
    if_real: Total = field(repr=False)
    while_tested: Total | None
    scenarios: list[Scenario]
    modelled: Total
    money: Money | None
    testing: Estimate | None
    non_inferiority: Total
    inferred: Total = field(repr=False)
    rolled_back: Total
    period: tuple[datetime.date, datetime.date] | None
    last_year: Total | None
    by_period: dict[str, Total] = field(repr=False)
    by_year: dict[str, Total]
    by_area: dict[str, Total]
    metrics: dict[str, Breakdown]
    measured: Total
    unexplained: Total = field(repr=False)
    checks: list[HoldbackCheck]
    expected_harmful: float
    largest: Table
    riskiest: Table
    dominant: str | None

    @property
    def headline(self) -> Total:
        """The total that the report leads with: `while_tested` if there is one, and otherwise `total`."""
        return self.while_tested or self.total

    def shown(self, total: Total) -> Tally:
        """A total, or its average launch where effects do not add up."""
        return total if self.additive else total.each


@dataclass(frozen=True)
class Delivery:
    """All that is known of the launches' true effects, ready to be added up.

    Attributes:
        scenarios: For each metric, as `find_scenarios` gives them.
        real: The share of the draws in which each comparison's results are real.
        reach: Every comparison's on each metric; NaN if it is unsettled.
        additive: Whether effects add up, so that a holdback measures their sum.
        may_fade: Whether other metrics fade, and the goal has no snapshots.
    """

    model: EffectModel
    comparisons: Comparisons
    posterior: Posterior
    launches: Launches
    scenarios: Mapping[str, Mapping[ScenarioName, Moments]]
    real: Floats
    reach: Mapping[str, Floats]
    holdbacks: Sequence[Holdback]
    additive: bool
    may_fade: bool

    def impact(self, value: GoalValue | None, valued: Flags, rng: np.random.Generator) -> Impact:
        """`value` turns percent lifts into money. What testing was worth is taken from the `valued` comparisons."""
        (goal, *others), launches, own, counted = self.model.metrics, self.launches, self._own, self._counted
        confirmed, all_real = counted & ~own.unconfirmed, self._draw(goal, rng)
        alone = all_real.real_in(self.real[launches.ever], rng)
        draws, checks = self._with_holdbacks(goal, alone, {}, rng)

        on_others, on_parts, parts = {}, {}, self.model.goal_parts
        for metric in (metric for metric in others if metric != PRIMARY):
            doubts = {check.experiment: check.prob_something_else for check in checks if check.metric in parts}
            on_metric = self._draw(metric, rng).real_in(self.real[launches.ever], rng)
            on_metric, more_checks = self._with_holdbacks(metric, on_metric, doubts, rng)
            checks += more_checks
            if metric in parts:
                on_parts[metric] = on_metric
            on_others[metric] = self._breakdown(
                on_metric, counted & ((metric in parts) | np.isfinite(on_metric.effect))
            )
        roles = [check.role for check in checks if check.metric in parts]
        holdback: Role = max(roles, key=get_args(Role).index, default="none")
        if weighted := self.model.weighted_goal:
            draws = _from_parts(weighted, draws, on_parts, by_holdbacks=holdback != "none")

        headline = draws.total(counted, keep_draws=True)
        shown = headline if self.additive else headline.each
        by_scenario = draws.by_scenario(np.asarray(shown.draws))
        metrics = {goal: self._breakdown(draws, counted)} | on_others

        unknown = self.may_fade and headline.launches > 0
        verdict: Literal["gain", "loss", "unclear", "may_fade", "none"] = "may_fade" if unknown else "none"
        if headline.launches and not unknown:
            verdict = ("unclear", "gain", "loss")[shown.delivered.sign]
        has_lasting_sum, money = self.additive and not unknown, None
        if value and has_lasting_sum:
            percent = value.per_year / 100
            money = Money(value.currency, headline.claimed * percent, headline.delivered.times(percent))

        date, each = own.about["date"], self._each()[confirmed]
        tested = self.comparisons.about["date"][self.comparisons.settled]
        dated = tested.notna().mean() >= _MOSTLY_DATED
        year_ago = tested.max() - pd.DateOffset(years=1)
        last_year = draws.total(counted & (date > year_ago).to_numpy()) if dated and tested.min() < year_ago else None
        long = date.max() - date.min() > pd.Timedelta(days=3 * 365)
        real = pd.Series(self.real[launches.ever], own.about["experiment"])
        measured = draws.total(confirmed & np.isfinite(draws.effect))
        gains = each["posterior_mean"] * each["reach"].fillna(1.0)
        dominated = len(each) > 2 and gains.abs().max() > gains.abs().sum() / 2
        return Impact(
            **{each.name: getattr(launches, each.name) for each in fields(Counted)},
            verdict=verdict,
            clear_gain=verdict == "gain",
            overclaimed=measured.each.claimed > max(measured.each.delivered.upper, 0),
            additive=self.additive,
            holdback=holdback,
            total=headline.with_only_its_claim() if unknown else headline,
            outliers={str(name): share for name, share in real[counted & ~confirmed].items()},
            confirmed=draws.total(confirmed),
            if_real=all_real.total(counted),
            while_tested=headline if unknown else None,
            scenarios=[
                Scenario(name, x.size / len(draws.true), Estimate.from_draws(x)) for name, x in by_scenario.items()
            ],
            modelled=alone.total(counted),
            money=money,
            testing=self._over_shipping_everything(draws, valued, rng) if has_lasting_sum else None,
            non_inferiority=draws.total(counted & own.non_inferiority),
            inferred=draws.total(counted & launches.inferred[launches.ever]),
            rolled_back=draws.total(launches.rolled_back[launches.ever]),
            period=(tested.min().date(), tested.max().date()) if dated else None,
            last_year=last_year,
            by_period=metrics[goal].by_year if long else _by(draws, counted, _periods(date, "Q")),
            by_year=metrics[goal].by_year,
            by_area=metrics[goal].by_area,
            metrics=metrics,
            measured=measured,
            unexplained=draws.total(counted & launches.unexplained[launches.ever]),
            checks=checks,
            expected_harmful=float((1 + each["prob_harm"] - each["prob_positive"]).sum() / 2),
            largest=each.loc[gains[gains > 0].nlargest(_LISTED).index],
            riskiest=each[each["prob_harm"] > 0.5].nlargest(_LISTED, "prob_harm"),
            dominant=each["experiment"].iloc[int(gains.abs().argmax())] if dominated else None,
        )

    @cached_property
    def _own(self) -> Comparisons:
        return self.comparisons[self.launches.ever].on(self.model.metrics)

    @cached_property
    def _counted(self) -> Flags:
        return self.launches.launched[self.launches.ever]

    def _draw(self, metric: str, rng: np.random.Generator) -> LaunchDraws:
        at, j = self.launches.ever, self.model.metrics.index(metric)
        effect, mean = self._own.effect[:, j], self.posterior.mean[at, j]
        return LaunchDraws.of(effect, self.reach[metric][at], mean, self.scenarios[metric], rng)

    def _with_holdbacks(
        self, metric: str, alone: LaunchDraws, doubts: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[LaunchDraws, list[HoldbackCheck]]:
        """`doubts` has the chance that each holdback measures something else, where the goal has shown it."""
        own = [each for each in self.holdbacks if each.metric == metric]
        seen = [Observation(each, alone, self._own.about, self.launches.left_out) for each in own]
        if not self.additive:
            return alone, [each.check({}) for each in seen]
        draws, checks = observe(alone, seen, doubts, rng)
        if self.may_fade and metric in self.model.goal_parts:
            # A holdback measures what lasted, which is no part of the total during the tests.
            return alone, [check if check.role == "question" else replace(check, role="none") for check in checks]
        return draws, checks

    def _breakdown(self, draws: LaunchDraws, counted: Flags) -> Breakdown:
        about = self._own.about
        by_year, by_area = (_by(draws, counted, labels) for labels in (_periods(about["date"], "Y"), about["area"]))
        return Breakdown(draws.total(counted), by_year, by_area)

    def _over_shipping_everything(self, draws: LaunchDraws, valued: Flags, rng: np.random.Generator) -> Estimate:
        """A scenario or a holdback moves this as far as it moves the launches' total."""
        comparisons, goal = self.comparisons[valued], self.model.metrics[0]
        first = in_first_experiment(comparisons)
        at_random = first / np.bincount(comparisons.experiment, first).clip(1)[comparisons.experiment]
        scale = self.comparisons.settled.sum() / valued.sum()
        weights = scale * comparisons.reach * (self.launches.launched[valued] - at_random)
        means, variances = self.model.moments(comparisons, [goal])[goal]
        by_idea = cluster_sums(weights * means.mean(axis=0), comparisons.idea)
        from_sampling = (1 - 1 / scale) * by_idea @ by_idea

        counts = draws.reach * (self._counted & ~self._own.unconfirmed)
        as_fitted = self.posterior.mean[self.launches.ever, 0] @ counts
        shifts = [
            np.full(each.size, each.mean() - as_fitted) for each in draws.by_scenario(draws.true @ counts).values()
        ]
        parameters = np.arange(len(draws.true)) % len(means)
        gains = rng.normal((means @ weights)[parameters], np.sqrt(variances @ weights**2 + from_sampling)[parameters])
        return Estimate.from_draws(gains + np.concatenate(shifts))

    def _each(self) -> pd.DataFrame:
        found, at = self.posterior, self.launches.ever
        return self._own.about[[*KEY, "control_share", "reach"]].assign(
            effect=self._own.effect[:, 0],
            se=self._own.se[:, 0],
            posterior_mean=found.mean[at, 0],
            lower=found.lower[at, 0],
            upper=found.upper[at, 0],
            prob_positive=found.prob_positive[at, 0],
            prob_harm=found.prob_harm[at, 0],
        )


def _from_parts(
    goal: WeightedGoal, own: LaunchDraws, parts: Mapping[str, LaunchDraws], *, by_holdbacks: bool
) -> LaunchDraws:
    """A launch claims the parts that it measured. Holdbacks check each part, so the goal then follows their draws."""
    results = np.column_stack([parts[part].effect for part in goal.parts])
    claims = np.where(np.isnan(results).all(axis=1), np.nan, goal.total(np.nan_to_num(results)))
    if not by_holdbacks:
        return replace(own, effect=claims)
    true = goal.total(np.stack([np.resize(parts[part].true, own.true.shape) for part in goal.parts], axis=-1))
    return replace(own, effect=claims, true=true)


def _by(draws: LaunchDraws, counted: Flags, labels: pd.Series) -> dict[str, Total]:
    """A total for each label but the empty one, in order."""
    return {label: draws.total(counted & (labels == label).to_numpy()) for label in sorted(set(labels[counted]) - {""})}


def adds_up(likely_effects: Floats, *, percent: bool) -> bool:
    """Whether launches with these effects can all be on one product."""
    return not (percent and likely_effects.sum() > TOO_MUCH_TO_ADD)


def _periods(date: pd.Series, length: str) -> pd.Series:
    labels: pd.Series = date.dt.to_period(length).astype(str)
    return labels.where(date.notna(), "")

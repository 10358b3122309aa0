"""The recommended rule on fresh experiments whose goal is hidden, and the backtest that checks it."""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pandas as pd

import abtails
from abtails import Analysis, Comparisons, Withheld
from abtails.advice.release.rules import pick
from abtails.advice.release.valuation import Pace
from validation.checks import Check
from validation.companies import DRAWS, FRESH, SCORED, STUDIO, Company, aligned, future
from validation.histories import repeat
from validation.impact import SWITCH
from validation.worlds import studio

_ORACLE_RISK = 0.2
_WITHHELD = {"withheld": 1.0, "loses": 1.0, "loses to safe": 1.0, "switch": 0.0}
_WITHHELD |= dict.fromkeys(["covers gain", "covers lead", "covers today"], 0.0)
_UNKNOWN_IF_WITHHELD = [
    *("pace", "house gain", "advised gain", "best gain", "gain from as many", "predicted gain", "predicted lead"),
    *("advised launches", "advised breaks", "predicted harmful", "harmful", "house breaks", "predicted today"),
    *("score launches", "score breaks", "score gain", "gain then", "house gain then"),
]


@cache
def _goal_hidden(name: str, *, next_year: bool = False) -> tuple[Comparisons, pd.DataFrame]:
    """A company's fresh experiments as they stand before the goal is in, and their true effects."""
    fresh, truth = future(name, next_year=next_year)
    early = [metric for metric in fresh.comparisons.metrics if metric != fresh.goal]
    comparisons = fresh.comparisons.knowing(early)
    return comparisons, aligned(truth, comparisons)


@cache
def oracle_gain() -> float:
    """The true gain for each fresh experiment of the studio, if its own generator is the prior.

    It ships each test's best variant, among those likely to gain whose risk on each guardrail is under 20%.
    """
    comparisons, true = _goal_hidden(STUDIO.name)
    results, about = comparisons.on(studio.METRICS), comparisons.about
    mean, risk = studio.oracle(results.effect, results.se, about["area"].to_numpy())
    likely = pd.Series(mean[:, 0])
    passes = (likely > 0) & (risk.max(axis=1) < _ORACLE_RISK)
    shipped = likely[passes].groupby(about["experiment"]).idxmax()
    return float(true.loc[shipped, studio.GOAL].sum() / about["experiment"].nunique())


def _by_score(analysis: Analysis, comparisons: Comparisons) -> np.ndarray:
    """What the composite ships, as its formula is printed."""
    score = analysis.ranking.composite
    value = score.constant + np.nan_to_num(comparisons.on(list(score.weights)).effect) @ list(score.weights.values())
    checked = ~(comparisons.on(list(score.checks)).effect <= list(score.checks.values())).any(axis=1)
    return pick(comparisons, checked & (value > 0) & ~comparisons.non_inferiority, value)


def _in_the_same_period(company: Company, analysis: Analysis, rng: np.random.Generator) -> tuple[float, float]:
    """The true gains of the model's rule and the house rule, on fresh tests of the dates that the report valued."""
    (fresh, truth), release = _goal_hidden(company.name), analysis.release
    if release.waits_for_goal:
        fresh = future(company.name)[0].comparisons
    inside = np.asarray(fresh.about["date"] >= pd.Timestamp(release.pace.first))
    scored = inside & fresh.sample(len(fresh) ** 2 * SCORED // FRESH // inside.sum(), rng)
    comparisons, rule = fresh[scored], release.model_rule
    per = release.pace.experiments / comparisons.about["experiment"].nunique()
    goal = per * truth.loc[scored, analysis.goal].to_numpy() * comparisons.reach
    best = rule.ships(comparisons, rule.posterior(analysis.model, comparisons, draws=DRAWS))
    return goal[best].sum(), goal[comparisons.about["shipped"] == 1].sum()


def measures(company: Company, analysis: Analysis, _truth: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    """Rules are compared at the whole history's pace, and stated gains are checked at the report's own.

    A rule that is withheld counts as losing to the house rule.
    """
    if isinstance(release := analysis.release, Withheld):
        unknown = dict.fromkeys(_UNKNOWN_IF_WITHHELD, math.nan)
        return {f"rule: {key}": value for key, value in (_WITHHELD | unknown).items()}
    fresh, truth = _goal_hidden(company.name, next_year=company.next_year is not None)
    scored = fresh.sample(len(fresh) * SCORED // FRESH, rng)
    comparisons, true = fresh[scored], truth[scored]
    pace = Pace.of(analysis.comparisons, additive=True).experiments
    per = pace / comparisons.about["experiment"].nunique()
    goal, house = (
        per * true[analysis.goal].to_numpy() * comparisons.reach,
        (comparisons.about["shipped"] == 1).to_numpy(),
    )
    posterior = release.rule.posterior(analysis.model, comparisons, draws=DRAWS)
    advised = release.rule.ships(comparisons, posterior)
    best = release.model_rule.ships(comparisons, posterior)
    as_many = np.flatnonzero(best)[np.argsort(-(posterior.mean * comparisons.reach)[best])[: house.sum()]]
    broken = np.any([true[metric] < -harm for metric, harm in analysis.params.guardrails.items()], axis=0)
    by_score = _by_score(analysis, comparisons)
    then, house_then = (goal[ships].sum() * release.pace.experiments / pace for ships in (best, house))
    if company.next_year or release.waits_for_goal:
        then, house_then = _in_the_same_period(company, analysis, rng)
    found = {
        "gain then": then,
        "house gain then": house_then,
        "withheld": 0.0,
        "score launches": by_score.sum(),
        "score breaks": broken[by_score].sum(),
        "score gain": goal[by_score].sum(),
        "loses": goal[advised].sum() < goal[house].sum(),
        "loses to safe": goal[advised].sum() < goal[house & release.rule.meets_guardrails(posterior)].sum(),
        "switch": release.verdict in SWITCH,
        "pace": pace,
        "house gain": goal[house].sum(),
        "advised gain": goal[advised].sum(),
        "best gain": goal[best].sum(),
        "gain from as many": goal[as_many].sum(),
        "predicted gain": release.best.gain.mean,
        "predicted lead": release.best.lead.mean,
        "covers gain": release.best.gain.covers(then),
        "covers today": release.today.gain.covers(house_then),
        "predicted today": release.today.gain.mean,
        "covers lead": release.best.lead.covers(then - house_then),
        "advised launches": advised.sum(),
        "advised breaks": broken[advised].sum(),
        "predicted harmful": release.best.harmful,
        "harmful": np.mean(goal[best] < 0) if best.any() else math.nan,
        "house breaks": broken[house].mean(),
    }
    return {f"rule: {key}": value for key, value in found.items()}


def most_breaches(of_the_house_rule: float) -> float:
    """The target for the share of launches that break a guardrail."""
    return round(max(of_the_house_rule, 0.05), 3)


def checks(company: Company, found: pd.DataFrame) -> Iterator[Check]:
    found = found.filter(like="rule: ").rename(columns=lambda key: key.removeprefix("rule: "))
    name, mean = company.name, found.mean(skipna=False)

    def ratio(figure: str, value: float, base: float, low: float, high: float = math.inf) -> Check:
        check = Check.ratio(name, figure, value, base, low, high)
        return check if company.has_ratio_targets else check.without_target()

    house, advised, best = mean["house gain"], mean["advised gain"], mean["best gain"]
    yield Check(name, "a switch is advised; the rule is withheld", f"{mean['switch']:.1%}; {mean['withheld']:.1%}")
    yield ratio("true gain of the advised rule, over the house rule's", advised, house, 1.6)
    yield Check.ratio(name, "the same if the model's rule is always taken", best, house)
    yield ratio("the same at the house rule's number of launches", mean["gain from as many"], house, 1.5)
    worst = found.sort_values("advised gain", na_position="first").iloc[0]
    yield Check.ratio(name, "the advised rule's, in the worst history", worst["advised gain"], worst["house gain"])
    yield Check.share(name, "histories whose advised rule gains less than the house rule", mean["loses"], high=0.05)
    yield Check.share(name, "the same if the house rule is held to its guardrail check", mean["loses to safe"])
    if name == STUDIO.name:
        oracle = mean["pace"] * oracle_gain()
        yield Check.ratio(name, "true gain of the advised rule, over the oracle's", advised, oracle, low=0.65)
    yield Check.share(name, "interval covers the rule's gain", mean["covers gain"], 0.9)
    yield Check.share(name, "interval covers its gain over the house rule", mean["covers lead"], 0.9)
    yield Check.share(name, "interval covers the house rule's gain", mean["covers today"], 0.9)
    then, house_then = mean["gain then"], mean["house gain then"]
    yield Check.ratio(name, "the house rule's stated gain, over the true one", mean["predicted today"], house_then)
    yield Check.ratio(name, "stated gain, over the true one", mean["predicted gain"], then)
    yield Check.ratio(name, "the same for its gain over the house rule", mean["predicted lead"], then - house_then)
    harmful = f"{found['predicted harmful'].mean():.0%}, {found['harmful'].mean():.0%}"
    yield Check(name, "launches that harm the goal: predicted, true", harmful)
    breaks = mean["advised breaks"] / mean["advised launches"]
    yield Check.share(name, "launches whose harm passes a guardrail", breaks, high=most_breaches(mean["house breaks"]))
    yield Check.share(name, "the same under the house rule", mean["house breaks"])
    yield Check.share(name, "the same under the composite score", mean["score breaks"] / mean["score launches"])
    yield Check.ratio(name, "the composite score's true gain, over the house rule's", mean["score gain"], house)


def _history(rng: np.random.Generator, true: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"experiment": [f"e{k:04}" for k in range(true.size)], "effect": rng.normal(true), "se": 1.0})


def _switches(count: int, mean: float, spread: float, cost: float, rng: np.random.Generator) -> dict[str, float]:
    """With normal effects and equal errors, the best rule is a known bar on the result."""
    rows = _history(rng, rng.normal(mean, spread, count))
    best = mean + spread**2 / (spread**2 + 1) * (rows["effect"] - mean) > cost
    release = abtails.analyse(rows.assign(shipped=best), ship_cost=cost, effects_are="difference").release
    return {"switch": not isinstance(release, Withheld) and release.verdict in SWITCH}


def already_best() -> Iterator[Check]:
    scenarios = {
        "Significance is best, as shipping costs": (300, 0.0, 1.0, 0.98),
        "Significance is best, as most ideas harm": (300, -1.96, 1.0, 0.0),
        "Any positive result is worth shipping": (300, 0.0, 1.0, 0.0),
        "The same, with 60 experiments": (60, 0.0, 1.0, 0.0),
    }
    for name, each in scenarios.items():
        yield Check.share(
            name, "a switch is advised", repeat(name, partial(_switches, *each), 200)["switch"].mean(), high=0.1
        )


def _backtest_error(count: int, null: float, rng: np.random.Generator) -> dict[str, float]:
    true = rng.standard_t(3, count) * (rng.random(count) >= null)
    analysis = abtails.analyse(_history(rng, true), complete_export=True)
    backtest = analysis.backtest
    truth = backtest.pace.experiments * np.mean(backtest.shipped * true[analysis.comparisons.settled])
    return {"error": backtest.gain.mean - truth, "covers": backtest.gain.covers(truth)}


def backtest() -> Iterator[Check]:
    for name, each in {"Student-t, 200 experiments": (200, 0.0), "70% null, 40 experiments": (40, 0.7)}.items():
        found = repeat(name, partial(_backtest_error, *each), 100).astype(float)
        bias = abs(found["error"].mean() / found["error"].sem())
        yield Check(name, "bias of the rule's gain, in standard errors", f"{bias:.1f}", "≤ 4", bool(bias <= 4))
        yield Check.share(name, "interval covers the true gain of what it shipped", found["covers"].mean(), 0.9)

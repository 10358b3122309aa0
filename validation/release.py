"""The recommended rule on fresh experiments whose goal is hidden, and the backtest that checks it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import abtails
from abtails import Analysis, Withheld
from validation.checks import Check
from validation.companies import Company, aligned, future
from validation.histories import repeat
from validation.impact import SWITCH


def measures(company: Company, analysis: Analysis, _truth: pd.DataFrame, _rng: np.random.Generator) -> dict[str, float]:
    """Gains are for the `Pace` that the report states."""
    if isinstance(release := analysis.release, Withheld):
        return {}
    fresh, truth = future(company.name)
    comparisons = fresh.comparisons.knowing(fresh.comparisons.metrics[1:])
    true, per = aligned(truth, comparisons), release.pace.experiments / comparisons.about["experiment"].nunique()
    goal, house = per * true[analysis.goal].to_numpy(), (comparisons.about["shipped"] == 1).to_numpy()
    posterior = release.rule.posterior(analysis.model, comparisons, draws=25)
    advised = release.rule.ships(comparisons, posterior)
    best = replace(release.rule, threshold=None).ships(comparisons, posterior)
    as_many = np.flatnonzero(best)[np.argsort(-posterior.mean[best])[: house.sum()]]
    broken = np.any([true[metric] < -harm for metric, harm in release.rule.guardrails.items()], axis=0)
    return {
        "switch": release.verdict in SWITCH,
        "house gain": goal[house].sum(),
        "advised gain": goal[advised].sum(),
        "best gain": goal[best].sum(),
        "gain from as many": goal[as_many].sum(),
        "predicted gain": release.best.gain.mean,
        "predicted lead": release.best.lead.mean,
        "covers gain": release.best.gain.covers(goal[best].sum()),
        "covers lead": release.best.lead.covers(goal[best].sum() - goal[house].sum()),
        "advised launches": advised.sum(),
        "advised breaks": broken[advised].sum(),
        "predicted harmful": release.best.harmful,
        "harmful": np.mean(goal[best] < 0),
        "house breaks": broken[house].mean(),
    }


def checks(name: str, found: pd.DataFrame) -> Iterator[Check]:
    mean = found.astype(float).mean()

    def ratio(figure: str, value: float, low: float, high: float = np.inf) -> Check:
        target = f"≥ {low}" if high == np.inf else f"{low} to {high}"
        return Check(name, figure, f"{value:.2f}", target, bool(low <= value <= high))

    house = mean["house gain"]
    yield Check.share(name, "a switch is advised", mean["switch"])
    yield ratio("true gain of the advised rule, over the house rule's", mean["advised gain"] / house, 1.6)
    yield Check(name, "the same if the model's rule is always taken", f"{mean['best gain'] / house:.2f}")
    yield ratio("the same at the house rule's number of launches", mean["gain from as many"] / house, 1.5)
    yield Check.share(name, "interval covers the rule's gain", mean["covers gain"], 0.9)
    yield Check.share(name, "interval covers its gain over the house rule", mean["covers lead"], 0.9)
    yield ratio("predicted gain, over the true one", mean["predicted gain"] / mean["best gain"], 0.85, 1.2)
    lead = mean["predicted lead"] / (mean["best gain"] - house)
    yield ratio("the same for its gain over the house rule", lead, 0.85, 1.2)
    yield Check(
        name, "launches that harm the goal: predicted, true", f"{mean['predicted harmful']:.0%}, {mean['harmful']:.0%}"
    )
    breaks = mean["advised breaks"] / mean["advised launches"]
    yield Check.share(name, "launches whose harm passes a guardrail", breaks, high=0.04)
    yield Check.share(name, "the same under the house rule", mean["house breaks"])


def _history(rng: np.random.Generator, true: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"experiment": [f"e{k:04}" for k in range(true.size)], "effect": rng.normal(true), "se": 1.0})


def _switches(count: int, mean: float, spread: float, cost: float, rng: np.random.Generator) -> dict[str, float]:
    """With normal effects and equal errors, the best rule is a known bar on the result."""
    rows = _history(rng, rng.normal(mean, spread, count))
    best = mean + spread**2 / (spread**2 + 1) * (rows["effect"] - mean) > cost
    release = abtails.analyse(rows.assign(shipped=best), ship_cost=cost).release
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
    backtest = abtails.analyse(_history(rng, true), complete_export=True).backtest
    truth = backtest.pace.experiments * np.mean(backtest.shipped * true)
    return {"error": backtest.gain.mean - truth, "covers": backtest.gain.covers(truth)}


def backtest() -> Iterator[Check]:
    for name, each in {"Student-t, 200 experiments": (200, 0.0), "70% null, 40 experiments": (40, 0.7)}.items():
        found = repeat(name, partial(_backtest_error, *each), 100).astype(float)
        bias = abs(found["error"].mean() / found["error"].sem())
        yield Check(name, "bias of the rule's gain, in standard errors", f"{bias:.1f}", "≤ 4", bool(bias <= 4))
        yield Check.share(name, "interval covers the true gain of what it shipped", found["covers"].mean(), 0.9)

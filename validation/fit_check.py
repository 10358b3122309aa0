"""The check of fit: it should pass honest histories, catch planted faults, and find no signal where there is none."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import abtails
from abtails.simulators import company as example
from abtails.simulators.history import simulate_history
from validation.checks import Check
from validation.histories import recipe, repeat
from validation.worlds import company, pitfalls, studio, travel
from validation.worlds.marketplace import MARKETPLACE

# Each history takes six fits, so the targets are for the companies together.
HISTORIES, ONE_METRIC_HISTORIES = 10, 20

History = tuple[pd.DataFrame, dict[str, Any]]
"""An export, and the parameters to analyse it with."""
World = Callable[[Generator], History]


def _settings(goal: str, lower_is_better: list[str]) -> dict[str, Any]:
    return {"goal": goal, "lower_is_better": lower_is_better}


def _like_the_shop(world: company.Company, experiments: int, rng: Generator) -> History:
    arms, _ = company.simulate(world, int(rng.integers(2**63)), experiments)
    return arms, _settings(world.metrics[0], list(world.guardrails))


def _example(rng: Generator) -> History:
    return example.simulate_company(rng, 300)[0], dict(example.SETTINGS)


def _studio(rng: Generator) -> History:
    return studio.simulate(int(rng.integers(2**63)))[0], _settings(studio.GOAL, studio.GUARDRAILS)


def _travel(rng: Generator) -> History:
    arms, _ = travel.simulate(int(rng.integers(2**63)))
    return arms.drop(columns="traffic_share"), _settings(travel.GOAL, travel.LOWER_IS_BETTER)


def _pitfall(name: str, rng: Generator, **settings: float) -> History:
    return getattr(pitfalls, name)(rng, **settings).drop(columns="true"), {}


COMPANIES: dict[str, World] = {
    "The shop": partial(_like_the_shop, company.SHOP, 360),
    "The marketplace": partial(_like_the_shop, MARKETPLACE, 250),
    "The example company": _example,
    "The studio": _studio,
    "The travel site": _travel,
}
ONE_METRIC = {
    name: partial(_pitfall, name)
    for name in ("stopped_early", "confirmed_winners", "mostly_null", "drying_up", "hidden_reason", "best_of_siblings")
}


def _untimed(rng: Generator) -> History:
    return pitfalls.stopped_early(rng).drop(columns=["true", "days"]), {}


def _goal_does_nothing(rng: Generator) -> History:
    """Four metrics move together, and share noise with a goal that no idea moves."""
    count, metrics = 300, ["goal", "a", "b", "c", "d"]
    true = (rng.standard_t(3, (count, 1)) + 0.5 * rng.normal(size=(count, 5))) * [0, 1, 1, 0.5, 2]
    noise = rng.multivariate_normal(np.zeros(5), 0.5 + 0.5 * np.eye(5), count)
    se = rng.lognormal(0, 0.35, (count, 1)) * np.ones(5)
    rows = {"experiment": np.repeat(range(count), 5), "metric": metrics * count}
    return pd.DataFrame(rows | {"effect": (true + se * noise).ravel(), "se": se.ravel()}), {"goal": "goal"}


def _very_fat_tails(rng: Generator) -> History:
    """The goal and a precise proxy have their breakthroughs together, and a third metric has its own."""
    law = {"scale": 1.0, "alpha": 2.0, "se": 1.0}
    proxy = {"name": "proxy", "location": 0.0, "scale": 1.0, "se": 0.3, "true_corr": 0.9, "noise_corr": 0.2}
    areas = [{"name": name, "size": 1.0} for name in ("a", "b")]
    others = [law | {"name": "other"}]
    history = recipe(150, abtails.Prior(0.0, 1.0, 2.0), se=1.0, proxy=proxy, other_metrics=others, areas=areas)
    rows = simulate_history(history, rng)[0][["experiment", "metric", "area", "effect", "se"]]
    return rows, {"goal": "goal", "proxy": ["proxy", "other"], "noise_correlation": {"proxy": 0.2, "other": 0.0}}


NO_SIGNAL = {
    "Pure noise": partial(_pitfall, "mostly_null", real=0.0),
    "Pure noise, stopped early": partial(_pitfall, "stopped_early", spread=0.0),
    "Pure noise, with errors that A/A tests correct": partial(_pitfall, "small_errors"),
    "Only the other metrics move": _goal_does_nothing,
}


def halve_errors(arms: pd.DataFrame, area: str) -> pd.DataFrame:
    """The export, with one area's standard errors half what they should be."""
    factor = np.where(arms["area"] == area, 0.5, 1.0)
    if "sd" in arms:
        return arms.assign(sd=arms["sd"] * factor)
    return arms.assign(variance=arms["variance"] * factor**2)


def _as_exported(world: World, rng: Generator) -> dict[str, float]:
    data, settings = world(rng)
    check = abtails.analyse(data, **settings).fit_check
    if isinstance(check, abtails.Withheld):
        return {"fails": np.nan, "signal": np.nan}
    return {"fails": check.verdict == "fails", "signal": check.signal}


def _with_fault(world: World, rng: Generator) -> dict[str, float]:
    arms, settings = world(rng)
    area = str(rng.choice(sorted(arms["area"].unique())))
    check = abtails.analyse(halve_errors(arms, area), **settings).fit_check
    if isinstance(check, abtails.Withheld):
        return {"fails": False, "named": False}
    return {"fails": check.verdict == "fails", "named": [group.name for group in check.causes] == [area]}


def study() -> Iterator[Check]:
    honest = _each(COMPANIES, "Fit", _as_exported, HISTORIES)
    yield _pooled("Five companies", "false alarms", honest["fails"], high=0.05)
    yield _pooled("Five companies", "the goal shows a signal", honest["signal"])
    faulty = _each(COMPANIES, "Fault", _with_fault, HISTORIES)
    yield _pooled("Five companies", "one area's halved errors are caught", faulty["fails"], low=0.8)
    yield _pooled("Five companies", "that area alone is named", faulty["named"])
    pitfall = _each(ONE_METRIC | {"stopped_early, with no days": _untimed}, "Fit", _as_exported, ONE_METRIC_HISTORIES)
    yield _pooled("Seven pitfalls", "false alarms", pitfall["fails"], high=0.05)
    fat = _each({"Very fat tails": _very_fat_tails}, "Fit", _as_exported, ONE_METRIC_HISTORIES)
    yield _pooled("Very fat tails", "false alarms", fat["fails"], high=0.05)
    empty = _each(NO_SIGNAL, "Fit", _as_exported, ONE_METRIC_HISTORIES)
    yield _pooled("No effect on the goal", "false alarms", empty["fails"], high=0.05)
    yield _pooled("No effect on the goal", "the goal shows a signal", empty["signal"])


def _each(
    worlds: Mapping[str, World], purpose: str, measure: Callable[..., dict[str, float]], count: int
) -> pd.DataFrame:
    found = {name: repeat(f"{purpose}: {name}", partial(measure, world), count) for name, world in worlds.items()}
    return pd.concat(found).astype(float)


def _pooled(subject: str, figure: str, found: pd.Series, **target: float) -> Check:
    """The share over all the worlds, and then each one's count."""
    check = Check.share(subject, figure, found.mean(skipna=False), **target)
    counts = ", ".join(f"{count:.0f}" for count in found.groupby(level=0, sort=False).sum())
    return replace(check, measured=f"{check.measured} ({counts})")

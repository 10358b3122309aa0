"""A tool that businesses pay for by the seat, after a free start.

A workspace pays once it is both set up and shared, so the goal follows the weaker of the two, and which is weaker
differs by segment. Slowness is harmless up to a point. Each team works on a theme for a quarter, so that its good and
bad ideas come in runs. Variants are rival designs, of which any one may be broken. One metric began in the second year.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from validation.worlds.trials import DAYS, Metric, Platform, Result

_METRICS = {
    "seat_revenue_120d": Metric(31, 3.8, (0.35, 0.35, 0.6), delay=120),
    "activated": Metric(0.34, 1.39, (0.8, 0.15, 0.1)),
    "invites": Metric(1.3, 2.6, (0.25, 0.75, 0.1)),
    "active_seats": Metric(1.9, 1.7, (0.45, 0.65, 0.2)),
    "documents": Metric(11, 2.4, (0.6, 0.35, 0.1)),
    "upgrade_clicks": Metric(0.12, 2.71, (0.2, 0.2, 0.65)),
    "tickets": Metric(0.06, 4.4, (0.2, 0.1, 0.15), lower_is_better=True),
    "load_time": Metric(1250, 0.9, (0.05, 0.1, 0.0), lower_is_better=True),
}
METRICS = list(_METRICS)
GOAL, GUARDRAILS = METRICS[0], ["tickets", "load_time"]
LOWER_IS_BETTER = GUARDRAILS
_PLATFORM = Platform(_METRICS)
_QUARTER, _SEATS_COUNTED_FROM = 91, 365


@dataclass(frozen=True)
class Team:
    """It ships if the mean z-score of `ships_on` passes `bar`."""

    share: float
    sizes: tuple[float, float, float, float]  # of its ideas' changes to set-up, sharing, limits and weight
    set_up_need: float  # how far set-up, and not sharing, holds its segment back
    limit_pays: float  # what a tighter free plan does to the goal there
    weekly_users: float
    ships_on: tuple[str, ...]
    bar: float
    lacks: tuple[str, ...] = ()


TEAMS = {
    "First run": Team(0.3, (1.6, 0.4, 0.0, 0.5), 0.75, 0.0, 6e4, ("activated",), 1.645, ("upgrade_clicks",)),
    "Sharing": Team(0.22, (0.4, 1.9, 0.0, 0.5), 0.3, 0.0, 5e4, ("invites",), 1.96),
    "Editor": Team(0.22, (0.7, 0.6, 0.0, 1.6), 0.5, 0.0, 9e4, ("activated", "documents"), 1.0, ("upgrade_clicks",)),
    "Small plans": Team(0.15, (0.3, 0.3, 1.6, 0.2), 0.7, -0.25, 5e4, ("upgrade_clicks",), 1.96, ("documents",)),
    "Large plans": Team(0.11, (0.5, 0.6, 2.0, 0.2), 0.2, 1.3, 2e4, ("upgrade_clicks",), 1.28, ("documents",)),
}


def _lifts(rng: np.random.Generator, change: np.ndarray, team: Team, age: float) -> dict[str, float]:
    """True lifts in percent, not yet signed. `age` runs from 0 to 1, and set-up holds ever fewer back."""
    set_up, sharing, limit, weight = change
    broken = rng.lognormal(0.5, 0.7) * (rng.random() < 0.04)
    hollow = abs(set_up + sharing) * rng.random() * (rng.random() < 0.3)  # Prompts that get a click and no more.
    slow = 0.5 * max(weight - 1.5, 0)
    set_up = set_up - slow - broken
    sharing = sharing - 0.35 * max(limit, 0) - 0.5 * slow

    need = team.set_up_need * (1 - 0.35 * age)
    # A soft minimum: a gain in one step soon meets the other step's ceiling, and a loss in either is felt in full.
    paying = -4 * np.log(need * np.exp(-set_up / 4) + (1 - need) * np.exp(-sharing / 4))
    confusion = 0.5 * np.hypot(change[0], change[1])
    logs = {
        "seat_revenue_120d": 1.2 * paying + team.limit_pays * 2.5 * np.tanh(limit / 2.5) - 0.15 * hollow,
        "activated": 0.75 * set_up + hollow * team.set_up_need,
        "invites": 1.3 * sharing + 0.2 * set_up + 2.5 * hollow * (1 - team.set_up_need),
        "active_seats": 0.6 * paying + 0.3 * sharing - 0.15 * limit,
        "documents": 0.7 * set_up + 0.3 * sharing - 0.4 * limit + 0.5 * weight,
        "upgrade_clicks": 2.2 * limit + 0.6 * paying,
        "tickets": confusion - 0.5 * set_up + 0.35 * max(limit, 0) ** 2 + 3 * broken,
        "load_time": weight + 0.15 * max(weight, 0) ** 2,
    }
    own = 0.03 + 0.1 * np.abs(change).max()
    return {name: 100 * np.expm1(np.clip(rng.normal(log, own), -35, 30) / 100) for name, log in logs.items()}


def _variants(rng: np.random.Generator, team: Team, theme: np.ndarray, age: float) -> list[dict[str, float]]:
    """Most ideas are timid. Rival designs share the theme and the ambition, and little else."""
    ambition = rng.choice([0.15, 0.7, 1.6], p=[0.35, 0.45, 0.2])
    usual = np.array([-0.1, -0.05, 0.4, 0.3])
    variants = []
    for _ in range(rng.choice([1, 2, 3], p=[0.68, 0.24, 0.08])):
        design = rng.logistic(0, 0.5, 4)
        change = ambition * np.array(team.sizes) * (usual + theme + design)
        variants.append(_lifts(rng, change, team, age))
    return variants


def _score(team: Team, result: Result) -> np.ndarray:
    return np.mean([result.z[metric] for metric in team.ships_on], axis=0)


def _stops(team: Team, watched: bool, result: Result) -> bool:
    """A watched test stops at a sequential boundary, or after three weeks if it looks hopeless."""
    best = _score(team, result).max()
    wins = best > 2.0 * np.sqrt(6 / result.weeks)
    is_hopeless = result.weeks >= 3 and best < -0.5
    return bool(watched and (wins or is_hopeless))


def _winner(team: Team, result: Result, promised: bool) -> int | None:
    """A feature that was promised to a customer ships unless it clearly does harm."""
    score = _score(team, result)
    best = int(score.argmax())
    wins = score[best] > (-1.645 if promised else team.bar)
    is_safe = result.z["tickets"][best] > -1.96 and result.z["load_time"][best] > -5
    return best if wins and is_safe else None


def simulate(seed: int, experiments: int = 220) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The arms, and each variant's true effects, signed so that positive is good.

    Each 220 experiments have themes of their own, so that a long list of them stands for the company at large.
    """
    rng, arms, truth = np.random.default_rng(seed), [], []
    themes: dict[tuple[str, int, int], np.ndarray] = {}
    for i, day in enumerate(np.sort(rng.integers(0, DAYS - 42, experiments))):
        area = str(rng.choice(list(TEAMS), p=[team.share for team in TEAMS.values()]))
        team, roadmap = TEAMS[area], i % max(experiments // 220, 1)
        theme = themes.setdefault((area, day // _QUARTER, roadmap), rng.normal(0, 0.45, 4))
        lifts = _variants(rng, team, theme, day / DAYS)
        stops = partial(_stops, team, rng.random() < 0.5)
        result = _PLATFORM.run(rng, lifts, team.weekly_users * rng.lognormal(0, 0.45), 6, stops)
        about, winner = {"experiment": f"W{i:05d}", "area": area}, _winner(team, result, rng.random() < 0.08)
        lacks = [*team.lacks, "active_seats"] if day < _SEATS_COUNTED_FROM else team.lacks
        arms += _PLATFORM.arms(about, int(day), result, winner, lacks)
        truth += _PLATFORM.truth(about, lifts, winner)
    return pd.DataFrame(arms), pd.DataFrame(truth)

"""A subscription app for learning languages.

An idea turns one or two dials of the product, and its variants are doses of it. The metrics follow from the dials by
a small model of a subscriber, in which benefits level off and irritation does not. So the largest dose often looks
best early, and is worst for the goal. A higher price pays in one market and loses in the other.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from validation.worlds.trials import DAYS, Metric, Platform, Result

_METRICS = {
    "revenue_180d": Metric(6.5, 4.2, (0.8, 0.25, 0.0), delay=180),
    "paid_starts": Metric(0.07, 3.64, (0.88, 0.1, 0.0)),
    "first_payment": Metric(2.4, 4.6, (0.85, 0.05, 0.0)),
    "trial_starts": Metric(0.19, 2.06, (0.55, 0.15, 0.0)),
    "annual_starts": Metric(0.025, 6.24, (0.6, 0.05, 0.0)),
    "renewals_60d": Metric(0.045, 4.61, (0.7, 0.3, -0.15), delay=60),
    "active_days": Metric(6.2, 1.1, (0.2, 0.85, 0.0)),
    "lessons": Metric(19, 1.9, (0.2, 0.8, 0.0)),
    "reminder_opens": Metric(2.1, 1.8, (0.05, 0.5, -0.2)),
    "cancellations": Metric(0.03, 5.69, (0.4, -0.15, 0.45), lower_is_better=True),
    "opt_outs": Metric(0.09, 3.18, (0.0, 0.1, 0.35), lower_is_better=True),
    "refunds": Metric(0.015, 8.1, (0.3, -0.05, 0.45), lower_is_better=True),
}
METRICS = list(_METRICS)
GOAL, GUARDRAILS = METRICS[0], ["opt_outs", "refunds"]
LOWER_IS_BETTER = [name for name, metric in _METRICS.items() if metric.lower_is_better]
_PLATFORM = Platform(_METRICS)


@dataclass(frozen=True)
class Team:
    """`dials` has the chance that an idea turns each, and the mean and spread of the turn."""

    share: float
    dials: dict[str, tuple[float, float, float]]
    ships_on: str
    bar: float
    lacks: tuple[str, ...]
    elasticity: float = 1.0  # the percent of buyers lost to each percent of price
    peeking: float = 0.0


_PRICING = {"price": (0.65, 0.5, 3.5), "annual": (0.35, 2.0, 3.0), "ease": (0.2, 0.0, 0.8)}
TEAMS = {
    "Paywall": Team(
        0.26, {"ease": (0.6, 0.0, 1.4), "pressure": (0.4, 1.5, 1.2)}, "trial_starts", 1.96, ("reminder_opens",), 1, 0.5
    ),
    "Pricing, home": Team(0.11, _PRICING, "first_payment", 1.28, ("reminder_opens", "lessons"), 0.55),
    "Pricing, abroad": Team(0.1, _PRICING, "paid_starts", 1.645, ("reminder_opens", "lessons"), 1.6),
    "Courses": Team(
        0.26, {"habit": (0.6, -0.1, 1.1), "shorter": (0.3, 1.0, 2.0)}, "lessons", 1.96, ("annual_starts",), 1, 0.15
    ),
    "Reminders": Team(
        0.18, {"nudges": (0.75, 1.2, 1.6), "habit": (0.2, 0.0, 0.6)}, "active_days", 1.96, ("annual_starts",), 1, 0.4
    ),
    "Retention": Team(
        0.09, {"hurdles": (0.6, 1.5, 1.5), "habit": (0.35, 0.1, 0.8)}, "cancellations", 1.645, ("trial_starts",)
    ),
}
_DOSES = ([1.0], [0.6, 1.4], [0.5, 1.0, 2.0], [-1.0, 0.5, 1.0, 1.8])


def _levelling(turn: float, most: float) -> float:
    """A gain levels off at `most`, and a loss does not."""
    return most * np.tanh(turn / most) if turn > 0 else turn


def _lifts(turns: dict[str, float], team: Team, age: float) -> dict[str, float]:
    """True lifts in percent, not yet signed. `age` runs from 0 to 1 over the history, and users tire with it."""
    dial = defaultdict(float, turns)
    nagged = (0.2 + 0.3 * age) * max(dial["nudges"], 0) ** 1.7
    pushed = 0.3 * max(dial["pressure"], 0) ** 1.6
    trapped = 0.3 * max(dial["hurdles"] - 1, 0) ** 1.5
    habit = dial["habit"] + (0.9 - 0.4 * age) * _levelling(dial["nudges"], 1.5) - 0.4 * nagged
    price = dial["price"]
    demand = -team.elasticity * (1 + 0.2 * age) * price - 0.02 * price**2
    keen = 0.8 * _levelling(dial["ease"], 3.5) + 0.5 * _levelling(habit, 2.5)
    buyers = keen + demand + 0.6 * _levelling(dial["pressure"], 2.0) - 0.12 * dial["annual"]
    staying = 0.7 * _levelling(habit, 2.0) - 0.9 * pushed - 0.1 * price + 0.45 * _levelling(dial["hurdles"], 2.0)
    logs = {
        "revenue_180d": buyers + price + 0.8 * staying + 0.16 * dial["annual"] - 0.7 * trapped,
        "paid_starts": buyers,
        "first_payment": buyers + price + 0.45 * dial["annual"],
        "trial_starts": dial["ease"] + 1.2 * dial["pressure"] + 0.4 * demand + 0.2 * habit,
        "annual_starts": buyers + 1.6 * dial["annual"] - 0.3 * price,
        "renewals_60d": buyers + staying,
        "active_days": habit + 0.35 * nagged + 0.05 * dial["shorter"] - 0.15 * pushed,
        "lessons": 1.3 * habit + dial["shorter"] - 0.3 * pushed,
        "reminder_opens": 2.2 * _levelling(dial["nudges"], 4.0) + 0.5 * habit,
        "cancellations": buyers - 1.5 * staying - 1.3 * dial["hurdles"],
        "opt_outs": 2.4 * nagged + 0.5 * min(dial["nudges"], 0) - 0.2 * dial["habit"],
        "refunds": 0.6 * buyers + 2.2 * pushed + 4 * trapped + 0.5 * dial["annual"],
    }
    return {metric: 100 * np.expm1(np.clip(log, -35, 30) / 100) for metric, log in logs.items()}


def _variants(rng: np.random.Generator, team: Team, age: float) -> list[dict[str, float]]:
    boldness = rng.lognormal(-0.25, 0.5)
    idea = {
        dial: boldness * rng.normal(mean, spread)
        for dial, (chance, mean, spread) in team.dials.items()
        if rng.random() < chance
    }
    variants = []
    for dose in _DOSES[rng.choice(len(_DOSES), p=[0.55, 0.22, 0.17, 0.06])]:
        lifts = _lifts({dial: dose * turn * rng.lognormal(0, 0.2) for dial, turn in idea.items()}, team, age)
        variants.append({metric: lift + rng.normal(0, 0.04 + 0.1 * abs(lift)) for metric, lift in lifts.items()})
    return variants


def _stops(team: Team, peeks: bool, result: Result) -> bool:
    """From the second week, a team that peeks stops at a clear win. All stop at a plain fall in subscribers."""
    wins = peeks and result.weeks > 1 and result.z[team.ships_on].max() > 2.33
    return bool(wins or result.z["paid_starts"].max() < -3.3)


def _winner(team: Team, result: Result) -> int | None:
    best = int(result.z[team.ships_on].argmax())
    wins = result.z[team.ships_on][best] > team.bar
    is_safe = all(result.z[metric][best] > -2.33 for metric in GUARDRAILS)
    return best if wins and is_safe else None


def simulate(seed: int, experiments: int = 280) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The arms, and each variant's true effects, signed so that positive is good."""
    rng, arms, truth = np.random.default_rng(seed), [], []
    for i, day in enumerate(np.sort(rng.integers(0, DAYS - 42, experiments))):
        area = str(rng.choice(list(TEAMS), p=[team.share for team in TEAMS.values()]))
        team, age = TEAMS[area], day / DAYS
        lifts = _variants(rng, team, age)
        weekly_users = rng.lognormal(np.log(1.1e5), 0.5) * (0.7 + 0.8 * age)
        stops = partial(_stops, team, rng.random() < team.peeking)
        result = _PLATFORM.run(rng, lifts, weekly_users, int(rng.choice([3, 4, 4, 6])), stops)
        about, winner = {"experiment": f"S{i:05d}", "area": area}, _winner(team, result)
        arms += _PLATFORM.arms(about, int(day), result, winner, team.lacks)
        truth += _PLATFORM.truth(about, lifts, winner)
    return pd.DataFrame(arms), pd.DataFrame(truth)

"""A food delivery service. It is held out: tune no model on it.

Profit is orders times a thin margin, so a few cents an order weigh as much as a better app. An idea changes one term
of the order, often by a round step. What that does depends on the market, and on the season: couriers are short in
winter, when the same change makes more orders late. Late food loses customers after the test. Near misses are rerun.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from validation.worlds.trials import DAYS, Metric, Platform, Result

_METRICS = {
    "profit_90d": Metric(17, 3.1, (0.7, 0.25, -0.15), delay=90),
    "orders": Metric(1.6, 1.7, (0.92, 0.0, 0.0)),
    "ordered": Metric(0.46, 1.08, (0.7, -0.05, 0.0)),
    "order_profit": Metric(5.1, 2.5, (0.75, 0.35, -0.25)),
    "menu_views": Metric(9, 1.6, (0.6, 0.0, 0.05)),
    "basket_value": Metric(28, 0.85, (0.05, 0.8, 0.1)),
    "courier_cost": Metric(6.2, 0.6, (0.0, 0.1, 0.35), lower_is_better=True),
    "reordered_30d": Metric(0.31, 1.49, (0.62, 0.0, -0.1), delay=30),
    "late_rate": Metric(0.12, 2.9, (0.0, 0.05, 0.6), lower_is_better=True),
    "refund_rate": Metric(0.035, 5.4, (0.0, 0.1, 0.45), lower_is_better=True),
}
METRICS = list(_METRICS)
GOAL, GUARDRAILS = METRICS[0], ["late_rate", "refund_rate"]
LOWER_IS_BETTER = [name for name, metric in _METRICS.items() if metric.lower_is_better]
_PLATFORM = Platform(_METRICS)
_STEPS = {  # what a proposal may ask for
    "friction": (-2.4, -1.4, -0.8, -0.4, -0.2, 0.1, 0.2, 0.4, 0.9, 2.2),  # percent of checkouts lost
    "match": (-2.0, -0.9, -0.3, 0.1, 0.3, 0.8, 1.5, 2.6),  # percent more menus that suit the customer
    "carousel": (0.5, 1.0, 2.0, 4.0),  # percent more browsing
    "distance": (-2.0, -1.0, 1.0, 2.0, 3.0),  # percent further to the restaurant
    "add_ons": (-0.3, 0.2, 0.5, 1.0),  # percent of the basket
    "fee": (-0.2, -0.1, -0.05, 0.05, 0.1, 0.25),  # dollars an order
    "voucher": (-0.05, 0.02, 0.05, 0.1, 0.15),  # dollars an order
    "promise": (-0.5, -0.25, -0.1, 0.25, 0.5),  # minutes shown
    "stacking": (-1.0, 0.3, 0.5, 1.0, 2.0),  # percent of orders that share a courier
    "routing": (-0.3, -0.1, -0.05, 0.05, 0.1, 0.25, 0.4),  # minutes saved
    "cosmetic": (1.0,),
}
_MARKETS = ((0.8, 1.4), (1.0, 1.0), (1.3, 0.5))  # in cities, everywhere and in suburbs: thrift, and density


@dataclass(frozen=True)
class Team:
    """`ideas` has the odds of each kind. A guardrail blocks a launch if its z-score is under `veto`."""

    share: float
    ideas: dict[str, int]
    ships_on: str
    bar: float
    veto: float
    weekly_users: float
    lacks: tuple[str, ...]


TEAMS = {
    "Discovery": Team(
        0.28, {"match": 4, "carousel": 2, "distance": 1, "cosmetic": 3}, "ordered", 1.645, -2.33, 2.6e5, ()
    ),
    "Checkout": Team(
        0.25, {"friction": 5, "add_ons": 2, "promise": 1, "cosmetic": 3}, "orders", 1.645, -1.96, 2e5, ("courier_cost",)
    ),
    "Promotions": Team(
        0.17, {"voucher": 4, "match": 1, "cosmetic": 4}, "orders", 1.96, -2.58, 1.1e5, ("courier_cost", "menu_views")
    ),
    "Fees": Team(0.11, {"fee": 6, "add_ons": 1, "cosmetic": 2}, "order_profit", 1.96, -1.96, 1.6e5, ("menu_views",)),
    "Dispatch": Team(
        0.19, {"stacking": 3, "routing": 6, "promise": 1}, "courier_cost", 1.96, -1.645, 2e5, ("menu_views", "ordered")
    ),
}


def _levels(change: dict[str, float], market: tuple[float, float], strain: float) -> np.ndarray:
    """Each metric, up to a constant. `strain` is the share of couriers who are busy."""
    by, (thrift, density) = defaultdict(float, change), market
    slower = 0.12 * by["distance"] + 0.14 * by["stacking"] / density - by["routing"]
    late = 1 / (1 + np.exp((9 + by["promise"] - slower / (2.2 - 2 * strain)) / (1.3 / (1 - strain) ** 0.9)))
    basket = 28 * (1 + (by["add_ons"] + 0.1 * by["distance"] + 2 * by["fee"] - 3 * by["voucher"]) / 100)
    refunds = 0.02 * (basket / 28) ** 2 + 0.12 * late + 0.0002 * by["stacking"] + 0.0003 * max(-by["friction"], 0) ** 2
    courier = 6.2 * (0.65 + 0.5 * strain) * (1 + (0.4 * by["distance"] - 0.35 * density * by["stacking"]) / 100)
    courier -= 0.1 * by["routing"]
    margin = 0.2 * basket + 4.3 + by["fee"] - by["voucher"] - courier - 14 * refunds
    cheaper = -thrift * (9 if by["fee"] < 0 else 13) * by["fee"]
    choice = 0.7 * by["match"] + 0.3 * by["distance"] / density - 0.03 * by["carousel"] ** 2
    tempted = 19 * thrift * by["voucher"] + 0.15 * by["carousel"] - 1.1 * by["promise"]
    now = choice + cheaper + tempted - by["friction"] - 0.35 * by["add_ons"]
    later = 1.5 * choice + 2.4 * cheaper + 0.3 * tempted - 0.6 * by["friction"] - 0.6 * by["add_ons"] - 0.4 * slower
    orders, returns = np.exp(now / 100 - 0.1 * late), np.exp(later / 100 - 1.1 * late)
    profit = margin * orders + 2.3 * (margin + 0.6 * by["voucher"]) * returns
    ordered = np.exp((0.5 * now + 0.25 * tempted) / 100)
    views = np.exp((by["carousel"] - 0.4 * by["match"] + 0.5 * now + 0.2 * by["distance"]) / 100)
    reordered = (ordered * returns) ** 0.55
    return np.array([profit, orders, ordered, margin * orders, views, basket, courier, reordered, late, refunds])


def _idea(rng: np.random.Generator, team: Team) -> list[dict[str, float]]:
    """Variants are different steps. Few customers may meet the change, and building it can add friction."""
    odds = np.array(list(team.ideas.values()))
    kind, met = str(rng.choice(list(team.ideas), p=odds / odds.sum())), rng.beta(1.3, 1.0)
    count = rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1])
    steps = rng.choice(_STEPS[kind], count, replace=count > len(_STEPS[kind]))
    slips = rng.normal(0, 0.04, count) + rng.exponential(1.5, count) * (rng.random(count) < 0.04)
    return [{"friction": slip} | {kind: met * step} for step, slip in zip(steps, slips, strict=True)]


def _stops(team: Team, peeks: bool, result: Result) -> bool:
    """An alarm stops a test that loses orders or makes them late. Some owners also stop at a clear win."""
    alarm = np.minimum(result.z["orders"], result.z["late_rate"]).max() < -3.5
    return bool(alarm or (peeks and result.z[team.ships_on].max() > 2.58))


def simulate(seed: int, experiments: int = 310) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The arms, and each variant's true effects, signed so that positive is good."""
    rng, arms, truth, rerun = np.random.default_rng(seed), [], [], False
    for i in range(experiments):
        if not rerun:
            area = str(rng.choice(list(TEAMS), p=[team.share for team in TEAMS.values()]))
            team, day, where = TEAMS[area], int(rng.integers(0, DAYS - 28)), rng.choice(3, p=[0.2, 0.65, 0.15])
            changes, weeks = _idea(rng, team), int(rng.choice([2, 3, 4]))
        strain = 0.7 + 0.08 * np.cos(2 * np.pi * (day - 15) / 365) + rng.uniform(-0.03, 0.03)
        control, *variants = (_levels(change, _MARKETS[where], strain) for change in [{}, *changes])
        lifts = [dict(zip(METRICS, 100 * (levels / control - 1), strict=True)) for levels in variants]
        users = team.weekly_users * (0.6, 1.6, 0.15)[where] * (0.75 + 0.5 * day / DAYS) * rng.lognormal(0, 0.4)
        result = _PLATFORM.run(rng, lifts, users, weeks, partial(_stops, team, rng.random() < 0.25))
        best = int(result.z[team.ships_on].argmax())
        score, is_safe = result.z[team.ships_on][best], min(result.z[name][best] for name in GUARDRAILS) > team.veto
        winner = best if score > team.bar and is_safe and result.z["orders"][best] > -2.33 else None
        about = {"experiment": f"D{i:05d}", "area": area}
        arms += _PLATFORM.arms(about, day, result, winner, team.lacks)
        truth += _PLATFORM.truth(about, lifts, winner)
        day, changes, weeks = day + 7 * result.weeks + int(rng.integers(7, 60)), [changes[best]], 4
        rerun = not rerun and is_safe and 1 < score < team.bar and day < DAYS - 28 and rng.random() < 0.6
    return pd.DataFrame(arms).sort_values("date", kind="stable", ignore_index=True), pd.DataFrame(truth)

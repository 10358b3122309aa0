"""A news publisher that lives on ads and subscriptions. It is held out: tune no model on it.

Readers are passers-by, regulars or devotees. Passers-by make most of the clicks and devotees most of the money, and
one change can please the first and annoy the last. A page has only so much attention, so whatever is made prominent
takes from all else on it, and the present layout is near its best. A big story floods a test with passers-by.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from validation.worlds.trials import DAYS, Metric, Platform, Result

_METRICS = {
    "reader_value_120d": Metric(1.4, 6.5, (0.35, 0.7, 0.0), delay=120),
    "pageviews": Metric(7.5, 2.6, (0.9, 0.1, 0.05)),
    "story_clicks": Metric(2.9, 2.9, (0.8, 0.05, 0.0)),
    "reading_minutes": Metric(13, 3.0, (0.8, 0.2, -0.1)),
    "days_visited": Metric(2.4, 1.2, (0.68, 0.15, -0.1)),
    "ad_revenue": Metric(0.11, 3.0, (0.8, -0.05, 0.05)),
    "subscriptions": Metric(0.004, 15.8, (0.12, 0.8, 0.0)),
    "newsletter_signups": Metric(0.018, 7.4, (0.2, 0.2, 0.0)),
    "ad_blocking": Metric(0.035, 5.25, (0.15, 0.0, 0.25), lower_is_better=True),
    "slow_pages": Metric(0.14, 1.9, (-0.05, 0.0, 0.5), lower_is_better=True),
}
METRICS = list(_METRICS)
GOAL, GUARDRAILS = METRICS[0], ["ad_blocking", "slow_pages"]
LOWER_IS_BETTER = GUARDRAILS
_PLATFORM = Platform(_METRICS)

# Each has a value for passers-by, regulars and devotees.
_READERS, _VISITS = np.array([0.76, 0.19, 0.05]), np.array([1.3, 4.0, 13.0])
_BUYING, _PAYING = np.array([0.08, 1.0, 1.6]), np.array([0.0, 0.25, 1.6])
_MEMORY, _PATIENCE = np.array([0.15, 0.9, 0.6]), np.array([0.5, 1.0, 1.8])
# Their attention goes to the story, links to other stories, ads, the subscription offer and the newsletter box.
_ATTENTION = np.array([[0.45, 0.27, 0.2, 0.05, 0.03], [0.55, 0.23, 0.13, 0.05, 0.04], [0.66, 0.21, 0.08, 0.03, 0.02]])
_LINKS, _ADS, _OFFER, _BOX = 1, 2, 3, 4


@dataclass(frozen=True)
class Team:
    """It promotes `parts` of the page, by about `push` percent. `craft` is how far its work can please or annoy."""

    share: float
    parts: tuple[int, ...]
    push: float
    craft: float
    teasing: float  # the chance that a variant promises more than the story gives
    ships_on: str
    bar: float
    weeks: int
    lacks: tuple[str, ...]


TEAMS = {
    "Front page": Team(0.29, (_LINKS,), 1.2, 0.7, 0.35, "story_clicks", 1.96, 2, ("newsletter_signups",)),
    "Articles": Team(0.22, (0, 0, _LINKS), 1.5, 1.1, 0.05, "reading_minutes", 1.645, 3, ()),
    "Advertising": Team(0.18, (_ADS,), 3.0, 0.3, 0.0, "ad_revenue", 1.96, 2, ("newsletter_signups", "story_clicks")),
    "Subscriptions": Team(0.19, (_OFFER,), 6.0, 0.4, 0.0, "subscriptions", 1.645, 5, ("story_clicks",)),
    "Newsletters": Team(0.12, (_BOX,), 6.0, 0.4, 0.1, "newsletter_signups", 2.33, 3, ("ad_revenue", "subscriptions")),
}


def _levels(push: np.ndarray, liking: np.ndarray, tease: float, weight: float, readers: np.ndarray) -> np.ndarray:
    """Each metric, up to a constant. The changes are in percent: `push` by part of the page, `liking` by reader."""
    attention = _ATTENTION * np.exp(push / 100)
    attention /= attention.sum(axis=1, keepdims=True)
    story, links, ads, offer, box = (attention / _ATTENTION).T
    clutter = 100 * (attention - _ATTENTION)[:, _ADS:] @ np.array([1.2, 2.0, 1.5])
    upheaval = 0.04 * _ATTENTION @ push**2 * _PATIENCE
    mood = liking - clutter - upheaval - 0.12 * weight / _PATIENCE
    trust = mood - tease * np.array([0.1, 0.35, 0.6])
    clicks = links * np.exp((0.8 * mood + tease * np.array([2.0, 0.8, -0.2])) / 100)
    visits = readers * _VISITS * np.exp(0.4 * _MEMORY * trust / 100) * box**0.015
    pages = visits * (1 + np.array([1.1, 0.7, 0.55]) * clicks)
    minutes = pages * story * _PATIENCE * np.exp((0.5 * mood - 0.7 * tease) / 100)
    ad_revenue = pages * ads**0.8 / _PATIENCE
    buyers = visits * _BUYING * offer**0.8 * np.exp(trust / 100)
    habit = np.exp(1.5 * _MEMORY * trust / 100) * box**0.04
    # Those whom a louder offer wins over mostly leave when the first month ends.
    value = habit * (0.3 * ad_revenue + 0.9 * buyers / offer**0.5 + readers * _VISITS * _PAYING)
    blocking = readers * _VISITS * ads**1.1 * np.exp((0.6 * np.maximum(clutter, 0) + 0.2 * weight) / 100)
    slow = readers * ads**0.35 * np.exp(weight / 100)
    levels = [value, pages, pages - visits, minutes, visits, ad_revenue, buyers, visits * box, blocking, slow]
    return np.sum(levels, axis=1)


def _variants(rng: np.random.Generator, team: Team, readers: np.ndarray) -> list[dict[str, float]]:
    """True lifts in percent, not yet signed. A design is made for one kind of reader, and may put off the others."""
    part, aimed_at = rng.choice(team.parts), rng.choice(3, p=[0.45, 0.35, 0.2])
    noticed = rng.beta(0.6, 1.1) * (3 if rng.random() < 0.07 else 1)  # A few are whole redesigns.
    suits = 1 - rng.uniform(0, 0.9) * np.abs(np.arange(3) - aimed_at)
    merit, script = rng.triangular(-2.8, 0.5, 3.0), rng.choice([0, 5, -3], p=[0.72, 0.2, 0.08]) * rng.random()
    control, variants = _levels(np.zeros(5), np.zeros(3), 0, 0, readers), []
    for _ in range(rng.choice([1, 2, 3, 4], p=[0.6, 0.22, 0.11, 0.07])):
        push = rng.normal(0, 0.25, 5)
        push[part] += team.push * rng.triangular(-1.5, 0.4, 2.5)
        liking = team.craft * (merit * rng.uniform(0.3, 1.7) * suits + rng.normal(0, 0.35, 3))
        tease = rng.uniform(0.5, 3) * (rng.random() < team.teasing)
        levels = _levels(noticed * push, noticed * liking, noticed * tease, script, readers)
        variants.append(dict(zip(METRICS, 100 * (levels / control - 1), strict=True)))
    return variants


def _stops(team: Team, impatient: bool, result: Result) -> bool:
    """An impatient editor calls the test at the first significant week. All pull one that drives readers off."""
    called = impatient and abs(result.z[team.ships_on].max()) > 2.2
    return bool(called or result.z["pageviews"].max() < -3.5)


def _winner(team: Team, result: Result, wanted: bool) -> int | None:
    """The best variant that passes the checks. One that the editor has `wanted` need only be ahead."""
    z = result.z
    is_safe = (z["ad_blocking"] > -1.96) & (z["slow_pages"] > -3) & (z["pageviews"] > -2.58)
    score = np.where(is_safe, z[team.ships_on], -np.inf)
    return int(score.argmax()) if score.max() > (0 if wanted else team.bar) else None


def simulate(seed: int, experiments: int = 260) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The arms, and each variant's true effects, signed so that positive is good."""
    rng, arms, truth = np.random.default_rng(seed), [], []
    for i, day in enumerate(np.sort(rng.integers(0, DAYS - 42, experiments))):
        area = str(rng.choice(list(TEAMS), p=[team.share for team in TEAMS.values()]))
        # Search and social sites send ever fewer passers-by, except during an election and two other big stories.
        is_big_story = 280 <= day < 325 or 530 <= day < 555 or 850 <= day < 880
        readers = _READERS * np.array([(1.15 - 0.4 * day / DAYS) * (2.2 if is_big_story else 1), 1, 1])
        team, lifts = TEAMS[area], _variants(rng, TEAMS[area], readers)
        section = rng.choice([1, 0.4, 0.06], p=[0.55, 0.3, 0.15])
        weekly_users = 8e5 * readers.sum() * section * rng.lognormal(0, 0.3)
        stops = partial(_stops, team, rng.random() < 0.3)
        result = _PLATFORM.run(rng, lifts, weekly_users, team.weeks + int(rng.integers(2)), stops)
        about, winner = {"experiment": f"N{i:05d}", "area": area}, _winner(team, result, rng.random() < 0.07)
        arms += _PLATFORM.arms(about, int(day), result, winner, team.lacks)
        truth += _PLATFORM.truth(about, lifts, winner)
    return pd.DataFrame(arms), pd.DataFrame(truth)

"""The ideas of the example's company, a subscription app for learning languages, and what they truly do.

Each kind of idea pulls its own lever, with its own distribution. Nothing here follows a model that abtails fits.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from abtails.arrays import Floats

METRICS = (
    *("revenue_120d", "trial_starts", "first_payments", "lessons_done", "week2_retention", "app_opens"),
    *("cancellations", "crashes"),
)


@dataclass(frozen=True)
class Kind:
    """A kind of idea.

    Attributes:
        changes: What such ideas are called.
        strength: Draws how hard one pulls its lever, given the share of the three years that has passed.
        lever: The percent change in each of `METRICS` for a strength of 1, in the metric's own direction.
    """

    changes: tuple[str, ...]
    strength: Callable[[Generator, float], float]
    lever: tuple[float, ...]


KINDS = {
    "cosmetic": Kind(
        ("New colours on", "New wording on", "Bigger icons on", "New mascot on"),
        lambda _rng, _age: 0.0,
        (0, 0, 0, 0, 0, 0, 0, 0),
    ),
    # Teaching better is what pays. It barely shows in trials, and the easy wins get used up.
    "teaching": Kind(
        ("Spaced review in", "Easier start to", "Speaking practice in", "Instant hints in"),
        lambda rng, age: rng.gamma(1.4, 1.0 - 0.45 * age) - 0.7,
        (0.9, 0.35, 0.6, 1.9, 1.0, 0, -1.2, 0),
    ),
    "friction": Kind(
        ("Fewer steps in", "Simpler layout for", "Autofill in", "Clearer buttons on"),
        lambda rng, age: rng.laplace(0.6 - 0.7 * age, 0.75),
        (0.8, 2.0, 1.3, 0.3, 0.15, 0, 0.4, 0),
    ),
    # These win under the house rule, and lose money.
    "pressure": Kind(
        ("Countdown on", "Harder exit from", "Preselected plan on", "Full-screen offer in"),
        lambda rng, _age: rng.uniform(0.1, 1.9),
        (-0.3, 2.1, 0.2, -0.5, -0.45, 0, 3.4, 0),
    ),
    # These make `app_opens` mislead.
    "nagging": Kind(
        ("Extra reminder for", "Badge count for", "Evening push for", "Guilt message in"),
        lambda rng, _age: rng.lognormal(-0.3, 0.6),
        (-0.7, 0.2, -0.2, 0.1, -0.4, 3.2, 1.3, 0),
    ),
    # Most rebuilds help a little, and one in eight breaks something.
    "rebuild": Kind(
        ("Faster loading of", "Rebuild of", "Offline mode for", "Lighter images in"),
        lambda rng, _age: -rng.uniform(2, 6) if rng.random() < 0.125 else rng.exponential(0.5),
        (0.5, 0.6, 0.5, 0.7, 0.4, 0, -0.4, -4.0),
    ),
}
# How far an idea's effect on each metric strays from its lever, as a share of its strength.
_STRAY = np.array([0.2, 0.35, 0.3, 0.35, 0.15, 0.35, 0.6, 0.5])


@dataclass(frozen=True)
class Team:
    """A team's share of the tests, an arm's usual new users in a week, its odds of each of `KINDS`, its screens."""

    share: float
    weekly_users: float
    odds: tuple[float, ...]
    screens: tuple[str, ...]


TEAMS = {
    "Onboarding": Team(0.24, 45_000, (4, 2, 6, 1, 0, 1), ("sign-up", "the placement test", "the welcome tour")),
    "Lessons": Team(0.28, 70_000, (3, 8, 1, 0, 0, 1), ("grammar drills", "stories", "the first lesson", "quizzes")),
    "Subscriptions": Team(0.2, 30_000, (3, 0, 5, 4, 0, 0), ("the paywall", "checkout", "the plans page")),
    "Engagement": Team(0.18, 60_000, (3, 2, 1, 1, 6, 0), ("streaks", "leagues", "daily goals")),
    "Platform": Team(0.1, 110_000, (3, 0, 1, 0, 0, 7), ("the home screen", "the audio player", "search")),
}


def draw_idea(team: Team, variants: int, age: float, rng: Generator) -> tuple[str, Floats]:
    """An idea's name, and each variant's true percent effect on each metric. Variants are doses of one idea."""
    kind = list(KINDS.values())[rng.choice(len(KINDS), p=np.divide(team.odds, sum(team.odds)))]
    name = f"{kind.changes[rng.integers(len(kind.changes))]} {team.screens[rng.integers(len(team.screens))]}"
    strength = (1.15 - 0.35 * age) * kind.strength(rng, age)
    doses = rng.uniform(0.3, 1.5, (variants, 1)) if variants > 1 else np.ones((1, 1))
    stray = _STRAY * (0.8 * rng.standard_normal(_STRAY.size) + 0.6 * rng.standard_normal((variants, _STRAY.size)))
    return name, strength * doses * (np.array(kind.lever) + stray)

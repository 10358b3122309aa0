"""Three years of tests at the example's company, a subscription app, run with the habits that real teams have.

Each team has its own primary metric, and most launches reach only part of the company. It stops some tests on a win,
reruns some narrow wins, launches a few changes for no measured reason, and misses its faulty splits. Its goal is noisy
and arrives 120 days late.

Each kind of idea pulls its own lever, with its own distribution. Nothing here follows a model that abtails fits.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from abtails.arrays import KEY, Floats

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
    # These win on trial starts, and lose money.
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
    """A team.

    Attributes:
        share: Its share of the tests, and `weekly_users` an arm's usual new users in a week.
        odds: Its odds of each of `KINDS`.
        ships_on: The metric that it decides on. With None, it only checks that trial starts come to no harm.
        screens: What it changes, each with its reach.
    """

    share: float
    weekly_users: float
    odds: tuple[float, ...]
    ships_on: str | None
    screens: dict[str, float]


TEAMS = {
    "Onboarding": Team(
        0.24,
        45_000,
        (4, 2, 6, 1, 0, 1),
        "trial_starts",
        {"sign-up": 0.7, "the placement test": 0.35, "the welcome tour": 0.5},
    ),
    "Lessons": Team(
        0.28,
        70_000,
        (3, 8, 1, 0, 0, 1),
        "lessons_done",
        {"grammar drills": 0.45, "stories": 0.25, "the first lesson": 0.7, "quizzes": 0.35},
    ),
    "Subscriptions": Team(
        0.2, 30_000, (3, 0, 5, 4, 0, 0), "trial_starts", {"the paywall": 0.8, "checkout": 0.7, "the plans page": 0.3}
    ),
    "Engagement": Team(
        0.18, 60_000, (3, 2, 1, 1, 6, 0), "app_opens", {"streaks": 0.55, "leagues": 0.3, "daily goals": 0.5}
    ),
    "Platform": Team(
        0.1, 110_000, (3, 0, 1, 0, 0, 7), None, {"the home screen": 1.0, "the audio player": 0.6, "search": 0.3}
    ),
}


def draw_idea(team: Team, variants: int, age: float, rng: Generator) -> tuple[str, float, Floats]:
    """An idea's name, its reach, and each variant's true percent effects. Variants are doses of one idea."""
    kind = list(KINDS.values())[rng.choice(len(KINDS), p=np.divide(team.odds, sum(team.odds)))]
    change, screen = kind.changes[rng.integers(len(kind.changes))], list(team.screens)[rng.integers(len(team.screens))]
    strength = (1.15 - 0.35 * age) * kind.strength(rng, age)
    doses = rng.uniform(0.3, 1.5, (variants, 1)) if variants > 1 else np.ones((1, 1))
    stray = _STRAY * (0.8 * rng.standard_normal(_STRAY.size) + 0.6 * rng.standard_normal((variants, _STRAY.size)))
    return f"{change} {screen}", team.screens[screen], strength * doses * (np.array(kind.lever) + stray)


GOAL = METRICS[0]
GUARDRAILS = {"cancellations": 2.0, "crashes": 3.0}
HOLDBACK, HELD_BACK = "Holdback of 2023 launches", (date(2023, 1, 1), date(2023, 12, 31))
OFFLINE_SCORES = ["learner_model", "style_checker"]
"""The first says something about an idea's effect on lessons done, and the second says nothing."""
SETTINGS: dict[str, Any] = {
    "goal": GOAL,
    "lower_is_better": list(GUARDRAILS),
    "guardrails": GUARDRAILS,
    "holdbacks": {HOLDBACK: {"from": HELD_BACK[0], "to": HELD_BACK[1], "held_back": "control"}},
    "offline_scores": OFFLINE_SCORES,
}
"""The parameters under which to read the export."""
SIGNS = np.where(np.isin(METRICS, list(GUARDRAILS)), -1.0, 1.0)
WIN, VETO = 1.96, -2.58
"""The house rule's bars: a z-score above `WIN` on the team's metric, and none below `VETO` on a guardrail."""

# Users differ in how keen they are to pay, and in how much they use the app.
_TRAITS = np.array([[0.72, 0.7, 0.85, 0.15, 0.15, 0.1, 0.35, 0], [0.35, 0.2, 0.2, 0.8, 0.65, 0.8, -0.1, 0.2]])
NOISE = _TRAITS.T @ _TRAITS + np.diag(1 - (_TRAITS**2).sum(axis=0))
"""The user-level correlations of `METRICS`, as measured."""
_MEAN = np.array([4.1, 0.11, 0.05, 9.5, 0.36, 14.0, 0.025, 0.06])
_SD = np.array([13.5, 0.313, 0.218, 16.0, 0.48, 19.0, 0.156, 0.36])
_START, _DAYS, _GOAL_DELAY = date(2022, 1, 1), 1095, 120


@dataclass(frozen=True)
class _Test:
    """A test as planned. `true` has a row for each variant; a fault loses the share `lost` of their users, all idle."""

    name: str
    area: str
    day: int
    true: Floats
    weekly_users: float
    reach: float = 1.0
    ships_on: str | None = "trial_starts"
    weeks: int = 4
    watched: bool = False
    lost: float = 0.0
    aa: bool = False
    scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Result:
    """A test as it ended, with the control first among its arms, and what was done about its variants."""

    test: _Test
    weeks: int
    users: Floats
    means: Floats
    launched: int | None = None
    ideas: dict[int, str] = field(default_factory=dict)

    @property
    def z(self) -> Floats:
        error = _SD * np.sqrt(1 / self.users[1:] + 1 / self.users[0])[:, None]
        return np.asarray(SIGNS * (self.means[1:] - self.means[0]) / error)


def house_rule(z: Floats, ships_on: str | None) -> int | None:
    """The variant to ship, if any. `z` has a row a variant and a column for each of `METRICS`; positive is good."""
    own = z[:, _column(ships_on)]
    best, bar = int(own.argmax()), WIN if ships_on else -WIN
    return best if own[best] > bar and z[best, SIGNS < 0].min() > VETO else None


def _column(ships_on: str | None) -> int:
    return METRICS.index(ships_on or "trial_starts")


def simulate_company(
    rng: Generator, experiments: int = 300, days: tuple[int, int] = (0, _DAYS - 70)
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The export of arms, and the truth behind it, for this many ideas and their reruns, A/A tests and holdback.

    The truth has a row for each experiment and variant, and a column for each metric: the percent lift over the
    pooled mean, signed so that positive is good. The export has one column that no real one has: `fluke`. The ideas'
    tests start between two `days`, and the export is made 70 days after the second.
    """
    results, digits = [], len(str(experiments))
    for number, day in enumerate(np.sort(rng.integers(*days, experiments)), start=1):
        results += _try_idea(_plan(f"{number:0{digits}}", int(day), rng), rng)
    nothing = np.zeros((1, len(METRICS)))
    for number, day in enumerate(np.linspace(days[0] + 10, days[1], experiments // 25).astype(int), start=1):
        results.append(_run(_Test(f"A/A check {number:02}", "Platform", int(day), nothing, 60_000, aa=True), rng))
    first, last = ((day - _START).days for day in HELD_BACK)
    launches = [each for each in results if each.launched is not None and first <= each.test.day <= last]
    held = [each.test.reach * each.test.true[each.launched] for each in launches]
    # Past 150%, which only thousands of experiments reach, a sum of lifts over the pooled mean stops being one.
    together = np.clip(sum(held, nothing), -150, 150)
    results.append(_run(_Test(HOLDBACK, "Platform", last + 30, together, 25_000, weeks=8), rng))
    return _export(results, days[1] + 70), _truth(results)


def _plan(number: str, day: int, rng: Generator) -> _Test:
    area = list(TEAMS)[rng.choice(len(TEAMS), p=[team.share for team in TEAMS.values()])]
    variants = 1 + int(rng.choice(3, p=[0.68, 0.22, 0.1]))
    name, reach, true = draw_idea(TEAMS[area], variants, day / _DAYS, rng)
    scores = (0.7 * true[:, 3].mean() + rng.standard_normal(), 1.5 * rng.standard_normal())
    return _Test(
        f"{number} {name}",
        area,
        day,
        true,
        weekly_users=TEAMS[area].weekly_users * rng.lognormal(0, 0.6) * 2 / (variants + 1),
        reach=reach,
        ships_on=TEAMS[area].ships_on,
        weeks=4 if rng.random() < 0.85 else 3,
        watched=rng.random() < 0.4,
        lost=rng.uniform(0.02, 0.09) * (rng.random() < 0.015),
        scores=dict(zip(OFFLINE_SCORES, scores, strict=True)) if area == "Lessons" else {},
    )


def _try_idea(test: _Test, rng: Generator) -> list[_Result]:
    result = _run(test, rng)
    z, winner = result.z[:, _column(test.ships_on)], house_rule(result.z, test.ships_on)
    if winner is None:
        favourite = int(rng.integers(len(z)))  # Someone wants it anyway.
        return [replace(result, launched=favourite) if z[favourite] > -1 and rng.random() < 0.05 else result]
    if not test.ships_on or z[winner] > 2.6 or rng.random() > 0.35:
        return [replace(result, launched=winner)]
    again = replace(test, name=f"{test.name}, rerun", day=test.day + 35, true=test.true[[winner]], lost=0.0)
    rerun = _run(replace(again, scores={}), rng)
    return [
        replace(result, ideas={winner: test.name}),
        replace(rerun, launched=house_rule(rerun.z, test.ships_on), ideas={0: test.name}),
    ]


def _run(test: _Test, rng: Generator) -> _Result:
    """Add a week's users at a time, until the plan ends or someone who is watching sees a win."""
    lift = np.vstack([np.zeros(len(METRICS)), test.true]) / 100
    expected, arms = _MEAN * (2 + lift) / (2 - lift), len(lift)
    arrivals = rng.poisson(test.weekly_users, (test.weeks, arms, 1))
    noise = rng.standard_normal((test.weeks, *lift.shape)) @ np.linalg.cholesky(NOISE).T
    totals = (arrivals * expected + np.sqrt(arrivals) * _SD * noise).cumsum(axis=0)
    users = np.round(arrivals.cumsum(axis=0) * (1 - test.lost * (np.arange(arms) > 0))[:, None])
    for week in range(test.weeks):
        result = _Result(test, week + 1, users[week, :, 0].astype(float), totals[week] / users[week])
        if test.watched and test.ships_on and result.z[:, _column(test.ships_on)].max() > WIN:
            break
    return result


def _export(results: list[_Result], today: int) -> pd.DataFrame:
    arms = pd.DataFrame(
        {
            "experiment": result.test.name,
            "variant": "ABCD"[arm] if arm else "control",
            "area": result.test.area,
            "date": (_START + timedelta(result.test.day)).isoformat(),
            "days": 7 * result.weeks,
            "reach": result.test.reach,
            "primary_metric": METRICS[_column(result.test.ships_on)],
            "built_with_ai": "yes" if _built_with_ai(result.test) else "no",
            "test_type": "superiority" if result.test.ships_on else "non_inferiority",
            "idea": result.ideas.get(arm - 1, ""),
            "shipped": result.launched == arm - 1,
            "aa": result.test.aa,
            "fluke": result.test.lost > 0,
            "n": int(users),
            "late": result.test.day + 7 * result.weeks + _GOAL_DELAY > today,
        }
        | {name: result.test.scores.get(name, np.nan) for name in OFFLINE_SCORES}
        for result in results
        for arm, users in enumerate(result.users)
    )
    means = np.vstack([result.means for result in results])
    rows = pd.concat(
        [arms.assign(metric=metric, mean=means[:, k], sd=_SD[k]) for k, metric in enumerate(METRICS)], ignore_index=True
    )
    return rows[~(rows["late"] & (rows["metric"] == GOAL))].drop(columns="late").reset_index(drop=True)


def _built_with_ai(test: _Test) -> bool:
    """True of about half the ideas from the second year on. It makes no difference to their effects."""
    return test.day > 365 and zlib.crc32(test.name.removesuffix(", rerun").encode()) % 2 == 1


def _truth(results: list[_Result]) -> pd.DataFrame:
    names = [(result.test.name, "BCD"[k]) for result in results for k in range(len(result.test.true))]
    true = SIGNS * np.vstack([result.test.true for result in results])
    return pd.DataFrame(true, pd.MultiIndex.from_tuples(names, names=KEY), list(METRICS))

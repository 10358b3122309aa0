"""Whole companies, with many metrics and real habits. Every measure of one is taken on the same fits."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from types import ModuleType

import numpy as np
import pandas as pd

import abtails
from abtails.simulators import company as example
from validation.checks import Check
from validation.histories import repeat
from validation.worlds import company as shop
from validation.worlds import delivery, news, studio, subscription, travel, workspace
from validation.worlds.marketplace import MARKETPLACE

HISTORIES = 40
# The model's posterior costs about 10 microseconds for each variant and draw. So each history's rule is scored on only
# about `SCORED` of the `FRESH` experiments, with few draws. Each picks its own, so that their luck averages out.
FRESH, SCORED, DRAWS = 16_000, 4_000, 16
KEY = ["experiment", "variant"]
Simulator = Callable[[int, int], tuple[pd.DataFrame, pd.DataFrame]]
Generator = Callable[[np.random.Generator, int], tuple[pd.DataFrame, pd.DataFrame]]


@dataclass(frozen=True, eq=False)
class Company:
    """A simulated company, and how its history is analysed.

    Attributes:
        fresh: `fresh(rng, experiments)` gives arms, and their true effects by experiment and variant, a column a
            metric. The first is the goal, and the second a metric that every team measures.
        has_ratio_targets: Whether ratios that depend on the company, such as the rule's gain over the house rule's,
            have targets. Without, they are only printed.
        next_year: Like `fresh`, for the year after the history, where ideas change with the date. Rules are compared on
            it, since that is when they would be used.
    """

    name: str
    fresh: Generator
    experiments: int
    settings: Mapping[str, object]
    has_ratio_targets: bool = False
    next_year: Generator | None = None

    def analyse(self, rng: np.random.Generator) -> tuple[abtails.Analysis, pd.DataFrame]:
        """One history, with no noise correlation and no proxy named."""
        arms, truth = self.fresh(rng, self.experiments)
        return abtails.analyse(arms, **self.settings), truth


def _seeded(
    simulate: Simulator, metrics: Sequence[str], rng: np.random.Generator, experiments: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    arms, truth = simulate(int(rng.integers(2**63)), experiments)
    return arms, truth.set_index(KEY)[list(metrics)]


def _settings(goal: str, guardrails: Sequence[str], lower_is_better: Sequence[str]) -> dict[str, object]:
    """Every guardrail tolerates a harm of 2%."""
    return {"goal": goal, "lower_is_better": list(lower_is_better), "guardrails": dict.fromkeys(guardrails, 2.0)}


def _like_the_shop(name: str, world: shop.Company, experiments: int) -> Company:
    fresh = partial(_seeded, partial(shop.simulate, world), world.metrics)
    settings = _settings(world.metrics[0], world.guardrails, world.guardrails)
    next_year = partial(_seeded, partial(shop.simulate, world, days=(shop.DAYS, shop.DAYS + 365)), world.metrics)
    return Company(name, fresh, experiments, settings, has_ratio_targets=True, next_year=next_year)


def _on_the_platform(name: str, world: ModuleType, experiments: int) -> Company:
    fresh = partial(_seeded, world.simulate, world.METRICS)
    return Company(name, fresh, experiments, _settings(world.GOAL, world.GUARDRAILS, world.LOWER_IS_BETTER))


def _travel_without_reach(seed: int, experiments: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """With no `traffic_share`, a total adds up the effects on those whom each launch reached, as the truth does."""
    arms, truth = travel.simulate(seed, experiments)
    return arms.drop(columns="traffic_share"), truth


SHOP = _like_the_shop("The shop", shop.SHOP, 360)
MARKET = _like_the_shop("The marketplace", MARKETPLACE, 250)
EXAMPLE = Company(
    "The example company",
    example.simulate_company,
    300,
    example.SETTINGS,
    has_ratio_targets=True,
    next_year=partial(example.simulate_company, days=(1025, 1390)),
)
STUDIO = Company(
    "The studio",
    partial(_seeded, studio.simulate, studio.METRICS),
    320,
    _settings(studio.GOAL, studio.GUARDRAILS, studio.GUARDRAILS),
)
TRAVEL = Company(
    "The travel site",
    partial(_seeded, _travel_without_reach, travel.METRICS),
    300,
    _settings(travel.GOAL, travel.GUARDRAILS, travel.LOWER_IS_BETTER),
)
SUBSCRIPTION = _on_the_platform("The subscription app", subscription, 280)
WORKSPACE = _on_the_platform("The business tool", workspace, 220)
# No model may be tuned on these two: they are run once it is final, and reported apart.
UNSEEN = _on_the_platform("The delivery service", delivery, 310), _on_the_platform("The publisher", news, 260)
COMPANIES = {each.name: each for each in (SHOP, MARKET, EXAMPLE, STUDIO, TRAVEL, SUBSCRIPTION, WORKSPACE, *UNSEEN)}


def _with_reach(
    company: Company, name: str, simulate: Simulator, metrics: Sequence[str], **settings: object
) -> Company:
    return replace(
        company, name=name, fresh=partial(_seeded, simulate, metrics), settings={**company.settings, **settings}
    )


BUSY_TRAVEL = _with_reach(
    TRAVEL,
    "The travel site, with reach and ten times the traffic",
    partial(travel.simulate, traffic=10),
    travel.METRICS,
    reach="traffic_share",
    harm_margin=0.5,
)
WITH_REACH = (
    _with_reach(TRAVEL, "The travel site, with reach", travel.simulate, travel.METRICS, reach="traffic_share"),
    BUSY_TRAVEL,
    _with_reach(STUDIO, "The studio, with reach", partial(studio.simulate, reach=True), studio.METRICS),
)


@cache
def future(name: str, *, next_year: bool = False) -> tuple[abtails.Analysis, pd.DataFrame]:
    """Finished fresh experiments of a company, the same for all of its histories. They are read, and never fitted."""
    (company,) = (each for each in (*COMPANIES.values(), *WITH_REACH) if each.name == name)
    fresh = (next_year and company.next_year) or company.fresh
    arms, truth = fresh(np.random.default_rng(zlib.crc32(f"{name}'s future".encode())), FRESH)
    if "status" in arms:
        arms = arms[arms["status"] != "running"]
    return abtails.analyse(arms, **company.settings), truth


def aligned(truth: pd.DataFrame, comparisons: abtails.Comparisons) -> pd.DataFrame:
    """The true effects of these comparisons, in their order."""
    return truth.loc[pd.MultiIndex.from_frame(comparisons.about[KEY])].reset_index(drop=True)


def company_wide(truth: pd.DataFrame, comparisons: abtails.Comparisons) -> pd.DataFrame:
    """The same, each times its reach."""
    return aligned(truth, comparisons).mul(comparisons.reach, axis=0)


def _measure(
    company: Company, measures: list[Callable[..., dict[str, float]]], rng: np.random.Generator
) -> dict[str, float]:
    analysis, truth = company.analyse(rng)
    return {key: value for each in measures for key, value in each(company, analysis, truth, rng).items()}


@cache
def measured(company: Company, modules: tuple[ModuleType, ...], histories: int) -> pd.DataFrame:
    """A row for each history, with the `measures` of all the `modules`."""
    measures = [module.measures for module in modules]
    return repeat(company.name, partial(_measure, company, measures), histories).astype(float)


def study(companies: Iterable[Company], modules: Sequence[ModuleType]) -> Iterator[Check]:
    """Each module has `measures(company, analysis, truth, rng)` of one history, and `checks(company, frame)` of all.

    What is withheld counts as not covered. Any other measure of it is NaN, and so misses its target.
    """
    for company in companies:
        found = measured(company, tuple(modules), HISTORIES)
        for module in modules:
            yield from module.checks(company, found)

"""Whole companies, with many metrics and real habits. Every measure of one is taken on the same fits."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType

import numpy as np
import pandas as pd

import abtails
from abtails.simulate import company as example
from validation.checks import Check
from validation.histories import repeat
from validation.worlds import company as shop
from validation.worlds.marketplace import MARKETPLACE

HISTORIES, FRESH = 50, 16_000
KEY = ["experiment", "variant"]


@dataclass(frozen=True)
class Company:
    """`fresh(rng, experiments)` gives arms, and their true effects by experiment and variant, a column a metric."""

    name: str
    fresh: Callable[[np.random.Generator, int], tuple[pd.DataFrame, pd.DataFrame]]
    experiments: int
    settings: Mapping[str, object]

    def analyse(self, rng: np.random.Generator) -> tuple[abtails.Analysis, pd.DataFrame]:
        """One history, with no noise correlation and no proxy named."""
        arms, truth = self.fresh(rng, self.experiments)
        return abtails.analyse(arms, **self.settings), truth


def _like_the_shop(
    world: shop.Company, rng: np.random.Generator, experiments: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    arms, truth = shop.simulate(world, int(rng.integers(2**63)), experiments)
    return arms, truth.set_index(KEY)[list(world.metrics)]


def _shop(name: str, world: shop.Company, experiments: int) -> Company:
    guarded = {"lower_is_better": list(world.guardrails), "guardrails": dict.fromkeys(world.guardrails, 2.0)}
    return Company(name, partial(_like_the_shop, world), experiments, {"goal": world.metrics[0]} | guarded)


COMPANIES = {
    company.name: company
    for company in (
        _shop("The shop", shop.SHOP, 360),
        _shop("The marketplace", MARKETPLACE, 250),
        Company("The example company", example.simulate_company, 300, example.SETTINGS),
    )
}


@cache
def future(name: str) -> tuple[abtails.Analysis, pd.DataFrame]:
    """Fresh experiments of a company, the same for all of its histories. They are read, and never fitted."""
    company = COMPANIES[name]
    arms, truth = company.fresh(np.random.default_rng(zlib.crc32(f"{name}'s future".encode())), FRESH)
    return abtails.analyse(arms, **company.settings), truth


def aligned(truth: pd.DataFrame, comparisons: abtails.Comparisons) -> pd.DataFrame:
    """The true effects of these comparisons, in their order."""
    return truth.loc[pd.MultiIndex.from_frame(comparisons.about[KEY])].reset_index(drop=True)


def _measure(name: str, measures: list[Callable[..., dict[str, float]]], rng: np.random.Generator) -> dict[str, float]:
    company = COMPANIES[name]
    analysis, truth = company.analyse(rng)
    return {key: value for each in measures for key, value in each(company, analysis, truth, rng).items()}


def study(*modules: ModuleType) -> Iterator[Check]:
    """Each module has `measures(company, analysis, truth, rng)` of one history, and `checks(name, frame)` of all."""
    for name in COMPANIES:
        found = repeat(name, partial(_measure, name, [module.measures for module in modules]), HISTORIES)
        for module in modules:
            yield from module.checks(name, found)

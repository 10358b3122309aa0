"""Do the planning chapter's intervals, and those of `plan`, cover the truth? Is its advice on size sound?"""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

from abtails import Analysis, Prior, Withheld
from abtails.advice.planning.plan import TRAFFIC, value_tests
from abtails.estimators.tails.planning import ideas_from_prior
from validation.checks import Check
from validation.companies import Company, aligned, future
from validation.histories import analysed, recipe, repeat

HISTORIES, SMALL = 60, 45
WEAK, FAT = Prior(0.0, 0.5, math.inf), Prior(-0.1, 0.7, 3.0)
USERS = (100_000, 600_000, 3_000_000)
_NOT_COVERED = {"win rate": 0.0, "false-win rate": 0.0}


def _covers(size, true: np.ndarray, se: float) -> dict[str, float]:
    """Whether a planned test's intervals hold what ideas with these true effects would bring."""
    wins = special.ndtr(true / se - 1.96)
    return {
        "win rate": float(size.win_rate.covers(wins.mean())),
        "false-win rate": float(size.false_win_rate.covers(wins[true <= 0].sum() / wins.sum())),
    }


def _worth(truth: Prior, cost: float, rng: np.random.Generator) -> dict[str, float]:
    planner = analysed(recipe(500, truth, se=1.0), rng)[0].planner("goal")
    found = value_tests(planner, planner.cap, cost)
    ideas = ideas_from_prior(truth, se=found.se, cap=math.inf, cost=cost)
    return {
        "the best bar": float(found.bar_z.covers(ideas.bar())),
        "the worth of a test": float(found.value.covers(ideas.value())),
        "the gain from twice the ideas": float(found.twice_the_ideas.covers(2 * ideas.value(0.5) / ideas.value() - 1)),
    }


def coverage() -> Iterator[Check]:
    """Against what the true distribution, with no cap, would advise. An interval that is not given is a miss."""
    scenarios = {
        "Normal at half the noise": (WEAK, 0.0),
        "The same, with a cost of 0.3 standard errors": (WEAK, 0.3),
        "α = 3": (FAT, 0.0),
    }
    for name, (truth, cost) in scenarios.items():
        for figure, share in repeat(name, partial(_worth, truth, cost), HISTORIES).mean().items():
            yield Check.share(name, f"interval covers {figure}", share, low=0.9)


def _sizes(truth: Prior, experiments: int, rng: np.random.Generator) -> dict[str, float]:
    analysis = analysed(recipe(experiments, truth, se=1.0), rng)[0]
    planner, true = analysis.planner("goal"), truth.draw(np.ones(200_000), rng)
    covered = pd.DataFrame(_covers(planner.at(x**-0.5), true, x**-0.5) for x in TRAFFIC).mean().to_dict()
    return covered | ({"warned": float(analysis.planning.verdict == "underpowered")} if experiments == SMALL else {})


def plans() -> Iterator[Check]:
    """With one metric, at sizes from a sixteenth of the typical one to eight times it."""
    scenarios = {
        f"{SMALL} tests, normal at half the noise": (WEAK, SMALL),
        "500 such tests": (WEAK, 500),
        "500 tests, α = 3": (FAT, 500),
    }
    for name, (truth, experiments) in scenarios.items():
        found = repeat(name, partial(_sizes, truth, experiments), HISTORIES).mean()
        for figure in "win rate", "false-win rate":
            yield Check.share(name, f"interval covers the {figure}", found[figure], low=0.9)
        if "warned" in found:
            yield Check.share(name, "told that its tests are too small, and what would do", found["warned"], low=0.9)


@cache
def _fresh(name: str) -> tuple[pd.DataFrame, dict[str, np.ndarray], pd.Series]:
    """A company's fresh ideas, two kinds of them to plan for, and each metric's error times the root of the users."""
    analysis, truth = future(name)
    comparisons = analysis.comparisons
    about = comparisons.about
    first_run = ((about["idea"] == "") | ~about["idea"].duplicated()).to_numpy()
    last_year = (about["date"] > about["date"].max() - pd.Timedelta(days=365)).to_numpy()
    sigma = pd.DataFrame(comparisons.se, columns=comparisons.metrics).mul(np.sqrt(about["n"]), axis=0).median()
    return aligned(truth, comparisons), {"any": first_run, "the last year's": first_run & last_year}, sigma


def measures(company: Company, analysis: Analysis, truth: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    """On the goal and on the company's second metric, at each of `USERS`. A withheld plan covers nothing."""
    true, kinds, sigma = _fresh(company.name)
    rows = []
    for metric in truth.columns[:2]:
        planner = analysis.planner(metric)
        for users in USERS:
            size = None if isinstance(planner, Withheld) else planner.at(planner.error_with(users))
            se = sigma[metric] / math.sqrt(users)
            row = {}
            for kind, chosen in kinds.items():
                covers = _NOT_COVERED if size is None else _covers(size, true[metric].to_numpy()[chosen], se)
                row |= {f"plan covers the {figure} of {kind} ideas": covered for figure, covered in covers.items()}
            rows.append(row)
    return pd.DataFrame(rows).mean().to_dict()


def checks(company: Company, frame: pd.DataFrame) -> Iterator[Check]:
    for figure, share in frame.filter(like="plan covers").mean(skipna=False).items():
        yield Check.share(company.name, str(figure), share, low=0.9)

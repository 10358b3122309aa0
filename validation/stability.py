"""How far the answers depend on the seed: each history is analysed twice, and both runs score the same fresh tests."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import abtails
from validation.checks import Check
from validation.companies import COMPANIES, KEY, Company
from validation.histories import repeat, stored

HISTORIES, SIZES, FRESH = 2, (80, 300), 250


def _two_seeds(company: Company, experiments: int, rng: np.random.Generator) -> dict[str, float]:
    """The fresh tests have finished, and their goal is not in yet, which is when the model matters most."""
    (arms, _), (fresh, _) = company.fresh(rng, experiments), company.fresh(rng, FRESH)
    fresh = fresh[fresh["metric"] != company.settings["goal"]]
    fresh = fresh[fresh["status"] != "running"] if "status" in fresh else fresh
    analyses = [abtails.analyse(arms, **company.settings, seed=int(seed)) for seed in rng.integers(2**31, size=2)]
    scores = []
    for analysis in analyses:
        with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            scored = abtails.score(stored(analysis, Path(folder)), fresh)
        scores.append(scored.dropna(subset="goal_posterior_mean").drop_duplicates(KEY).set_index(KEY))
    (one, other), totals = scores, [analysis.impact.total.delivered for analysis in analyses]
    flips = one["decision"] != other["decision"]
    return {
        "correlation": one["goal_posterior_mean"].corr(other["goal_posterior_mean"]),
        "flips": flips.mean(),
        "unmarked": np.mean([(flips & ~each["close_call"]).mean() for each in scores]),
        "close": np.mean([each["close_call"].mean() for each in scores]),
        "total": abs(totals[0].mean - totals[1].mean) / np.mean([each.upper - each.lower for each in totals]),
        "converged": np.mean([analysis.model.converged for analysis in analyses]),
        "same rule": analyses[0].release.verdict == analyses[1].release.verdict,
    }


def _checks(case: str, found: pd.DataFrame) -> Iterator[Check]:
    mean = found.mean()
    correlation = f"{mean['correlation']:.3f}; worst {found['correlation'].min():.3f}"
    yield Check(case, "correlation of fresh tests' estimates", correlation, "≥ 0.99", mean["correlation"] >= 0.99)
    yield Check(case, "decisions that flip", f"{mean['flips']:.1%}")
    yield Check(case, "those that were not close calls", f"{mean['unmarked']:.1%}", "≤ 1%", mean["unmarked"] <= 0.01)
    yield Check(case, "close calls", f"{mean['close']:.1%}", "≤ 25%", mean["close"] <= 0.25)


def study(histories: int = HISTORIES) -> Iterator[Check]:
    every = []
    for name, company in COMPANIES.items():
        for size in SIZES:
            case = f"{name}, {size} tests"
            every.append(repeat(case, partial(_two_seeds, company, size), histories).astype(float))
            yield from _checks(case, every[-1])
    case, found = "All the companies", pd.concat(every)
    yield from _checks(case, found)
    gap = found["total"].mean()
    yield Check(case, "gap between the totals, over the interval's width", f"{gap:.1%}", "≤ 1.5%", gap <= 0.015)
    yield Check(case, "fits that converged", f"{found['converged'].mean():.0%}")
    yield Check(case, "histories with the same verdict on the rule", f"{found['same rule'].mean():.0%}")

"""How far the answers depend on the seed: each history is analysed twice, and both runs score the same fresh tests."""

import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import abtails
from validation.checks import Check
from validation.companies import COMPANIES, KEY, Company
from validation.histories import stored

SIZES, FRESH = (80, 300), 250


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
    other_advice = analyses[0].release.changes_rule != analyses[1].release.changes_rule
    checks = [analysis.fit_check for analysis in analyses]
    other_signal = checks[0].signal != checks[1].signal
    return {
        "correlation": one["goal_posterior_mean"].corr(other["goal_posterior_mean"]),
        "flips": flips.mean(),
        "unmarked": np.mean([(flips & ~each["close_call"]).mean() for each in scores]),
        "close": np.mean([each["close_call"].mean() for each in scores]),
        "total": abs(totals[0].mean - totals[1].mean) / np.mean([each.upper - each.lower for each in totals]),
        "unconverged": np.mean([not analysis.model.converged for analysis in analyses]),
        "other advice": other_advice,
        "unmarked advice": other_advice and not any(analysis.release.borderline for analysis in analyses),
        "other signal": other_signal,
        "unmarked signal": other_signal and not any(check.borderline for check in checks),
    }


def study() -> Iterator[Check]:
    """One history of each company at each size. Its seed follows from its name, so nobody chose it."""
    cases = {f"{name}, {size} tests": (company, size) for name, company in COMPANIES.items() for size in SIZES}
    runs = (
        delayed(_two_seeds)(*case, np.random.default_rng(zlib.crc32(name.encode()))) for name, case in cases.items()
    )
    found = pd.DataFrame(Parallel(-1, batch_size=1)(runs), index=list(cases)).astype(float)
    for name, row in found.iterrows():
        correlation = row["correlation"]
        yield Check(
            str(name), "correlation of fresh tests' estimates", f"{correlation:.3f}", "≥ 0.99", correlation >= 0.99
        )
    for column, figure, most in (
        ("flips", "decisions that flip", None),
        ("unmarked", "decisions that flip and were not close calls", 0.01),
        ("close", "close calls", 0.25),
        ("total", "gap between the totals, over the interval's width", 0.015),
        ("unconverged", "fits that did not converge", None),
        ("other advice", "histories whose advice on the rule differs", None),
        ("unmarked advice", "the same, where neither run calls it close", None),
        ("other signal", "histories where only one run finds a signal in the goal", None),
        ("unmarked signal", "the same, where neither run calls it borderline", None),
    ):
        mean = found[column].mean()
        target = (f"≤ {most:.1%}", bool(mean <= most)) if most else ()
        yield Check("All the companies", figure, f"{mean:.1%}; worst {found[column].max():.1%}", *target)

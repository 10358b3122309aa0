"""The joint model: the paper's tables, agreement between engines, and simulation-based calibration."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from abtails.advice.checks.pair import compare_engines
from abtails.estimators.proxy import marginal2d
from abtails.estimators.proxy.importance import Hyperpriors, fit_importance
from abtails.parameters.model import PriorParameters
from abtails.simulators.study import DRAWS
from validation import paper
from validation.checks import Check
from validation.histories import repeat

_DEFAULT_PRIORS = Hyperpriors.for_pairs(paper.WORLD.tests, **dict(PriorParameters(scale_proxy=1.0, scale_goal=0.5)))


def tables() -> Iterator[Check]:
    for seed in range(5):
        study = paper.study(corpora=2000, seed=seed)
        cell, gap = max(paper.gaps(study).items(), key=lambda item: abs(item[1]))
        measured = f"{abs(gap):.1f} ({cell}); {study.failures} fits failed"
        yield Check(f"2,000 corpora, seed {seed}", "largest gap, in standard errors", measured, "≤ 4", abs(gap) <= 4)


def engines() -> Iterator[Check]:
    for size, priors in (20, paper.ESTIMATOR.priors), (200, _DEFAULT_PRIORS):
        rng = np.random.default_rng(size)
        found, name = compare_engines(paper.WORLD.corpus(size, rng)[0], priors, rng, draws=10_000), f"Corpus of {size}"
        gaps = f"{found.prob_positive_gap:.3f}; {found.mean_gap:.3f}"
        yield Check(name, "largest gap in a sign probability; in a mean, in SDs", gaps, "≤ 0.02; ≤ 0.05", found.close)
        yield Check(name, "PyMC's R-hat; divergences", f"{found.rhat:.3f}; {found.divergences:.0f}")


def _ranks(rng: np.random.Generator) -> dict[str, float]:
    """The posterior probability below each true value, for one draw from the prior and a corpus from that."""
    truth = _DEFAULT_PRIORS.from_scores(rng.standard_normal((1, 6)))
    corpus, (_, true) = replace(paper.WORLD, truths=truth).corpus(20, rng)
    corpus = replace(corpus, goal=np.where(np.arange(20) < 16, corpus.goal, np.nan))
    fit = fit_importance(corpus, _DEFAULT_PRIORS, rng, draws=4 * DRAWS)
    ranks = dict(zip(marginal2d.PARAMETERS, fit.weights @ (fit.draws < truth), strict=True))
    for name, row in ("observed goal effect", [0]), ("missing goal effect", [19]):
        # Measured from the true effect, the chance of being positive is the chance of being above it.
        moved, draws = replace(corpus[row], goal=corpus.goal[row] - true[row]), fit.draws - true[row] * np.eye(6)[5]
        ranks[name] = 1 - marginal2d.posterior(moved, draws, fit.weights).goal_prob_positive[0]
    return ranks | {"sound": fit.sound}


def calibration() -> Iterator[Check]:
    ranks = repeat("calibration", _ranks, 5000)
    yield Check.share("5,000 draws from the prior", "fit fails its checks", 1 - ranks.pop("sound").mean())
    for name, values in ranks.items():
        yield Check.share(str(name), "90% interval covers", values.between(0.05, 0.95).mean(), 0.88, 0.92)

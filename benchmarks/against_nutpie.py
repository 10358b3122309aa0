"""The joint model, against the paper's latent model under nutpie. Compilation is left out on both sides."""

import time
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import arviz as az
import numpy as np
import nutpie
from arviz_stats.base import array_stats

from abtails.advice.checks.pair import fit_history
from abtails.arrays import Floats
from abtails.estimators.proxy import importance
from abtails.estimators.proxy.in_pymc import latent_model
from abtails.estimators.proxy.pairs import Pairs
from validation import paper
from validation.checks import Check
from validation.paper import ESTIMATOR, WORLD


def _sample(compiled: Any, corpus: Pairs, *, draws: int = 1000, seed: int = 0, **settings: float) -> Any:
    data = {"effect": np.array([corpus.proxy, corpus.goal]), "se": np.array([corpus.proxy_se, corpus.goal_se])}
    model = compiled.with_data(**data)
    return nutpie.sample(model, draws=draws, chains=4, seed=seed, progress_bar=False, save_warmup=False, **settings)


def _goal(trace: Any) -> Floats:
    """Each goal effect's posterior mean, chance of being positive and standard deviation."""
    goal = trace.posterior["goal"].to_numpy()
    return np.array([goal.mean(axis=(0, 1)), (goal > 0).mean(axis=(0, 1)), goal.std(axis=(0, 1))])


def study() -> Iterator[Check]:
    rng = np.random.default_rng(0)
    corpora = [WORLD.corpus(20, rng)[0] for _ in range(20)]
    compiled = nutpie.compile_pymc_model(latent_model(corpora[0], ESTIMATOR.priors))
    ours = np.hstack([ESTIMATOR.goal_posterior(corpus, rng) for corpus in corpora])

    start = time.process_time()  # Both sides work in this process's threads.
    paper.study()
    middle = time.process_time()
    theirs = np.hstack([_goal(_sample(compiled, corpus, seed=k)) for k, corpus in enumerate(corpora)])
    our_time, their_time = middle - start, (time.process_time() - middle) * 500 / len(corpora)
    ratio, case = their_time / our_time, "500 corpora of 20"
    yield Check(
        case, "times less CPU", f"{ratio:.0f} ({our_time:.1f} s against {their_time:.0f} s)", "≥ 100", ratio >= 100
    )
    with patch.object(importance, "pareto_k", lambda weights: array_stats.psislw(-np.log(weights + 1e-300))[1]):
        start = time.process_time()
        paper.study()
    yield Check(case, "the same with ArviZ's Pareto k", f"{their_time / (time.process_time() - start):.0f}")

    long = {"draws": 15_000, "target_accept": 0.95}
    reference = np.hstack([_goal(_sample(compiled, corpus, seed=100 + k, **long)) for k, corpus in enumerate(corpora)])
    for row, (figure, unit) in enumerate([("goal means, in SDs", reference[2]), ("sign probabilities", 1.0)]):
        a, b = (np.sqrt(np.mean(((found[row] - reference[row]) / unit) ** 2)) for found in (ours, theirs))
        yield Check(case, f"error of {figure}", f"{a:.4f} against {b:.4f}", "no larger", bool(a <= b))


def large_fit() -> Iterator[Check]:
    rng = np.random.default_rng(0)
    corpus = WORLD.corpus(3000, rng)[0]
    compiled = nutpie.compile_pymc_model(latent_model(corpus, ESTIMATOR.priors))
    fit_history(corpus[:200], ESTIMATOR.priors, rng, engine="importance")

    start = time.perf_counter()
    fit = fit_history(corpus, ESTIMATOR.priors, rng, engine="importance")
    middle = time.perf_counter()
    trace = _sample(compiled, corpus)
    end = time.perf_counter()
    ours = fit.diagnostics["ess"] / (middle - start)
    theirs = float(az.ess(trace, var_names=["true_corr"])["true_corr"]) / (end - middle)
    case, measured = "3,000 experiments", f"{ours / theirs:.0f} ({ours:.0f} against {theirs:.1f})"
    yield Check(case, "times the effective samples a second", measured, "≥ 30", ours >= 30 * theirs)
    means = f"{fit.estimate('true_corr').mean:.3f} against {float(trace.posterior['true_corr'].mean()):.3f}"
    yield Check(case, "true correlation", means)

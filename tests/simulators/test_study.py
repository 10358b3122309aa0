from dataclasses import replace

import numpy as np
import pytest
from distributed import Client
from joblib import parallel_config
from numpy.testing import assert_array_equal

from abtails import simulate_release
from abtails.estimators.proxy import importance
from abtails.simulators.study import misspecified, run_study
from validation import paper
from validation.paper import ESTIMATOR, WORLD, gaps


@pytest.mark.slow
def test_the_papers_tables():
    study = paper.study(corpora=2000)
    assert {cell: gap for cell, gap in gaps(study).items() if abs(gap) > 4} == {}


def test_workers_and_a_dask_cluster_change_no_number():
    alone = simulate_release(corpus_size=10, corpora=40, workers=1)
    threads = simulate_release(corpus_size=10, corpora=40, workers=3)
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with Client(**local) as client, parallel_config("dask"):
        cluster = simulate_release(corpus_size=10, corpora=40)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0
    for other in threads, cluster:
        assert_array_equal(other.tallies, alone.tallies)
        assert_array_equal(other.errors, alone.errors)


def test_a_sequential_decision_ignores_later_experiments(rng):
    corpus, estimator = WORLD.corpus(30, rng)[0], replace(ESTIMATOR, sequential=True)
    changed = replace(corpus, goal=np.where(np.arange(30) < 15, corpus.goal, 3.0))
    before, after = (estimator.goal_posterior(each, np.random.default_rng(0)) for each in (corpus, changed))
    assert after[:, :15] == pytest.approx(before[:, :15], abs=1e-3)  # A block's grid depends on all its rows.
    assert (after[0, 15:] > before[0, 15:]).all()


def test_failed_fits_are_counted_and_release_nothing(rng, monkeypatch):
    monkeypatch.setattr(importance, "MAX_PARETO_K", -np.inf)
    study = run_study(WORLD, ESTIMATOR, corpora=5, size=20, rng=rng)
    assert (study.failures, study.score("posterior_mean").release_rate.mean) == (5, 0)


def test_each_wrong_world_is_wrong_as_it_says(rng):
    drawn = {name: world.corpus(100_000, rng) for name, world in misspecified(WORLD).items()}
    goal = {name: true[1] for name, (_, true) in drawn.items()}
    assert drawn["noise_understated"][0].noise_corr == pytest.approx(0.6)
    assert np.quantile(goal["skewed"], 0.1) / np.quantile(goal["skewed"], 0.9) == pytest.approx(-2, rel=0.05)
    assert (goal["mostly_null"] == 0).mean() == pytest.approx(0.8, abs=0.01)
    assert goal["negative_mean"].mean() == pytest.approx(-0.25, abs=0.01)
    assert np.quantile(goal["heavier_tails"], 0.975) == pytest.approx(0.25 * 2.571, rel=0.03)
    assert np.abs(replace(WORLD, cap=0.3).corpus(1000, rng)[1][1]).max() < 0.3

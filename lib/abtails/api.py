"""The public functions that take data and a report's parameters."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abtails.advice.checks.pair import fit_or_raise
from abtails.analysis import Analysis
from abtails.data.audit.screen import screen
from abtails.data.read.results import read_results
from abtails.errors import InputError
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.proxy.importance import ProxyFit
from abtails.parameters.load import validate
from abtails.simulators.study import Estimator, Study, World, run_study
from abtails.stored.fitted import Fitted, refuse_contradiction
from abtails.stored.run import FORMAT_VERSION, Run, parameters_for

_EARLIER_METHODS = (
    "This run was made by an earlier abtails. Its model is as stored, but totals and advice are computed by today's "
    "methods, so they can differ from its report and its results.json."
)


def analyse(source: str | Path | pd.DataFrame | None = None, /, **params: Any) -> Analysis:
    """Analyse a file, a folder or a data frame, under a report's parameters. With no data, a history is simulated.

    The `source` may also be a parameter file, or a run's folder, which stands for its `params.yml`. Any `params`, even
    `data`, then replace the file's own, and the model is fitted afresh.

    >>> tests = pd.DataFrame({"experiment": list("abcd"), "effect": [3.0, -1.0, 0.5, 2.5], "se": 1.0})
    >>> total = analyse(tests).impact.total
    >>> total.launches, total.claimed
    (2, 5.5)
    """
    given = (parameters_for(source) if isinstance(source, str | os.PathLike) else {"data": source}) | params
    frame = given.pop("data") if isinstance(given.get("data"), pd.DataFrame) else None
    return Analysis(validate(given), data=frame)


def load(run: str | Path, data: str | Path | None = None) -> Analysis:
    """A run's analysis, with its stored model in place of a new fit.

    The history is read again, and must be just as it was. If it has moved, `data` says where it is now.

    >>> load(run).computed("model")
    True
    """
    if not (isinstance(run, str | Path) and isinstance(data, str | Path | None)):
        raise InputError("`load` takes the path of a run's folder, and the path of its history if that has moved.")
    fitted = Fitted.of(run)
    stored, scorer, params = Run.open(run), fitted.scorer, fitted.params
    if data is not None:
        params = params.model_copy(update={"data": str(data)})
    stored.require_inputs(params)
    analysis = Analysis(params)
    refuse_contradiction(stored, params, scorer, analysis.history)
    if isinstance(scorer.model, EffectModel) and set(scorer.model.metrics) != set(analysis.comparisons.metrics):
        raise InputError("The run's model does not have the metrics that its history now gives. Use `analyse` instead.")
    if stored.version < FORMAT_VERSION:
        warnings.warn(_EARLIER_METHODS, stacklevel=2)
    elif scorer.past and not _same_results(scorer.past, analysis.past):
        raise InputError(
            "The run's params.yml now gives other results than its model was fitted to. Restore that file, or use "
            "`analyse` to fit the model again."
        )
    vars(analysis).update(model=scorer.model, fading=scorer.fading, scorer=scorer, applied_rule=scorer.terms.rule)
    return analysis


def _same_results(stored: Comparisons, read: Comparisons) -> bool:
    if not stored.index.equals(read.index):
        return False
    read = read.on(stored.metrics)
    return np.allclose([stored.effect, stored.se], [read.effect, read.se], atol=0, equal_nan=True)


def read_history(data: str | Path | pd.DataFrame, **params: Any) -> pd.DataFrame:
    """A row for each comparison and metric, with its `effect`, its `se` and any reason in `excluded_by`.

    >>> tests = pd.DataFrame({"experiment": ["a", "b"], "effect": [1.5, -0.5], "se": [1.0, 0.8]})
    >>> read_history(tests)[["experiment", "effect", "se"]]
      experiment  effect   se
    0          a     1.5  1.0
    1          b    -0.5  0.8
    """
    settings = validate(params)
    return screen(read_results(data, settings), settings).table


def fit_proxy(data: str | Path | pd.DataFrame, *, proxy: str, goal: str, **params: Any) -> ProxyFit:
    """Fit the joint model of a proxy and a goal. A fit that fails its diagnostics raises `ReportError`.

    >>> rng = np.random.default_rng(0)
    >>> true = rng.standard_normal(200)
    >>> seen = {"orders_effect": rng.normal(true, 0.6), "revenue_effect": rng.normal(true, 1.2)}
    >>> tests = pd.DataFrame({"experiment": range(200), "orders_se": 0.3, "revenue_se": 1.0} | seen)
    >>> fit_proxy(tests, proxy="orders", goal="revenue", noise_correlation=0).estimate("true_corr").sign
    1
    """
    frame = data if isinstance(data, pd.DataFrame) else None
    checked = validate(params | {"proxy": proxy, "goal": goal} | ({"data": str(data)} if frame is None else {}))
    matching = Analysis(checked, data=frame).matching(checked.proxies[0], str(checked.goal))
    return fit_or_raise(matching, checked)


def simulate_release(*, corpus_size: int, **params: Any) -> Study:
    """Score the four release rules on corpora from `world`, which is by default the paper's.

    >>> sorted(simulate_release(corpus_size=20, corpora=4, workers=1).ranking)
    ['goal_significant', 'posterior_95', 'posterior_mean', 'proxy_significant']
    """
    checked = validate({"world": {}, "corpus_size": corpus_size} | params)
    if checked.world is None:
        raise InputError("`world` cannot be null here, since there is no history to fit.")
    world = World.from_settings(checked.world)
    estimator = Estimator.of(world, checked)
    rng = np.random.default_rng(checked.seed)
    return run_study(world, estimator, corpora=checked.corpora, size=corpus_size, rng=rng, workers=checked.workers)

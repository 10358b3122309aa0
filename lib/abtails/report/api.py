"""The report's analyses as single calls. Keyword arguments are the report's own parameters."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abtails.audit.filters import require_known
from abtails.errors import InputError, ReportError
from abtails.papers import noise
from abtails.papers.proxy import MIN_EXPERIMENTS, ProxyFit, fit_history, typical_sizes
from abtails.parameters.load import validate
from abtails.report.stored import Run
from abtails.simulate.study import Analyst, Study, run_study


def read_history(data: str | Path | pd.DataFrame, **params: Any) -> pd.DataFrame:
    """A row for each comparison and metric, with its `effect`, its `se` and any reason in `excluded_by`."""
    return validate(params).load(data).table


def fit_proxy(data: str | Path | pd.DataFrame, *, proxy: str, goal: str, **params: Any) -> ProxyFit:
    """Fit the joint model of a proxy and a goal. A fit that fails its diagnostics raises `ReportError`."""
    checked = validate(params | {"proxy": proxy, "goal": goal})
    table, proxy, goal = checked.load(data).table, checked.proxies[0], str(checked.goal)
    require_known("proxy and goal", [proxy, goal], list(table["metric"].unique()))
    paired = noise.pair_with_noise(table, proxy, goal, checked.noise_for(proxy))
    if paired.experiments < MIN_EXPERIMENTS:
        raise InputError(f"{paired.experiments} experiments have both metrics; the fit needs {MIN_EXPERIMENTS}.")
    if paired.source is None:
        raise InputError("The fit needs the noise correlation: give `noise_correlation`, or a column `noise_corr`.")
    priors = checked.priors.in_units(*typical_sizes(paired.pairs))
    fit = fit_history(paired.pairs, priors, np.random.default_rng(checked.seed), engine=checked.engine)
    if not fit.sound:
        raise ReportError(f"The fit failed its diagnostics: {fit.diagnostics}.")
    return fit


def simulate_release(*, corpus_size: int, **params: Any) -> Study:
    """Score the four release rules on corpora from `world`, which is by default the paper's."""
    checked = validate({"world": {}, "corpus_size": corpus_size} | params)
    if checked.world is None:
        raise InputError("`world` cannot be null here, since there is no history to fit.")
    world = checked.world.build()
    analyst = Analyst(checked.priors.in_units(*world.typical_sizes()), sequential=checked.sequential)
    rng = np.random.default_rng(checked.seed)
    return run_study(world, analyst, corpora=checked.corpora, size=corpus_size, rng=rng, workers=checked.workers)


def score(run: str | Path, data: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Judge new experiments by a stored run's models, with no refit.

    Args:
        run: The run's folder.
        data: The new experiments, laid out as the run's own data was, or a run's `experiments.csv`.

    Returns:
        A row for each comparison and metric, with its posterior and each release rule's decision.
    """
    stored = Run.open(run)
    models, params = stored.models, stored.params
    if not models.priors and not models.joint:
        raise InputError(f"The run in {str(run)!r} has no model to score by; its report says why.")
    # Dates that bounded the history must not bar the experiments that came after it.
    filters = params.filters.model_copy(update={"since": None, "until": None})
    table = params.model_copy(update={"filters": filters}).load(data, partial=True).table
    known = sorted({*models.priors, *([models.goal or "", models.proxy or ""] if models.joint else [])})
    if not table["metric"].isin(known).any():
        raise InputError(f"The run knows the metrics {known}, but the new data has {sorted(set(table['metric']))}.")
    given = {metric.casefold(): metric for metric in table["metric"].unique() if metric not in stored.metrics}
    for metric in set(known) - set(table["metric"]):
        for near in get_close_matches(metric.casefold(), given, n=1, cutoff=0.8):
            raise InputError(f"The run knows no metric {given[near]!r}, but it has {metric!r}. Spell them alike.")
    return models.score(table)

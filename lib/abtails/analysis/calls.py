"""Single steps of an analysis as plain calls. Keyword arguments are the report's own parameters."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abtails.analysis.described import Described
from abtails.errors import InputError, ReportError
from abtails.papers.engines import fit_history
from abtails.papers.proxy import MIN_EXPERIMENTS, ProxyFit, typical_sizes
from abtails.parameters.load import validate
from abtails.simulate.study import Analyst, Study, run_study


def read_history(data: str | Path | pd.DataFrame, **params: Any) -> pd.DataFrame:
    """A row for each comparison and metric, with its `effect`, its `se` and any reason in `excluded_by`."""
    return validate(params).load(data).table


def fit_proxy(data: str | Path | pd.DataFrame, *, proxy: str, goal: str, **params: Any) -> ProxyFit:
    """Fit the joint model of a proxy and a goal. A fit that fails its diagnostics raises `ReportError`."""
    frame = data if isinstance(data, pd.DataFrame) else None
    checked = validate(params | {"proxy": proxy, "goal": goal} | ({"data": str(data)} if frame is None else {}))
    matching = Described(checked, data=frame).matching(checked.proxies[0], str(checked.goal))
    if matching.experiments < MIN_EXPERIMENTS:
        raise InputError(f"{matching.experiments} experiments have both metrics; the fit needs {MIN_EXPERIMENTS}.")
    if matching.source is None:
        raise InputError("The fit needs the noise correlation: give `noise_correlation`, or a column `noise_corr`.")
    priors = checked.priors.in_units(*typical_sizes(matching.pairs))
    fit = fit_history(matching.pairs, priors, np.random.default_rng(checked.seed), engine=checked.engine)
    if not fit.sound:
        raise ReportError(f"The fit failed its diagnostics: {fit.diagnostics}.")
    return fit


def simulate_release(*, corpus_size: int, **params: Any) -> Study:
    """Score the four release rules on corpora from `world`, which is by default the paper's."""
    checked = validate({"world": {}, "corpus_size": corpus_size} | params)
    if checked.world is None:
        raise InputError("`world` cannot be null here, since there is no history to fit.")
    world = checked.world.build()
    analyst = Analyst(checked.priors.in_units(*world.typical_sizes()), checked.sequential)
    rng = np.random.default_rng(checked.seed)
    return run_study(world, analyst, corpora=checked.corpora, size=corpus_size, rng=rng, workers=checked.workers)

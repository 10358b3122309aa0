"""What a run in stored format 2 lacks, worked out from what it has."""

from dataclasses import replace

import numpy as np
import pandas as pd

from abtails.audit.misfits import plausible_days
from abtails.audit.split import check_splits
from abtails.audit.validity import trusted
from abtails.audit.yardstick import Yardstick, measure, proven_size
from abtails.decisions.practice import is_followed
from abtails.decisions.rules import Rule
from abtails.decisions.scorer import Scorer, named_ideas
from abtails.model.comparisons import Comparisons
from abtails.parameters.data import DataParameters
from abtails.stored.run import Run
from abtails.withheld import Withheld


def upgraded(scorer: Scorer, run: Run) -> Scorer:
    """With all that `score` needs. The model stays as it is, and so do its posteriors, plans and priors."""
    if scorer.past is None:
        return scorer
    past = replace(scorer.past, about=scorer.past.about.assign(running=False, outlier=False))
    rule = scorer.terms.rule
    if not isinstance(rule, Withheld):
        # That format left out a guardrail on a metric that it had no model of.
        unmodelled = {metric: harm for metric, harm in run.params.guardrails.items() if metric not in past.metrics}
        rule = _if_followed(replace(rule, guardrails=rule.guardrails | unmodelled), past, run)
    terms = replace(scorer.terms, rule=rule)
    return replace(scorer, terms=terms, past=past, yardstick=_yardstick(past, terms.percent), named=_named(past, run))


def _if_followed(rule: Rule, past: Comparisons, run: Run) -> Rule:
    """That format kept the nearest simple rule, however far from the record it was."""
    recorded = past.about["shipped"].notna().groupby(past.experiment).transform("any").to_numpy()
    if rule.threshold is None or not recorded.any():
        return rule
    practice = ((run.results.get("release") or {}).get("recommendation") or {}).get("practice")
    shipped = (past.about["shipped"] == 1).to_numpy()
    rerun = ~np.isin(past.experiment, past.experiment[shipped]) & np.isin(past.idea, past.idea[shipped])
    decided = recorded & ~rerun
    followed = practice != "loose" and is_followed(rule.threshold.ships(past[decided]), shipped[decided], 1)
    return rule if followed else replace(rule, threshold=None)


def _yardstick(past: Comparisons, lifts: bool) -> Yardstick:
    about = past.about.assign(holdback=False, given_rate=np.nan, planned_share=np.nan)
    results = (
        pd.concat(
            about.assign(metric=metric, effect=past.effect[:, j], se=past.se[:, j], stated_se=past.se[:, j])
            for j, metric in enumerate(past.metrics)
        )
        .dropna(subset="effect")
        .reset_index(drop=True)
    )
    results["size"] = proven_size(results, lifts=lifts)
    treated = (about["n"] * about["control_share"]).round()
    _, splits = check_splits(about.assign(metric="", control_n=about["n"] - treated, treatment_n=treated), "auto")
    areas = sorted(set(about["area"]) - {""})
    return Yardstick(measure(results), areas, splits, lifts, None, plausible_days(about["date"])[0])


def _named(past: Comparisons, run: Run) -> Comparisons | None:
    """`past` may be only a sample, so an idea's runs come from the run's own table where that is still there."""
    table = run.folder / "experiments.csv"
    if not (past.about["idea"] != "").any() or not table.is_file():
        return named_ideas(past)
    rows = trusted(DataParameters().load(table, partial=True).table).query("excluded_by == '' and idea != ''")
    return Comparisons.from_rows(rows, past.metrics) or None

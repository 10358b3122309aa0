"""Judging new experiments by what a run has learnt."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from abtails.audit.screen import History
from abtails.audit.validity import KEY, trusted
from abtails.decisions import views
from abtails.decisions.reasons import Reasons
from abtails.decisions.scorer import Beliefs, Judge, Terms
from abtails.papers.pairs import Pairs
from abtails.papers.rules import RULES, decide
from abtails.withheld import Withheld

_OF_THE_ROW = [*KEY, "metric", "effect", "se", "excluded_by", "posterior_mean", "prob_positive"]
_RELEASES = [f"release_{rule}" for rule in RULES]
_OF_THE_GOAL = ["goal_posterior_mean", "goal_prob_positive", *_RELEASES, "posterior_rules_use"]


def score_history(judge: Judge, new: History, labels: Mapping[str, str]) -> pd.DataFrame:
    """A row for each result, and for each goal that is not in yet.

    The goal's columns, `decision` and `reason` describe the comparison, and are the same on all of its rows.
    """
    terms, table = judge.terms, new.table
    beliefs = judge.believe(trusted(table[table["excluded_by"] == ""]))
    verdicts = _left_out(new, terms)
    if beliefs:
        goal = terms.goal if beliefs.outlook else None
        table = views.with_posteriors(table.assign(given=True), beliefs.comparisons, beliefs.posterior, goal)
        table = table[table["given"].notna() | table["posterior_mean"].notna()]
        table = table.join(_on_the_goal(beliefs, terms), on=KEY) if goal else table
        if not isinstance(terms.rule, Withheld):
            verdicts.update(Reasons(beliefs, terms, labels, new).verdicts())
    table = table.reindex(columns=[*_OF_THE_ROW, *(_OF_THE_GOAL if terms.goal else []), "lower", "upper"])
    unscored = table["posterior_mean"].isna() & (table["excluded_by"] == "")
    table = table.assign(excluded_by=table["excluded_by"].mask(unscored, "not_scored")).join(verdicts, on=KEY)
    table = table.astype(dict.fromkeys(_RELEASES if terms.goal else [], "boolean"))
    return table.sort_values([*KEY, "metric"], ignore_index=True)


def _on_the_goal(beliefs: Beliefs, terms: Terms) -> pd.DataFrame:
    """The goal's posterior, and the decisions of the paper's four rules where each has its evidence."""
    comparisons, posterior, outlook = beliefs.comparisons, beliefs.posterior, beliefs.outlook
    assert outlook
    both = comparisons.on(posterior.metrics).on([terms.proxy or "", str(terms.goal)])
    at = posterior.metrics.index(str(terms.goal))
    pairs = Pairs(both.effect[:, 0], both.effect[:, 1], both.se[:, 0], both.se[:, 1], both.z[:, 0], both.experiment)
    keys, blank = pd.MultiIndex.from_frame(comparisons.about[KEY]), np.isnan(outlook.mean)
    released = pd.DataFrame(decide(pairs, outlook.mean, outlook.prob_positive).T, keys, _RELEASES, dtype="boolean")
    mean = np.where(blank, posterior.mean[:, at], outlook.mean)
    return released.mask(np.column_stack([np.isnan(both.effect), blank, blank])).assign(
        goal_posterior_mean=mean,
        goal_prob_positive=np.where(blank, posterior.prob_positive[:, at], outlook.prob_positive),
        posterior_rules_use=beliefs.basis,
    )[np.isfinite(both.effect).any(axis=1) | np.isfinite(mean)]


def _left_out(new: History, terms: Terms) -> pd.DataFrame:
    """What to say of each comparison, unless the rule comes to judge it."""
    table, labels = new.table, dict(zip(new.funnel["reason"], new.funnel["label"], strict=True))
    said = {key: f"{'' if text.startswith('Left out') else 'Left out: '}{text}." for key, text in labels.items()}
    why = table["excluded_by"].map(said).astype(object)
    why = why.mask(~table.index.isin(trusted(table).index), "The audit found this test invalid.")
    modelled = table["metric"].isin(set(terms.metrics) - set(terms.obstacles))
    reason = why.where(modelled).groupby([table[column] for column in KEY]).first()
    reason = reason.fillna("It has no result on a metric that the run has a model of.")
    return pd.DataFrame(
        {"decision": "cannot_tell", "reason": str(terms.rule) if isinstance(terms.rule, Withheld) else reason},
        reason.index,
    )

"""The table that `score` gives: each new result, with its posterior and its variant's decision."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from abtails.advice.impact.launches import exclusion_labels
from abtails.advice.release.rules import RULES, GoalPosterior, listed_rules
from abtails.advice.weekly import views
from abtails.advice.weekly.progress import of_running_tests
from abtails.advice.weekly.scorer import Inference, Judge, Terms
from abtails.advice.weekly.verdicts import Verdicts
from abtails.arrays import KEY
from abtails.data.audit.screen import History
from abtails.data.audit.validity import trusted
from abtails.errors import Withheld
from abtails.estimators.effects.comparisons import PRIMARY, by_role

_OF_THE_ROW = [*KEY, "metric", "effect", "se", "excluded_by", "posterior_mean", "prob_positive"]
_RELEASES = [f"release_{rule.name}" for rule in RULES if rule.textbook]
_OF_THE_GOAL = ["goal_posterior_mean", "goal_prob_positive", *_RELEASES, "posterior_rules_use"]


def infer(judge: Judge, new: History) -> Inference | None:
    return judge.infer(trusted(new.table[new.table["excluded_by"] == ""]), new.looks)


def score_table(
    found: Inference | None, terms: Terms, new: History, labels: Mapping[str, str], tags: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each result, and for each goal that is not in yet.

    The goal's columns, `decision`, `reason` and `close_call` are the same on all of a comparison's rows.
    """
    table = new.table
    verdicts, used = _left_out(new, terms), pd.Series(False, table.index)
    if found:
        goal = terms.goal if found.on_goal else None
        goals = [goal, *found.parts] if goal else []
        table = views.with_posteriors(table.assign(given=True), found.comparisons, found.posterior, goals)
        table = table[table["given"].notna() | table["posterior_mean"].notna()]
        usable = table["given"].notna() & (table["excluded_by"] == "") & table.index.isin(trusted(table).index)
        if found.parts:
            usable &= table["metric"] != goal
        used = usable & table["role"].isin(found.evidence) & table["posterior_mean"].notna()
        if goal and found.on_goal:
            table = table.join(_on_the_goal(found, found.on_goal, goal, terms.proxy), on=KEY)
            table["posterior_rules_use"] = _basis(table, usable, used, found.basis)
        if not isinstance(terms.rule, Withheld):
            verdicts.update(Verdicts(found, terms, labels, new).table())
    roles = table[KEY].assign(role=table.get("role", table["metric"]))
    running = roles.join(of_running_tests(found), on=[*KEY, "role"]).drop(columns=roles.columns)
    table = table.reindex(columns=[*_OF_THE_ROW, *(_OF_THE_GOAL if terms.goal else []), "lower", "upper"])
    unscored = table["posterior_mean"].isna() & (table["excluded_by"] == "")
    table = table.assign(excluded_by=table["excluded_by"].mask(unscored, "not_scored"))
    table = table.join(verdicts.drop(columns="close_call"), on=KEY)
    table = table.join(running).join(verdicts["close_call"], on=KEY)
    table = table.assign(used=used).join(views.tags_of(new.table, tags), on=KEY)
    table = table.astype(dict.fromkeys(_RELEASES if terms.goal else [], "boolean"))
    return table.sort_values([*KEY, "metric"], ignore_index=True)


def _basis(table: pd.DataFrame, usable: pd.Series, used: pd.Series, in_general: str) -> pd.Series:
    """What the goal's estimate rests on: a list of a comparison's metrics, if any of its results was not `used`."""
    keys = [table[column] for column in KEY]
    some_unused = (usable & ~used).groupby(keys).transform("any")
    named = table[used & some_unused].groupby(KEY)["metric"].agg(", ".join).rename("named")
    listed = table[KEY].join(named, on=KEY)["named"].fillna("no metric")
    return listed.where(some_unused, in_general).where(table["posterior_rules_use"].notna())


def _on_the_goal(found: Inference, on_goal: GoalPosterior, goal: str, proxy: str | None) -> pd.DataFrame:
    """The goal's posterior, and the decision of each textbook rule where it has its evidence."""
    posterior, comparisons = found.posterior, found.comparisons.on(found.posterior.metrics)
    at, blank = posterior.metrics.index(goal), np.isnan(on_goal.mean)
    table = pd.DataFrame({"posterior_rules_use": found.basis}, comparisons.index)
    table["goal_posterior_mean"] = np.where(blank, posterior.mean[:, at], on_goal.mean)
    table["goal_prob_positive"] = np.where(blank, posterior.prob_positive[:, at], on_goal.prob_positive)
    known = table["goal_posterior_mean"].notna().to_numpy()
    for rule in listed_rules(goal, proxy):
        if rule.textbook:
            judged = rule.can_judge(comparisons, on_goal)
            releases = pd.Series(rule.ships(comparisons, on_goal), table.index, dtype="boolean")
            table[f"release_{rule.name}"] = releases.where(judged)
            known = known | judged
    return table[known]


def _left_out(new: History, terms: Terms) -> pd.DataFrame:
    """What to say of each comparison, unless the rule comes to judge it."""
    table, labels = new.table, exclusion_labels(new)
    said = {key: f"{'' if text.startswith('Left out') else 'Left out: '}{text}." for key, text in labels.items()}
    why = table["excluded_by"].map(said).astype(object)
    why = why.mask(~table.index.isin(trusted(table).index), "The audit found this test invalid.")
    modelled = by_role(table)["metric"].isin({*terms.metrics, PRIMARY} - set(terms.obstacles))
    reason = why.where(modelled).groupby([table[column] for column in KEY]).first()
    reason = reason.fillna("It has no result on a metric that the run has a model of.")
    if isinstance(terms.rule, Withheld):
        reason[:] = str(terms.rule)
    return pd.DataFrame({"decision": "cannot_tell", "reason": reason, "close_call": False})

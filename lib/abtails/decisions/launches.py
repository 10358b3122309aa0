"""What launched, and the simple rule that best explains it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from abtails.arrays import Flags, Floats
from abtails.audit.screen import History
from abtails.audit.validity import INVALID_BELOW, KEY
from abtails.decisions.rules import SIGNIFICANT_Z, WIN_Z, Threshold, best_of_each
from abtails.form import Table
from abtails.model.comparisons import Comparisons

# The usual bar comes first, and is kept unless another explains more.
_BARS = (WIN_Z, 1.645, 2.58, 1.28, 1.0, 0.5, 0.0, -1.0, -WIN_Z)
_BETTER_BY, _FOLLOWED, _BY_CHANCE, _ENOUGH = 0.02, 0.75, 0.05, 8


@dataclass(frozen=True)
class Practice:
    """How launches are chosen today.

    Attributes:
        verdict: `assumed` where the data does not say what shipped; `followed` where a simple rule explains most of
            what did and did not; `loose` where none does.
        rule: The rule that the team follows, or else a significant win on the proxy, or else on the goal.
        agreement: For the nearest simple rule, the launches that it shares with the record, over their mean number.
        drivers: That rule's metric, then any others that launches were plainly chosen on.
        recorded, shipped: For each comparison, whether its experiment's decision is on record, and whether it shipped.
        explained: Whether exported results would account for its launch.
    """

    verdict: Literal["assumed", "followed", "loose"]
    rule: Threshold
    agreement: float | None
    drivers: list[str]
    recorded: Flags
    shipped: Flags
    explained: Flags

    @property
    def unexplained(self) -> int:
        """How many shipped for no exported reason."""
        return int((self.shipped & ~self.explained).sum())


def shipping_record(table: pd.DataFrame) -> pd.Series:
    """Whether each comparison shipped, by experiment and variant, for the experiments where that is on record.

    The mark may be on any of a comparison's rows. In a column that never says no, a blank means no.
    """
    table = table[~table["holdback"] & ~table["aa"] & ~table["running"]]
    marks = table["shipped"]
    recorded = table["experiment"].isin(table.loc[marks.notna(), "experiment"].unique())
    recorded |= bool((marks == 1).any() and not (marks == 0).any())
    return (marks == 1)[recorded].groupby([table.loc[recorded, column] for column in KEY]).any()


def find_practice(comparisons: Comparisons, record: pd.Series, usual: str) -> Practice:
    """`usual` is the metric whose significance is taken for the rule where there is no record."""
    marks = record.astype(float).reindex(comparisons.index).to_numpy()
    recorded, shipped = ~np.isnan(marks), marks == 1
    rule = Threshold(usual, WIN_Z, [])
    if not shipped.any():
        verdict: Literal["assumed", "loose"] = "loose" if recorded.any() else "assumed"
        return Practice(verdict, rule, None, [usual], recorded, shipped, ~recorded)
    decided = recorded & ~superseded(comparisons, shipped)
    past, launched = comparisons[decided], shipped[decided]
    nearest, agreement = _best_threshold(past, launched, rule)
    rules_tried = 1 if nearest == rule else len(comparisons.metrics) * len(_BARS)
    followed = is_followed(nearest.ships(past), launched, rules_tried)
    rule = nearest if followed else rule
    drivers = _drivers(past, launched)
    explained = (comparisons.on(drivers).z > SIGNIFICANT_Z).any(axis=1)
    # If most launches were chosen on something unseen, those that happen to be significant were too.
    explained &= explained[shipped].mean() >= 0.5
    # Nothing unseen chose among results that nearly always ship.
    by_rule = launched[nearest.ships(past)]
    reliable = by_rule.size >= _ENOUGH and by_rule.mean() >= _FOLLOWED
    explained |= (followed or reliable) & nearest.clears(comparisons)
    drivers = list(dict.fromkeys([nearest.metric, *drivers]))
    return Practice(
        "followed" if followed else "loose", rule, agreement, drivers, recorded, shipped, explained | ~recorded
    )


def superseded(comparisons: Comparisons, shipped: Flags) -> Flags:
    """The runs of an idea that shipped from another experiment. They were no refusal to ship."""
    experiment, idea = comparisons.experiment, comparisons.idea
    return np.isin(idea, idea[shipped]) & ~np.isin(experiment, experiment[shipped])


def is_followed(ships: Flags, shipped: Flags, rules_tried: int) -> bool:
    """Whether a rule explains both the launches and the refusals, better than the best of so many would by chance."""
    chance = scipy.stats.hypergeom.sf((ships & shipped).sum() - 1, shipped.size, shipped.sum(), ships.sum())
    explains = min(_agreement(ships, shipped), _agreement(~ships, ~shipped)) >= _FOLLOWED
    return bool(explains and chance * rules_tried < _BY_CHANCE)


def _agreement(ships: Flags, shipped: Flags) -> float:
    """Dice's coefficient."""
    return float(2 * (ships & shipped).sum() / max(int(ships.sum() + shipped.sum()), 1))


def _best_threshold(comparisons: Comparisons, shipped: Flags, usual: Threshold) -> tuple[Threshold, float]:
    def agreement(rule: Threshold) -> float:
        return _agreement(rule.ships(comparisons), shipped)

    def better(best: Threshold, candidates: list[Threshold]) -> Threshold:
        rival = max(candidates, key=agreement, default=best)
        return rival if agreement(rival) > agreement(best) + _BETTER_BY else best

    z = pd.DataFrame(comparisons.z.clip(-4, 4), columns=comparisons.metrics)
    likely = (z[shipped].mean() - z[~shipped].mean().fillna(0.0)).nlargest(5).index
    rule = better(usual, [replace(usual, metric=metric) for metric in likely])
    rule = better(rule, [Threshold(metric, bar, []) for metric in likely for bar in _BARS])
    # A veto was often harmed among the winners that did not ship, and hardly ever among those that did.
    harmed, wanted = z < -WIN_Z, rule.ships(comparisons)
    for metric in (harmed[wanted & ~shipped].sum() - harmed[wanted & shipped].sum()).nlargest(4).index:
        if harmed.loc[wanted & ~shipped, metric].sum() > 1:
            rule = better(rule, [replace(rule, vetoes=[*rule.vetoes, metric])])
    return rule, agreement(rule)


def _drivers(comparisons: Comparisons, shipped: Flags) -> list[str]:
    """The metrics that are significant far more often among launches, each beyond what those before it explain."""
    wins, left, found = comparisons.z > SIGNIFICANT_Z, np.ones(len(shipped), dtype=bool), list[str]()
    while (launches := shipped[left].sum()) > 0:
        both, won = wins[left & shipped].sum(axis=0), wins[left].sum(axis=0)
        chance = scipy.stats.hypergeom.sf(both - 1, left.sum(), launches, won)
        if not chance.min() < 1e-3 / chance.size:
            break
        found.append(comparisons.metrics[chance.argmin()])
        left &= ~wins[:, chance.argmin()]
    return found


@dataclass(frozen=True)
class Counted:
    """How launches were counted.

    Attributes:
        on_record: How many of the launches are on record.
        won_on: The metric on which the others passed.
        repeats: How many more shipped or won, as a later or an earlier run of an idea that is counted.
        left_out: The `experiment`, `variant` and `reason` of each launch that a filter or the audit left out.
    """

    on_record: int
    won_on: str
    repeats: int
    left_out: Table


@dataclass(frozen=True)
class Launches(Counted):
    """An experiment has at most one launch, and an idea is launched once. `Counted` has the other fields.

    Attributes:
        launched: For each comparison, whether it counts as a launch: the variant on record as shipped, or with no
            record the one with the best likely effect among those that pass `Practice.rule`. A running test is none.
        inferred: Whether it is a launch that is not on record.
        unexplained: Whether it is a launch that no exported result accounts for.
        peers: Whether no exported result would account for its launch, had it shipped.
    """

    launched: Flags
    inferred: Flags
    unexplained: Flags
    peers: Flags


def find_launches(history: History, comparisons: Comparisons, practice: Practice, merit: Floats) -> Launches:
    """`merit` is each comparison's likely effect on the goal."""
    passes = practice.rule.clears(comparisons) & ~practice.rule.vetoed(comparisons).any(axis=1)
    unknown = ~practice.recorded & ~comparisons.about["running"].to_numpy()
    each = best_of_each(comparisons.experiment, practice.shipped | (unknown & passes), merit)
    idea_on_record = np.isin(comparisons.idea, comparisons.idea[practice.shipped])
    launched = best_of_each(comparisons.idea, each & (practice.shipped | ~idea_on_record), merit)
    return Launches(
        launched=launched,
        inferred=launched & ~practice.recorded,
        unexplained=launched & ~practice.explained,
        peers=~practice.explained,
        on_record=int((launched & practice.recorded).sum()),
        won_on=practice.rule.metric,
        repeats=int(each.sum() - launched.sum()),
        left_out=_left_out(history, practice, comparisons.about.loc[each, "experiment"]),
    )


def exclusion_labels(history: History) -> dict[str, str]:
    """Each value of `excluded_by`, in words."""
    return dict(zip(history.funnel["reason"], history.funnel["label"], strict=True))


def _left_out(history: History, practice: Practice, counted: pd.Series) -> pd.DataFrame:
    table = history.table
    gone = (table["excluded_by"] != "") | (table["valid_prob"] < INVALID_BELOW)
    rows = table[gone & ~table["holdback"] & ~table["aa"] & ~table["running"] & ~table["experiment"].isin(counted)]
    shipped = shipping_record(table).astype(float).reindex(pd.MultiIndex.from_frame(rows[KEY])).to_numpy()
    wins = (rows["metric"] == practice.rule.metric) & (rows["effect"] / rows["se"] > practice.rule.z)
    rows = rows[(shipped == 1) | (pd.isna(shipped) & wins)].drop_duplicates("experiment")
    labels = exclusion_labels(history) | {"": "Audited as invalid"}
    reasons = rows["excluded_by"].map(labels).astype(str)
    return pd.DataFrame(rows[KEY]).assign(reason=reasons).reset_index(drop=True)

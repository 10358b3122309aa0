"""Which comparisons count as launches."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from abtails.advice.release.practice import Practice, shipping_record
from abtails.advice.release.rules import best_of_each
from abtails.arrays import KEY, Flags, Floats, Table
from abtails.data.audit.screen import History
from abtails.data.audit.validity import INVALID_BELOW
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import NO_HARM_GROUP, PRIMARY, Comparisons

INVALID = "Audited as invalid"


@dataclass(frozen=True, repr=False)
class Counted(Displayed):
    """How launches were counted.

    Attributes:
        on_record: How many of the launches are on record.
        repeats: How many more shipped or won, as a later or an earlier run of an idea that is counted.
        left_out: The `experiment`, `variant`, `area`, `date` and `reason` of each launch that a filter or the audit
            left out.
    """

    on_record: int
    repeats: int
    left_out: Table


@dataclass(frozen=True, repr=False)
class Launches(Counted):
    """An experiment has at most one launch, and an idea is launched once. `Counted` has the other fields.

    Attributes:
        launched: For each comparison, whether it counts as a launch: the variant on record as shipped, or with no
            record the one with the best likely effect among those that pass `Practice.rule`. A running test is none.
        rolled_back: Whether it was launched and later taken back. It is then not among the `launched`.
        inferred: Whether it is a launch that is not on record.
        unexplained: Whether it is a launch that no exported result accounts for.
        peers: Whether no exported result would account for its launch, had it shipped.
    """

    launched: Flags
    rolled_back: Flags
    inferred: Flags
    unexplained: Flags
    peers: Flags

    @property
    def ever(self) -> Flags:
        """Those that were launched, whether or not they are still live."""
        return self.launched | self.rolled_back


def find_launches(history: History, comparisons: Comparisons, practice: Practice, merit: Floats) -> Launches:
    """`merit` is each comparison's likely effect on the goal."""
    passes = practice.rule.allows(comparisons)
    unknown = ~practice.recorded & ~comparisons.about["running"].to_numpy()
    each = best_of_each(comparisons.experiment, practice.shipped | (unknown & passes), merit)
    rolled_back = each & comparisons.about["rolled_back"].to_numpy()
    live = each & ~rolled_back
    idea_on_record = np.isin(comparisons.idea, comparisons.idea[practice.shipped])
    launched = best_of_each(comparisons.idea, live & (practice.shipped | ~idea_on_record), merit)
    return Launches(
        launched=launched,
        rolled_back=rolled_back,
        inferred=launched & ~practice.recorded,
        unexplained=launched & ~practice.explained,
        peers=~practice.explained,
        on_record=int((launched & practice.recorded).sum()),
        repeats=int(live.sum() - launched.sum()),
        left_out=_left_out(history, practice, comparisons.about.loc[each, "experiment"]),
    )


def exclusion_labels(history: History) -> dict[str, str]:
    """Each value of `excluded_by`, in words."""
    return dict(zip(history.funnel["reason"], history.funnel["label"], strict=True))


def _left_out(history: History, practice: Practice, counted: pd.Series) -> pd.DataFrame:
    table = history.table
    gone = (table["excluded_by"] != "") | (table["valid_prob"] < INVALID_BELOW)
    no_launch = table[["holdback", "aa", "running", "rolled_back"]].any(axis=1)
    rows = table[gone & ~no_launch & ~table["experiment"].isin(counted)]
    shipped = shipping_record(table).astype(float).reindex(pd.MultiIndex.from_frame(rows[KEY])).to_numpy()
    rules = [practice.rule.for_group(group) for group in rows["area"].mask(rows["test_type"] != "", NO_HARM_GROUP)]
    z = rows["effect"] / rows["se"]
    decided_on = pd.Series([rule.metric for rule in rules], rows.index, dtype=str)
    wins = (rows["metric"] == decided_on.mask(decided_on == PRIMARY, rows["primary_metric"])) & (
        z > [rule.z for rule in rules]
    )
    rows = rows[(shipped == 1) | (pd.isna(shipped) & wins)].drop_duplicates("experiment")
    labels = exclusion_labels(history) | {"": INVALID}
    reasons = rows["excluded_by"].map(labels).astype(str)
    return pd.DataFrame(rows[[*KEY, "area", "date"]]).assign(reason=reasons).reset_index(drop=True)

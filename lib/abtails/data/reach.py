"""What is known of how much of the company each launch touches."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Floats
from abtails.estimators.effects.comparisons import Comparisons, by_role


@dataclass(frozen=True)
class Reach:
    """Whether lifts can be turned into company-wide effects.

    Attributes:
        verdict: `unsettled` if some tests ran on only part of the users, and nothing gives their reach. Otherwise
            `given` for every test, `partly` given, or `assumed` to be all users.
        lacking: How many experiments are unsettled, or else have no reach.
        remedy: What would settle it.
        typical: The median reach; 1 where it is unsettled.
    """

    verdict: Literal["given", "partly", "assumed", "unsettled"]
    lacking: int
    remedy: str
    typical: float

    @classmethod
    def of(cls, comparisons: Comparisons) -> Self:
        about, unknown = comparisons.about, comparisons.unknown_reach
        if unknown.any():
            return cls("unsettled", about.loc[unknown, "experiment"].nunique(), _remedy(about[unknown]), 1.0)
        blank = about["reach"].isna()
        verdict: Literal["given", "partly", "assumed"] = (
            "assumed" if blank.all() else "partly" if blank.any() else "given"
        )
        remedy = "A column `reach`, or `reach: {AREA: SHARE}`, would scale the launches that reach only some users."
        lacking = about.loc[blank, "experiment"].nunique()
        return cls(verdict, lacking, remedy * bool(lacking), float(np.median(comparisons.reach)) if len(about) else 1.0)

    @property
    def settled(self) -> bool:
        return self.verdict != "unsettled"


def _remedy(partial: pd.DataFrame) -> str:
    if (partial["traffic_share"] < 1).all():
        surface = "Write `reach: traffic_share` if that is each test's share of the company, as on a small surface"
    else:
        surface = "Give each test's share of the company in a column `reach`, or write `reach: {AREA: SHARE}`"
    return f"{surface}, or `reach: 1` if the users in a test were a random part of all users."


def by_metric(comparisons: Comparisons, rows: pd.DataFrame, *, settled: bool) -> dict[str, Floats]:
    """Each comparison's reach on each metric: that of its own row among `rows`, or else the comparison's."""
    if not settled:
        return dict.fromkeys(comparisons.metrics, np.full(len(comparisons), np.nan))
    given = by_role(rows).dropna(subset="reach").pivot(index=KEY, columns="metric", values="reach")
    given = given.reindex(index=comparisons.index, columns=comparisons.metrics)
    return {metric: np.where(given[metric].isna(), comparisons.reach, given[metric]) for metric in comparisons.metrics}

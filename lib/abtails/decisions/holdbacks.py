"""What holdbacks measured, and whether the model agrees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, Self

import numpy as np
import pandas as pd

from abtails.arrays import Estimate, Flags
from abtails.decisions.totals import Total

# A holdback is compared with its launches if the others that it may measure are at most this share of them.
_MOST_UNVALUED = 0.1


@dataclass(frozen=True)
class Holdback:
    """One holdback's company-wide result on one metric, for the launches that were tested between its dates."""

    experiment: str
    metric: str
    first: date
    last: date
    measured: Estimate

    def holds(self, dates: pd.Series) -> Flags:
        return np.asarray(dates.dt.normalize().between(pd.Timestamp(self.first), pd.Timestamp(self.last)))


@dataclass(frozen=True)
class HoldbackCheck(Holdback):
    """A holdback beside what the model alone makes of those launches.

    Attributes:
        unvalued: How many more launches it may measure, which were left out or have no date.
        of_the_valued: Its result as a measure of the `modelled` launches alone, with an error that allows for those.
        verdict: `unmatched` if there are too many of those, or no other. Else `agrees`, unless it clearly measured
            `more` or `less` than the modelled total.
        rules_out_claim: Whether it clearly measured less than the launches claimed.
    """

    modelled: Total
    unvalued: int
    of_the_valued: Estimate
    verdict: Literal["agrees", "more", "less", "unmatched"]
    rules_out_claim: bool

    @classmethod
    def of(cls, holdback: Holdback, modelled: Total, unvalued: int, squares: float) -> Self:
        """`squares` is the expected sum of the squares of the modelled launches' effects."""
        share = unvalued / max(modelled.launches, 1)
        variance = holdback.measured.error**2 + share * squares + (share * modelled.delivered.mean) ** 2
        result = Estimate.from_error(holdback.measured.mean, variance**0.5)
        matched = modelled.launches > 0 and share <= _MOST_UNVALUED
        return cls(
            **vars(holdback),
            modelled=modelled,
            unvalued=unvalued,
            of_the_valued=result,
            verdict=_compare(result, modelled.delivered) if matched else "unmatched",
            rules_out_claim=matched and modelled.claimed > max(result.upper, 0),
        )


def read_holdbacks(
    table: pd.DataFrame, spans: Mapping[str, tuple[date, date]], factors: Mapping[str, float]
) -> list[Holdback]:
    """`factors` has each modelled metric, the goal first, with the factor by which its errors are too small."""
    rows, found = table[(table["excluded_by"] == "holdback") & table["experiment"].isin(spans)], []
    for metric, factor in factors.items():
        own = rows[rows["metric"] == metric].sort_values("se").drop_duplicates("experiment").sort_values("experiment")
        for experiment, effect, se in own[["experiment", "effect", "se"]].to_numpy():
            found.append(
                Holdback(
                    experiment,
                    metric,
                    spans[experiment].first,
                    spans[experiment].last,
                    Estimate.from_error(effect, se * factor),
                )
            )
    return found


def _compare(measured: Estimate, modelled: Estimate) -> Literal["agrees", "more", "less"]:
    """The modelled interval may be lopsided, so the side that faces the measurement counts."""
    more = measured.mean > modelled.mean
    facing = modelled.upper if more else 2 * modelled.mean - modelled.lower
    if not measured.differs_from(replace(modelled, upper=facing)):
        return "agrees"
    return "more" if more else "less"

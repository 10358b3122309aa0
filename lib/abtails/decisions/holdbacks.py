"""Holdbacks, which measure many launches together, and so are the only outside check of a total."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

import pandas as pd

from abtails.arrays import Estimate
from abtails.decisions.impact import Delivery
from abtails.decisions.totals import Total


@dataclass(frozen=True)
class HoldbackCheck:
    """One holdback on one metric, beside the launches that were tested between its dates.

    Attributes:
        verdict: `agrees` unless it clearly measured `more` or `less` than the modelled total.
        rules_out_claim: Whether it clearly measured less than the launches claimed.
    """

    experiment: str
    metric: str
    first: date
    last: date
    measured: Estimate
    modelled: Total
    verdict: Literal["agrees", "more", "less"]
    rules_out_claim: bool


def check_holdbacks(
    table: pd.DataFrame,
    spans: Mapping[str, tuple[date, date]],
    delivery: Delivery,
    factors: Mapping[str, float],
) -> list[HoldbackCheck]:
    """`factors` has each modelled metric, the goal first, with the factor by which its errors are too small."""
    rows, checks = table[(table["excluded_by"] == "holdback") & table["experiment"].isin(spans)], []
    day = delivery.about["date"].dt.normalize()
    for metric, factor in factors.items():
        own = rows[rows["metric"] == metric].sort_values("se").drop_duplicates("experiment").sort_values("experiment")
        for experiment, effect, se in own[["experiment", "effect", "se"]].to_numpy():
            first, last = spans[experiment]
            total = delivery.total(metric, day.between(pd.Timestamp(first), pd.Timestamp(last)))
            measured, modelled = Estimate.from_error(effect, se * factor), total.delivered
            # The total's interval may be lopsided, so the side that faces the holdback counts.
            facing = modelled.upper if effect > modelled.mean else 2 * modelled.mean - modelled.lower
            differs = measured.differs_from(Estimate(modelled.mean, modelled.lower, facing))
            verdict: Literal["agrees", "more", "less"] = "more" if effect > modelled.mean else "less"
            claim = total.claimed > max(measured.upper, 0)
            checks.append(
                HoldbackCheck(experiment, metric, first, last, measured, total, verdict if differs else "agrees", claim)
            )
    return checks

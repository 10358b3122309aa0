"""When the sample-ratio check failed: a fault in the platform shows as a run of bad months."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd
from scipy import special

from abtails.form import Table


@dataclass(frozen=True)
class Splits:
    """How many experiments `passed` the sample-ratio check, `failed` it or went `unchecked`, and in which `periods`."""

    verdict: Literal["no_counts", "unchecked", "passed", "failed", "bunched"]
    passed: int
    failed: int
    unchecked: int
    periods: Table

    @property
    def raised(self) -> pd.DataFrame:
        """The periods with clearly more failures than usual."""
        return self.periods[self.periods["raised"]]


def summarise_splits(split: pd.DataFrame) -> Splits:
    passed, failed, unchecked = (int((split["status"] == s).sum()) for s in ("passed", "failed", "unchecked"))
    found = passed, failed, unchecked, failures_by_period(split)
    if failed:
        return Splits("bunched" if found[-1]["raised"].any() else "failed", *found)
    return Splits("passed" if passed else "unchecked" if unchecked else "no_counts", *found)


def failures_by_period(split: pd.DataFrame) -> pd.DataFrame:
    """For each month, or each quarter of a long history: `start`, `end`, `checked`, `failed` and `raised`.

    A period is raised if it has clearly more failures than 5% or twice the median period's rate would give.
    """
    dated = split[(split["status"] != "unchecked") & split["date"].notna()]
    long = len(dated) and (dated["date"].max() - dated["date"].min()).days > 6 * 365
    groups = (dated["status"] == "failed").groupby(dated["date"].dt.to_period("Q" if long else "M"))
    table = pd.DataFrame({"checked": groups.size(), "failed": groups.sum()})
    periods = pd.PeriodIndex(table.index)
    usual = min(max(2 * (table["failed"] / table["checked"]).median(), 0.05), 0.5) if len(table) else 0.05
    raised = special.bdtrc(table["failed"] - 1, table["checked"], usual) < 1e-3
    return table.assign(start=periods.start_time, end=periods.end_time.normalize(), raised=raised).reset_index(
        drop=True
    )

"""How much of a history is in use, and how far a person has got with checking it."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from abtails.audit.validity import KEY, trusted


@dataclass(frozen=True)
class Review:
    """The counts that the audit reports.

    Attributes:
        verdict: Whether the worksheet is `untouched`, `begun` or `done`.
        experiments, variants, results: How many are in use. A result is one variant on one metric.
        running: The experiments among those that have not finished.
        left_out: The results that are not.
        listed: The variants on the worksheet, and `to_check` those of them that have no answer yet.
        audited: The variants with an answer, and `invalid` those more likely wrong than right.
    """

    verdict: Literal["untouched", "begun", "done"]
    experiments: int
    variants: int
    results: int
    running: int
    left_out: int
    listed: int
    to_check: int
    audited: int
    invalid: int

    @property
    def lists_all(self) -> bool:
        """Whether the worksheet holds every variant, so that none of it is a sample."""
        return self.listed == self.variants


def take_stock(table: pd.DataFrame, rows: pd.DataFrame, worksheet: pd.DataFrame) -> Review:
    """Count the `rows` in use, of a history's `table`, and their worksheet."""
    checked, to_check = rows[rows["valid_prob"].notna()].drop_duplicates(KEY), int(worksheet["valid_prob"].isna().sum())
    return Review(
        verdict="untouched" if checked.empty else "begun" if to_check else "done",
        experiments=rows["experiment"].nunique(),
        variants=len(rows.drop_duplicates(KEY)),
        results=len(rows),
        running=rows.loc[rows["running"], "experiment"].nunique(),
        left_out=len(table) - len(rows),
        listed=len(worksheet),
        to_check=to_check,
        audited=len(checked),
        invalid=len(checked) - len(trusted(checked)),
    )

"""Which experiments are still running."""

import re

import numpy as np
import pandas as pd

from abtails.reader import spread, values
from abtails.reader.header import called, words_of
from abtails.reader.sheet import Sheet

RUNNING = (
    "(?:(?:still|currently|test|experiment|is) )*"
    "(?:running|in ?progress|active|on ?going|under ?way|in ?flight|started|open|testing|in test|ramping(?: up)?"
    r"|collecting(?: data)?)(?: (?:\d+|at|since|day|week|of))*"
)
"""The words for a test that has not ended."""
# In a status, these say so wherever they stand, unless a word such as "not" or "stopped" comes before.
_ENDED = r"not|no|was|stop\w*|end\w*|finish\w*|complet\w*|done"
_UNFINISHED = (
    rf"{RUNNING}|(?!(?:{_ENDED}) )(?:.* )?(?:running|in progress|ongoing|interim|preliminary|live test)(?: .*)?"
    "|(?:un|in|not |not yet )(?:finished|completed?|ended|done|final)"
)


def read_running(sheet: Sheet, status: str | None, shipped: str | None, frame: pd.DataFrame) -> pd.Series:
    """1 for a running row, 0 for a finished one, and NaN where the columns `status` and `shipped` are silent."""
    running = pd.Series(np.nan, frame.index)
    if status:
        words = values.text(sheet, status)
        # A launch is live too. It is marked on one arm, and the status on all.
        launched = frame["experiment"].isin(frame.loc[spread.column(frame, "shipped") == 1, "experiment"].unique())
        says_so = called(words, _UNFINISHED) | (called(words, "live") & ~launched)
        if re.fullmatch(RUNNING, words_of(status)):
            says_so |= words.str.lower().isin([word for word, flag in values.FLAGS.items() if flag])
        running = says_so.astype(float).mask(values.is_missing(words))
    if shipped:
        running = running.mask(called(values.text(sheet, shipped), RUNNING), 1.0)
    return running


def of_experiments(frame: pd.DataFrame) -> pd.Series:
    """For each row, 1 if any row of its experiment's latest snapshot is running, or else 0 if any is finished."""
    running = pd.Series(spread.column(frame, "running"), frame.index)
    experiment = frame["experiment"].cat.codes
    latest = frame["snapshot"] == frame["snapshot"].groupby(experiment).transform("max")
    return running.where(latest).groupby(experiment).transform("max")

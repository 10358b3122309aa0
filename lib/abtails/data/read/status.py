"""Whether each test has finished. This is the one place that decides it."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from abtails.data.read.frames import seconds, series, within
from abtails.data.read.launches import DECIDED, RUNNING
from abtails.data.read.names import called, words_of
from abtails.data.read.sheet import YES_NO, Sheet, is_missing
from abtails.parameters.data import DataParameters

DAY = 86_400
EARLIEST_DATE = 1e8
"""From this number on, a snapshot is a date, in seconds."""

_ENDED = (
    r"(?:stop(?:ped)?|end(?:ed)?|finish(?:ed)?|completed?|done|concluded|closed|archived|expired|terminated|final"
    r"|finali[sz]ed|analy[sz]ed|decided|decision (?:made|taken)|inactive|(?:not|no longer) (?:running|active|live))"
)
# Every word must say so, since "Done ramping" or "Winner so far" says the opposite.
_OVER = rf"(?:{_ENDED}|{DECIDED})"
_FINISHED = (
    rf"(?:(?:test|experiment|is|was|has) )*{_OVER}(?: (?:{_OVER}|running|early|manually|successfully|and|on|\d+))*"
)
_NOT_COLLECTING = "paused?|on hold|suspended|draft|scheduled|planned|queued|not started|setup|pending"
_UNFINISHED = (
    rf"{RUNNING}|(?:{_NOT_COLLECTING})(?: .*)?|(?:un|in|not |not yet )(?:finished|completed?|ended|done|final)"
    rf"|(?!(?:{_ENDED}|not|no|was) )(?:.* )?(?:running|in progress|ongoing|interim|preliminary|live test)(?: .*)?"
)
# Tools differ by a day in how they count a test's length.
_SLACK = 1


def read_status(sheet: Sheet, columns: Mapping[str, str], frame: pd.DataFrame, stated: Mapping[str, str]) -> pd.Series:
    """What each row's words say: 1 for running, 0 for finished, and NaN where they say nothing.

    `stated` has the user's own words. Any other that is not known here is refused.
    """
    says = pd.Series(np.nan, frame.index)
    if status := columns.get("status"):
        words = sheet.text(status)
        is_flag = bool(re.fullmatch(RUNNING, words_of(status)))
        known = {words_of(word): float(meaning == "running") for word, meaning in stated.items()}
        meanings = {word: known.get(words_of(word), _meaning(word, is_flag=is_flag)) for word in words.unique()}
        says = words.astype(object).map(meanings).astype(float)
        # A launch is live too. It is marked on one arm, and the status on all.
        launched = within(series(frame, "shipped") == 1, "any", frame["experiment"])
        says = says.mask(says.isna() & called(words, "live"), (~launched).astype(float))
        if status == columns.get("shipped"):  # Any other word there has been read as the winner's name.
            says = says.mask(says.isna() & ~is_missing(words), 0.0)
        if says.notna().any() or words_of(status) != "state":  # A state may be Texas.
            _refuse_unknown(sheet, status, words[says.isna() & ~is_missing(words)])
    if shipped := columns.get("shipped"):
        says = says.mask(called(sheet.text(shipped), RUNNING), 1.0)
    return says


def _meaning(word: str, *, is_flag: bool) -> float:
    """In a column such as `is_running`, the words are yes and no."""
    if is_flag and word.lower() in YES_NO:
        return float(YES_NO[word.lower()])
    words = words_of(word)
    if re.fullmatch(_UNFINISHED, words):
        return 1.0
    return 0.0 if re.fullmatch(_FINISHED, words) else np.nan


def _refuse_unknown(sheet: Sheet, column: str, unknown: pd.Series) -> None:
    if unknown.empty:
        return
    words = [word[:40] for word in unknown.unique()[:8]]
    problem = (
        f"it is not clear whether a test whose status is {' or '.join(map(repr, words))} has finished. Say which "
        f'it is, with `statuses: {{"{words[0]}": finished}}` or `statuses: {{"{words[0]}": running}}`. If this column '
        "is not the test's status, write `columns: {status: null}`."
    )
    raise sheet.ask(unknown.index[0], column, problem, "statuses", dict.fromkeys(unknown.unique(), "running"))


def with_progress(frame: pd.DataFrame, settings: DataParameters, *, weekly: bool, stored: bool) -> pd.DataFrame:
    """`frame`, with whether each experiment is `running`, and with `days` and `planned_days` from any end date.

    The status on an experiment's latest snapshot goes first. With none, a test has finished once it has launched or
    has run its planned length. Short of that, a test in a `weekly` file is running, while one in a history was
    stopped early, unless its plan runs past the end of the export. A run's own `stored` table is taken at its word.
    """
    experiment = frame["experiment"].cat.codes
    latest = frame["snapshot"] == within(frame["snapshot"], "max", experiment)

    def of_the_test(values: pd.Series) -> pd.Series:
        return within(values.where(latest), "max", experiment)

    says = series(frame, "running")
    # One row can say that a test is running. One that says otherwise, beside blanks, may speak only of its own arm.
    status = of_the_test(says).mask((of_the_test(says) == 0) & within(says.isna() & latest, "any", experiment))
    if stored:
        return frame.assign(running=status == 1)
    start, end = seconds(frame, "date") / DAY, seconds(frame, "end_date") / DAY
    to_the_end = (end - start).where(end >= start)
    to_the_snapshot = frame["snapshot"].where(frame["snapshot"] > EARLIEST_DATE) / DAY - start
    days, planned_days = series(frame, "days"), series(frame, "planned_days")

    # Until a test has finished, its end date may be only the plan. A platform's is the last day of its results.
    today = pd.Timestamp.now().timestamp() / DAY if weekly else np.inf
    may_be_plan = ~(to_the_end + _SLACK < planned_days) & bool(settings.columns.get("end_date"))
    so_far = days.fillna(to_the_snapshot.where(to_the_snapshot >= 0).clip(upper=to_the_end))
    so_far = so_far.fillna(to_the_end.mask(may_be_plan | (end > today)))
    planned = planned_days.fillna(to_the_end.where(~(to_the_end <= of_the_test(so_far))))
    short = of_the_test(so_far) + _SLACK < of_the_test(planned)

    launched = within(series(frame, "shipped") == 1, "any", experiment)
    if weekly:
        at_most = of_the_test(so_far.fillna(to_the_end))
        unproven = of_the_test(planned).notna() & at_most.isna()
        too_soon = at_most.fillna(of_the_test(today - start.where(start <= today))) < settings.least_days
        has_more_to_run = (status == 1) | (status.isna() & ~launched & (short | unproven | (of_the_test(end) > today)))
        running = has_more_to_run | (status.isna() & ~launched & too_soon)
        # One that is only too short to ship is not taken to be heading for a longer result.
        so_far, planned = (
            so_far.where(has_more_to_run, days.fillna(to_the_end)),
            planned.where(has_more_to_run, at_most),
        )
    else:
        still_due = of_the_test(start + planned) > (start + so_far).max()
        never_closed = launched & ~short
        running = ((status == 1) & ~never_closed) | (status.isna() & ~launched & short & still_due)

    found = frame.drop(columns="end_date", errors="ignore").assign(running=running)
    if "end_date" in frame or running.any():
        found["days"] = so_far.where(running, days.fillna(to_the_end))
        found["planned_days"] = planned.where(running, planned_days)
    return found

"""The model and its rule against those of version 0.3.0, whose figures on the same histories are in `released.csv`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from validation.checks import Check

MOST_ERROR, LEAST_GAIN, LEAST_AVERAGE_GAIN = 1.03, 0.88, 0.97
_ERROR, _GAIN, _LAUNCHES = "squared_error", "rule: advised gain", "rule: advised launches"


def recorded(name: str) -> pd.DataFrame:
    """A row for each of a company's first histories, in order."""
    rows = pd.read_csv(Path(__file__).with_suffix(".csv"), comment="#")
    return rows[rows["company"] == name].set_index("history")


def checks(found: Mapping[str, pd.DataFrame], *, few: bool = False) -> Iterator[Check]:
    """`found` has each company's measures. With `few` histories, the targets allow for sampling error."""
    gains, widths = [], []
    for name, own in found.items():
        before = recorded(name)
        now, before = own.align(before, join="inner", axis=0)
        same = np.isclose(now["true_sum"], before["true_sum"], atol=1e-4)
        yield Check(
            name, "histories that 0.3.0 was measured on", f"{same.sum()} of {same.size}", "all", bool(same.all())
        )
        figure = "squared error of the goal, over 0.3.0's"
        yield Check.paired(name, figure, now[_ERROR], before["squared_error"], high=MOST_ERROR, few=few)
        figure = "true gain of the advised rule, over 0.3.0's"
        yield Check.paired(name, figure, now[_GAIN], before["gain"], low=LEAST_GAIN, few=few)
        yield Check.paired(name, "its launches, over 0.3.0's", now[_LAUNCHES], before["launches"])
        yield Check.paired(name, "width of the total's interval, over 0.3.0's", now["width"], before["width"])
        widths.append(pd.DataFrame({"now": now["width"], "before": before["width"]}) / before["width"].mean())
        gains.append(pd.DataFrame({"now": now[_GAIN], "before": before["gain"]}) / before["gain"].mean())
    every = pd.concat(gains)
    figure = "true gain of the advised rule, over 0.3.0's"
    yield Check.paired("The average company", figure, every["now"], every["before"], low=LEAST_AVERAGE_GAIN, few=few)
    every, figure = pd.concat(widths), "width of the total's interval, over 0.3.0's"
    yield Check.paired("The average company", figure, every["now"], every["before"], high=1.0, few=few)

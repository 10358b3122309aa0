"""tea-tasting's results, in which each metric has its own test, and each row names the pair that it compares."""

import numpy as np
import pandas as pd

from abtails.data.read.control import called_control, control_names
from abtails.data.read.frames import column, first, group, series, within
from abtails.data.read.ramps import SPLIT_LEVEL
from abtails.data.read.rows import Rows
from abtails.data.read.spread import at_unknown_level
from abtails.errors import InputError
from abtails.parameters.data import DataParameters

# A pair is saved as (0, 1) or ('a', 'b') in a CSV file, and as [0 1] in Parquet. NumPy adds the type of its numbers.
_ARM = r"""(?:np\.\w+\()?('[^']*'|"[^"]*"|[^\s,()]+)\)?"""
_PAIR = rf"^[(\[]\s*{_ARM}[,\s]+{_ARM}[)\]]$"


def corrected(rows: Rows, settings: DataParameters) -> pd.DataFrame:
    """The rows with their errors, their arms apart, and the verdict of any `SampleRatio` test."""
    frame = _with_split_checks(rows.frame, trusted=settings.split_check != "none")
    frame = _with_errors(rows, frame)
    return _with_arms_apart(frame, control_names(settings.control))


def _with_errors(rows: Rows, frame: pd.DataFrame) -> pd.DataFrame:
    """Only an interval shows that a test was one-sided."""
    effect, statistic, p, lower, upper = (
        column(frame, name) for name in ("effect", "statistic", "p_value", "ci_lower", "ci_upper")
    )
    no_interval = np.isnan(lower) & np.isnan(upper)
    shares = np.isclose(column(frame, "control_mean") + column(frame, "treatment_mean"), 1, atol=1e-4)
    for _, row in frame[no_interval & shares & (statistic >= 0)].head(1).iterrows():
        raise InputError(
            f"{rows.place(row)}: the metric {row['metric']!r} is a MannWhitneyU test, which compares ranks and "
            "gives no lift. Remove its rows, or analyse it with Mean."
        )
    one_sided = np.isin(upper, (1, np.inf)) | np.isin(lower, (-1, -np.inf))
    two_sided = np.where(no_interval, np.nan, np.where(one_sided, 2 * np.minimum(p, 1 - p), p))
    frame = frame.assign(p_value=two_sided)
    from_interval = at_unknown_level(frame, [frame["metric"]])
    with np.errstate(all="ignore"):
        return frame.assign(se=first(column(frame, "se"), effect / statistic, from_interval))


def _with_split_checks(frame: pd.DataFrame, *, trusted: bool) -> pd.DataFrame:
    """Under any name, a `SampleRatio` row has two counts and a p-value, but no effect. It knows the planned ratio."""
    p = series(frame, "p_value")
    has_counts = (series(frame, "control_mean") % 1 == 0) & (series(frame, "treatment_mean") % 1 == 0)
    is_check = has_counts & p.notna() & frame["effect"].isna()
    test = group(frame, frame.columns.intersection(["experiment", "snapshot"]))
    failed = within(is_check & (p < SPLIT_LEVEL), "any", test) & trusted
    return frame.assign(is_split_check=is_check, reported_split_mismatch=failed)


def _with_arms_apart(frame: pd.DataFrame, controls: list[str]) -> pd.DataFrame:
    """Each pair as `compared_with` and `variant`. tea-tasting sorts a pair, so one may have its control second."""
    names = frame["variant"].astype(str)
    pairs = names.str.extract(_PAIR)
    if pairs[0].isna().all():
        return frame
    reference, variant = pairs[0].fillna("").str.strip("'\""), pairs[1].str.strip("'\"").fillna(names)
    is_reversed = called_control(variant, controls) & ~called_control(reference, controls) & (reference != "")
    control_mean, treatment_mean = series(frame, "control_mean"), series(frame, "treatment_mean")
    return frame.assign(
        compared_with=reference.mask(is_reversed, variant),
        variant=variant.mask(is_reversed, reference).astype("category"),
        effect=frame["effect"].mask(is_reversed, -frame["effect"]),
        control_mean=control_mean.mask(is_reversed, treatment_mean),
        treatment_mean=treatment_mean.mask(is_reversed, control_mean),
    )

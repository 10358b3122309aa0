"""GrowthBook's arms, checked against the lift and the interval that it reports beside them.

Its exports do not say how a result was computed, but each method leaves its own trace:

| Method | The lift, against the means' | The interval, against the deviations' | The arms are |
|---|---|---|---|
| None, or sequential | the same | as wide, or wider | sound |
| A prior, or strata | differs | narrower, by enough to explain that | sound |
| CUPED | differs | as wide | raw means with adjusted deviations |
| A quantile | the same | of any width | not means, so only the interval gives the error |
"""

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.reader.control import control_word
from abtails.reader.rows import Rows
from abtails.reader.spread import column, from_interval


def from_csv(rows: Rows) -> pd.DataFrame:
    """One experiment's download. It can be made again without CUPED, so a file with it is refused."""
    frame = rows.frame.assign(sd=np.nan_to_num(column(rows.frame, "sd"), nan=0.0))  # A zero is left blank.
    parents = frame["metric"].astype(str).str.extract(r"^(.*?) \([^:]+: .*\)$")[0]
    if "slice" not in frame:
        frame["slice"] = parents.where(parents.isin(frame["metric"].cat.categories), "")
    if "is_control" not in frame:
        frame["is_control"] = _baselines(frame)
    frame = _checked(frame, trust_without_interval=False)
    for _, row in frame[frame["differs"] & (frame["slice"] == "")].head(1).iterrows():
        raise InputError(
            f"{rows.place(row)}, column {rows.their_names('reported_lift')[row['origin']]!r}: the lift does not "
            "follow from the arms' means, and its interval shows no prior or strata to explain that. So CUPED was "
            "on, and the deviations do not belong to these means. Turn CUPED off, and export the results again."
        )
    return frame.drop(columns=["differs", "reported_mean"])


def from_api(rows: Rows) -> pd.DataFrame:
    """A whole history. Under CUPED the frequentist lift is sound, but a Bayesian one may be shrunk as well."""
    frame = _checked(rows.frame, trust_without_interval=True)
    result = frame.groupby(["experiment", "metric", "snapshot"], observed=True).ngroup()
    cuped = frame["differs"].groupby(result).transform("any")
    usable = cuped & (frame["frequentist"] == 1)
    frame["mean"] = frame["mean"].mask(usable & (frame["is_control"] == 0), frame["reported_mean"])
    return frame.assign(adjusted=cuped & ~usable).drop(columns=["differs", "reported_mean"])


def _baselines(frame: pd.DataFrame) -> pd.Series:
    """The baseline has no lift. Of the arms that have none, it is the one called control, or else the first."""
    lift = pd.Series(column(frame, "reported_lift"), frame.index)
    has_lift = lift.notna().groupby([frame["experiment"], frame["variant"]], observed=True).transform("any")
    named = frame["variant"].isin(list(filter(control_word, frame["variant"].cat.categories)))
    best = (2 * has_lift + ~named).groupby(frame["experiment"], observed=True).transform("idxmin")
    codes = frame["variant"].cat.codes
    return (codes == codes[best].to_numpy()).astype(float)


@np.errstate(all="ignore")
def _checked(frame: pd.DataFrame, *, trust_without_interval: bool) -> pd.DataFrame:
    """With a quantile's `sd` set by its interval, `differs` for a trace of CUPED, and the `reported_mean`."""
    keys = [key for key in ("origin", "experiment", "metric", "snapshot", "part") if key in frame]
    result = frame.groupby(keys, observed=True, dropna=False).ngroup()
    is_base = frame["is_control"] == 1
    base = frame.filter(["n", "mean", "sd"]).where(is_base).groupby(result).transform("first")
    (n, mean, sd), (base_n, base_mean, base_sd) = ([column(f, k) for k in ("n", "mean", "sd")] for f in (frame, base))
    lift, change = column(frame, "reported_lift"), mean - base_mean
    absolute = np.isclose(lift, change, rtol=1e-3, atol=0) & ~np.isclose(lift, change / base_mean, rtol=1e-3)
    unit, slope = np.where(absolute, 1, base_mean), np.where(absolute, 1, mean / base_mean)
    raw, error = change / unit, np.sqrt(sd**2 / n + (slope * base_sd) ** 2 / base_n) / unit
    ends = {end: column(frame, name) for end, name in (("ci_lower", "reported_lower"), ("ci_upper", "reported_upper"))}
    width = from_interval(frame.filter(["confidence_level"]).assign(effect=lift, **ends), None) / error
    width = np.where(np.isfinite(width) & (width > 0), width, np.nan)

    same = np.abs(lift - raw) <= np.where(lift == np.round(lift, 7), 0.1, 0.03) * error
    per_user = ~(np.abs(column(frame, "reported_total") / n - mean) > 1e-3 * np.abs(mean))
    quantile = (width > 3) | (~per_user & ((width > 1.1) | (same & (width < 0.9))))
    # An estimate that removes a share of the variance moves by about that share's root; a prior also pulls it to 0.
    removed = np.clip(1 - width**2, 0, 1)
    gap = np.minimum(np.abs(lift - raw), np.abs(lift - raw * (1 - removed)))
    explained = (gap <= 4 * error * np.sqrt(removed)) | (np.isnan(width) & trust_without_interval)
    differs = ~np.isnan(lift) & (base_mean > 0) & (error > 0) & ~(same | explained | quantile) & ~is_base
    factor = pd.Series(np.where(quantile, width, np.nan), frame.index).groupby(result).transform("mean")
    return frame.assign(sd=sd * factor.fillna(1), differs=differs, reported_mean=base_mean + lift * unit)

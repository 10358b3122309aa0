"""Each comparison's effect and standard error, from arms or from a platform's estimates.

From arms, the lift is over the pooled mean, in percent:

    pooled = (n_t·mean_t + n_c·mean_c) / (n_t + n_c)
    effect = 100·(mean_t − mean_c) / |pooled|        se = 100·sqrt(var·(1/n_t + 1/n_c)) / |pooled|

`var` is pooled over both arms. With each arm's own, a small arm of a skewed metric that happens to be low
also looks precise, which invents effects wherever splits are unequal.

The usual ratio `r = mean_t/mean_c − 1` has a delta-method error that grows with `r`, which the models
assume it does not. With `w` the treatment's share of users, and variance proportional to the mean,

    effect = 100·r / (1 + w·r)                       se = 100·se_r / ((1 + w·r)·sqrt(1 + r))
"""

import numpy as np
import pandas as pd

from abtails.arrays import Array, Flags, Floats
from abtails.data.read.frames import column, first
from abtails.data.read.intervals import check_against_p_values, sequential_rows
from abtails.data.read.rows import Rows
from abtails.data.read.sheet import UndecidedError
from abtails.data.read.spread import ARM_SPREADS, ERRORS, Arm, arm_of, standard_error
from abtails.errors import InputError
from abtails.parameters.columns import SIDES
from abtails.parameters.data import DataParameters

FAULTS = {
    "split_mismatch": "Users not split as planned, by the platform's own sample ratio test",
    "bandit": "Bandits, whose traffic follows their results",
    "abandoned": "Tests that the platform records as not finished",
    "sequential": "An interval or p-value from a sequential test, which does not give the standard error",
    "uneven_exposure": "Arms that began at different times, and cannot be compared within a stage",
    "no_control": "No control arm",
    "bad_count": "A count of users or successes that is missing or impossible",
    "missing_effect": "No usable effect or mean",
    "zero_baseline": "A baseline of zero, so no lift",
    "missing_se": "No standard error or variance",
    "bad_se": "A standard error or variance that is zero, negative or infinite",
    "adjusted": "A GrowthBook result whose prior or adjustment cannot be undone without more of GrowthBook's settings "
    "in the parameters, or an export of fixed-horizon frequentist results",
}


def estimate(rows: Rows, frame: pd.DataFrame, settings: DataParameters) -> tuple[pd.DataFrame, bool, pd.DataFrame]:
    """Compute the effect of each comparison in `frame`. A bad value is listed and marks its row; none is repaired.

    Returns:
        The estimates, as `Results.table` describes them; whether they are known to be percent lifts; and the list
        of bad values.
    """
    cells = _Cells(rows, frame)
    for fault in ("abandoned", "bandit", "split_mismatch"):
        cells.fault[cells[f"reported_{fault}"] == 1] = fault
    cells.fault[cells["drifts"] == 1] = "uneven_exposure"
    scale = settings.effect_scale
    with np.errstate(all="ignore"):
        if rows.shape == "effects":
            columns, percent = _from_estimates(cells, scale, None if rows.stored else settings.effect_kind)
        else:
            columns, percent = _from_arms(cells, scale), scale == "lift"
        usable = np.isfinite(columns["effect"]) & np.isfinite(columns["se"]) & (columns["se"] > 0)
    spreads = [f"treatment_{name}" for name in (*ARM_SPREADS, "successes", "rate")]
    blamed = ERRORS if rows.shape == "effects" else spreads
    cells.flag(~usable & (cells.fault == ""), "bad_se", "gives an error of zero or infinity", *blamed)
    for name in ("effect", "se"):
        columns[name] = np.where(np.isinf(columns[name]), np.nan, columns[name])
    return pd.DataFrame(columns).assign(fault=cells.fault), percent, cells.bad_values()


class _Cells:
    """Hands out columns, and keeps the list of their bad values."""

    def __init__(self, rows: Rows, frame: pd.DataFrame) -> None:
        self.rows, self.frame = rows, frame
        self.fault = np.full(len(frame), "", dtype=object)
        self._found: list[pd.DataFrame] = []

    def __getitem__(self, field: str) -> Floats:
        return column(self.frame, field)

    def flag(self, wrong: Flags, fault: str, problem: str, *fields: str) -> None:
        """Mark rows, and blame the first of `fields` that their file has."""
        if not wrong.any():
            return
        self.fault[wrong & (self.fault == "")] = fault
        prefix = ""
        if self.rows.shape == "arms":
            prefix = "control_" if fields[0].startswith("control_") else ""
            fields = tuple(field.removeprefix("control_").removeprefix("treatment_") for field in fields)
        source = self.frame.loc[wrong, [f"{prefix}origin", f"{prefix}row"]].set_axis(["origin", "row"], axis=1)
        self._found.append(self.rows.cells(source, problem, *fields))

    def bad_values(self) -> pd.DataFrame:
        if not self._found:
            return pd.DataFrame(columns=["row", "column", "problem", "file"]).astype({"row": int})
        found = pd.concat(self._found).drop_duplicates(["file", "row", "column"])
        return found.sort_values(["file", "row", "column"], ignore_index=True)


def _from_arms(cells: _Cells, scale: str) -> dict[str, Array]:
    if cells.rows.shape == "arms":
        cells.flag(np.isnan(cells["control_row"]), "no_control", "has no control arm", "variant")
    (n_c, mean_c, var_c, binary_c), (n_t, mean_t, var_t, binary_t) = (_arm(cells, side) for side in SIDES)
    # Where the split changed, the arms are compared within each stage: see `history.ramps`.
    mean_c, mean_t = first(cells["staged_control_mean"], mean_c), first(cells["staged_treatment_mean"], mean_t)
    per_user = first(1 / cells["staged_information"], 1 / n_c + 1 / n_t)
    pooled = (n_c * mean_c + n_t * mean_t) / (n_c + n_t)
    var_c, var_t = np.where(binary_c, pooled * (1 - pooled), var_c), np.where(binary_t, pooled * (1 - pooled), var_t)
    variance = ((n_c - 1) * var_c + (n_t - 1) * var_t) / (n_c + n_t - 2)
    variance = np.where(binary_t, variance, first(cells["staged_variance"], variance))
    se = np.sqrt(variance * per_user)
    unit = _percent_of(cells, pooled, mean_c) if scale == "lift" else 1.0
    problems = cells.frame.get("adjusted", pd.Series())
    for problem in problems.dropna().unique():
        cells.flag((problems == problem).to_numpy(dtype=bool), "adjusted", problem, "reported_lift")
    # An arm whose mean has blown up would make the other's deviation look wrong, so the smaller of each counts.
    least_variance = _least_positive(var_c, var_t)
    stated_unit = 100 / _least_positive(np.abs(mean_c), np.abs(mean_t)) if scale == "lift" else 1.0
    return {
        "effect": (mean_t - mean_c) * unit,
        "se": se * unit,
        "stated_se": np.sqrt(least_variance * per_user) * stated_unit,
        "given_rate": np.where(binary_c, cells["control_rate"], np.nan),
        "counted": binary_c & binary_t,
        "blank": np.isnan(mean_t) | np.isnan(mean_c),
        "n": n_c + n_t,
        "control_share": n_t / (n_c + n_t),
        "control_n": n_c,
        "treatment_n": n_t,
        "control_mean": mean_c,
        "treatment_mean": mean_t,
        "control_variance": var_c,
        "treatment_variance": var_t,
    }


def _arm(cells: _Cells, side: str) -> Arm:
    arm = arm_of(cells.frame, side)
    n, mean, variance, binary = arm
    successes = cells[side + "successes"]
    has_users = np.isfinite(n) & (n >= 1)
    cells.flag(~has_users, "bad_count", "is not a count of one user or more", side + "n")
    counts = side + "successes", side + "rate"
    cells.flag(has_users & binary & (mean > 1), "bad_count", "has more successes than users", *counts)
    cells.flag(binary & (mean < 0), "bad_count", "is negative", *counts)
    fraction = np.abs(successes - np.round(successes)) > 1e-6
    cells.flag(fraction, "bad_count", "is not a whole number of successes", side + "successes")
    unknown = ~binary & ~np.isfinite(mean)
    cells.flag(unknown, "missing_effect", "is missing or infinite", side + "mean", *counts, side + "sum")

    spreads = [side + name for name in ARM_SPREADS]
    measured = ~binary & has_users & np.isfinite(mean)
    cells.flag(measured & np.isnan(variance), "missing_se", "is missing", *spreads)
    cells.flag(measured & ((variance < 0) | np.isinf(variance)), "bad_se", "is negative or infinite", *spreads)
    # Only an arm in which nobody, or everybody, converts can have no spread at all.
    cells.flag(measured & (variance == 0) & (mean != 0) & (mean != 1), "bad_se", "is zero", *spreads)
    return arm


def _least_positive(a: Floats, b: Floats) -> Floats:
    return np.fmin(np.where(a > 0, a, np.nan), np.where(b > 0, b, np.nan))


def _percent_of(cells: _Cells, pooled: Floats, control: Floats) -> Floats:
    zero = (np.abs(pooled) <= 1e-12 * np.abs(control)) & np.isfinite(pooled)
    problem = "gives a pooled mean of zero, so there is no lift"
    cells.flag(zero, "zero_baseline", problem, "treatment_mean", "treatment_successes")
    return np.where(zero, np.nan, 100 / np.abs(pooled))


def _from_estimates(cells: _Cells, scale: str, kind: str | None) -> tuple[dict[str, Array], bool]:
    """The columns of a platform's estimates of this `kind`, and whether they are now percent lifts."""
    whole = {"ratio": 1.0, "multiplier": 1.0, "ratio_percent": 100.0}.get(kind or "")
    if kind == "multiplier":
        whole = 100.0 if (cells["effect"] > 20).mean() > 0.5 else 1.0
        cells.frame = cells.frame.assign(**{name: cells[name] - whole for name in ("effect", "ci_lower", "ci_upper")})
    effect, mean_c = cells["effect"], cells["control_mean"]
    se, source = _stated_error(cells, kind, whole)
    for name in ("n", "control_n", "treatment_n"):
        cells.flag((cells[name] < 1) | np.isinf(cells[name]), "bad_count", "is not a count of one user or more", name)
    if scale == "difference" and kind not in (None, "difference"):
        raise InputError(f"`effect_scale: difference` cannot be had from lifts (`effects_are: {kind}`).")

    users = cells["control_n"] + cells["treatment_n"]
    share = cells["treatment_n"] / users
    w = np.where(np.isnan(share), 0.5, share)
    stated_se, percent = se, True
    if whole:
        r = _checked_ratio(cells, effect / whole, kind)
        unit = np.where(r > -1, 100 / whole / (1 + w * r), np.nan)
        stated_se = 100 * se / whole
        # A p-value tests the difference, so the z-score that it gives holds on the new scale too.
        se = se * unit / np.where(source == "p_value", 1, np.sqrt(1 + r))
        effect = r * whole * unit * np.where(mean_c < 0, -1, 1)
    elif kind == "difference" and scale == "lift" and cells.rows.has("control_mean"):
        cells.flag(~np.isfinite(mean_c), "missing_effect", "is missing or infinite", "control_mean")
        difference = first(cells["treatment_mean"] - mean_c, effect)
        unit = _percent_of(cells, mean_c + w * difference, mean_c)
        stated_se = 100 * se / np.abs(mean_c)
        effect, se = effect * unit, se * unit
    else:
        percent = kind == "pooled_percent" or (kind is None and cells.rows.percent_signs)
    columns = {
        "effect": effect,
        "se": se,
        "stated_se": stated_se,
        "given_rate": cells["rate"],
        "counted": np.zeros(len(effect), dtype=bool),
        "blank": np.isnan(cells["effect"]),
        "n": first(users, cells["n"]),
        # With equal variances, the control's share of se² is the treatment's share of the users.
        "control_share": first(cells["control_share"], share),
    }
    return columns | {side + name: cells[side + name] for name in ("n", "mean", "variance") for side in SIDES}, percent


def _stated_error(cells: _Cells, kind: str | None, whole: float | None) -> tuple[Floats, "pd.Categorical[str]"]:
    """Each effect's error and the field that gave it, unless the estimates do not look like their `kind`."""
    effect, lower, upper = cells["effect"], cells["ci_lower"], cells["ci_upper"]
    se, source = standard_error(cells.frame, whole)
    if not cells.rows.stored and kind in (None, "ratio", "ratio_percent"):
        for centre in (1, 100):
            _refuse_multipliers(effect, se, lower, upper, centre=centre)
    is_sequential = sequential_rows(cells.frame) & source.isin(["ci_lower", "ci_half_width", "p_value"])
    problem = "marks a sequential test. Export its standard error, or each arm's users, mean and deviation"
    cells.flag(is_sequential, "sequential", problem, "sequential")
    se = np.where(is_sequential, np.nan, se)
    check_against_p_values(cells.frame, np.where(source.isin(["ci_lower", "ci_half_width"]), se, np.nan))
    cells.flag(~np.isfinite(effect), "missing_effect", "is missing or infinite", "effect")
    cells.flag(np.isnan(se) & ~is_sequential, "missing_se", "is missing", *ERRORS)
    cells.flag((se <= 0) | np.isinf(se), "bad_se", "gives an error that is zero, negative or infinite", *ERRORS)
    outside = (source == "ci_lower") & ((effect < lower) | (effect > upper))
    cells.flag(outside, "bad_se", "starts an interval that does not hold the effect", "ci_lower")
    return se, source


def _checked_ratio(cells: _Cells, r: Floats, kind: str | None) -> Floats:
    """Each `treatment / control − 1`, given what the file holds as a fraction."""
    mean_c, mean_t = cells["control_mean"], cells["treatment_mean"]
    negative = mean_c < 0
    if kind == "ratio" and ((r < -1) & ~negative).sum() > max(1, 0.05 * len(r)):
        raise InputError(
            "`effects_are: ratio` takes 0.05 to mean 5%, but many effects are below -1, a fall of "
            "over 100%. If they are in percent, write `effects_are: ratio_percent`."
        )
    # Below zero, tools divide by the control's mean or by its size, and only the means show which.
    r = np.where(negative & (np.sign(r) == np.sign(mean_t - mean_c)), -r, r)
    problem = "is negative, so the lift's sign is unclear without the treatment's mean"
    cells.flag(negative & np.isnan(mean_t), "missing_effect", problem, "control_mean")
    problem = "is a fall of 100% or more, which cannot be converted; check `effects_are`"
    cells.flag(r <= -1, "missing_effect", problem, "effect")
    cells.flag(mean_c == 0, "zero_baseline", "is zero, so there is no lift", "control_mean")
    return r


def _refuse_multipliers(effect: Floats, se: Floats, lower: Floats, upper: Floats, *, centre: float) -> None:
    """Ratios such as 1.05 would all pass for large gains. They are positive, and crowd round `centre`, not 0."""
    known = np.isfinite(effect) & (se > 0)
    effect, se, lower, upper = (values[known] / centre for values in (effect, se, lower, upper))
    if not effect.size or (effect <= 0).any() or (lower <= 0).any():
        return
    off_centre = np.abs((lower + upper) / 2 - effect)
    on_log_scale = (np.abs(np.sqrt(lower * upper) - effect) < off_centre / 2) & (off_centre > 0.002 * effect)
    near_one = 0.8 < np.median(effect) < 1.25 and np.median(effect / se) > 4 and np.unique(effect).size > 1
    either_side = (effect - 2 * se).min() < 1 < (effect + 2 * se).max()
    if (near_one and either_side) or on_log_scale.mean() > 0.5:
        raise UndecidedError(
            "The effects look like treatment / control, where 1 means no change: all are positive, and far from 0 "
            "for their errors. If so, write `effects_are: multiplier`. If 0 does mean no change, write "
            "`effects_are: pooled_percent` or `difference`.",
            "effects_are",
            "multiplier",
        )


def over_the_control(lift: Floats, share: Floats) -> Floats:
    """A percent lift over the pooled mean, as a platform shows it. `share` is the treatment's share of the users.

    It is infinite where the control's mean is zero, and a metric never falls by more than 100%.
    """
    pooled = np.maximum(lift / 100, -1e12)
    control = 1 - np.nan_to_num(share, nan=0.5) * pooled
    with np.errstate(divide="ignore"):
        return np.asarray(100 * np.maximum(pooled / np.where(control < 1e-9, 0.0, control), -1))

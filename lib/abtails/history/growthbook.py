"""GrowthBook's arms, corrected by the lift and the interval that it reports beside them.

The arms give a `raw` lift and its delta-method `error`. GrowthBook reports a `lift`, and an interval that gives a
`reported_error`. A normal prior keeps the share `kept = (reported_error / error)²` of an estimate:

    lift = kept · estimate + (1 − kept) · prior_mean

Its exports do not say how a result was computed, so the first question is whether `raw` is that estimate.

- If it is, the arms are sound, unless they are quantiles, whose error only the interval gives.
- If not, CUPED or post-stratification moved the lift. Under CUPED the means are raw and the deviations adjusted, so
  the treatment's mean is set from the estimate. Under post-stratification alone, the arms are sound.

Both a prior and strata narrow a Bayesian interval. Only there does it matter which it was, and whether CUPED was on.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from abtails.history.control import control_word
from abtails.history.frames import column, group, series, within
from abtails.history.layout import RESULT
from abtails.history.names import matching
from abtails.history.rows import Rows
from abtails.history.sheet import UndecidedError
from abtails.history.spread import from_interval

_USUAL_THRESHOLDS = (0.2, 0.15, 0.1, 0.05, 0.04, 0.03, 0.025, 0.02, 0.01, 0.005, 0.001)
_SEQUENTIAL_TUNING = 5000  # GrowthBook's default.
# Two readings within this many errors of each other are one.
_NO_MATTER = 0.03
# While `kept` is above this, a prior and strata give the same reading, to 2% of its z-score.
_HARDLY_NARROWED = 0.96
# Chance does not reach this many standard deviations.
_BEYOND_CHANCE = 3.5
# The results that a metric needs to show a setting, and to show that a setting is absent.
_SEVERAL, _MANY = 5, 20


def mark_download(frame: pd.DataFrame) -> pd.DataFrame:
    """Downloads of single experiments mark neither their baselines nor their slices."""
    frame = frame.assign(sd=np.nan_to_num(column(frame, "sd"), nan=0.0))  # A zero is left blank.
    if "slice" not in frame:
        parents = frame["metric"].astype(str).str.extract(r"^(.*?) \([^:]+: .*\)$")[0]
        frame["slice"] = parents.where(parents.isin(frame["metric"].cat.categories), "")
    if "is_control" not in frame:
        frame["is_control"] = _baselines(frame)
    return frame


def _baselines(frame: pd.DataFrame) -> pd.Series:
    """The baseline has no lift. Of the arms that have none, it is the one called control, or else the first."""
    lift = series(frame, "reported_lift")
    has_lift = within(lift.notna(), "any", frame["experiment"], frame["variant"])
    named = matching(frame["variant"], control_word)
    best = within(2 * has_lift + ~named, "idxmin", frame["experiment"])
    codes = frame["variant"].cat.codes
    return (codes == codes[best].to_numpy()).astype(float)


@np.errstate(all="ignore")
def corrected(rows: Rows, frame: pd.DataFrame, cuped: bool | None) -> pd.DataFrame:
    """`frame` with means and deviations that belong together, `adjusted` where none can be had, and directions."""
    result = group(frame, frame.columns.intersection(["origin", "experiment", "metric", "snapshot", "part"]))
    lifts = _lifts(frame, result)
    estimate, error = _estimates(rows, lifts, cuped)

    moved = (estimate - lifts["raw"]).abs() > _NO_MATTER * error
    mean = (lifts["base_mean"] + estimate * lifts["unit"])[moved]
    stretch = within((error / lifts["error"]).reindex(frame.index), "mean", result)
    unreadable = estimate.isna().reindex(frame.index, fill_value=False)
    arm = group(frame, frame.columns.intersection([*RESULT, "snapshot"]))
    corrected = frame.assign(
        mean=mean.reindex(frame.index).fillna(frame["mean"]),
        sd=column(frame, "sd") * stretch.fillna(1.0),
        adjusted=within(unreadable, "any", arm),
        higher_is_better=frame.get("higher_is_better", _directions(lifts)),
    )
    return corrected.drop(columns="reported_cuped", errors="ignore")


def _lifts(frame: pd.DataFrame, result: pd.Series) -> pd.DataFrame:
    """For each treatment that has a lift: what GrowthBook reports, and what the arms give on the same scale."""
    reported = ["lift", "lower", "upper", "p_value", "chance", "total", "cuped", "quantile"]
    lifts = frame.filter(["experiment", "metric", "confidence_level", "origin", "row"]).assign(
        slice=frame.get("slice", ""),
        **{name: column(frame, name) for name in ("n", "mean", "sd", "frequentist")},
        **{name: column(frame, f"reported_{name}") for name in reported},
    )
    is_base = frame["is_control"] == 1
    base = lifts[["n", "mean", "sd"]].where(is_base).groupby(result).transform("first")
    lifts = lifts.join(base.add_prefix("base_"))
    has_spread = (lifts["sd"] > 0) & (base["sd"] > 0) & (lifts["n"] > 1) & (base["n"] > 1)
    lifts = lifts[~is_base & has_spread & (base["mean"] != 0) & np.isfinite(lifts["lift"] + lifts["mean"])].copy()

    lifts["bayesian"] = (lifts["frequentist"] == 0) | (lifts["frequentist"].isna() & lifts["chance"].notna())
    lifts["frequentist"] = ~lifts["bayesian"] & ((lifts["frequentist"] == 1) | lifts["p_value"].notna())
    lifts["summed"] = np.isclose(lifts["total"] / lifts["n"], lifts["mean"], rtol=1e-3, atol=0) | lifts["total"].isna()
    lifts["rounded"] = lifts["lift"] == lifts["lift"].round(7)
    lifts = lifts.join(_reported_errors(lifts))
    return pd.concat([lifts, _from_arms(lifts)], axis=1)


def _reported_errors(lifts: pd.DataFrame) -> pd.DataFrame:
    """The error behind each interval, and whether the test was `sequential` or `fixed`. It may show neither."""
    stated = -ndtri((1 - lifts["confidence_level"]) / 2)
    interval = lifts.rename(columns={"lift": "effect", "lower": "ci_lower", "upper": "ci_upper"})
    half_width = stated * from_interval(interval, None)
    half_width = half_width.where(np.isfinite(half_width) & (half_width > 0))

    def typical(values: pd.Series) -> pd.Series:
        """In the experiment, or else in the rest of the file."""
        own = within(values, "median", lifts["experiment"], lifts["bayesian"])
        return own.fillna(within(values, "median", lifts["bayesian"]))

    critical, is_odd = _critical_values(lifts, half_width)
    sequential = lifts["frequentist"] & (typical(is_odd) >= 0.5)
    critical = typical(critical.mask(sequential))
    fixed = lifts["bayesian"] | (lifts["frequentist"] & ~sequential & critical.notna())
    critical = critical.where(fixed).fillna(stated).mask(sequential, _sequential_critical_value(lifts))
    return pd.DataFrame({"reported_error": half_width / critical, "sequential": sequential, "fixed": fixed})


def _critical_values(lifts: pd.DataFrame, half_width: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each half-width in errors, by the z-score of its p-value or its chance to beat the control.

    Also 1 where that is no threshold's critical value, as with a sequential p-value. Both are NaN if unknown.
    """
    tail = (lifts["p_value"] / 2).mask(lifts["bayesian"], np.minimum(lifts["chance"], 1 - lifts["chance"]))
    # A tail that was worked out as one minus a number near 1 has lost its digits.
    precise = tail.between(1e-9, 0.499999) | (lifts["frequentist"] & tail.between(1e-300, 1e-17))
    tail = tail.where(precise & (~lifts["rounded"] | tail.between(0.005, 0.45)))
    freedom = (lifts["n"] + lifts["base_n"] - 2).mask(lifts["bayesian"], np.inf)
    score = -stdtrit(freedom, tail)
    critical = half_width * score / lifts["lift"].abs()

    threshold = 2 * stdtr(freedom, -critical)
    nearest = threshold.round(2).where(threshold > 0.03, threshold.round(3))
    miss = (critical / -stdtrit(freedom, nearest / 2) - 1).abs()
    # Welch's degrees of freedom may be as few as the smaller arm's users.
    slack = 1e-4 + (score**2 - critical**2).abs() / (4 * lifts[["n", "base_n"]].min(axis=1)) + 0.01 * lifts["rounded"]
    usual = nearest.isin(_USUAL_THRESHOLDS) | np.isclose(nearest, 1 - lifts["confidence_level"])
    is_odd = (~usual | (miss > slack)).astype(float).where(critical.notna())
    return critical, is_odd.mask(lifts["p_value"] == 1, 1.0)


def _sequential_critical_value(lifts: pd.DataFrame) -> pd.Series:
    """The half-width of a confidence sequence, in errors (Waudby-Smith et al., arXiv:2103.06476)."""
    threshold = 1 - lifts["confidence_level"]
    surprise = -2 * np.log(threshold)
    information = (lifts["n"] + lifts["base_n"]) * (surprise + np.log1p(surprise)) / _SEQUENTIAL_TUNING
    return pd.Series(np.sqrt((1 + 1 / information) * (surprise + np.log1p(information))))


def _from_arms(lifts: pd.DataFrame) -> pd.DataFrame:
    """The `raw` lift and its `error`, in the `unit` of the reported one. A download may hold absolute differences."""
    base, change = lifts["base_mean"], lifts["mean"] - lifts["base_mean"]
    variance, base_variance = lifts["sd"] ** 2 / lifts["n"], lifts["base_sd"] ** 2 / lifts["base_n"]
    absolute_error = (variance + base_variance) ** 0.5
    relative_error = (variance + base_variance * (lifts["mean"] / base) ** 2) ** 0.5 / base.abs()

    def fits(raw: pd.Series, error: pd.Series) -> pd.Series:
        kept = (lifts["reported_error"] / error) ** 2
        digits = np.where(lifts["rounded"], 1e-3, 1e-6)
        same_lift = ((lifts["lift"] / raw - 1).abs() < digits) | ((lifts["lift"] / (kept * raw) - 1).abs() < 1e-6)
        return same_lift | (lifts["frequentist"] & ((kept - 1).abs() < 0.01))

    votes = fits(change, absolute_error).astype(int) - fits(change / base, relative_error)
    absolute = within(votes, "sum", lifts["experiment"]) > 0
    unit = base.mask(absolute, 1.0)
    return pd.DataFrame({"unit": unit, "raw": change / unit, "error": relative_error.mask(absolute, absolute_error)})


def _estimates(rows: Rows, lifts: pd.DataFrame, cuped: bool | None) -> tuple[pd.Series, pd.Series]:
    """Each lift as it was before any prior, and its error. The first is NaN where the export cannot give it."""
    width = lifts["reported_error"] / lifts["error"]
    lifts = lifts.assign(width=width, kept=(width**2).clip(upper=1).mask(lifts["frequentist"], 1.0))
    own_error = _error_of_own_lift(lifts)
    own = own_error.notna()
    # A quantile is never adjusted, so only a prior of unknown mean can have moved it.
    adjustable = (~own | (lifts["kept"] < 1)) & (lifts["quantile"] != 1)
    estimate, error = _adjusted(rows, lifts.assign(own=own)[adjustable], cuped)
    return lifts["raw"].where(own, estimate), own_error.where(own, error)


def _error_of_own_lift(lifts: pd.DataFrame) -> pd.Series:
    """The error of each lift that is the arms' own, shrunk or not. NaN for the others."""
    lift, raw, error, kept = (lifts[name] for name in ("lift", "raw", "error", "kept"))
    rounding = error * np.where(lifts["rounded"], 0.1, 1e-5)
    # Below zero, a lift may be over the baseline or over its size.
    unmoved = ((lift - raw).abs() <= rounding) | ((lifts["unit"] < 0) & ((lift + raw).abs() <= rounding))
    # A prior that narrows the interval moves the lift too, so there the two agree only by chance.
    unmoved &= ~(lifts["bayesian"] & lifts["summed"] & (kept < _HARDLY_NARROWED))

    pull = lift - kept * raw
    prior_mean, prior_sd = pull / (1 - kept), lifts["reported_error"] / (1 - kept) ** 0.5
    shrunk = (pull.abs() <= kept * rounding) | (_was_typed(lifts, prior_mean) & _was_typed(lifts, prior_sd))
    shrunk &= kept < _HARDLY_NARROWED

    # A quantile's arms may not give its error, but what a prior of mean 0 kept of its lift is plain to see.
    share = (lift / raw).where(~lifts["summed"] & ~lifts["frequentist"] & ~unmoved)
    shrunk_quantile = _was_typed(lifts, lifts["reported_error"] / (1 - share) ** 0.5)
    shrunk_quantile |= (lifts["quantile"] == 1) & share.between(_HARDLY_NARROWED, 1 / _HARDLY_NARROWED)
    width = lifts["width"].mask(shrunk_quantile, lifts["width"] / share**0.5)

    # How far an interval can be from the arms' error depends on what is known of its critical value.
    slack = np.select([lifts["fixed"], lifts["sequential"]], [1.02, 1.25], 2.0)
    off = (width < 1 / np.minimum(slack, 1.25)) | (width > slack)
    is_quantile = ~shrunk & ((width > 3) | (off & ~lifts["summed"]))
    return error.mask(is_quantile, width * error).where(unmoved | shrunk | shrunk_quantile)


def _adjusted(rows: Rows, lifts: pd.DataFrame, cuped: bool | None) -> tuple[pd.Series, pd.Series]:
    """The estimates and errors of lifts that are not the arms' `own`, because CUPED or strata moved them."""
    prior_mean = _prior_means(lifts)
    lifts = lifts[~lifts["own"]]
    lift, raw, error, width, kept = (lifts[name] for name in ("lift", "raw", "error", "width", "kept"))
    unshrunk = (lift - (1 - kept) * prior_mean[lifts.index]) / kept

    narrowed = ~(kept > _HARDLY_NARROWED)
    cause = _cause_of_narrowing(lifts[narrowed], unshrunk[narrowed]).reindex(lifts.index)
    cause = cause.mask(lifts["frequentist"] & lifts["fixed"] & (width < 0.98), "strata")
    stratified = cause.isin(["strata", "strata, and perhaps a prior"])
    estimate = unshrunk.mask(stratified, lift)

    on = _cuped_shown(lifts, cause).fillna(np.nan if cuped is None else float(cuped)).fillna(lifts["cuped"])
    matters = ~((estimate - raw).abs() < 0.1 * error) & (lifts["slice"] == "")
    _ask_for_cuped(rows, lifts[narrowed & on.isna() & matters])
    arms_stand = narrowed & (on != 1)

    hides_prior = (cause == "strata, and perhaps a prior") & (kept < 0.8)
    other_scale = ((estimate - raw).abs() > 15 * error) | (width > 2.5) | (lifts["frequentist"] & (width < 0.4))
    # A download does not tell a ratio from a quantile, whose arms give no error.
    unreadable = (hides_prior | other_scale).mask(arms_stand, ~lifts["summed"])
    error = error.mask(stratified & ~arms_stand, lifts["reported_error"])
    return estimate.mask(arms_stand, raw).mask(unreadable), error


def _was_typed(lifts: pd.DataFrame, setting: pd.Series) -> pd.Series:
    """Whether a number worked out from a result is a setting: it has few digits, or other results give it too."""
    size = setting.abs().where(np.isfinite(setting) & (setting != 0))
    power = 10 ** np.floor(np.log10(size))
    digits = size / power
    is_round = (digits - digits.round(3)).abs() < 5e-8
    results = within(lifts["lift"], "nunique", lifts["metric"], power, digits.round(6))
    return pd.Series(is_round | (results > 2))


def _cause_of_narrowing(lifts: pd.DataFrame, unshrunk: pd.Series) -> pd.Series:
    """What narrows each metric's intervals, as far as it has the results to show."""
    metric = lifts["metric"]
    precision = (1 - lifts["kept"]) / lifts["reported_error"] ** 2
    # Under CUPED, the arms give GrowthBook's variance only up to a term that grows with the lift.
    change = (lifts["mean"] / lifts["base_mean"] - 1).abs()
    slack = (0.001 + 0.05 * change + 2 * change**2) / lifts["error"] ** 2
    # A team may change its prior, so the result before counts as well as the typical one.
    by_metric = precision.groupby(metric, observed=True)
    fits = ((precision - by_metric.transform("median")).abs() < slack) | (by_metric.diff().abs() < slack)
    one_prior = within(fits, "mean", metric) > 0.6
    count = by_metric.transform("count")

    def is_unbiased(estimate: pd.Series) -> pd.Series:
        """An adjustment is independent of the estimate that it leaves, unless that was shrunk or stretched."""
        slope, error = _slope((lifts["raw"] - estimate) / lifts["error"], estimate / lifts["error"], metric)
        return (count >= _MANY) & (slope.abs() < 3 * error) & (error < 0.15)

    causes = {
        "unknown": count < _SEVERAL,
        "prior": one_prior,
        "strata": is_unbiased(lifts["lift"]),
        "mostly a prior": is_unbiased(unshrunk),
    }
    return pd.Series(np.select(list(causes.values()), list(causes), "strata, and perhaps a prior"), lifts.index)


def _prior_means(lifts: pd.DataFrame) -> pd.Series:
    """The mean of each metric's prior: 0, unless its results show another.

    CUPED's adjustments average zero, so `lift/kept − raw` is regressed on `1/kept − 1`, each in errors.
    """
    excess = (lifts["lift"] / lifts["kept"] - lifts["raw"]) / lifts["error"]
    leverage = (1 / lifts["kept"] - 1) / lifts["error"]

    mean, error = _slope(excess, leverage, lifts["metric"])
    count = within(excess, "count", lifts["metric"])
    return mean.where((count >= _SEVERAL) & (mean.abs() > stdtrit(count - 1, 0.999) * error), 0.0)


def _slope(y: pd.Series, x: pd.Series, metric: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each metric's least-squares line through the origin: its slope, and that slope's error."""

    def total(values: pd.Series) -> pd.Series:
        return within(values, "sum", metric)

    slope = total(x * y) / total(x**2)
    scatter = total((y - slope * x) ** 2) / (total(y.notna()) - 1)
    return slope, (scatter / total(x**2)) ** 0.5


def _cuped_shown(lifts: pd.DataFrame, cause: pd.Series) -> pd.Series:
    """For lifts that are not the arms' own: 1 if CUPED was on, 0 if not, and NaN if the file does not show it.

    The nearest evidence decides: the result's own, then its experiment's, then its metric's.
    """
    # Whole numbers vary at least as much as a rate does, unless they were adjusted.
    is_count = lifts["summed"] & (lifts["total"] % 1 == 0) & lifts["mean"].between(0, 1, inclusive="neither")
    over_rate = (lifts["sd"] ** 2 / (lifts["mean"] * (1 - lifts["mean"]))).where(is_count)
    plain_rate = (over_rate - 1).abs() < 2 / lifts["n"]

    # Strata may account for any part of a narrow interval, and a prior for the rest.
    distances = pd.concat([_distance_from_strata(lifts, part) for part in (0.1, 0.25, 0.5, 0.75, 1.0)], axis=1)
    shown = ~plain_rate & ((over_rate < 0.99) | (distances.min(axis=1) > _BEYOND_CHANCE))
    in_experiment = within(shown, "any", lifts["experiment"])

    by_strata = cause == "strata"
    squares = (_distance_from_strata(lifts, 1.0) ** 2).where(by_strata).groupby(lifts["metric"], observed=True)
    too_far = squares.transform("mean") > 1 + _BEYOND_CHANCE * (2 / squares.transform("count")) ** 0.5
    evidence = [plain_rate, in_experiment | (cause == "prior") | too_far, by_strata]
    return pd.Series(np.select(evidence, [0.0, 1.0, 0.0], np.nan), lifts.index)


def _distance_from_strata(lifts: pd.DataFrame, part: float) -> pd.Series:
    """How many standard deviations a lift is from the arms', if strata did this `part` of the narrowing.

    Strata that remove a share of the variance move an estimate by about that share's root, in errors.
    """
    left = (lifts["width"] ** 2).clip(upper=0.999).mask(lifts["frequentist"] & ~lifts["fixed"])
    left_by_strata = left**part
    estimate = lifts["lift"] * left_by_strata / left
    return (estimate - lifts["raw"]).abs() / (lifts["error"] * (1 - left_by_strata) ** 0.5)


def _ask_for_cuped(rows: Rows, undecided: pd.DataFrame) -> None:
    for _, row in undecided.head(1).iterrows():
        raise UndecidedError(
            f"{rows.place(row)}: the lift on {row['metric']!r} does not follow from the arms' means, and the file "
            "does not show whether CUPED moved it, or only a prior or post-stratification. Set `cuped` to true or "
            "false. For `score`, set it in the run's params.yml.",
            "cuped",
            False,
        )


def _directions(lifts: pd.DataFrame) -> pd.Series:
    """1 where higher is better and 0 where lower is, as the chance to beat the control shows."""
    chance = lifts["chance"].where(lifts["bayesian"])
    # The API writes a missing chance as 0, which only an overwhelming result can really have.
    chance = chance.mask((chance == 0) & ~(lifts["lift"].abs() > 5 * lifts["reported_error"]))
    leaning = np.sign((chance - 0.5) * lifts["lift"])
    return pd.Series((leaning + 1) / 2).where(leaning != 0)

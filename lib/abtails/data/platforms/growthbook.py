"""GrowthBook's arms, corrected by the lift and the interval that it reports beside them.

The arms give a `raw` lift and its `arms_error`. They are enough unless CUPED was on, which leaves the means raw and
adjusts the deviations, or the metric is a quantile or a funnel, whose `stddev/√users` is not its error. So the reported
lift is read wherever the stated settings can undo it. A normal prior keeps a share of the estimate:

    lift = kept · estimate + (1 − kept) · prior_mean        reported_error² = kept · error² = (1 − kept) · prior_sd²

Post-stratification narrows an interval just as a prior does, so the numbers alone cannot say what was kept.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from abtails.data.read.control import control_word
from abtails.data.read.frames import column, group, series, within
from abtails.data.read.layout import RESULT
from abtails.data.read.names import matching
from abtails.data.read.ramps import CRITICAL_Z
from abtails.data.read.rows import Rows
from abtails.data.read.sheet import UndecidedError
from abtails.parameters.columns import REPORTED
from abtails.parameters.data import DataParameters, NormalPrior

UNREADABLE = {
    "growthbook_prior": "may be shrunk by a prior. State it with `growthbook_prior`, which is `flat` if there was "
    "none, or export the results of the frequentist engine",
    "sequential_tuning": "has an interval that does not fit its p-value. Set `confidence_level`, and for a sequential "
    "test `sequential_tuning`, or export the results with sequential testing turned off",
    "sign": "has a negative baseline, so its sign depends on the version of GrowthBook. Refresh the results in "
    "version 5.0.1 or later, and export them with CUPED and post-stratification turned off",
    "scale": "does not look like a relative lift. Download the results with the relative difference type",
}
"""Why a reported lift is left out, and what would serve."""
# The relative differences within which two numbers are the same one, and within which the choice hardly matters.
_SAME, _ALIKE = 1e-4, 0.01
# A smaller p-value or chance has lost its digits, because it is computed as one minus a number near 1.
_SMALLEST_TAIL = 1e-10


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
def corrected(rows: Rows, frame: pd.DataFrame, settings: DataParameters) -> pd.DataFrame:
    """`frame` with means and deviations that belong together, or else with the reason why not in `adjusted`."""
    result = group(frame, frame.columns.intersection(["origin", "experiment", "metric", "snapshot", "part"]))
    lifts = _with_settings(_lifts(frame, result), settings)
    lifts["reported_error"] = _posterior_sd(lifts).where(lifts["bayesian"], _frequentist_error(lifts))
    lifts = _beside_arms(lifts, may_be_absolute=settings.preset == "growthbook")
    read = _read_lifts(lifts)

    is_unread = read["cause"].notna()
    needs_cuped = is_unread & lifts["summed"] & ~lifts["own"] & lifts["cuped"].isna() & (lifts["slice"] == "")
    _ask_for_cuped(rows, lifts[needs_cuped & (read["cause"] == "growthbook_prior")])
    from_arms = lifts["own"] | (is_unread & lifts["summed"] & (lifts["cuped"] == 0))
    mean = lifts["base_mean"] + read["estimate"] * lifts["base_mean"].abs()
    stretch = read["error"] / lifts["arms_error"]
    is_read = ~from_arms & ~is_unread
    problem = read["cause"][~from_arms].map(UNREADABLE).astype(object).reindex(frame.index)
    arm = group(frame, frame.columns.intersection([*RESULT, "snapshot"]))
    return frame.assign(
        mean=mean[is_read].reindex(frame.index).fillna(frame["mean"]),
        sd=column(frame, "sd") * within(stretch[is_read].reindex(frame.index), "mean", result).fillna(1.0),
        adjusted=within(problem, "first", arm),
        higher_is_better=frame.get("higher_is_better", _directions(lifts)),
    )


def _lifts(frame: pd.DataFrame, result: pd.Series) -> pd.DataFrame:
    """Each treatment that has a lift, beside its baseline. It is `summed` if its mean is its total over its users."""
    lifts = frame.filter(["experiment", "metric", "confidence_level", "origin", "row"])
    lifts = lifts.assign(slice=frame.get("slice", ""), **{name: column(frame, name) for name in ("n", "mean", "sd")})
    lifts = lifts.assign(**{name.removeprefix("reported_"): column(frame, name) for name in REPORTED})
    is_base = frame["is_control"] == 1
    base = lifts[["n", "mean", "sd"]].where(is_base).groupby(result).transform("first")
    lifts = lifts.join(base.add_prefix("base_"))
    lifts["lift"] = lifts["lift"].fillna((lifts["lower"] + lifts["upper"]) / 2)  # A zero is left blank.
    lifts["half_width"] = (lifts["upper"] - lifts["lower"]) / 2
    is_summed = lifts["total"].isna() | _close(lifts["total"] / lifts["n"], lifts["mean"], _SAME)
    lifts["summed"] = within(is_summed, "all", result)
    has_chance = within(lifts["chance"].notna(), "any", lifts["experiment"])
    lifts["bayesian"] = series(frame, "frequentist").fillna(1.0 - has_chance) == 0
    has_spread = (lifts["sd"] > 0) & (base["sd"] > 0) & (lifts["n"] > 1) & (base["n"] > 1)
    has_lift = (base["mean"] != 0) & (lifts["lift"] + lifts["mean"]).abs().lt(np.inf)
    return lifts[~is_base & has_spread & has_lift]


def _with_settings(lifts: pd.DataFrame, settings: DataParameters) -> pd.DataFrame:
    """The settings that the parameters state, in place of those from the list of experiments."""
    stated = {name: getattr(settings, name) for name in ("cuped", "post_stratified", "sequential_tuning")}
    lifts = lifts.assign(**{name: float(value) for name, value in stated.items() if value is not None})
    # Whole numbers vary at least as much as a rate with their mean, and a plain rate exactly as much.
    is_count = lifts["summed"] & (lifts["total"] % 1 == 0) & lifts["mean"].between(0, 1, inclusive="neither")
    over_rate = (lifts["sd"] ** 2 / (lifts["mean"] * (1 - lifts["mean"]))).where(is_count)
    is_plain_rate = (over_rate - 1).abs() < _SAME + 1 / lifts["n"]
    lifts["cuped"] = lifts["cuped"].mask(over_rate < 1, 1.0).mask(is_plain_rate, 0.0)

    priors = settings.growthbook_prior
    lifts[["prior_mean", "prior_sd"]] = np.nan
    for metric in lifts["metric"].unique():
        if prior := priors.get(metric) if isinstance(priors, dict) else priors:
            moments = (prior.mean, prior.sd or np.nan) if isinstance(prior, NormalPrior) else (0.0, np.inf)
            lifts.loc[lifts["metric"] == metric, ["prior_mean", "prior_sd"]] = moments
    return lifts


def _posterior_sd(lifts: pd.DataFrame) -> pd.Series:
    """The chance to beat the control shows the level of an experiment's credible intervals."""
    chance = lifts["chance"].where(lifts["chance"].between(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL))
    critical = (lifts["half_width"] * ndtri(chance) / lifts["lift"]).abs()
    critical = within(critical.where(lifts["lift"].abs() > _SMALLEST_TAIL), "median", lifts["experiment"])
    return lifts["half_width"] / critical.fillna(ndtri((1 + lifts["confidence_level"]) / 2))


def _frequentist_error(lifts: pd.DataFrame) -> pd.Series:
    """The error of Welch's test or of the sequential one, whichever gives the reported p-value. NaN if neither does.

    The sequential test is that of Waudby-Smith et al., arXiv:2103.06476.
    """
    alpha, tuning = 1 - lifts["confidence_level"], lifts["sequential_tuning"]
    variance, base_variance = lifts["sd"] ** 2 / lifts["n"], lifts["base_sd"] ** 2 / lifts["base_n"]
    squares = variance**2 / (lifts["n"] - 1) + base_variance**2 / (lifts["base_n"] - 1)
    freedom = (variance + base_variance) ** 2 / squares
    fixed = lifts["half_width"] / -stdtrit(freedom, alpha / 2)
    fits_fixed = _fits_p_value(lifts, 2 * stdtr(freedom, -lifts["lift"].abs() / fixed))

    surprise = -2 * np.log(alpha)
    information = (lifts["n"] + lifts["base_n"]) * (surprise + np.log1p(surprise)) / tuning
    sequential = lifts["half_width"] / np.sqrt((1 + 1 / information) * (surprise + np.log1p(information)))
    evidence = (lifts["lift"] / sequential) ** 2 / (1 + 1 / information) - np.log1p(information)
    fits_sequential = _fits_p_value(lifts, np.exp(-evidence / 2))

    # To leave out only the results that can be checked would select on their size, so the others follow them.
    usually_fixed = within(fits_fixed, "mean", lifts["metric"]).fillna(1.0).where(tuning.isna(), 0.0)
    is_fixed = (fits_fixed.fillna(usually_fixed) > 0.5) & (fits_sequential != 1)
    # The test counts a quantile's events or a funnel's entrants, not users, so there the metric's results must fit.
    usually_sequential = within(fits_sequential.mask(is_fixed), "mean", lifts["metric"], tuning)
    is_sequential = (usually_sequential.fillna(1.0 * lifts["summed"]) > 0.5) & ~(fits_sequential <= 0.5)
    return pd.Series(fixed.where(is_fixed, sequential.where(is_sequential)))


def _fits_p_value(lifts: pd.DataFrame, expected: pd.Series) -> pd.Series:
    """1 if the p-value is as `expected`, and 0 if not. One of 0 or 1 fits many tests, so its experiment decides."""
    reported = lifts["p_value"].fillna(0.0)
    reported_z, expected_z = (ndtri(p.clip(_SMALLEST_TAIL, 1) / 2) for p in (reported, expected))
    fits = _close(expected_z, reported_z, _ALIKE)
    is_telling = ~fits | reported.between(_SMALLEST_TAIL, 1, inclusive="neither")
    verdict = fits.astype(float).where(is_telling & ~lifts["bayesian"])
    return verdict.fillna(within(verdict.where(lifts["summed"]), "mean", lifts["experiment"]).where(lifts["summed"]))


def _beside_arms(lifts: pd.DataFrame, *, may_be_absolute: bool) -> pd.DataFrame:
    """`lifts` as relative ones, with what the arms give. A download of absolute differences matches its arms' own."""
    size, ratio = lifts["base_mean"].abs(), lifts["mean"] / lifts["base_mean"]
    variance, base_variance = lifts["sd"] ** 2 / lifts["n"], lifts["base_sd"] ** 2 / lifts["base_n"]
    lifts = lifts.assign(raw=(lifts["mean"] - lifts["base_mean"]) / size)
    relative = lifts.assign(arms_error=np.sqrt(variance + base_variance * ratio**2) / size)
    absolute = lifts.assign(arms_error=np.sqrt(variance + base_variance) / size)
    absolute[["lift", "reported_error"]] = lifts[["lift", "reported_error"]].div(size, axis=0)

    def matches(scale: pd.DataFrame) -> pd.Series:
        same = _is_own(scale) | _close(scale["reported_error"], scale["arms_error"], _SAME)
        return within(same, "sum", scale["experiment"])

    is_absolute = (matches(absolute) > matches(relative)) & may_be_absolute
    lifts = pd.concat([relative[~is_absolute], absolute[is_absolute]]).sort_index()
    return lifts.assign(own=_is_own(lifts), may_be_absolute=may_be_absolute)


def _is_own(lifts: pd.DataFrame) -> pd.Series:
    """Whether the arms reproduce the reported lift, with or without a prior, and so are known to be sound."""
    kept = (lifts["reported_error"] / lifts["arms_error"]) ** 2
    unshrunk = _unshrunk(lifts["lift"], kept, lifts["prior_mean"].fillna(0.0))
    through_prior = lifts["bayesian"] & _is_raw(lifts, unshrunk) & (lifts["raw"] != 0)
    return through_prior | (lifts["summed"] & _is_raw(lifts, lifts["lift"]))


def _is_raw(lifts: pd.DataFrame, lift: pd.Series) -> pd.Series:
    return _close(lift, lifts["raw"], _SAME) | ((lifts["base_mean"] < 0) & _close(-lift, lifts["raw"], _SAME))


def _unshrunk(lift: pd.Series, kept: pd.Series, prior_mean: pd.Series) -> pd.Series:
    return lift.where(kept == 1, prior_mean + (lift - prior_mean) / kept)


def _read_lifts(lifts: pd.DataFrame) -> pd.DataFrame:
    """Each reported lift's `estimate` and `error` before any prior, or the `cause`, a key of `UNREADABLE`."""
    kept = _kept_by_prior(lifts).where(lifts["bayesian"], 1.0)
    estimate = _unshrunk(lifts["lift"], kept, lifts["prior_mean"])
    # CUPED alone leaves the error of the arms, whatever the level of the interval and the kind of test.
    is_unstratified = lifts["summed"] & (lifts["post_stratified"] == 0)
    error = (lifts["reported_error"] / np.sqrt(kept)).fillna(lifts["arms_error"].where(is_unstratified))
    sign = _sign(lifts, estimate.fillna(lifts["lift"]), error.fillna(lifts["arms_error"]))
    # Strata neither halve an error nor double it, but the other difference types change it by any factor.
    width = within((error / lifts["arms_error"]).where(lifts["summed"]), "median", lifts["experiment"])
    causes = {
        "growthbook_prior": estimate.isna(),
        "sequential_tuning": ~(error > 0),
        "scale": lifts["may_be_absolute"] & ((width < 1 / 2) | (width > 2)),
        "sign": sign.isna(),
    }
    cause = pd.Series(np.select(list(causes.values()), list(causes), ""), lifts.index)
    return pd.DataFrame({"estimate": sign * estimate, "error": error, "cause": cause.mask(cause == "")})


def _kept_by_prior(lifts: pd.DataFrame) -> pd.Series:
    """The share of each estimate that its prior kept. NaN if the settings do not give it, or cannot be right."""
    width = lifts["reported_error"] / lifts["arms_error"]
    # Under CUPED, GrowthBook's error exceeds that of the arms by a term in the square of the lift.
    widest = 1 + _ALIKE + lifts["raw"] ** 2
    by_prior_sd = 1 - (lifts["reported_error"] / lifts["prior_sd"]) ** 2
    is_possible = (by_prior_sd > 0) & ~(lifts["summed"] & (width / np.sqrt(by_prior_sd) > widest))
    by_arms = (width**2).where(lifts["summed"] & (lifts["post_stratified"] == 0) & (width < 1))
    by_arms = by_arms.where(lifts["prior_sd"].isna()).mask(width.between(1 - _ALIKE, widest), 1.0)
    is_unmoved = _is_raw(lifts, lifts["lift"]) & (lifts["raw"] != 0)
    return by_prior_sd.where(is_possible).fillna(by_arms).mask(is_unmoved, 1.0)


def _sign(lifts: pd.DataFrame, estimate: pd.Series, error: pd.Series) -> pd.Series:
    """−1 where a lift is over a negative baseline, as before version 5.0.1, and 1 where it is over its size.

    A lift that is far from zero shows which. The others follow those, unless the export holds both kinds.
    """
    is_negative = lifts["base_mean"] < 0
    agreement = 2 * estimate * lifts["raw"] / error**2
    is_clear = (agreement.abs() > CRITICAL_Z**2) | (_is_raw(lifts, estimate) & (agreement != 0))
    shown = pd.Series(np.sign(agreement)).where(is_negative & is_clear)
    usual = shown.mean() if shown.nunique() == 1 else np.nan
    return shown.fillna(usual).where(is_negative, 1.0)


def _close(a: pd.Series, b: pd.Series, tolerance: float) -> pd.Series:
    return pd.Series(np.isclose(a, b, rtol=tolerance, atol=0), a.index)


def _ask_for_cuped(rows: Rows, undecided: pd.DataFrame) -> None:
    for _, row in undecided.head(1).iterrows():
        raise UndecidedError(
            f"{rows.place(row)}: the lift on {row['metric']!r} does not follow from the arms' means, and the file "
            "does not show whether CUPED moved it, or only a prior or post-stratification. Set `cuped` to true or "
            "false. For `score`, set it in the run's params.yml.",
            "cuped",
            True,
        )


def _directions(lifts: pd.DataFrame) -> pd.Series:
    """1 where higher is better and 0 where lower is, as the chance to beat the control shows."""
    chance = lifts["chance"].where(lifts["bayesian"])
    # The API writes a missing chance as 0, which only an overwhelming result can really have.
    chance = chance.mask((chance == 0) & ~(lifts["lift"].abs() > 5 * lifts["reported_error"]))
    leaning = np.sign((chance - 0.5) * lifts["lift"])
    return pd.Series((leaning + 1) / 2).where(leaning != 0)

"""Signs that an export breaks the model's assumptions as a whole, whatever its single rows say.

Noise smooths the distribution of z, so a cliff in it is someone's doing: a filter's, or a stopping rule's.

Filters are fitted to the histogram of z-scores, against histories from which nothing is missing. With right errors,
the density of z is a mixture of unit normals, whatever the true effects are:

    f(z) = Σ πₖ φ(z − μₖ)

so it has no bump or edge sharper than the noise. A filter multiplies a density by the chance of being exported:

    f(z) ∝ w(z) Σ πₖ gₖ(z)        w(z) = (1 − h) Φ((z − bar) / blur) + h Φ((z − floor) / 0.5)

Results past `bar` are kept, and so is the share h of the rest, if they are above `floor`. Each model is a mixture
of fixed components, whose weights π are fitted to the counts in bins, so the cost does not grow with the history.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from abtails.arrays import Z95, Estimate, Flags, Floats, Ints
from abtails.audit.habits import has_durations
from abtails.audit.validity import KEY

# Dropping these shares of a history's results moves the total of its other launches by about half a standard error.
_SHARE_THAT_MATTERS = {"dullest": 0.15, "clearest": 0.02}
_FEW_LOST = 5
# A team whose effects are three times the size of the others' is about this far apart from them.
_APART = 0.5
_LOSS_LEVEL = 0.001
# The fewest experiments that show a log of launches: marked as shipped, in one team, and in all that always win.
_MARKED, _IN_A_TEAM, _IN_ALL = 10, 5, 15
# Fewer experiments than this show no pattern.
_FEWEST_EXPERIMENTS = 20
# An error that moves by less than this share for each unit of z shifts a fitted mean by about as much of one error.
_HARMLESS = 0.02


@dataclass(frozen=True)
class MissingErrors:
    """The errors are unusable for `count` of a metric's `results`, and those are mostly of one `kind`."""

    kind: Literal["dullest", "clearest"]
    count: int
    results: int


@dataclass(frozen=True)
class ExportCheck:
    """Checks of one metric.

    Attributes:
        positive_share, significant_share: The shares of results with z > 0, and with |z| > 1.96.
        selected: Whether results look chosen by their outcome, as when only winners were exported.
        piled_up: Whether they crowd just past a bar of significance in a way that early stopping would explain.
        effect_error_corr: The rank correlation of effects, in the metric's own direction, with their errors.
        ratio_lifts: Whether effects of undeclared kind rise or fall with errors that follow the noise itself, as
            ratio lifts do, and each arm's own variance under an unequal split.
        chosen_by: Another metric whose outcome seems to have decided which results on this one were exported.
        missing_errors: The results that have no usable error, if their outcome decided that. The rest are `selected`.
    """

    positive_share: float
    significant_share: float
    selected: bool
    piled_up: bool
    effect_error_corr: Estimate
    ratio_lifts: bool
    chosen_by: str | None = None
    missing_errors: MissingErrors | None = None

    @property
    def verdict(self) -> Literal["selected", "chosen_by_another", "errors_follow_effects", "sound"]:
        if self.selected or self.chosen_by:
            return "selected" if self.selected else "chosen_by_another"
        return "errors_follow_effects" if self.ratio_lifts else "sound"


def check_exports(rows: pd.DataFrame, key: list[str], *, lift_declared: bool, complete: bool) -> dict[str, ExportCheck]:
    """Check each metric, and the `key` ones, the goal and its proxies, against the others too.

    Leave reruns out of `rows`, since only winners get them. With `complete`, the user vouches that no result was
    left out for its outcome.
    """
    metrics = rows[["experiment", "area", "date", "effect", "se", "sign", "days"]].groupby(rows["metric"])
    # One metric that looks selected can withhold the others, so the side metrics share one chance of a false alarm.
    checks = {
        str(metric): _check(part, 1 if metric in key else len(metrics), lift_declared=lift_declared, complete=complete)
        for metric, part in metrics
    }
    return checks if complete or len(checks) < 2 else _against_each_other(checks, rows, key)


def _check(rows: pd.DataFrame, among: int, *, lift_declared: bool, complete: bool) -> ExportCheck:
    effect, se, sign, days = (rows[name].to_numpy(float) for name in ("effect", "se", "sign", "days"))
    experiment = pd.factorize(rows["experiment"])[0]
    z, timed = effect / se, has_durations(days)
    cliff = find_cliff(effect, se, days if timed else None, among=among)
    planned = se * np.sqrt(np.where(days > 0, days, np.median(days[days > 0]))) if timed else se
    corr = _rank_correlation(effect * sign, planned, experiment)
    follows = not lift_declared and _beyond_doubt(corr, 0.1) and int(experiment.max()) + 1 >= _FEWEST_EXPERIMENTS
    ratio_lifts = follows and _in_the_noise(corr.sign * sign * z, _among_peers(np.log(planned), rows), experiment)
    return ExportCheck(
        positive_share=float((z > 0).mean()),
        significant_share=float((np.abs(z) > Z95).mean()),
        # Errors that follow the results squeeze one side of z, much as a filter would.
        selected=cliff == "filter" and not ratio_lifts and not complete,
        piled_up=cliff == "pile_up",
        effect_error_corr=corr,
        ratio_lifts=ratio_lifts,
    )


def _rank_correlation(x: Floats, y: Floats, experiment: Ints) -> Estimate:
    """Spearman's correlation, as a mean of products so that its interval can allow for experiments' clusters."""
    from scipy import stats

    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return Estimate(math.nan, math.nan, math.nan)
    products = stats.zscore(stats.rankdata(x)) * stats.zscore(stats.rankdata(y))
    return Estimate.from_ratio(products, np.ones(x.size), experiment)


def _beyond_doubt(estimate: Estimate, matters: float) -> bool:
    """Four standard errors from zero, since it takes the advice away, and large enough to matter."""
    return abs(estimate.mean) > max(matters, 2 * Z95 * estimate.error)


def _in_the_noise(z: Floats, log_error: Floats, experiment: Ints) -> bool:
    """Whether the most precise results lean below zero and the least precise above it, by enough to bias a fit.

    Effects that are truly larger in small tests keep one sign. Only results that are not significant count, since
    tests that were stopped on a win have large errors for an honest reason.
    """
    quiet = np.abs(z) < _Z90
    z, log_error, experiment = z[quiet], log_error[quiet], experiment[quiet]
    if z.size < _FEWEST_EXPERIMENTS or np.cov(z, log_error)[0, 1] <= _HARMLESS * z.var():
        return False
    thirds = np.array_split(np.argsort(log_error), 3)[::2]
    return [Estimate.from_ratio(z[at], np.ones(at.size), experiment[at]).sign for at in thirds] == [-1, 1]


def _among_peers(values: Floats, rows: pd.DataFrame) -> Floats:
    """Values less their area's mean and their trend: traffic can grow while ideas dry up."""
    days = (rows["date"] - rows["date"].mean()).dt.days.fillna(0)
    both = pd.DataFrame({"value": values, "day": days}, dtype=float)
    value, day = (both - both.groupby(rows["area"]).transform("mean")).to_numpy().T
    return np.asarray(value - day * (value @ day) / max(day @ day, 1.0))


def _against_each_other(checks: dict[str, ExportCheck], rows: pd.DataFrame, key: list[str]) -> dict[str, ExportCheck]:
    """For each metric, find any other whose outcome seems to have decided which of its results were exported."""
    z = rows.assign(z=rows["effect"] / rows["se"]).pivot(index=KEY, columns="metric", values="z")
    scores = _normal_scores(z, rows)
    experiment = pd.factorize(scores.index.get_level_values("experiment"))[0]
    # A metric that every idea lifts by far, such as the use of a new feature, looks chosen and is not.
    near_bar = ((z > 0) & (z < 3)).sum() > z.count() / 4
    filters = [metric for metric in scores.columns if checks[metric].selected and (metric in key or near_bar[metric])]
    for metric in scores.columns:
        exported = scores[metric].notna().to_numpy()
        suspects = {}
        for other in scores.columns if metric in key else filters:
            if other == metric:
                continue
            theirs = scores[other].to_numpy()
            both = exported & ~np.isnan(theirs)
            # How the other metric did where this one was exported; over all its own results, that is 0.
            shift = Estimate.from_ratio(np.where(both, theirs, 0.0), both.astype(float), experiment)
            follows = metric in key and _beyond_doubt(shift, 0.2) and both.sum() >= _FEWEST_EXPERIMENTS
            if follows or (other in filters and both.sum() > 0.9 * exported.sum()):
                suspects[other] = abs(shift.mean)
        checks[metric] = replace(checks[metric], chosen_by=max(suspects, key=suspects.__getitem__, default=None))
    return checks


def _normal_scores(z: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each metric's ranks as normal quantiles, less the means of their area and their quarter.

    A metric may be measured only in some areas or years, where results differ anyway.
    """
    scores = (z.rank() / (z.count() + 1)).transform(special.ndtri)
    about = rows.groupby(KEY)[["area", "date"]].first()
    for group in (about["area"], about["date"].dt.to_period("Q")):
        scores -= scores.groupby(group, dropna=False).transform("mean")
    return scores


def find_missing_errors(table: pd.DataFrame) -> dict[str, MissingErrors]:
    """The metrics of a history's table that lose enough of their smallest or largest effects to bias the rest."""
    # An effect of exactly zero with no error stands for a metric that the test did not measure.
    has_effect = table["effect"].notna() & (table["effect"] != 0)
    lacks_error = table["excluded_by"].isin(["missing_se", "bad_se"]) & has_effect & ~table["aa"] & ~table["holdback"]
    in_question = table["metric"].isin(table.loc[lacks_error, "metric"]) & (lacks_error | (table["excluded_by"] == ""))
    rows = table.loc[in_question, ["metric", "area", "date", "effect"]].assign(lost=lacks_error[in_question])
    found = {str(metric): _compare_lost(part) for metric, part in rows.groupby("metric")}
    return {metric: missing for metric, missing in found.items() if missing}


def _compare_lost(rows: pd.DataFrame) -> MissingErrors | None:
    """Mann and Whitney's test of |effect|, lost against kept, within each area and year.

    Over the pairs of a lost and a kept result in one such group,

        apart = P(the lost one is larger) − P(it is smaller)

    A team or a year that has no errors at all makes no pair, and so does not count.
    """
    groups = [rows["area"], rows["date"].dt.year.fillna(0)]
    ranks = rows["effect"].abs().groupby(groups).rank()
    size = ranks.groupby(groups).size()
    lost = rows["lost"].groupby(groups).sum()
    pairs = lost * (size - lost)
    count = int(lost[pairs > 0].sum())
    if count <= _FEW_LOST:
        return None

    excess = ranks[rows["lost"]].sum() - (lost * (size + 1) / 2).sum()
    p_value = 2 * special.ndtr(-abs(excess) / np.sqrt((pairs * (size + 1) / 12).sum()))
    apart = 2 * excess / pairs.sum()
    kind: Literal["dullest", "clearest"] = "clearest" if apart > 0 else "dullest"
    if p_value > _LOSS_LEVEL or abs(apart) < _APART or count < _SHARE_THAT_MATTERS[kind] * len(rows):
        return None
    return MissingErrors(kind, int(rows["lost"].sum()), len(rows))


def find_launch_log(rows: pd.DataFrame) -> str | None:
    """What shows that these rows are a log of launches, as a sentence. Tests that are still running do not count."""
    finished = rows[~rows["running"]]
    shipped = (finished["shipped"] == 1).groupby(finished["experiment"]).any()
    total = len(shipped)
    # No team ships nearly all that it tests.
    if total >= _MARKED and shipped.mean() >= 0.95:
        return f"Of the {total:,} experiments, {shipped.sum():,} shipped."
    winners = _in_teams_that_always_win(finished[[*KEY, "area", "metric", "effect", "se"]])
    if winners >= max(_IN_ALL, total / 4):
        return f"Of the {total:,} experiments, {winners:,} are from teams whose every test won on one metric."
    return None


def _in_teams_that_always_win(rows: pd.DataFrame) -> int:
    """Where each team ships on a metric of its own, no metric looks chosen over the whole history."""
    z = rows["effect"] / rows["se"]
    best = z.groupby([rows["area"], rows["metric"], rows["experiment"]]).max()
    teams = best.groupby(["area", "metric"])
    wins = best[(teams.transform("min") > _Z90) & (teams.transform("size") >= _IN_A_TEAM)]
    # One metric that always wins is judged by its own results, so it takes two.
    if wins.index.get_level_values("metric").nunique() < 2:
        return 0
    # Metrics that every idea lifts by far, such as the use of a new feature, have few results near the bar.
    if (wins < 3).mean() < 0.1:
        return 0
    return int(wins.index.get_level_values("experiment").nunique())


_Z90 = 1.645
"""The lower of the two usual bars of significance."""
_MILDEST = 0.32
"""The largest share of the other results that a filter keeps. A milder one is not looked for."""
# The bins meet at 0 and at both usual bars of significance, 1.96 and very nearly 1.645. The outer two are open.
_WIDTH = Z95 / 6
_EDGES = np.r_[-np.inf, _WIDTH * np.arange(-18, 19), np.inf]
_CENTRES = _WIDTH * np.arange(-18.5, 19)
_SHARP = 0.01
_EM_STEPS = 100
# The complete histories that are most like a filter, whose ideas all have much the same effect, reach this log
# likelihood ratio about once in 100.
_EVIDENCE = 4.0
# Histories with early stopping reach this one, for a floor under the results, at most about as often.
_EVIDENCE_OF_FLOOR = 2.0
# Stopping that makes a cliff leaves the results past it with log errors larger by at least this. The errors themselves
# show less of it than the days do, since tests that were planned to be large win more often.
_STOPPING_IN_DAYS, _STOPPING_IN_ERRORS = 0.3, 0.2
# Stopping leaves in the tests that never win, so no more than this share of the results is past its bar.
_MOST_THAT_STOP = 0.85


@dataclass(frozen=True)
class Filter:
    """One rule for what is exported.

    Attributes:
        bar, blur: The z-score past which every result is kept, and how much that varies between tests.
        two_sided: Whether the bar is on |z|.
        others: The share of the other results that is kept.
        floor: The z-score under which none is kept, as when a change only had to do no harm.
    """

    bar: float
    blur: float
    two_sided: bool
    others: float
    floor: float = -np.inf

    def chance_kept(self, z: Floats) -> Floats:
        passes = special.ndtr(((np.abs(z) if self.two_sided else z) - self.bar) / self.blur)
        harmless = special.ndtr((z - self.floor) / 0.5)
        # No filter is perfect, so a stray result does not refute one.
        return np.asarray((1 - self.others) * passes + self.others * harmless + 1e-4)


@dataclass(frozen=True)
class FilterFit:
    """The filter that fits best, and its log likelihood ratio against each rival.

    Attributes:
        over_complete: Against a complete history with right errors.
        over_narrow_peak: Against a complete one with errors that are too large, whose effects trail off from zero.
        over_two_groups: Against the same, with a second group of effects well away from zero.
        over_no_floor: Against the best filter that has no floor.
    """

    filter: Filter
    over_complete: float
    over_narrow_peak: float
    over_two_groups: float
    over_no_floor: float


def find_cliff(
    effect: Floats, se: Floats, days: Floats | None, *, among: int = 1
) -> Literal["filter", "pile_up", "none"]:
    """Whether results are missing for their outcome, or only crowd past a bar of significance.

    The evidence needed grows with `among`, the number of metrics that share one chance of a false alarm.
    """
    if _one_kind_only(effect / se):
        return "filter"
    if not effect.any():
        return "none"
    z = _unrounded(effect) / se
    fit = fit_shape(z)
    too_sharp = fit.over_complete > _EVIDENCE + math.log(among)
    # Two groups can imitate a log of launches closely, so that account has to be clearly the better one.
    errors_too_large = fit.over_narrow_peak < 0 or fit.over_two_groups < -_EVIDENCE
    if not too_sharp or errors_too_large:
        return "none"
    return "pile_up" if _could_be_stopping(fit, z, se, days) else "filter"


def _one_kind_only(z: Floats) -> bool:
    """Whether nearly all results are positive, or all significant. Far from the bar, that leaves no cliff to see."""
    z = z[z != 0]
    return bool(z.size >= 20 and ((z > 0).mean() >= 0.98 or np.abs(z).min() > 1.64))


def _unrounded(effect: Floats) -> Floats:
    """Effects spread evenly over the unit that they were rounded to, since rounding makes cliffs of its own."""
    gaps = np.diff(np.unique(effect))
    unit = gaps.min() if gaps.size else 0.0
    # Multiples of the golden ratio fill an interval evenly, with no random numbers.
    offsets = (np.arange(effect.size) * (1 + math.sqrt(5)) / 2) % 1 - 0.5
    return np.asarray(effect + unit * offsets)


def _could_be_stopping(fit: FilterFit, z: Floats, se: Floats, days: Floats | None) -> bool:
    """Stopping keeps the losses and puts shorter tests past the bar. A filter leaves like tests on both sides."""
    fitted = fit.filter
    past_bar = (np.abs(z) if fitted.two_sided else z) - fitted.bar
    lacks_losses = fitted.bar == 0 or fit.over_no_floor > _EVIDENCE_OF_FLOOR
    if lacks_losses or (past_bar > -fitted.blur).mean() > _MOST_THAT_STOP:
        return False
    # A few looks make a low cliff, and shorten the tests by too little to show.
    if fitted.others == _MILDEST:
        return True
    below, above = (past_bar >= -1) & (past_bar < 0), (past_bar >= 0) & (past_bar < 0.5)
    by_error = _jump(np.log(se), below, above)
    # The days may be only the plan, so the errors can always speak for stopping.
    if by_error.sign > 0:
        return True
    # An unknown jump is NaN, and does not rule stopping out.
    if days is None:
        return not by_error.upper < _STOPPING_IN_ERRORS
    by_days = _jump(-np.log(np.where(days > 0, days, np.nan)) / 2, below, above)
    return not by_days.mean + by_days.error < _STOPPING_IN_DAYS


def _jump(values: Floats, below: Flags, above: Flags) -> Estimate:
    """The mean of the values above the bar, less that of those below."""
    before, after = (values[side & np.isfinite(values)] for side in (below, above))
    if min(before.size, after.size) < 2:
        return Estimate(np.nan, np.nan, np.nan)
    error = np.sqrt(before.var(ddof=1) / before.size + after.var(ddof=1) / after.size)
    return Estimate.from_error(after.mean() - before.mean(), error)


def fit_shape(z: Floats) -> FilterFit:
    """Fit every filter, and the complete histories, to these z-scores."""
    counts = np.histogram(z, _EDGES)[0].astype(float)
    filters, components = _filtered()
    filtered = _max_loglik(counts, components)
    best = float(filtered.max())
    has_no_floor = [np.isinf(each.floor) for each in filters]
    narrow_peak, two_groups = _conservative()
    return FilterFit(
        filter=filters[filtered.argmax()],
        over_complete=best - float(_max_loglik(counts, _complete())),
        over_narrow_peak=best - float(_max_loglik(counts, narrow_peak)),
        over_two_groups=best - float(_max_loglik(counts, two_groups)),
        over_no_floor=best - float(filtered[has_no_floor].max()),
    )


def _max_loglik(counts: Floats, components: Floats) -> Floats:
    """The log likelihood of a mixture, with its weights fitted by EM. The axes are (models, bins, components)."""
    seen = counts > 0
    counts, components = counts[seen], components[..., seen, :]
    transposed = np.swapaxes(components, -1, -2)
    shares = (counts / counts.sum())[:, None]
    weights = np.ones_like(transposed[..., :1])
    for _ in range(_EM_STEPS):
        weights *= transposed @ (shares / (components @ weights))
    return np.asarray(np.log(components @ weights)[..., 0] @ counts)


def _normals(means: ArrayLike, spreads: ArrayLike) -> Floats:
    """The chance of each bin under each normal distribution, with a column for each."""
    cumulative = special.ndtr((_EDGES[:, None] - np.asarray(means)) / np.asarray(spreads))
    return np.asarray(np.diff(cumulative, axis=0))


@cache
def _complete() -> Floats:
    return _normals(np.arange(-7, 7.1, 0.5), 1)


@cache
def _conservative() -> tuple[Floats, Floats]:
    """Errors that are too large leave a narrow peak at zero. The other effects trail off from it, or stand apart.

    Narrow components that could lie anywhere would fit any filter too.
    """
    at_zero = _normals(0, [0.05, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10])
    trailing = [_normals(np.linspace(0, end, 12), 0.7).mean(axis=1) for end in (-6, -3, -1.5, 1.5, 3, 6)]
    far = np.arange(2, 7.1, 0.5)
    return np.column_stack([at_zero, *trailing]), np.column_stack([at_zero, _normals(np.r_[-far, far], 1)])


@cache
def _filtered() -> tuple[list[Filter], Floats]:
    """The filters, and for each the components of what it lets through."""
    shares, floors = (0.02, 0.04, 0.08, 0.16, _MILDEST), (-1.6, -1.1, -0.6, 0.0)
    wins = [(_Z90, _SHARP, False), (Z95, _SHARP, False), (Z95, 0.3, False), (2.4, 0.3, False)]
    bars = [*wins, (_Z90, _SHARP, True), (Z95, _SHARP, True)]
    filters = [Filter(*bar, others) for bar, others in product(bars, (0.0, *shares))]
    filters += [Filter(*bar, others, floor) for bar, others, floor in product(wins, shares, floors)]
    # The mildest filter at zero is left out: the noise of a skewed metric under an unequal split looks like it.
    filters += [Filter(0.0, _SHARP, False, others) for others in (0.0, *shares[:-1])]

    anywhere = np.column_stack([_normals(0, [1, 1.4, 2, 3, 5, 10]), _normals([-2, -1, 1, 2, 3], 1)])
    # A floor under ideas that are mostly good would mimic errors that are too large, so these centre on zero.
    centred = _normals(0, np.geomspace(1, 10, anywhere.shape[1]))
    after = np.array(
        [each.chance_kept(_CENTRES)[:, None] * (anywhere if np.isinf(each.floor) else centred) for each in filters]
    )
    return filters, after / after.sum(axis=1, keepdims=True)

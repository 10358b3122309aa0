"""Signs that an export breaks the model's assumptions as a whole, whatever its single rows say."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import KEY, Z95, Estimate, Floats, Ints, has_durations
from abtails.data.audit.cliff import EVIDENCE, Z90, find_cliff

# Dropping these shares of a history's results moves the total of its other launches by about half a standard error.
_SHARE_THAT_MATTERS = {"dullest": 0.15, "clearest": 0.02}
_FEW_LOST = 5
# A team whose effects are three times the size of the others' is about this far apart from them.
_APART = 0.5
_LOSS_LEVEL = 0.001
# The fewest experiments that show a log of launches: in all, and in one team.
_IN_A_LOG, _IN_A_TEAM = 10, 5
# A team that wins at least this share of its tests on one metric may be exporting only its launches.
_MOSTLY = 0.75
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
    weights = _once_each(rows)
    cliff = find_cliff(effect, se, days if timed else None, weights=weights, evidence=EVIDENCE + math.log(among))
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
    quiet = np.abs(z) < Z90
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
    """What shows that these rows are a log of launches, as a sentence.

    Where each team ships on a metric of its own, no one metric has a cliff. So the cliff is looked for in each team's
    results on the metrics on which it mostly wins. Winning often is no proof in itself, since ideas can be good.
    """
    tests = _finished_pairs(rows)
    winners = _of_winning_teams(tests, _MOSTLY)
    if winners.empty:
        return None
    effect, se = winners["effect"].to_numpy(), winners["se"].to_numpy()
    cliff = partial(find_cliff, effect, se, None, weights=_once_each(winners))
    # Few teams ship every test, so half the evidence is then enough. Nor would they ship what never stopped on a win.
    if (tests["shipped"] == 1).all() and cliff(evidence=EVIDENCE / 2) != "none":
        sign = "all shipped"
    # Where all teams win on the same metric, that metric's own check has seen the same results.
    elif winners["metric"].nunique() > 1 and cliff() == "filter":
        sign = f"{winners['experiment'].nunique():,} are from teams that nearly always win on one metric"
    else:
        return None
    total = tests["experiment"].nunique()
    return f"Of the {total:,} finished tests with one variant, {sign}, and weaker results seem to be missing."


def has_only_winners(rows: pd.DataFrame, key: list[str]) -> bool:
    """Whether nearly every test shipped or gained on a `key` metric, or several teams always win. Each can be true."""
    tests = _finished_pairs(rows)
    shipped = tests.drop_duplicates("experiment")["shipped"] == 1
    nearly_all_shipped = len(shipped) >= _IN_A_LOG and shipped.mean() >= 0.95
    on_key = rows[rows["metric"].isin(key) & (rows["effect"] != 0)]
    gains = (on_key["effect"] > 0).groupby(on_key["metric"])
    nearly_all_gain = ((gains.size() >= _FEWEST_EXPERIMENTS) & (gains.mean() >= 0.98)).any()
    # One metric that every idea lifts, such as the use of a new feature, says nothing about the export.
    teams_always_win = _of_winning_teams(tests, 1.0)["metric"].nunique() > 1
    return bool(nearly_all_shipped or nearly_all_gain or teams_always_win)


def _finished_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """The finished tests that have one variant. Among many variants, some variant nearly always wins and ships."""
    variants = rows.groupby("experiment")["variant"].transform("nunique")
    return rows.loc[(variants == 1) & ~rows["running"], ["experiment", "area", "metric", "effect", "se", "shipped"]]


def _of_winning_teams(tests: pd.DataFrame, share: float) -> pd.DataFrame:
    """Each team's results on the metrics on which it wins this `share` or more, if they span a quarter of the tests."""
    won = (tests["effect"] > Z90 * tests["se"]).groupby([tests["area"], tests["metric"]])
    winners = tests[(won.transform("mean") >= share) & (won.transform("size") >= _IN_A_TEAM)]
    are_many = winners["experiment"].nunique() >= max(_IN_A_LOG, tests["experiment"].nunique() / 4)
    return winners if are_many else winners.head(0)


def _once_each(rows: pd.DataFrame) -> Floats:
    """Weights under which each experiment counts once, since its results share their noise and much of their idea."""
    experiment = pd.factorize(rows["experiment"])[0]
    return np.asarray(1 / np.bincount(experiment)[experiment])
